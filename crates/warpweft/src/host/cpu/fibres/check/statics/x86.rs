//! The addresses that position-independent x86-64 code mentions.

use iced_x86::{Decoder, DecoderOptions, OpKind};

/// What a function that lies at `start` calls, jumps to, accesses or takes the address of.
pub(super) fn mentions(code: &[u8], start: usize) -> impl Iterator<Item = usize> {
    let decoder = Decoder::with_ip(64, code, start as u64, DecoderOptions::NONE);
    decoder.into_iter().filter_map(|it| match it.op0_kind() {
        OpKind::NearBranch64 => Some(it.near_branch64() as usize),
        _ => it.is_ip_rel_memory_operand().then(|| it.ip_rel_memory_address() as usize),
    })
}

/// What `code` takes the address of. It is a whole program's, which an unoptimised decoder would need
/// seconds for, so this looks for the three bytes that start a relative `lea`.
pub(super) fn addresses_taken(code: &[u8], start: usize) -> Vec<usize> {
    const LENGTH: usize = 7;
    let (mut found, mut at, end) = (Vec::new(), 0, code.len().saturating_sub(LENGTH - 1));
    while at < end {
        if code[at + 1] == 0x8D
            && let [0x48 | 0x4C, _, operands, a, b, c, d, ..] = code[at..]
            && operands & 0xC7 == 0x05
        {
            let distance = i32::from_le_bytes([a, b, c, d]) as isize;
            found.push((start + at + LENGTH).wrapping_add_signed(distance));
        }
        at += 1;
    }
    found
}
