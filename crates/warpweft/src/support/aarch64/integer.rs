//! NEON's operations on integers that LLVM has no portable form of.

use crate::support::vectors::Vector;

/// Element `index` of the two vectors, one after the other.
#[inline(always)]
pub(super) fn joined<T: Copy>(first: Vector<T>, second: Vector<T>, index: usize) -> T {
    if index < first.len { first[index] } else { second[index] }
}

/// A byte of a table that is held in several vectors, if it has that many.
#[inline(always)]
fn look_up<const N: usize>(table: [Vector<u8>; N], index: u8) -> Option<u8> {
    let index = usize::from(index);
    fold!(found = None, for part in N => if index / 16 == part { Some(table[part][index]) } else { found })
}

stand_ins! {
    addp_i8(u8) addp_i16(u16) addp_i32(u32) addp_i64(u64)
        |i, a: [T], b: [T]| joined(a, b, 2 * i).wrapping_add(joined(a, b, 2 * i + 1));
    smaxp_i8(i8) smaxp_i16(i16) smaxp_i32(i32)
    umaxp_i8(u8) umaxp_i16(u16) umaxp_i32(u32)
        |i, a: [T], b: [T]| joined(a, b, 2 * i).max(joined(a, b, 2 * i + 1));
    sminp_i8(i8) sminp_i16(i16) sminp_i32(i32)
    uminp_i8(u8) uminp_i16(u16) uminp_i32(u32)
        |i, a: [T], b: [T]| joined(a, b, 2 * i).min(joined(a, b, 2 * i + 1));
    saddlp_i8(i16, i8) saddlp_i16(i32, i16) saddlp_i32(i64, i32)
    uaddlp_i8(u16, u8) uaddlp_i16(u32, u16) uaddlp_i32(u64, u32)
        |i, a: [U]| a[2 * i] as T + a[2 * i + 1] as T;
    saddlv_i8(i32, i8) saddlv_i16(i32, i16) saddlv_i32(i64, i32)
    uaddlv_i8(u32, u8) uaddlv_i16(u32, u16) uaddlv_i32(u64, u32)
        |_, a: [U]| fold!(sum = 0, for j in a.len => sum + a[j] as T);

    sabd_i8(i8) sabd_i16(i16) sabd_i32(i32)
    uabd_i8(u8) uabd_i16(u16) uabd_i32(u32)
        |i, a: [T], b: [T]| a[i].abs_diff(b[i]) as T;
    shadd_i8(i8) shadd_i16(i16) shadd_i32(i32)
    uhadd_i8(u8) uhadd_i16(u16) uhadd_i32(u32)
        |i, a: [T], b: [T]| ((a[i] as i64 + b[i] as i64) >> 1) as T;
    srhadd_i8(i8) srhadd_i16(i16) srhadd_i32(i32)
    urhadd_i8(u8) urhadd_i16(u16) urhadd_i32(u32)
        |i, a: [T], b: [T]| ((a[i] as i64 + b[i] as i64 + 1) >> 1) as T;
    shsub_i8(i8) shsub_i16(i16) shsub_i32(i32)
    uhsub_i8(u8) uhsub_i16(u16) uhsub_i32(u32)
        |i, a: [T], b: [T]| ((a[i] as i64 - b[i] as i64) >> 1) as T;

    sqadd_i8(i8) sqadd_i16(i16) sqadd_i32(i32) sqadd_i64(i64)
    uqadd_i8(u8) uqadd_i16(u16) uqadd_i32(u32) uqadd_i64(u64)
        |i, a: [T], b: [T]| a[i].saturating_add(b[i]);
    sqsub_i8(i8) sqsub_i16(i16) sqsub_i32(i32) sqsub_i64(i64)
    uqsub_i8(u8) uqsub_i16(u16) uqsub_i32(u32) uqsub_i64(u64)
        |i, a: [T], b: [T]| a[i].saturating_sub(b[i]);
    suqadd_i8(i8, u8) suqadd_i16(i16, u16) suqadd_i32(i32, u32) suqadd_i64(i64, u64)
        |i, a: [T], b: [U]| a[i].saturating_add_unsigned(b[i]);
    usqadd_i8(u8, i8) usqadd_i16(u16, i16) usqadd_i32(u32, i32) usqadd_i64(u64, i64)
        |i, a: [T], b: [U]| a[i].saturating_add_signed(b[i]);
    sqabs_i8(i8) sqabs_i16(i16) sqabs_i32(i32) sqabs_i64(i64) |i, a: [T]| a[i].saturating_abs();
    sqneg_i8(i8) sqneg_i16(i16) sqneg_i32(i32) sqneg_i64(i64) |i, a: [T]| a[i].saturating_neg();
    abs_i8(i8) abs_i16(i16) abs_i32(i32) abs_i64(i64) |i, a: [T]| a[i].wrapping_abs();
    sqxtn_i8(i8, i16) sqxtn_i16(i16, i32) sqxtn_i32(i32, i64)
    uqxtn_i8(u8, u16) uqxtn_i16(u16, u32) uqxtn_i32(u32, u64)
    sqxtun_i8(u8, i16) sqxtun_i16(u16, i32) sqxtun_i32(u32, i64)
        |i, a: [U]| saturate!(a[i]);
    sqdmulh_i16(i16, i64) sqdmulh_i32(i32, i64) |i, a: [T], b: [T]| saturate!((a[i] as U * b[i] as U) >> (T::BITS - 1));
    sqrdmulh_i16(i16, i64) sqrdmulh_i32(i32, i64)
        |i, a: [T], b: [T]| saturate!((a[i] as U * b[i] as U + (1 << (T::BITS - 2))) >> (T::BITS - 1));

    // The count is the low byte of an element. A negative one shifts right.
    sshl_i8(i8) sshl_i16(i16) sshl_i32(i32) sshl_i64(i64)
    ushl_i8(u8) ushl_i16(u16) ushl_i32(u32) ushl_i64(u64)
        |i, a: [T], counts: [T]| match counts[i] as i8 {
            count @ 0.. => a[i].unbounded_shl(count as u32),
            count => a[i].unbounded_shr(count.unsigned_abs() as u32),
        };

    tbl1_i8(u8) |i, a: [T], at: [T]| look_up([a], at[i]).unwrap_or(0);
    tbl2_i8(u8) |i, a: [T], b: [T], at: [T]| look_up([a, b], at[i]).unwrap_or(0);
    tbl3_i8(u8) |i, a: [T], b: [T], c: [T], at: [T]| look_up([a, b, c], at[i]).unwrap_or(0);
    tbl4_i8(u8) |i, a: [T], b: [T], c: [T], d: [T], at: [T]| look_up([a, b, c, d], at[i]).unwrap_or(0);
    tbx1_i8(u8) |i, old: [T], a: [T], at: [T]| look_up([a], at[i]).unwrap_or(old[i]);
    tbx2_i8(u8) |i, old: [T], a: [T], b: [T], at: [T]| look_up([a, b], at[i]).unwrap_or(old[i]);
}
