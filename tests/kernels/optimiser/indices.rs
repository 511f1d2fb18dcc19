//! Each way of computing an index from counters.

use warpweft::Result;

use super::{Inputs, check};

#[test]
fn a_stride_may_be_zero_huge_or_negative() -> Result<()> {
    check(|Inputs { a, start, end, stride, base, .. }, digest| {
        for i in start..end {
            digest.add(a[i.wrapping_mul(stride).wrapping_add(base)]);
        }
    })
}

#[test]
fn plain_arithmetic_overflows_as_the_profile_says() -> Result<()> {
    check(|Inputs { a, start, end, stride, base, .. }, digest| {
        for i in start..end {
            digest.add(a[i * stride + base]);
        }
    })
}

#[test]
fn a_product_in_32_bits_wraps_there() -> Result<()> {
    check(|Inputs { a, start, end, stride, base, .. }, digest| {
        for i in start as u32..end as u32 {
            digest.add(a[i.wrapping_mul(stride as u32).wrapping_add(base as u32) as usize]);
        }
    })
}

#[test]
fn a_truncated_index_wraps_in_the_middle() -> Result<()> {
    check(|Inputs { a, start, end, base, .. }, digest| {
        for i in start..end {
            digest.add(a[usize::from(i.wrapping_sub(base) as u8)]);
        }
    })
}

#[test]
fn a_signed_truncated_index_turns_negative() -> Result<()> {
    check(|Inputs { a, start, end, base, limit, .. }, digest| {
        for i in start..end {
            digest.add(
                a[(i.wrapping_add(limit).wrapping_add(base) as i8 as usize).wrapping_add(130)],
            );
        }
    })
}

#[test]
fn a_subtracted_counter_runs_backwards() -> Result<()> {
    check(|Inputs { a, start, end, limit, .. }, digest| {
        for i in start..end {
            digest.add(a[limit.wrapping_sub(i)]);
        }
    })
}

#[test]
fn several_slices_fail_in_the_order_written() -> Result<()> {
    check(|Inputs { a, b, out, start, end, stride, base, .. }, _| {
        for i in start..end {
            out[i].set(a[i.wrapping_add(base)] ^ b[i.wrapping_mul(stride)]);
        }
    })
}

#[test]
fn neighbours_reach_past_both_ends() -> Result<()> {
    check(|Inputs { a, start, end, .. }, digest| {
        for i in start..end {
            digest.add(a[i.wrapping_sub(1)] ^ a[i] ^ a[i.wrapping_add(1)]);
        }
    })
}

#[test]
fn a_square_is_not_linear() -> Result<()> {
    check(|Inputs { a, start, end, .. }, digest| {
        for i in start..end {
            digest.add(a[i.wrapping_mul(i) / 8]);
        }
    })
}

#[test]
fn a_mask_bounds_an_index_by_itself() -> Result<()> {
    check(|Inputs { a, b, start, end, stride, limit, .. }, digest| {
        for i in start..end {
            digest.add(a[i.wrapping_mul(stride) & limit] ^ b[i & 31]);
        }
    })
}

#[test]
fn bitwise_operations_do_not_keep_order() -> Result<()> {
    check(|Inputs { a, b, start, end, stride, base, .. }, digest| {
        for i in start..end {
            digest.add(a[i ^ base] ^ b[i | stride]);
        }
    })
}

#[test]
fn shifts_lose_bits() -> Result<()> {
    check(|Inputs { a, b, start, end, stride, .. }, digest| {
        for i in start..end {
            digest.add(a[i << 2] ^ b[i >> (stride % 64)]);
        }
    })
}

#[test]
fn a_remainder_wraps_and_may_divide_by_zero() -> Result<()> {
    check(|Inputs { a, b, start, end, step, base, limit, .. }, digest| {
        for i in start..end {
            digest.add(a[i.wrapping_add(base) % limit] ^ b[i / step]);
        }
    })
}

#[test]
fn a_clamped_index_stays_at_its_limit() -> Result<()> {
    check(|Inputs { a, b, start, end, stride, base, limit, .. }, digest| {
        for i in start..end {
            digest.add(a[i.saturating_sub(stride).min(limit)] ^ b[i.max(base)]);
        }
    })
}

#[test]
fn a_choice_of_indices_takes_either() -> Result<()> {
    check(|Inputs { a, start, end, base, .. }, digest| {
        for i in start..end {
            digest.add(a[if i % 3 == 0 { base } else { i }]);
        }
    })
}

#[test]
fn a_guarded_access_is_not_checked_when_skipped() -> Result<()> {
    check(|Inputs { a, b, out, start, end, limit, .. }, digest| {
        for i in start..end {
            if i < limit {
                digest.add(a[i]);
            }
            if b[i % 8] > 60 {
                out[i].set(1);
            }
        }
    })
}

#[test]
fn get_gives_none_without_a_panic() -> Result<()> {
    check(|Inputs { a, b, start, end, stride, .. }, digest| {
        for i in start..end {
            digest.add(a.get(i.wrapping_mul(stride)).map_or(7, |x| x ^ b[i]));
        }
    })
}

#[test]
fn nested_loops_walk_a_row_and_a_column() -> Result<()> {
    check(|Inputs { a, b, out, start, end, step, stride, limit, .. }, digest| {
        for row in (start..end).take(4) {
            for k in 0..limit {
                digest.add(a[row * stride + k] ^ b[k * step + row]);
            }
            out[row].set(1);
        }
    })
}

#[test]
fn an_inner_bound_follows_the_outer_counter() -> Result<()> {
    check(|Inputs { a, b, start, end, .. }, digest| {
        for i in start..end {
            for j in (start..=i).rev() {
                digest.add(a[i - j] ^ b[j]);
            }
        }
    })
}

#[test]
fn a_labelled_break_leaves_both_loops() -> Result<()> {
    check(|Inputs { a, b, start, end, stride, .. }, digest| {
        'rows: for row in start..end {
            for k in 0..4 {
                if b[row + k] < 3 {
                    break 'rows;
                }
                digest.add(a[row * stride + k]);
            }
        }
    })
}

#[test]
fn a_sub_slice_is_checked_in_each_turn() -> Result<()> {
    check(|Inputs { a, start, end, step, stride, .. }, digest| {
        for i in start..end {
            digest.add(a[i..i.wrapping_add(step)][stride % 2]);
        }
    })
}

#[test]
fn a_store_is_seen_by_a_later_turn() -> Result<()> {
    check(|Inputs { a, out, start, end, stride, .. }, _| {
        for i in start..end {
            out[i + stride].set(out[i].get() ^ a[i]);
        }
    })
}

#[test]
fn a_fixed_window_is_checked_to_its_last_element() -> Result<()> {
    check(|Inputs { a, base, .. }, digest| {
        for k in 0..12 {
            digest.add(a[base.wrapping_add(k)]);
        }
    })
}
