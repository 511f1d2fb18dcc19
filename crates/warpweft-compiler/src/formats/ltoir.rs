//! Reads the header of LTO-IR. The rest is opaque, so its symbols are known only once it is compiled.

use super::{Sm, number};

pub(super) const MAGIC: &[u8] = b"\xed\x43\x4e\x7f";

// The tags of the header's fields.
const ARCH: u64 = 0x01;
const SPECIFIC: u64 = 0x20;

pub(crate) struct Header {
    /// The versions of the container, the IR and the LLVM that wrote it.
    pub(crate) versions: String,
    pub(crate) target: Sm,
}

pub(crate) fn read(bytes: &[u8]) -> Result<Header, String> {
    header(bytes).ok_or_else(|| "the LTO-IR is truncated or damaged".into())
}

fn header(bytes: &[u8]) -> Option<Header> {
    let &[_, _, _, _, a, b, c, d, _, _, e, f] = bytes.first_chunk()?;
    let fields = bytes.get(number(bytes, 12, 2)? as usize..number(bytes, 16, 4)? as usize)?;
    let field =
        |tag| number(fields.chunks(4).find(|field| number(field, 0, 2) == Some(tag))?, 2, 2);
    Some(Header {
        versions: format!("container {a}.{b}, IR {c}.{d}, LLVM {e}.{f}"),
        target: Sm::with_flags(field(ARCH)? as u32 / 10, false, field(SPECIFIC) == Some(1)),
    })
}
