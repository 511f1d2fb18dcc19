//! Checks that the host takes over, for a whole grid at once. Optimised builds have those.

use warpweft::Result;
use warpweft::prelude::*;

use super::compare::panic_in;
use super::entries::{Entry, has_fast_entries, note_entry, with_entry};
use super::launches::{At, Layout, check, check_proven, digest};
use crate::collect;

#[test]
fn an_index_may_have_an_offset_and_a_stride() -> Result<()> {
    check_proven(|At { a, x, y, n, step, .. }| {
        a[y.wrapping_mul(step).wrapping_add(x).wrapping_add(n)]
    })
}

#[test]
fn a_guard_keeps_neighbours_inside() -> Result<()> {
    check(|At { a, x, y, width, height, .. }| {
        let i = y * width + x;
        let is_inner = x > 0 && y > 0 && x < width - 1 && y + 1 != height;
        if is_inner { a[i - 1] ^ a[i + 1] ^ a[i - width] ^ a[i + width] } else { a[x] }
    })
}

#[test]
fn a_guard_that_is_off_by_one_does_not() -> Result<()> {
    check_proven(|At { a, x, n, step, .. }| {
        if x + 1 >= step && x <= n {
            a[(x + 2).wrapping_sub(step).wrapping_sub(n % 2)]
        } else {
            a[0]
        }
    })
}

#[test]
fn an_index_may_wrap_in_32_bits() -> Result<()> {
    check(|At { a, x, n, word, .. }| {
        a[(x as u32).wrapping_add(word) as usize] ^ a[(n.wrapping_add(x) as u8) as usize]
    })
}

#[test]
fn an_index_may_run_backwards_or_be_clamped() -> Result<()> {
    check_proven(|At { a, x, y, n, step, .. }| {
        a[n.wrapping_sub(x)] ^ a[(x + y).min(step)] ^ a[x.saturating_sub(step).max(y)]
    })
}

#[test]
fn an_index_may_be_divided_and_masked() -> Result<()> {
    check(|At { a, x, y, n, step, .. }| {
        a[x.wrapping_add(n) / step] ^ a[(x * 5) % step] ^ a[((x << 2) & n) | y]
    })
}

#[test]
fn checked_arithmetic_still_panics() -> Result<()> {
    check_proven(|At { a, x, n, word, .. }| {
        let product = word.checked_mul(x as u32).expect("the product");
        a[x] ^ word.checked_add(n as u32).expect("the sum") ^ product
    })
}

#[test]
fn an_assertion_may_compare_for_equality() -> Result<()> {
    check_proven(|At { a, x, y, n, step, .. }| {
        assert!(x != n, "met");
        assert!(step > 2 || y == 0, "tall");
        if x == step { a[x + y] } else { a[y] }
    })
}

#[test]
fn counters_of_nested_loops_index() -> Result<()> {
    check_proven(|At { a, x, y, width, height, step, .. }| {
        let row =
            |row: usize| digest((x..width).map(|k| a[row.wrapping_mul(step).wrapping_add(k)]));
        digest((y..height).map(row))
    })
}

#[test]
fn a_counter_may_wrap_past_its_start() -> Result<()> {
    check(|At { a, x, width, step, .. }| {
        let (mut k, mut sum) = (x as u32 + 1, 0);
        for _ in 0..20 {
            if k >= width as u32 + 4 {
                break;
            }
            sum ^= a[k.wrapping_sub(1) as usize];
            k = k.wrapping_add(step as u32);
        }
        sum
    })
}

#[test]
fn a_counter_may_stride() -> Result<()> {
    check_proven(|At { a, x, width, step, .. }| {
        let (mut k, mut sum) = (x, 0u32);
        while k < 4 * width {
            sum = sum.rotate_left(1) ^ a[k];
            k += (step & 0xffff) + 1;
        }
        sum
    })
}

