//! Indices that come from data, and runs of checks without a loop.

use warpweft::Result;

use super::{Inputs, check};

#[test]
fn a_gather_checks_each_index_that_it_loads() -> Result<()> {
    check(|Inputs { a, b, start, end, .. }, digest| {
        for i in start..end {
            digest.add(a[b[i] as usize]);
        }
    })
}

#[test]
fn a_gather_stores_up_to_its_panic() -> Result<()> {
    check(|Inputs { a, b, out, start, end, .. }, _| {
        for i in start..end {
            out[i].set(a[b[i] as usize]);
        }
    })
}

#[test]
fn a_gather_through_two_tables_checks_both() -> Result<()> {
    check(|Inputs { a, b, start, end, step, base, .. }, digest| {
        for i in (start..end).step_by(step) {
            digest.add(a[b[b[i] as usize] as usize + base]);
        }
    })
}

#[test]
fn a_scatter_keeps_the_order_of_its_stores() -> Result<()> {
    check(|Inputs { a, b, out, start, end, .. }, _| {
        for i in start..end {
            out[b[i] as usize / 4].set(a[i]);
        }
    })
}

#[test]
fn a_gather_reads_indices_that_the_loop_wrote() -> Result<()> {
    check(|Inputs { a, b, out, start, end, .. }, digest| {
        for i in start..end {
            out[i + 1].set(b[i]);
            digest.add(a[out[i].get() as usize]);
        }
    })
}

#[test]
fn bounds_may_come_from_data() -> Result<()> {
    check(|Inputs { a, b, start, .. }, digest| {
        for k in b[start] as usize..b[start + 1] as usize {
            digest.add(a[k] ^ a[b[k] as usize]);
        }
    })
}

#[test]
fn a_chain_follows_what_it_loaded() -> Result<()> {
    check(|Inputs { a, b, start, end, base, .. }, digest| {
        let mut next = base;
        for _ in start..end {
            next = b[next] as usize;
            digest.add(a[next]);
        }
    })
}

#[test]
fn a_skipped_gather_may_have_a_wild_index() -> Result<()> {
    check(|Inputs { a, b, start, end, .. }, digest| {
        for i in start..end {
            if a[i] < 1 << 24 {
                digest.add(b[a[i] as usize >> 17]);
            }
        }
    })
}

#[test]
fn a_run_of_checks_stores_up_to_the_first_that_fails() -> Result<()> {
    check(|Inputs { a, b, out, start, end, stride, base, limit, .. }, digest| {
        out[start].set(a[base]);
        out[stride].set(a[limit] ^ b[start]);
        out[end].set(a[b[base] as usize]);
        digest.add(b[out[stride].get() as usize % 64]);
    })
}

#[test]
fn a_later_check_is_not_computed_by_dividing_by_zero() -> Result<()> {
    check(|Inputs { a, b, stride, base, limit, .. }, digest| {
        digest.add(a[base]);
        digest.add(b[stride.wrapping_sub(1)]);
        digest.add(a[limit / stride]);
    })
}

#[test]
fn neighbouring_stores_stop_at_the_slices_end() -> Result<()> {
    check(|Inputs { a, out, start, base, .. }, _| {
        for k in 0..8 {
            out[start.wrapping_add(k)].set(a[base.wrapping_add(k)]);
        }
    })
}

#[test]
fn a_ragged_row_may_have_a_stride_and_carry_its_last_value_out() -> Result<()> {
    check(|Inputs { a, b, start, base, .. }, digest| {
        let mut last = 0;
        for k in (b[start] as usize / 2..b[base] as usize).step_by(3) {
            last = a[b[k] as usize];
            digest.add(last);
        }
        digest.add(last);
    })
}

#[test]
fn a_ragged_row_that_stores_runs_each_iteration_once() -> Result<()> {
    check(|Inputs { a, b, out, start, .. }, _| {
        for k in 0..b[start] as usize / 4 {
            out[k].set(out[k].get().wrapping_add(a[k]));
        }
    })
}

#[test]
fn a_gather_that_only_reads_panics_at_its_first_bad_index() -> Result<()> {
    check(|Inputs { a, b, out, limit, stride, .. }, digest| {
        out[0].set(7);
        let mut sum = 0u32;
        for &index in &b[..limit] {
            sum = sum.rotate_left(1) ^ a[index as usize] ^ b[index as usize / 2 + stride % 8];
        }
        out[1].set(sum | 1);
        digest.add(sum);
    })
}

#[test]
fn a_gather_may_be_conditional_and_divide_by_what_it_loads() -> Result<()> {
    check(|Inputs { a, b, limit, base, .. }, digest| {
        let mut sum = 0.0;
        for &index in &b[..limit] {
            if index as usize > base {
                sum += (a[index as usize] / (index % 32)) as f32;
            }
        }
        digest.add(sum.to_bits());
    })
}

#[test]
fn a_bound_that_is_far_too_large_panics_at_once() -> Result<()> {
    check(|Inputs { a, b, stride, limit, .. }, digest| {
        for k in 0..limit {
            if a[b[k % 4] as usize] as usize % 4 >= stride % 4 || k % 2 == 0 {
                digest.add(b[k]);
            }
        }
    })
}

#[test]
fn a_counter_that_would_wrap_for_ever_still_panics() -> Result<()> {
    check(|Inputs { a, b, start, .. }, digest| {
        // Only a short slice is sure to end the loop, at an index from `b`.
        let b = b.first_chunk::<64>().expect("the slice is long enough");
        let end = if a.len() < 50 { u32::MAX } else { 1 << 18 };
        let mut i = (start % 64) as u32;
        while i < end {
            let index = b[(i >> 13) as usize % 64];
            if index != 0 {
                digest.add(a[index as usize]);
            }
            i = i.wrapping_add(1 << 13);
        }
    })
}

#[test]
fn a_check_against_data_may_be_all_that_limits_a_counter() -> Result<()> {
    check(|Inputs { b, limit, .. }, digest| {
        let b = b.first_chunk::<128>().expect("the slice is long enough");
        for i in 0..=limit {
            let most = b[i] % 128;
            assert!(i <= most as usize + 20 && i < 127);
            digest.add(most);
        }
    })
}

#[test]
fn a_loaded_length_is_not_taken_for_zero() -> Result<()> {
    check(|Inputs { a, b, start, end, .. }, digest| {
        for i in start..end {
            digest.add(a[..b[i] as usize + 30][i]);
        }
    })
}
