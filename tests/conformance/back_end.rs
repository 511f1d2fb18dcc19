//! Code that LLVM's PTX back end would get wrong, but for the compiler's `faults/llvm`.

use std::hint::black_box;

use warpweft::Result;
use warpweft::prelude::*;

use crate::harness::collect;

/// Each entry differs from the others.
static TABLE: [u32; 256] = {
    let (mut table, mut index) = ([0; 256], 0);
    while index < 256 {
        table[index] = index as u32 * 1001;
        index += 1;
    }
    table
};

cases! {
    fn a_guard_tests_the_whole_amount_of_a_shift[256](log, x: u64, low: u8, high: u8) {
        // Each use has its own amount, or the tests would become one branch.
        let amount = || black_box(u64::from(high & 1) << 32 | u64::from(low & 127));
        let (word, half) = (x as u32, x as u16);
        same!(log;
            { let n = amount(); if n < 64 { x << n } else { 0 } },
            { let n = amount(); if n > 63 { 0 } else { x >> n } },
            { let n = amount() as usize; if n >= 32 { 0 } else { word << n } },
            { let n = amount(); if n <= 31 { word >> n } else { 0 } },
            { let n = amount(); if n < 16 { half << n } else { 0 } },
            { let n = amount() as i64; if (0..64).contains(&n) { (x as i64) << n } else { 0 } },
            { let n = u128::from(amount()); if n < 64 { x >> n } else { 0 } },
            { let n = amount(); match n >> 6 { 0 => 1u64 << n, _ => 0 } },
            u32::try_from(amount()).ok().and_then(|n| x.checked_shl(n)).unwrap_or(0),
        );
    }

    fn a_shift_into_the_sign_is_extended_with_it[64](log, x: i32) {
        same!(log;
            i64::from(black_box(x).signum().min(0) << 31),
            i32::from(black_box(x as i16).signum().min(0) << 15),
            i64::from(black_box(x).clamp(-1, 0) << 31) + 5,
            i128::from(black_box(x).clamp(-1, 0) << 31),
        );
    }

    fn a_narrow_index_wraps_before_it_is_extended[256](log, x: i8, y: i8, byte: u8) {
        let table = black_box(&TABLE);
        let centred = |index: i8| table[(isize::from(index) + 128) as usize];
        // SAFETY: the table has 128 entries before this one, and 127 after it.
        let offset = |index: i8| unsafe { *table.as_ptr().add(128).offset(index.into()) };
        same!(log;
            centred(black_box(x).wrapping_add(3)),
            offset(black_box(x).wrapping_add(3)),
            offset(x) ^ offset(x.wrapping_add(y)) << 1,
            offset(((black_box(i32::from(byte)) & 127) + 3) as i8),
        );
        if let Some(next) = byte.checked_add(1) {
            same!(log; table[usize::from(next)] ^ table[usize::from(byte.wrapping_add(2))] << 1);
        }
    }

    fn a_large_volatile_value_is_read_whole_before_it_is_written[8](log, seed: u32) {
        let mut row: [u32; 48] = std::array::from_fn(|index| seed ^ index as u32);
        let first = black_box(row.as_mut_ptr());
        // SAFETY: both arrays lie within the row.
        unsafe {
            let [low, high] = [0, 2].map(|at| first.add(at).cast::<[u32; 40]>());
            high.write_volatile(low.read_volatile());
        }
        same!(log; row);
    }
}

#[test]
fn the_address_of_an_argument_can_be_compared() -> Result<()> {
    #[kernel]
    fn find(digits: [u32; 4], others: &[u32], out: Out<u32>) {
        for (i, slot) in out {
            let digit = &digits[i % 4];
            *slot = if std::ptr::from_ref(digit) == others.as_ptr().wrapping_add(i) {
                0
            } else {
                *digit
            };
        }
    }

    let others = Device::best()?.upload(&[0u32])?;
    let found = collect::<u32>(4, |out, stream| {
        find([5, 6, 7, 8], &others, out).launch(stream, Grid::for_len(4))
    })?;
    assert_eq!(found, [5, 6, 7, 8]);
    Ok(())
}
