//! Each way of counting through a loop, and of leaving it.

use warpweft::Result;

use super::{Inputs, check};

#[test]
fn a_range_checks_each_index() -> Result<()> {
    check(|Inputs { a, start, end, .. }, digest| {
        for i in start..end {
            digest.add(a[i]);
        }
    })
}

#[test]
fn an_unrelated_bound_stops_at_the_slices_end() -> Result<()> {
    check(|Inputs { a, start, limit, .. }, digest| {
        for i in start..limit {
            digest.add(a[i]);
        }
    })
}

#[test]
fn a_reversed_range_panics_at_its_top() -> Result<()> {
    check(|Inputs { a, start, end, .. }, digest| {
        for i in (start..end).rev() {
            digest.add(a[i]);
        }
    })
}

#[test]
fn a_counter_that_falls_may_pass_zero() -> Result<()> {
    check(|Inputs { a, start, step, limit, .. }, digest| {
        let mut i = limit;
        while i > start {
            i = i.wrapping_sub(step);
            digest.add(a[i]);
        }
    })
}

#[test]
fn an_inclusive_range_reaches_its_end() -> Result<()> {
    check(|Inputs { a, start, end, .. }, digest| {
        for i in start..=end {
            digest.add(a[i]);
        }
    })
}

#[test]
fn a_reversed_inclusive_range_reaches_its_start() -> Result<()> {
    check(|Inputs { a, start, end, stride, .. }, digest| {
        for i in (start..=end).rev() {
            digest.add(a[i.wrapping_sub(stride)]);
        }
    })
}

#[test]
fn steps_may_be_of_any_size() -> Result<()> {
    check(|Inputs { a, start, step, limit, .. }, digest| {
        for i in (start..limit).step_by(step) {
            digest.add(a[i]);
        }
    })
}

#[test]
fn constant_steps_stop_short_of_the_bound() -> Result<()> {
    check(|Inputs { a, start, limit, .. }, digest| {
        for i in (start..limit).step_by(3) {
            digest.add(a[i]);
        }
    })
}

#[test]
fn reversed_steps_start_from_the_last_multiple() -> Result<()> {
    check(|Inputs { a, start, end, step, .. }, digest| {
        for i in (start..end).step_by(step).rev() {
            digest.add(a[i]);
        }
    })
}

#[test]
fn a_counter_may_wrap_past_its_bound() -> Result<()> {
    check(|Inputs { a, start, step, limit, .. }, digest| {
        let mut i = start;
        while i < limit {
            digest.add(a[i]);
            i = i.wrapping_add(step);
        }
    })
}

#[test]
fn a_counter_may_step_over_the_value_that_ends_it() -> Result<()> {
    check(|Inputs { a, start, end, step, .. }, digest| {
        let mut i = start;
        while i != end {
            digest.add(a[i]);
            i = i.wrapping_add(step);
        }
    })
}

#[test]
fn a_test_at_the_bottom_runs_the_body_once() -> Result<()> {
    check(|Inputs { a, start, step, limit, .. }, digest| {
        let mut i = start;
        loop {
            digest.add(a[i]);
            i = i.wrapping_add(step);
            if i > limit {
                break;
            }
        }
    })
}

#[test]
fn a_u32_counter_wraps_at_its_own_width() -> Result<()> {
    check(|Inputs { a, start, step, base, limit, .. }, digest| {
        let mut i = start as u32;
        while i < limit as u32 {
            digest.add(a[i.wrapping_add(base as u32) as usize]);
            i = i.wrapping_add(step as u32);
        }
    })
}

#[test]
fn an_i32_counter_extends_its_sign() -> Result<()> {
    check(|Inputs { a, start, end, base, .. }, digest| {
        for i in start as i32..end as i32 {
            digest.add(a[(i as usize).wrapping_add(base)]);
        }
    })
}

#[test]
fn an_i32_counter_falls_through_zero() -> Result<()> {
    check(|Inputs { a, start, step, stride, base, .. }, digest| {
        let mut i = start as i32;
        while i >= -(stride as i32 & 7) {
            digest.add(a[i.wrapping_add(base as i32) as usize]);
            i = i.wrapping_sub(step as i32 & 3 | 1);
        }
    })
}