#[test]
fn a_kernel_without_an_out_runs_on_a_grid_of_any_shape() -> Result<()> {
    #[kernel]
    fn ranks(out: &[DeviceCell<u32>]) {
        out[thread::global_rank()].set(thread::rank() + 1);
    }

    let device = Device::best()?;
    for (blocks, threads) in [([2, 1], [6, 1]), ([2, 1], [3, 2]), ([1, 2], [6, 1])] {
        let run = |len| {
            collect::<u32>(&device, len, |out, on| {
                ranks(out).launch(on, Grid::new(blocks, threads))
            })
        };
        assert_eq!(run(12)?, [1, 2, 3, 4, 5, 6].repeat(2));
        assert!(run(11).unwrap_err().to_string().contains("the len is 11 but the index is 11"));
    }
    Ok(())
}

#[test]
fn a_usize_past_32_bits_arrives_whole() -> Result<()> {
    #[kernel]
    fn echo(n: usize, out: Out<usize>) {
        out.into_iter().for_each(|(_, slot)| *slot = n);
    }

    let device = Device::best()?;
    for n in [7, u32::MAX as usize, 1 << 32, 7, 7 + (1 << 32)] {
        assert_eq!(collect(&device, 1, |out, on| echo(n, out).launch(on, Grid::for_len(1)))?, [n]);
    }
    Ok(())
}

#[test]
fn an_index_may_be_signed() -> Result<()> {
    check(|At { a, x, y, width, height, step, .. }| {
        let (x, y, width, reach) = (x as i32, y as i32, width as i32, step as i32 % 3);
        let places = (-reach..=reach).flat_map(|down| [(x - 1, y + down), (x + reach, y + down)]);
        let inside =
            places.filter(|(x, y)| (0..width).contains(x) && (0..height as i32).contains(y));
        digest(inside.map(|(x, y)| a[(y * width + x) as usize]))
            ^ a[(x - reach).unsigned_abs() as usize]
    })
}

#[test]
fn an_index_may_be_chosen_or_go_round() -> Result<()> {
    check_proven(|At { a, x, y, width, .. }| {
        let left = if x == 0 { width - 1 } else { x - 1 };
        a[y * width + left] ^ a[y * width + (x + 1) % width]
    })
}

#[test]
fn a_bound_may_be_a_field_of_a_closure() -> Result<()> {
    let sizes = [[1, 1], [3, 5], [9, 2]].map(std::hint::black_box);
    sizes.into_iter().try_for_each(|[count, pitch]: [usize; 2]| {
        check_proven(move |At { a, x, .. }| digest((0..=count).map(|k| a[k * pitch + x])))
    })
}

#[test]
fn a_column_may_be_walked_in_either_direction() -> Result<()> {
    check_proven(|At { a, x, width, step, .. }| {
        let rows = 9 + step % 8;
        digest((0..rows).map(|k| a[k * width + x]))
            ^ digest((0..rows as i32).rev().map(|k| a[(k * width as i32) as usize]))
    })
}

#[test]
fn sizes_may_be_fields_of_a_struct() -> Result<()> {
    check_proven(|At { a, x, layout: Layout { pitch, rows, .. }, .. }| {
        digest((0..rows as usize).map(|row| a[row * pitch + x]))
    })
}

#[test]
fn a_signed_field_may_move_an_index_below_zero() -> Result<()> {
    check(|At { a, x, y, width, layout, .. }| {
        a[((y * width + x) as i32).wrapping_add(layout.shift) as usize]
    })
}

#[test]
fn a_signed_index_may_be_clamped_to_an_image() -> Result<()> {
    check_proven(|At { a, x, y, width, height, layout, .. }| {
        let clamp = |at: i32, size: usize| at.min(size as i32 - 1).max(0) as usize;
        let (x, y, reach) = (x as i32, y as i32, layout.rows as i32);
        digest((-reach..=reach).map(|by| a[clamp(y + by, height) * width + clamp(x - by, width)]))
    })
}

#[test]
fn a_flat_index_may_be_taken_apart() -> Result<()> {
    check(|At { a, x, y, width, height, .. }| {
        let i = y * width + x;
        a[i % height * width + i / height]
    })
}

