//! Checks inside conditionals, and conditionals that only choose values.

use warpweft::Result;

use super::{Inputs, check};

#[test]
fn a_check_in_a_branch_fails_only_if_that_is_taken() -> Result<()> {
    check(|Inputs { a, b, out, start, end, base, .. }, digest| {
        let (first, second) = (b[start] as usize, b[end] as usize);
        let left = if first % 3 != 0 { a[first + base] } else { 0 };
        if second % 2 == 1 {
            out[second].set(left);
        }
        let right = if first < second && second % 4 != 0 { a[second - first] } else { b[first] };
        digest.add(left ^ right);
    })
}

#[test]
fn a_guarded_store_happens_before_a_later_panic() -> Result<()> {
    check(|Inputs { a, b, out, start, end, .. }, digest| {
        for i in start..end {
            let index = b[i] as usize;
            if index % 2 == 1 && index % 3 != 1 {
                out[index / 2].set(a[i]);
            }
            digest.add(if index > 2 { a[index - 3] } else { 1 });
        }
    })
}

#[test]
fn nested_conditions_choose_as_written() -> Result<()> {
    check(|Inputs { a, b, start, end, .. }, digest| {
        let mut best = (0, u32::MAX);
        for i in start..end {
            let other = (a[i] % 4, b[i]);
            if other.0 > best.0 || (other.0 == best.0 && other.1 < best.1) {
                best = other;
            }
            digest.add(best.0 ^ best.1);
        }
    })
}

#[test]
fn structs_that_are_swapped_keep_their_floats() -> Result<()> {
    check(|Inputs { a, b, start, end, .. }, digest| {
        let mut best = [(f32::NEG_INFINITY, 0); 3];
        for i in start..end {
            best[2] = (a[i] as f32, b[i]);
            for k in (1..3).rev() {
                if best[k].0 > best[k - 1].0 {
                    best.swap(k, k - 1);
                }
            }
        }
        best.into_iter().for_each(|(score, index)| digest.add(score.to_bits() ^ index));
    })
}

#[test]
fn a_search_may_end_the_loop_around_it() -> Result<()> {
    check(|Inputs { a, b, start, end, .. }, digest| {
        let mut from = start;
        while let Some(found) = (from..end).find(|&i| b[i] % 3 == 0) {
            digest.add(a[found]);
            from = found + 1;
        }
        digest.add(from as u32);
    })
}

#[test]
fn words_move_both_ways_within_an_array() -> Result<()> {
    check(|Inputs { a, start, end, base, .. }, digest| {
        let mut words = [0; 40];
        let len = a.len().min(words.len());
        words[..len].copy_from_slice(&a[..len]);
        words.copy_within(start..end, base);
        words.into_iter().for_each(|word| digest.add(word));
    })
}
