//! Ranges and chains of adaptors, whose loops the optimiser gives the shape of loops over indices.

use std::cmp::Ordering;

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

#[test]
fn a_merge_takes_elements_off_the_fronts_of_two_slices() -> Result<()> {
    check(|Inputs { a, b, out, start, limit, .. }, digest| {
        let (mut left, mut right, mut place) = (&b[..limit], &b[start..], 0);
        while let ([x, more_left @ ..], [y, more_right @ ..]) = (left, right) {
            match (*x as i8 - 50).cmp(&(*y as i8 - 50)) {
                Ordering::Less => left = more_left,
                Ordering::Greater => right = more_right,
                Ordering::Equal => {
                    out[place].set(a[*x as usize]);
                    (left, right, place) = (more_left, more_right, place + 1);
                }
            }
        }
        digest.add((left.len() * 1000 + right.len()) as u32);
    })
}

#[test]
fn a_position_may_be_absent_or_overflow_while_a_length_shrinks() -> Result<()> {
    check(|Inputs { a, b, base, limit, stride, .. }, digest| {
        let (mut rest, mut position) = (&b[..limit], (stride % 2 == 0).then_some(base));
        while let [first, ..] = rest {
            let size = (*first as usize % 4 + 1).min(rest.len());
            rest = &rest[size..];
            position = position.and_then(|position| position.checked_add(size));
            digest.add(position.map_or(a[rest.len()], |position| position as u32));
        }
    })
}

#[test]
fn inclusive_steps_may_reach_their_types_greatest_value() -> Result<()> {
    check(|Inputs { a, start, step, stride, .. }, digest| {
        let (back, short) = (start % 32, stride % 3);
        for k in (u8::MAX - back as u8..=u8::MAX - short as u8).step_by(step) {
            digest.add(a[usize::from(k) - 200]);
        }
        for k in (u32::MAX - back as u32..=u32::MAX - short as u32).step_by(3) {
            digest.add(a[(u32::MAX - k) as usize]);
        }
        for k in (usize::MAX - back..=usize::MAX - short).step_by(4) {
            digest.add(a[k.wrapping_add(40)]);
        }
        (start as u64..=stride as u64).step_by(5).take(9).for_each(|k| digest.add(k as u32));
    })
}

#[test]
fn signed_inclusive_steps_may_span_their_whole_type() -> Result<()> {
    check(|Inputs { a, start, step, stride, .. }, digest| {
        let (back, short) = ((start % 32) as i32, (stride % 3) as i32);
        for k in (i32::MAX - back..=i32::MAX - short).step_by(3) {
            digest.add(a[(i32::MAX - k) as usize]);
        }
        for k in (i32::MIN + short..=i32::MIN + back).step_by(7) {
            digest.add(a[k.abs_diff(i32::MIN) as usize]);
        }
        for k in (i8::MIN + short as i8..=i8::MAX - back as i8).step_by(200) {
            digest.add(k as u32);
        }
        for k in (start as i8..=i8::MAX).step_by(step) {
            digest.add(k as u32);
        }
        for k in (i64::MAX - i64::from(back)..=i64::MAX).step_by(step) {
            digest.add(a[(i64::MAX - k) as usize + 20]);
        }
    })
}

#[test]
fn a_filter_may_search_a_skipped_and_stepped_slice() -> Result<()> {
    check(|Inputs { a, b, start, step, stride, .. }, digest| {
        for &value in b.iter().skip(start).step_by(step).filter(|&&value| value % 3 != 0) {
            digest.add(a[value as usize]);
        }
        let mut count = 0;
        for _ in b.iter().skip(stride).step_by(4).filter(|&&value| value > 50) {
            count += 1;
        }
        digest.add(count);
    })
}

#[test]
fn a_column_may_be_folded_from_any_start() -> Result<()> {
    check(|Inputs { a, start, step, stride, limit, .. }, digest| {
        let mix = |all: u32, value: &u32| all.rotate_left(3) ^ value;
        digest.add(a[..limit].iter().skip(start).step_by(step).fold(1, mix));
        digest.add(a.iter().skip(stride).step_by(step as u32 as usize).fold(1, mix));
    })
}

#[test]
fn exact_chunks_may_have_a_run_time_width() -> Result<()> {
    check(|Inputs { a, out, step, stride, limit, .. }, digest| {
        let mut rows = a[..limit].chunks_exact(step);
        for (i, row) in rows.by_ref().enumerate() {
            out[i].set(row[stride % 2] ^ row[row.len() - 1]);
        }
        rows.remainder().iter().for_each(|&value| digest.add(value));
    })
}

#[test]
fn a_written_out_search_keeps_its_checks() -> Result<()> {
    check(|Inputs { a, b, start, base, limit, .. }, digest| {
        let (mut low, mut high) = (start, limit);
        while low < high {
            let middle = low + (high - low) / 2;
            match (b[middle] as usize).cmp(&base) {
                Ordering::Less => low = middle + 1,
                Ordering::Greater => high = middle,
                Ordering::Equal => break,
            }
        }
        digest.add(low as u32);
        let (mut low, mut high) = (start as i32 % 64 - 2, limit as i32 % 512);
        while low <= high {
            let middle = (low + high) / 2;
            if a[middle as usize] < 1 << 31 { low = middle + 1 } else { high = middle - 1 }
        }
        digest.add(high as u32);
    })
}

#[test]
fn a_search_may_step_by_powers_of_two() -> Result<()> {
    check(|Inputs { b, start, stride, base, .. }, digest| {
        let mut place = start;
        for level in (0..stride % 64).rev() {
            let further = place.wrapping_add(1 << level);
            if (b[further] as usize) < base {
                place = further;
            }
        }
        digest.add(place as u32);
    })
}

#[test]
fn a_loop_over_chained_ranges_and_slices_runs_each_in_turn() -> Result<()> {
    check(|Inputs { a, b, out, start, end, base, limit, .. }, digest| {
        for i in (start..end).chain(base..limit.min(base.wrapping_add(9))) {
            out[i].set(a[i]);
        }
        for &value in a[..base].iter().chain(&b[start..end]).chain([&7]) {
            digest.add(value);
        }
    })
}

#[test]
fn a_loop_over_a_flat_map_skips_empty_rows_and_may_leave_early() -> Result<()> {
    check(|Inputs { a, b, out, start, end, base, limit, .. }, digest| {
        for (row, column) in
            (start..end).flat_map(|row| (2..b[row] as usize % 7).map(move |column| (row, column)))
        {
            out[row].set(a[row + column]);
        }
        for &value in (start..end).flat_map(|row| &a[row..][..base % 4]) {
            if value as usize % 97 == limit {
                break;
            }
            digest.add(value);
        }
    })
}
