//! Reading a fatbin: a header and a run of entries, each with a header of its own.

use std::io::Read;

use super::{Kind, MAX_INPUT_SIZE, Sm, number};

pub(super) const MAGIC: &[u8] = b"\x50\xed\x55\xba";

// An entry's flags.
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const SPECIFIC: u64 = 0x10_0000;

/// The code for one architecture, in one form.
pub(crate) struct Entry {
    pub(crate) kind: Kind,
    pub(crate) target: Sm,
    /// For LTO-IR, which only nvJitLink can unpack, a fatbin with this entry alone.
    pub(crate) bytes: Vec<u8>,
}

pub(crate) fn read(bytes: &[u8]) -> Result<Vec<Entry>, String> {
    match entries(bytes) {
        None => Err("the fatbin is truncated or damaged".into()),
        Some(entries) if entries.is_empty() => Err("the fatbin holds no code".into()),
        Some(entries) => Ok(entries),
    }
}

fn entries(bytes: &[u8]) -> Option<Vec<Entry>> {
    let (start, len) = (number(bytes, 6, 2)? as usize, number(bytes, 8, 8)? as usize);
    let (mut rest, mut entries) = (bytes.get(start..)?.get(..len)?, Vec::new());
    while !rest.is_empty() {
        let (head_len, len) = (number(rest, 4, 4)? as usize, number(rest, 8, 8)? as usize);
        let entry = rest.split_off(..head_len.checked_add(len)?)?;
        let (head, payload) = entry.split_at(head_len);
        let flags = number(head, 40, 8)?;
        let target = Sm { number: number(head, 28, 4)? as u32, specific: flags & SPECIFIC != 0 };
        let (kind, bytes) = match number(head, 0, 2)? {
            1 => (Kind::Ptx, super::text(&unpack(head, payload)?).into_bytes()),
            2 => (Kind::Cubin, unpack(head, payload)?),
            8 => {
                let len = (entry.len() as u64).to_le_bytes();
                (Kind::Ltoir, [&bytes[..6], &[16, 0], &len, entry].concat())
            }
            _ => continue,
        };
        entries.push(Entry { kind, target, bytes });
    }
    Some(entries)
}

fn unpack(head: &[u8], payload: &[u8]) -> Option<Vec<u8>> {
    let flags = number(head, 40, 8)?;
    if flags & (LZ4 | ZSTD) == 0 {
        return Some(payload.to_vec());
    }
    let packed = payload.get(..number(head, 16, 4)? as usize)?;
    let len = number(head, 56, 8).filter(|&len| len <= MAX_INPUT_SIZE)?;
    if flags & LZ4 != 0 {
        return lz4_flex::block::decompress(packed, len as usize).ok();
    }
    let mut bytes = Vec::new();
    ruzstd::decoding::StreamingDecoder::new(packed).ok()?.take(len).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
