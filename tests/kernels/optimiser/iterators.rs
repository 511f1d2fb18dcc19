//! Ranges and chains of adaptors, whose loops the optimiser gives the shape of loops over indices.

use warpweft::Result;

use super::{Inputs, check};

#[test]
fn an_inclusive_range_may_end_at_its_types_greatest_value() -> Result<()> {
    check(|Inputs { a, start, stride, .. }, digest| {
        let back = start % 8;
        for k in u8::MAX - back as u8..=u8::MAX - (stride % 2) as u8 {
            digest.add(a[usize::from(k) - 200]);
        }
        for k in i32::MAX - back as i32..=i32::MAX - (stride % 3) as i32 {
            digest.add(a[(i32::MAX - k) as usize * 9]);
        }
        for k in usize::MAX - back..=usize::MAX {
            digest.add(a[k.wrapping_add(stride)]);
        }
    })
}

#[test]
fn a_reversed_inclusive_range_may_end_at_its_types_least_value() -> Result<()> {
    check(|Inputs { a, start, base, .. }, digest| {
        for k in (i32::MIN..=i32::MIN + (start % 8) as i32).rev() {
            digest.add(a[(k - i32::MIN) as usize + base % 64]);
        }
        for k in (0..=start as u8).rev() {
            digest.add(a[usize::from(k)]);
        }
    })
}

#[test]
fn a_signed_range_may_straddle_zero_or_be_empty() -> Result<()> {
    check(|Inputs { a, out, start, stride, base, .. }, _| {
        let (from, to) = (-(start as i8 as isize), stride as i8 as isize - 2);
        for k in from..=to {
            out[(k - from) as usize].set(a[base.wrapping_add_signed(k)]);
        }
    })
}

#[test]
fn a_step_may_be_zero_or_overflow_its_type() -> Result<()> {
    check(|Inputs { a, start, end, stride, step, .. }, digest| {
        for k in (start as u32..end as u32).step_by(stride) {
            digest.add(a[k.wrapping_sub(start as u32) as usize]);
        }
        for k in (200..start as u8 | 224).step_by(step) {
            digest.add(a[usize::from(k) - 190]);
        }
    })
}

#[test]
fn a_signed_or_inclusive_range_may_have_a_step() -> Result<()> {
    check(|Inputs { a, start, end, step, .. }, digest| {
        for k in (start as i32..end as i32).step_by(step) {
            digest.add(a[k.wrapping_sub(start as i32) as usize]);
        }
        for k in (start..=end).step_by(step) {
            digest.add(a[k - start + 1]);
        }
    })
}

#[test]
fn a_count_of_steps_that_is_zero_wraps_round() -> Result<()> {
    check(|Inputs { a, start, step, .. }, digest| {
        let (mut left, mut k) = ((start as u8).div_ceil(step as u8 | 1), 0);
        loop {
            digest.add(a[k]);
            (left, k) = (left.wrapping_sub(1), k + 1);
            if left == 0 {
                break;
            }
        }
    })
}

#[test]
fn a_slice_may_be_skipped_stepped_and_cut_short() -> Result<()> {
    check(|Inputs { a, b, out, start, step, limit, .. }, _| {
        for (i, &value) in b.iter().enumerate().skip(start).step_by(step).take(limit) {
            out[i].set(a[value as usize]);
        }
    })
}

#[test]
fn a_cut_range_may_run_backwards_beside_a_slice() -> Result<()> {
    check(|Inputs { a, b, start, end, stride, limit, .. }, digest| {
        for (k, &value) in (start..end).skip(stride).take(limit).rev().zip(b) {
            digest.add(a[k] ^ value);
        }
    })
}

#[test]
fn a_filter_keeps_the_order_of_its_checks_and_the_bodys() -> Result<()> {
    check(|Inputs { a, b, out, start, end, .. }, _| {
        for (place, k) in (start..end).filter(|&k| b[k] % 3 != 0).enumerate() {
            out[place].set(a[k]);
        }
    })
}

#[test]
fn filters_may_map_nest_and_be_left_early() -> Result<()> {
    check(|Inputs { a, b, stride, limit, .. }, digest| {
        let kept = b.iter().filter_map(|&value| (value as usize).checked_sub(stride));
        for k in kept.filter(|k| k % 2 == 0).take(30) {
            if k == limit {
                break;
            } else if k % 3 == 0 {
                continue;
            }
            digest.add(a[k]);
        }
    })
}

#[test]
fn chunks_and_windows_may_have_any_size() -> Result<()> {
    check(|Inputs { a, b, out, stride, step, limit, .. }, digest| {
        for (i, chunk) in a[..limit].chunks(step).enumerate() {
            out[i].set(chunk.iter().fold(1, |all, value| all ^ value));
        }
        for (window, last) in b.windows(stride).zip(a.rchunks_exact(step)).take(9) {
            digest.add(window[stride / 2] ^ last[0]);
        }
    })
}

#[test]
fn an_iterator_may_be_taken_from_both_ends_and_resumed() -> Result<()> {
    check(|Inputs { a, b, stride, limit, .. }, digest| {
        let mut rest = b[..limit].iter();
        while let (Some(&first), Some(&last)) = (rest.next(), rest.nth_back(stride % 3)) {
            if first > 90 {
                break;
            }
            digest.add(a[first.abs_diff(last) as usize]);
        }
        digest.add(rest.len() as u32);
        rest.chain(&b[..2]).for_each(|&value| digest.add(value));
    })
}

#[test]
fn an_inner_loop_may_run_as_far_as_it_got_the_time_before() -> Result<()> {
    check(|Inputs { a, start, end, .. }, digest| {
        let mut reached = 0;
        for _ in start..end {
            let mut k = 0;
            loop {
                digest.add(a[k]);
                k += 1;
                if k > reached || a[k] % 16 == 0 {
                    break;
                }
            }
            reached = k;
        }
    })
}

#[test]
fn a_binary_search_finds_what_it_does_natively() -> Result<()> {
    check(|Inputs { a, b, base, limit, .. }, digest| {
        let place = b[..limit].partition_point(|&value| (value as usize) < base);
        digest.add(a[place]);
        digest.add(a[b.binary_search(&(base as u32)).unwrap_or_else(|place| place / 2)]);
    })
}
