//! Moving elements by indices or masks that are known only at run time.

use super::bit;

stand_ins! {
    // These stay within each 128 bits.
    pshufb(u8) |i, a: [T], index: [i8]| if index[i] < 0 { 0 } else { a[i & !15 | index[i] as usize & 15] };
    vpermilvarps(u32) |i, a: [T], index: [T]| a[i & !3 | index[i] as usize & 3];
    vpermilvarpd(u64) |i, a: [T], index: [T]| a[i & !1 | index[i] as usize >> 1 & 1];

    permd(u32) permps(u32) permvarqi(u8) permvarhi(u16) permvarsi(u32) permvarsf(u32) permvardi(u64) permvardf(u64)
        |i, a: [T], index: [T]| a[index[i] as usize];
    vpermi2varqi(u8) vpermi2varhi(u16) vpermi2vard(u32) vpermi2varps(u32) vpermi2varq(u64) vpermi2varpd(u64)
        |i, a: [T], index: [T], b: [T]| {
            let index = index[i] as usize;
            if index & a.len == 0 { a[index] } else { b[index] }
        };
    pmultishiftqb(u8) |i, shift: [T], a: [u64]| a[i / 8].rotate_right(shift[i].into()) as T;
    vpshufbitqmb(bool) |i, a: [u64], index: [u8]| bit(a[i / 8], index[i].into());

    // From its high end, the control has the source, the destination and the elements to clear.
    insertps(u32) |i, a: [T], b: [T], control: usize|
        if bit(control as u64, i) { 0 } else if i == control >> 4 & 3 { b[control >> 6] } else { a[i] };

    // LLVM names these two by their vector type, which the compiler reduces to the element's.
    maskcompressi8(u8) maskcompressi16(u16) maskcompressi32(u32) maskcompressf32(u32) maskcompressi64(u64) maskcompressf64(u64)
        |i, a: [T], old: [T], mask: u64| {
            let rest = fold!(rest = mask, for _skipped in i => rest & rest.wrapping_sub(1));
            if rest == 0 { old[i] } else { a[rest.trailing_zeros() as usize] }
        };
    maskexpandi8(u8) maskexpandi16(u16) maskexpandi32(u32) maskexpandf32(u32) maskexpandi64(u64) maskexpandf64(u64)
        |i, a: [T], old: [T], mask: u64|
        if bit(mask, i) { a[(mask & !(u64::MAX << i)).count_ones() as usize] } else { old[i] };
}
