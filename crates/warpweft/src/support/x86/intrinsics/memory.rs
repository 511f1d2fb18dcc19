//! Gathers, scatters, fences, hints and the control register.

use std::sync::atomic::{Ordering, fence};

use super::bit;

type Address = *mut u8;

macro_rules! scatter {
    ($base:ident, $mask:ident, $index:ident, $values:ident, $scale:ident) => {
        for i in 0..$values.len {
            if bit($mask, i) {
                // SAFETY: the instruction writes this element too.
                unsafe {
                    element::<U>($base, $index[i] as i64, $scale).write_unaligned($values[i])
                };
            }
        }
    };
}

stand_ins! {
    pause(()) |_| crate::kernel::intrinsics::spin();
    sfence(()) |_| fence(Ordering::Release);
    lfence(()) |_| fence(Ordering::Acquire);
    mfence(()) |_| fence(Ordering::SeqCst);
    clflush(()) vzeroall(()) vzeroupper(()) |_| ();

    // Rust code may only ever run with the default: every exception masked, rounding to nearest.
    // SAFETY: the instruction writes these four bytes too.
    stmxcsr(()) |_, to: Address| unsafe { to.cast::<u32>().write_unaligned(0x1f80) };

    // SAFETY: the instruction reads this byte too.
    ldudq(u8) |i, from: Address| unsafe { *from.wrapping_add(i) };
    maskmovdqu(()) |_, bytes: [u8], mask: [i8], to: Address| for i in 0..16 {
        if mask[i] < 0 {
            // SAFETY: the instruction writes this byte too.
            unsafe { *to.wrapping_add(i) = bytes[i] };
        }
    };

    // AVX2's mask is the sign of each element. AVX-512's has a bit for each, and so is one word.
    gatherdd(i32, i32) gatherdpi(i32, i32) gatherdps(i32, i32) gatherdq(i64, i32) gatherdpq(i64, i32) gatherdpd(i64, i32)
    gatherqd(i32, i64) gatherqpi(i32, i64) gatherqps(i32, i64) gatherqq(i64, i64) gatherqpq(i64, i64) gatherqpd(i64, i64)
        |i, old: [T], base: Address, index: [U], mask: [T], scale: u8| {
            let is_wanted = if mask.len == old.len { mask[i] < 0 } else { bit(mask[0] as u64, i) };
            match i < index.len {
                // SAFETY: the instruction reads this element too.
                true if is_wanted => unsafe { element::<T>(base, index[i] as i64, scale).read_unaligned() },
                true => old[i],
                false => 0,
            }
        };
    scatterdpi((), u32) scatterdps((), u32) scatterdpq((), u64) scatterdpd((), u64)
        |_, base: Address, mask: u64, index: [i32], values: [U], scale: u8| scatter!(base, mask, index, values, scale);
    scatterqpi((), u32) scatterqps((), u32) scatterqpq((), u64) scatterqpd((), u64)
        |_, base: Address, mask: u64, index: [i64], values: [U], scale: u8| scatter!(base, mask, index, values, scale);
}

/// The address of an element that is gathered or scattered.
#[inline(always)]
fn element<T>(base: Address, index: i64, scale: u8) -> *mut T {
    base.wrapping_offset(index.wrapping_mul(scale.into()) as isize).cast()
}