#[test]
fn signed_division_rounds_towards_zero() -> Result<()> {
    check(|At { a, x, layout, .. }| {
        let at = (x as i32).wrapping_add(layout.shift);
        a[(at / 3 + 1) as usize]
            ^ a[(at % 5 + 2) as usize]
            ^ a[((at >> 1) + 1) as usize]
            ^ a[at.rem_euclid(layout.rows as i32 + 1) as usize + x]
    })
}

#[test]
fn an_or_below_a_signed_limit_does_not_bound_its_operands() -> Result<()> {
    check(|At { a, x, y, layout, .. }| {
        let at = (x * 9 + y) as i32;
        if at | layout.shift < layout.rows as i32 { a[at as usize] } else { 0 }
    })
}

#[test]
fn a_shift_may_be_by_a_counter() -> Result<()> {
    check(|At { a, x, word, layout, .. }| {
        let partner = |stage: u32| a[x ^ (1 << stage)] ^ a[(x >> stage << stage) + (1 << stage)];
        digest((0..layout.rows).map(partner)) ^ a[x.wrapping_shl(word % 4)]
    })
}

#[test]
fn a_step_may_be_an_argument() -> Result<()> {
    check_proven(|At { a, x, width, step, .. }| digest((x..4 * width).step_by(step).map(|k| a[k])))
}

#[test]
fn a_range_may_skip_take_and_turn_round() -> Result<()> {
    check_proven(|At { a, x, width, n, step, .. }| {
        digest((x..3 * width).skip(step).take(n).map(|k| a[k]))
            ^ digest((0..=width).rev().zip(x..).map(|(down, up)| a[down + 2 * up]))
    })
}

#[test]
fn a_search_halves_its_range() -> Result<()> {
    check(|At { a, x, n, .. }| {
        let (mut low, mut high) = (0, n);
        while low < high {
            let middle = low + (high - low) / 2;
            if a[middle] >> 28 < x as u32 { low = middle + 1 } else { high = middle }
        }
        low as u32
    })
}

#[test]
fn a_loop_may_leave_early_with_its_counter() -> Result<()> {
    check(|At { a, x, width, .. }| {
        let stop = (x..2 * width).find(|&k| a[k] % 4 == 0).unwrap_or(2 * width);
        a[stop + 1]
    })
}

#[test]
fn a_divisor_may_be_a_magnitude() -> Result<()> {
    check(|At { a, x, layout, .. }| a[x] / layout.shift.wrapping_add(3).unsigned_abs())
}

#[test]
fn a_launch_that_misses_a_precondition_which_is_too_strong_takes_the_checked_entry() -> Result<()> {
    /// Only the data keeps the search inside `text`.
    #[kernel]
    fn lengths(text: &[u8], longest: usize, entry: &[DeviceCell<u32>], out: Out<usize>) {
        note_entry(entry);
        for (i, length) in out {
            *length = (0..longest).take_while(|k| text[i + k] != 0).count();
        }
    }

    let device = Device::best()?;
    let run = |text: &[u8]| {
        let text = device.upload(text)?;
        with_entry(&device, |entry| {
            collect(&device, 4, |out, stream| {
                lengths(&text, 5, entry, out).launch(stream, Grid::auto())
            })
        })
    };
    let [fast, checked] = match has_fast_entries(&device)? {
        true => [Entry::Fast, Entry::Checked],
        false => [Entry::General; 2],
    };
    for (text, expected) in [(&b"a\0b\0cdefg"[..], fast), (b"a\0b\0", checked)] {
        let (found, entry) = run(text)?;
        assert_eq!((found?, entry), (vec![1, 0, 1, 0], expected));
    }
    let (found, entry) = run(b"a\0\0b")?;
    let message = "index out of bounds: the len is 4 but the index is 4";
    assert_eq!((panic_in(&found.unwrap_err()).0.as_str(), entry), (message, checked));
    Ok(())
}