#[test]
fn a_u8_counter_comes_round_again() -> Result<()> {
    check(|Inputs { a, start, end, step, base, .. }, digest| {
        let mut i = (base as u8).wrapping_neg();
        for _ in start..end {
            digest.add(a[usize::from(i)]);
            i = i.wrapping_add(step as u8);
        }
    })
}

#[test]
fn an_iterator_numbers_its_elements() -> Result<()> {
    check(|Inputs { a, b, start, .. }, digest| {
        for (i, x) in b.iter().enumerate() {
            digest.add(x ^ a[i + start]);
        }
    })
}

#[test]
fn a_reversed_iterator_numbers_its_elements() -> Result<()> {
    check(|Inputs { a, b, .. }, digest| {
        for (i, x) in b.iter().enumerate().rev() {
            digest.add(x ^ a[i]);
        }
    })
}

#[test]
fn zipped_iterators_end_with_the_shorter() -> Result<()> {
    check(|Inputs { a, b, out, start, end, .. }, _| {
        for ((x, y), i) in a.iter().zip(b).zip(start..end) {
            out[i].set(x ^ y);
        }
    })
}

#[test]
fn chunks_and_windows_check_their_own_lengths() -> Result<()> {
    check(|Inputs { a, b, step, stride, base, .. }, digest| {
        for (chunk, window) in a.chunks(step).zip(b.windows(3)) {
            digest.add(chunk[stride % 3] ^ window[base % 3]);
        }
    })
}

#[test]
fn a_second_counter_moves_with_the_first() -> Result<()> {
    check(|Inputs { a, b, start, end, stride, base, .. }, digest| {
        let mut j = base;
        for i in start..end {
            digest.add(a[j] ^ b[i]);
            j = j.wrapping_add(stride);
        }
    })
}

#[test]
fn a_second_counter_may_move_only_sometimes() -> Result<()> {
    check(|Inputs { a, b, out, start, end, base, .. }, _| {
        let mut kept = base;
        for i in start..end {
            if b[i] < 50 {
                out[kept].set(a[i]);
                kept += 1;
            }
        }
    })
}

#[test]
fn a_doubling_counter_is_not_linear() -> Result<()> {
    check(|Inputs { a, start, end, step, .. }, digest| {
        let mut j = step;
        for _ in (start..end).take(7) {
            digest.add(a[j]);
            j = j.wrapping_mul(2);
        }
    })
}

#[test]
fn an_early_exit_avoids_a_later_panic() -> Result<()> {
    check(|Inputs { a, b, start, limit, .. }, digest| {
        for i in start..limit {
            if b[i] < 10 {
                digest.add(i as u32);
                break;
            }
            digest.add(a[i]);
        }
    })
}

#[test]
fn an_exit_after_the_access_keeps_its_counter() -> Result<()> {
    check(|Inputs { a, out, start, base, limit, .. }, _| {
        let found = (start..limit).find(|&i| a[i] % 8 == 0);
        out[found.unwrap_or(base)].set(1);
    })
}

#[test]
fn an_assertion_in_the_loop_keeps_its_turn() -> Result<()> {
    check(|Inputs { a, b, out, start, end, limit, .. }, digest| {
        for i in start..end {
            out[i].set(a[i]);
            assert!(i != limit, "the limit");
            digest.add(b[i]);
        }
    })
}

#[test]
fn an_unroll_hint_keeps_the_remainder() -> Result<()> {
    check(|Inputs { a, out, start, end, stride, .. }, _| {
        for i in start..end {
            warpweft::hint::unroll::<4>();
            out[i].set(a[i + stride]);
        }
    })
}

#[test]
fn a_search_that_branches_reads_no_element_past_its_slice() -> Result<()> {
    check(|Inputs { a, start, end, step, .. }, digest| {
        for &value in &a[start..end] {
            if value % 3 == 0 {
                digest.add(value / (step as u32 | 1));
            }
        }
    })
}
