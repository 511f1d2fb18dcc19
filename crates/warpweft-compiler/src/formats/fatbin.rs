//! Reads a fatbin: a header and a run of entries, each with a header of its own.

use std::io::Read;

use super::budget::Budget;
use super::{Kind, MAX_INPUT_SIZE, Sm, number};

pub(super) const MAGIC: &[u8] = b"\x50\xed\x55\xba";

// An entry's flags.
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const SPECIFIC: u64 = 0x10_0000;

/// The most bytes that one byte of LZ4 can expand to.
const LZ4_RATIO: u64 = 255;

/// The code for one architecture, in one form.
pub(crate) struct Entry {
    pub(crate) kind: Kind,
    pub(crate) target: Sm,
    /// The unpacked code. For LTO-IR, which only nvJitLink can unpack, it is a fatbin with this entry alone.
    pub(crate) bytes: Vec<u8>,
}

pub(crate) fn read(bytes: &[u8]) -> Result<Vec<Entry>, String> {
    read_within(bytes, MAX_INPUT_SIZE)
}

/// Reads a fatbin whose entries together unpack to at most `limit` bytes.
fn read_within(bytes: &[u8], limit: u64) -> Result<Vec<Entry>, String> {
    let budget = Budget::new(limit);
    match entries(bytes, &budget) {
        None if budget.is_overdrawn() => {
            Err(format!("the fatbin is damaged, or unpacks to more than {} MiB", limit >> 20))
        }
        None => Err("the fatbin is truncated or damaged".into()),
        Some(entries) if entries.is_empty() => Err("the fatbin holds no code".into()),
        Some(entries) => Ok(entries),
    }
}

fn entries(bytes: &[u8], budget: &Budget) -> Option<Vec<Entry>> {
    let (start, len) = (number(bytes, 6, 2)? as usize, number(bytes, 8, 8)? as usize);
    let (mut rest, mut entries) = (bytes.get(start..)?.get(..len)?, Vec::new());
    while !rest.is_empty() {
        let (head_len, len) = (number(rest, 4, 4)? as usize, number(rest, 8, 8)? as usize);
        let entry = rest.split_off(..head_len.checked_add(len)?)?;
        let (head, payload) = entry.split_at(head_len);
        let flags = number(head, 40, 8)?;
        let target = Sm { number: number(head, 28, 4)? as u32, specific: flags & SPECIFIC != 0 };
        let (kind, bytes) = match number(head, 0, 2)? {
            1 => (Kind::Ptx, super::text(&unpack(head, payload, budget)?).into_bytes()),
            2 => (Kind::Cubin, unpack(head, payload, budget)?),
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

fn unpack(head: &[u8], payload: &[u8], budget: &Budget) -> Option<Vec<u8>> {
    let flags = number(head, 40, 8)?;
    if flags & (LZ4 | ZSTD) == 0 {
        return Some(payload.to_vec());
    }
    let packed = payload.get(..number(head, 16, 4)? as usize)?;
    let len = number(head, 56, 8)?;
    budget.spend(len)?;
    if flags & LZ4 != 0 {
        // The decompressor allocates the claimed length up front, so an impossible one is refused first.
        let len = Some(len).filter(|&len| len <= packed.len() as u64 * LZ4_RATIO)?;
        return lz4_flex::block::decompress(packed, len as usize).ok();
    }
    let mut bytes = Vec::new();
    ruzstd::decoding::StreamingDecoder::new(packed).ok()?.take(len).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A fatbin with `count` cubins of LZ4, each of which claims to unpack to `len` bytes.
    fn fatbin(count: usize, packed: &[u8], len: u64) -> Vec<u8> {
        let (mut head, size) = ([0; 64], packed.len() as u64);
        for (at, value) in [(0, 2), (4, 64), (8, size), (16, size), (40, LZ4), (56, len)] {
            head[at..][..8].copy_from_slice(&value.to_le_bytes());
        }
        let entries = [&head, packed].concat().repeat(count);
        [MAGIC, &[1, 0, 16, 0], &(entries.len() as u64).to_le_bytes(), &entries].concat()
    }

    #[test]
    fn a_length_that_the_packed_bytes_cannot_reach_is_not_allocated() {
        let packed = lz4_flex::block::compress(&[0; 1 << 20]);
        assert_eq!(read(&fatbin(1, &packed, 1 << 20)).unwrap()[0].bytes.len(), 1 << 20);
        assert!(read(&fatbin(1, &packed, MAX_INPUT_SIZE)).is_err());
    }

    #[test]
    fn the_limit_is_for_all_entries_together() {
        let packed = lz4_flex::block::compress(&[0; 1 << 20]);
        let read = |count| read_within(&fatbin(count, &packed, 1 << 20), 2 << 20).err();
        assert_eq!(read(2), None);
        assert_eq!(read(3).unwrap(), "the fatbin is damaged, or unpacks to more than 2 MiB");
    }
}
