//! Finds the addresses that position-independent x86-64 code refers to.
//!
//! That needs only the length of each instruction. A full decoder's tables would be linked into every
//! program, and slow each rebuild.

/// The addresses that the function at `start` calls, jumps to with a 32-bit offset, accesses or takes.
pub(crate) fn mentions(code: &[u8], start: usize) -> Vec<usize> {
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some((length, distance)) = code.get(at..).and_then(decode) {
        at += length;
        found.extend(distance.map(|offset| (start + at).wrapping_add_signed(offset as isize)));
    }
    found
}

/// The encoding of the bytes after an opcode. A number is the size of an immediate operand.
enum Form {
    Plain(usize),
    /// A ModR/M byte, with any SIB byte and displacement, precedes the immediate.
    Operands(usize),
    /// A 32-bit relative branch target.
    Branch,
}

/// The first instruction's length, and the distance from its end to the address that it mentions.
pub(super) fn decode(code: &[u8]) -> Option<(usize, Option<i32>)> {
    let is_prefix = |byte| matches!(byte, 0x26 | 0x2E | 0x36 | 0x3E | 0x40..=0x4F | 0x64..=0x67 | 0xF0 | 0xF2 | 0xF3);
    let (prefixes, rest) = code.split_at(code.iter().position(|&byte| !is_prefix(byte))?);
    let (form, rest) = match rest {
        [0x0F, 0x38, _, rest @ ..] => (Form::Operands(0), rest),
        [0x0F, 0x3A, _, rest @ ..] => (Form::Operands(1), rest),
        [0x0F, 0x78, rest @ ..] if prefixes.contains(&0x66) || prefixes.contains(&0xF2) => {
            (Form::Operands(2), rest)
        }
        [0x0F, opcode, rest @ ..] => (two_byte(*opcode), rest),
        [0xC5, _, opcode, rest @ ..] => (vector(1, *opcode), rest),
        [0xC4, map, _, opcode, rest @ ..] => (vector(map & 0x1F, *opcode), rest),
        [0x62, map, _, _, opcode, rest @ ..] => (vector(map & 7, *opcode), rest),
        [opcode, rest @ ..] => (one_byte(prefixes, *opcode, rest.first().copied()), rest),
        [] => return None,
    };
    let distance_at = |at: usize| Some(i32::from_le_bytes(*rest.get(at..)?.first_chunk()?));
    let (size, distance) = match form {
        Form::Plain(immediate) => (immediate, None),
        Form::Branch => (4, distance_at(0)),
        Form::Operands(immediate) => {
            let (mode, base) = (rest.first()? >> 6, rest[0] & 7);
            let has_index = mode != 3 && base == 4;
            let displacement = match mode {
                0 if base == 5 || (has_index && rest.get(1)? & 7 == 5) => 4,
                1 => 1,
                2 => 4,
                _ => 0,
            };
            let distance = distance_at(1).filter(|_| (mode, base) == (0, 5));
            (1 + usize::from(has_index) + displacement + immediate, distance)
        }
    };
    Some((code.len() - rest.len() + size, distance))
}

fn one_byte(prefixes: &[u8], opcode: u8, next: Option<u8>) -> Form {
    let is_wide = matches!(prefixes, [.., 0x48..=0x4F]);
    let word = if prefixes.contains(&0x66) && !is_wide { 2 } else { 4 };
    let is_test = next.is_some_and(|operands| operands & 0x30 == 0);
    match opcode {
        0x00..=0x3F if opcode & 7 == 4 => Form::Plain(1),
        0x00..=0x3F if opcode & 7 == 5 => Form::Plain(word),
        0x6B | 0x80 | 0x83 | 0xC0 | 0xC1 | 0xC6 => Form::Operands(1),
        0x69 | 0x81 | 0xC7 => Form::Operands(word),
        0xF6 if is_test => Form::Operands(1),
        0xF7 if is_test => Form::Operands(word),
        0x00..=0x3F
        | 0x63
        | 0x84..=0x8F
        | 0xD0..=0xD3
        | 0xD8..=0xDF
        | 0xF6
        | 0xF7
        | 0xFE
        | 0xFF => Form::Operands(0),
        0x6A | 0x70..=0x7F | 0xA8 | 0xB0..=0xB7 | 0xCD | 0xE0..=0xE7 | 0xEB => Form::Plain(1),
        0xB8..=0xBF if is_wide => Form::Plain(8),
        0x68 | 0xA9 | 0xB8..=0xBF => Form::Plain(word),
        0xA0..=0xA3 => Form::Plain(if prefixes.contains(&0x67) { 4 } else { 8 }),
        0xC2 | 0xCA => Form::Plain(2),
        0xC8 => Form::Plain(3),
        0xE8 | 0xE9 => Form::Branch,
        _ => Form::Plain(0),
    }
}

fn two_byte(opcode: u8) -> Form {
    match opcode {
        0x05..=0x0B | 0x0E | 0x30..=0x37 | 0x77 | 0xA0..=0xA2 | 0xA8..=0xAA | 0xC8..=0xCF => {
            Form::Plain(0)
        }
        0x20..=0x23 => Form::Plain(1),
        0x70..=0x73 | 0xA4 | 0xAC | 0xBA | 0xC2 | 0xC4..=0xC6 => Form::Operands(1),
        0x80..=0x8F => Form::Branch,
        _ => Form::Operands(0),
    }
}

/// The form of an opcode that follows a VEX or EVEX prefix, which selects `map`.
fn vector(map: u8, opcode: u8) -> Form {
    match (map, opcode) {
        (1, 0x77) => Form::Plain(0),
        (1, 0x70..=0x73 | 0xC2 | 0xC4..=0xC6) | (3, _) => Form::Operands(1),
        _ => Form::Operands(0),
    }
}

/// The addresses that `code` takes. A whole program is too slow to decode in an unoptimised build, so
/// this looks for the three bytes that start a RIP-relative `lea`.
pub(crate) fn addresses_taken(code: &[u8], start: usize) -> Vec<usize> {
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
