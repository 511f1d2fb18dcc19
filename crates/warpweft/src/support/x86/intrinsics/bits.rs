//! Carries, bit fields and checksums, on general registers.

/// The carry and the result, in LLVM's order.
#[repr(C)]
pub struct Carried<T>(u8, T);

stand_ins! {
    addcarry32(Carried<u32>, u32) addcarry64(Carried<u64>, u64) |_, carry: u8, a: U, b: U| {
        let (sum, carry) = a.carrying_add(b, carry != 0);
        Carried(carry as u8, sum)
    };
    subborrow32(Carried<u32>, u32) subborrow64(Carried<u64>, u64) |_, borrow: u8, a: U, b: U| {
        let (difference, borrow) = a.borrowing_sub(b, borrow != 0);
        Carried(borrow as u8, difference)
    };

    // The field's first byte is where it starts, and its second is its length.
    bextr32(u32) bextr64(u64) |_, a: T, field: u32| a.unbounded_shr(field & 255) & !T::MAX.unbounded_shl(field >> 8 & 255);
    bzhi32(u32) bzhi64(u64) |_, a: T, kept: u8| a & !T::MAX.unbounded_shl(kept.into());
    pdep32(u32) pdep64(u64) |_, a: T, mask: T| {
        let (mut deposited, mut a, mut mask) = (0, a, mask);
        while mask != 0 {
            deposited |= (a & 1) << mask.trailing_zeros();
            (a, mask) = (a >> 1, mask & (mask - 1));
        }
        deposited
    };
    pext32(u32) pext64(u64) |_, a: T, mask: T| {
        let (mut extracted, mut next, mut mask): (T, T, T) = (0, 1, mask);
        while mask != 0 {
            extracted |= (a >> mask.trailing_zeros() & 1).wrapping_mul(next);
            (next, mask) = (next << 1, mask & (mask - 1));
        }
        extracted
    };

    // The names end in the widths of the checksum and of the data.
    crc32328(u32, u8) crc323216(u32, u16) crc323232(u32, u32) crc326464(u32, u64) |_, crc: T, data: U|
        fold!(crc = crc, for j in size_of::<U>() => crc >> 8 ^ CRC32C[(crc as u8 ^ (data >> (8 * j)) as u8) as usize]);
}

/// The lookup table, indexed by byte, of a CRC with Castagnoli's polynomial.
static CRC32C: [u32; 256] = {
    let (mut table, mut byte) = ([0; 256], 0);
    while byte < 256 {
        table[byte] =
            fold!(crc = byte as u32, for _bit in 8 => crc >> 1 ^ ((crc & 1) * 0x82f6_3b78));
        byte += 1;
    }
    table
};
