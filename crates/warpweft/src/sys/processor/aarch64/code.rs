//! Finds the addresses that position-independent 64-bit Arm code refers to.
//!
//! Most take two instructions: `adrp` puts a page in a register, and an addition, load or store gives the offset in that
//! page. Branches may lie between the two. So a register is taken to hold the last page that was put in it, in the order
//! of the code, which can give an address too many.

const PAGE: usize = 4096;

/// How an instruction refers to an address.
#[derive(PartialEq)]
enum Mention {
    Branch,
    Access,
    Taken,
}

/// The addresses that the function at `start` calls, jumps to without a condition, accesses or takes.
pub(crate) fn mentions(code: &[u8], start: usize) -> Vec<usize> {
    decode(code, start).map(|(_, address)| address).collect()
}

/// The addresses that `code` takes.
pub(crate) fn addresses_taken(code: &[u8], start: usize) -> Vec<usize> {
    decode(code, start)
        .filter(|(how, _)| *how == Mention::Taken)
        .map(|(_, address)| address)
        .collect()
}

fn decode(code: &[u8], start: usize) -> impl Iterator<Item = (Mention, usize)> {
    let mut pages = [None; 32];
    code.as_chunks().0.iter().enumerate().filter_map(move |(index, &bytes)| {
        let (word, at) = (u32::from_le_bytes(bytes), start.wrapping_add(4 * index));
        let field = |first: u32, len: u32| (word >> first & ((1 << len) - 1)) as usize;
        let signed =
            |first: u32, len: u32| ((word << (32 - first - len)) as i32 >> (32 - len)) as isize;
        let in_page =
            |page: Option<usize>, scale: usize| Some(page?.wrapping_add(field(10, 12) << scale));
        let (target, base) = (field(0, 5), field(5, 5));
        let distance = || signed(5, 19) << 2 | field(29, 2) as isize;
        match word.to_be_bytes()[0] {
            // `b` and `bl`
            0x14..=0x17 | 0x94..=0x97 => {
                Some((Mention::Branch, at.wrapping_add_signed(signed(0, 26) << 2)))
            }
            // `adr`, which the linker makes of a pair whose address is near
            0x10 | 0x30 | 0x50 | 0x70 => Some((Mention::Taken, at.wrapping_add_signed(distance()))),
            // `adrp`
            0x90 | 0xB0 | 0xD0 | 0xF0 => {
                pages[target] =
                    Some((at & !(PAGE - 1)).wrapping_add_signed(distance() * PAGE as isize));
                None
            }
            // `add` of a constant that is not shifted
            0x91 if field(22, 2) == 0 => {
                let address = in_page(pages[base], 0);
                pages[target] = None;
                Some((Mention::Taken, address?))
            }
            // A load or a store, whose offset counts in units of its size. That is 16 bytes for a whole vector.
            first if first & 0x3B == 0x39 => {
                let scale = if field(26, 1) & field(23, 1) == 1 { 4 } else { field(30, 2) };
                Some((Mention::Access, in_page(pages[base], scale)?))
            }
            _ => None,
        }
    })
}

#[test]
fn pages_are_joined_with_their_offsets() {
    let code: [u32; 8] = [
        0xB000_0008, // adrp x8, one page on
        0xF0FF_FFE9, // adrp x9, one page back
        0x9100_4100, // add x0, x8, #16
        0xF940_0D21, // ldr x1, [x9, #24]
        0x3DC0_0900, // ldr q0, [x8, #32]
        0xF940_0402, // ldr x2, [x0, #8]
        0x97FF_FFFA, // bl 24 bytes back
        0x1000_0043, // adr x3, 8 bytes on
    ];
    let code = code.map(u32::to_le_bytes);
    assert_eq!(mentions(code.as_flattened(), 0x5100), [0x6010, 0x4018, 0x6020, 0x5100, 0x5124]);
    assert_eq!(addresses_taken(code.as_flattened(), 0x5100), [0x6010, 0x5124]);
}
