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
