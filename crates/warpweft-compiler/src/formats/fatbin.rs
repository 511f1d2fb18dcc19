//! Reads and joins fatbins. A fatbin is a header followed by entries, each with a header of its own.

use std::io::Read;

use super::budget::Budget;
use super::{Kind, MAX_INPUT_SIZE, Sm, number};

pub(super) const MAGIC: &[u8] = b"\x50\xed\x55\xba";

const HEADER_SIZE: usize = 16;

// The kinds of entry.
const PTX: u64 = 1;
const CUBIN: u64 = 2;
const LTOIR: u64 = 8;

// An entry's flags.
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const SPECIFIC: u64 = 0x10_0000;
const FAMILY: u64 = 0x20_0000;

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

/// Splits `bytes` into the fatbin at its start and the remaining bytes.
pub fn split_first(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let size = HEADER_SIZE.checked_add(number(bytes, 8, 8)? as usize)?;
    bytes.split_at_checked(size).filter(|_| bytes.starts_with(MAGIC))
}

/// One fatbin with the entries of all these, each of which must start with a whole header.
pub fn join(fatbins: &[Vec<u8>]) -> Vec<u8> {
    with_header(&Vec::from_iter(fatbins.iter().map(|fatbin| &fatbin[HEADER_SIZE..])))
}

/// The first uncompressed cubin for the architecture with this number.
pub fn cubin(fatbin: &[u8], arch: u32) -> Option<&[u8]> {
    let is_wanted = |head: &[u8]| {
        number(head, 0, 2) == Some(CUBIN)
            && number(head, 28, 4) == Some(arch.into())
            && number(head, 40, 8).is_some_and(|flags| flags & (LZ4 | ZSTD) == 0)
    };
    raw_entries(fatbin)?.into_iter().find_map(|(head, payload)| is_wanted(head).then_some(payload))
}

fn with_header(entries: &[&[u8]]) -> Vec<u8> {
    let entries = entries.concat();
    [MAGIC, &[1, 0, HEADER_SIZE as u8, 0], &(entries.len() as u64).to_le_bytes(), &entries].concat()
}

/// The header and the payload of each entry.
fn raw_entries(bytes: &[u8]) -> Option<Vec<(&[u8], &[u8])>> {
    let (start, len) = (number(bytes, 6, 2)? as usize, number(bytes, 8, 8)? as usize);
    let (mut rest, mut entries) = (bytes.get(start..)?.get(..len)?, Vec::new());
    while !rest.is_empty() {
        let (head_len, len) = (number(rest, 4, 4)? as usize, number(rest, 8, 8)? as usize);
        // A header reaches at least to the end of its flags.
        let head = rest.split_off(..head_len).filter(|head| head.len() >= 48)?;
        entries.push((head, rest.split_off(..len)?));
    }
    Some(entries)
}

fn entries(bytes: &[u8], budget: &Budget) -> Option<Vec<Entry>> {
    let mut entries = Vec::new();
    for (head, payload) in raw_entries(bytes)? {
        let flags = number(head, 40, 8)?;
        let target =
            Sm::with_flags(number(head, 28, 4)? as u32, flags & FAMILY != 0, flags & SPECIFIC != 0);
        let (kind, bytes) = match number(head, 0, 2)? {
            PTX => (Kind::Ptx, super::text(&unpack(head, payload, budget)?).into_bytes()),
            CUBIN => (Kind::Cubin, unpack(head, payload, budget)?),
            LTOIR => (Kind::Ltoir, with_header(&[head, payload])),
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
        with_header(&[&head, packed].repeat(count))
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
