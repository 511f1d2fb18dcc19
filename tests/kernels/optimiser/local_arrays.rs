//! Arrays that the optimiser unrolls into registers, and those that it cannot.

use warpweft::Result;

use super::{Inputs, check};

#[test]
fn an_array_of_128_is_filled_and_read_backwards() -> Result<()> {
    check(|Inputs { a, start, .. }, digest| {
        let mut local = [0; 128];
        for k in 0..128 {
            local[k] = a[start.wrapping_add(k)];
        }
        for k in (0..128).rev() {
            digest.add(local[k] ^ local[127 - k] >> 1);
        }
    })
}

#[test]
fn an_array_inside_closures_keeps_its_values() -> Result<()> {
    check(|Inputs { b, base, .. }, digest| {
        let mut local: [u32; 64] = std::array::from_fn(|k| b[k].wrapping_add(base as u32));
        let mut mix = |distance: usize| {
            (distance..64).for_each(|k| local[k] ^= local[k - distance].rotate_left(5))
        };
        [1, 7].into_iter().for_each(&mut mix);
        local.map(|x| x >> 1).iter().for_each(|&x| digest.add(x));
    })
}

#[test]
fn an_array_of_accumulators_lasts_through_an_outer_loop() -> Result<()> {
    check(|Inputs { a, b, start, end, .. }, digest| {
        let mut sums = [[0u32; 4]; 4];
        for i in start..end {
            for y in 0..4 {
                for x in 0..4 {
                    sums[y][x] ^= a[i + y].wrapping_mul(b[i + x]);
                }
            }
        }
        sums.as_flattened().iter().for_each(|&x| digest.add(x));
    })
}

#[test]
fn a_run_time_index_into_an_array_is_checked() -> Result<()> {
    check(|Inputs { b, start, end, limit, .. }, digest| {
        let mut counts = [0; 48];
        for i in start..end {
            counts[b[i] as usize / 2] += 1;
        }
        counts.iter().for_each(|&x| digest.add(x));
        digest.add(counts[limit]);
    })
}

#[test]
fn a_loop_that_may_outrun_its_array_panics_there() -> Result<()> {
    check(|Inputs { a, stride, .. }, digest| {
        let mut local = [0; 16];
        for k in 0..20 {
            if k == stride * 4 {
                break;
            }
            local[k] = a[k];
        }
        local.iter().for_each(|&x| digest.add(x));
    })
}

#[test]
fn a_tiny_array_may_index_itself_or_another() -> Result<()> {
    check(|Inputs { a, start, end, stride, .. }, digest| {
        let (mut values, mut next) = ([5, 6, 7, 8], [1usize, 2, 3, 0]);
        next[start & 3] = end & 3;
        values[end & 3] = a[start];
        digest.add(next[next[stride & 3]] as u32);
        digest.add(values[next[end & 3]]);
    })
}

#[test]
fn a_long_loop_over_a_tiny_array_stays_a_loop() -> Result<()> {
    check(|Inputs { b, start, .. }, digest| {
        let mut sums = [b[start]; 4];
        for k in 0..50_000 {
            sums[k & 3] = sums[(k + 1) & 3].rotate_left(3) ^ k as u32;
        }
        sums.iter().for_each(|&x| digest.add(x));
    })
}

#[test]
fn a_small_array_is_sorted_by_swaps() -> Result<()> {
    check(|Inputs { a, start, stride, base, .. }, digest| {
        let mut local: [u32; 6] = std::array::from_fn(|k| a[start.wrapping_add(k)]);
        for i in 0..5 {
            let least = (i..6).min_by_key(|&k| local[k]).unwrap_or(i);
            local.swap(i, least);
        }
        local.swap(stride, base % 6);
        local.into_iter().for_each(|value| digest.add(value));
    })
}

#[test]
fn a_short_list_shifts_to_take_a_new_element() -> Result<()> {
    check(|Inputs { b, start, end, .. }, digest| {
        let mut best = [(u32::MAX, 0u16); 4];
        for i in start..end {
            if let Some(place) = best.iter().position(|kept| b[i] < kept.0) {
                best.copy_within(place..3, place + 1);
                best[place] = (b[i], i as u16);
            }
        }
        best.into_iter().for_each(|(value, i)| digest.add(value ^ u32::from(i) << 8));
    })
}

#[test]
fn a_copy_within_an_array_may_overlap_either_way_or_be_empty() -> Result<()> {
    check(|Inputs { a, start, stride, base, limit, .. }, digest| {
        let mut words: [u32; 6] = std::array::from_fn(|k| a[k]);
        let mut bytes = a[start].to_le_bytes();
        words.copy_within(stride..stride.wrapping_add(limit % 3), base % 5);
        bytes.copy_within(..limit % 4, base % 2);
        bytes[start % 4..].fill(stride as u8);
        words.into_iter().for_each(|word| digest.add(word));
        digest.add(u32::from_le_bytes(bytes));
    })
}

#[test]
fn a_small_matrix_may_have_two_run_time_indices_and_whole_rows_moved() -> Result<()> {
    check(|Inputs { a, start, stride, base, limit, .. }, digest| {
        let mut rows: [[u16; 3]; 3] = [0, 3, 6].map(|row| [0, 1, 2].map(|k| a[row + k] as u16));
        rows.swap(start % 3, base % 3);
        rows[limit % 3][stride / 2] ^= 0x55;
        rows[base % 3].rotate_left(1);
        rows.as_flattened().iter().for_each(|&value| digest.add(value.into()));
    })
}

#[test]
fn a_small_stack_grows_and_shrinks_with_the_data() -> Result<()> {
    check(|Inputs { b, start, end, .. }, digest| {
        let (mut stack, mut len) = ([0u64; 5], 0);
        for i in start..end {
            if b[i] < 45 {
                stack[len] = u64::from(b[i]) << 30;
                len += 1;
            } else if len > 0 {
                len -= 1;
                digest.add((stack[len] >> 29) as u32);
            }
        }
        stack[..len].iter().rev().for_each(|&value| digest.add((value >> 30) as u32));
    })
}

#[test]
fn part_of_a_small_array_is_copied_from_a_slice() -> Result<()> {
    check(|Inputs { a, stride, base, .. }, digest| {
        let (mut local, from, count) = ([1u32; 6], base % 3, stride % 4);
        local[from..][..count].copy_from_slice(&a[a.len().wrapping_sub(count)..]);
        local.into_iter().for_each(|value| digest.add(value));
        digest.add(a[base]);
    })
}
