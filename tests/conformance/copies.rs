//! Copies of run-time length, overlapping too, and choices of pointers, between all memory spaces.

use std::ptr;

use warpweft::Result;
use warpweft::prelude::*;

use crate::harness::{collect, samples};

const LEN: usize = 48;
static FIXED: [u8; LEN] = *b"the quick brown fox jumps over the lazy dog, too";
#[constant]
static CONSTANT: Constant<[u8; LEN]> =
    Constant::new(*b"sphinx of black quartz, judge my vow; said twice");

/// Copies from each space to each that can be written, and sums up what they then hold. Inlined, so
/// that the compiler sees the space of each pointer.
///
/// # Safety
///
/// Each pointer has `LEN` bytes, which nothing else uses.
#[inline(always)]
unsafe fn shuffle(writable: [*mut u8; 4], read_only: [&[u8; LEN]; 2], choices: [u8; 3]) -> u64 {
    let [from, to, len] = choices.map(|choice| usize::from(choice) % (LEN / 2 + 1));
    let ([a, b, c, d], [e, f], mut sum) = (writable, read_only.map(|bytes| bytes.as_ptr()), 0);
    macro_rules! copy {
        ($($target:ident)*) => {$(
            // SAFETY: the range is within both.
            unsafe { $target.write_bytes(choices[0], LEN) };
        )* $(copy!($target <- e a b f c d);)*};
        ($target:ident <- $($source:ident)*) => {$(
            // SAFETY: the range is within both.
            unsafe {
                ptr::copy($source.add(from), $target.add(to), len);
                sum = digest(sum, &*$target.cast());
            }
        )*};
    }
    copy!(a b c d);
    sum
}

#[inline(never)]
fn digest(sum: u64, bytes: &[u8; LEN]) -> u64 {
    bytes.iter().fold(sum, |sum, &byte| sum.wrapping_mul(31).wrapping_add(byte.into()))
}

#[test]
fn copies_between_global_shared_local_heap_and_constant_memory() -> Result<()> {
    #[kernel]
    fn copy(choices: &[[u8; 3]], global: &[DeviceCell<[u8; LEN]>], out: Out<u64>) {
        let shared = shared!([[u8; LEN]; 32]);
        for (i, slot) in out {
            let (mut local, mut heap) = ([0; LEN], Box::new([0; LEN]));
            let shared = shared[thread::rank() as usize].as_ptr();
            let writable = [global[i].as_ptr(), shared, &raw mut local, &raw mut *heap];
            // SAFETY: each is this thread's own.
            *slot = CONSTANT.with(|constant| unsafe {
                shuffle(writable.map(|bytes| bytes.cast()), [&FIXED, constant], choices[i])
            });
        }
    }

    let (device, choices) = (Device::best()?, samples::<[u8; 3]>(512));
    let (input, mut global) = (device.upload(&choices)?, device.zeroed::<[u8; LEN]>(512)?);
    let found = collect(512, |out, stream| {
        copy(&input, &mut global, out).launch(stream, Grid::new(16, 32))
    })?;
    let constant = CONSTANT.read(&device)?;
    let native = |&choices| {
        let mut memory = [[0; LEN]; 4];
        // SAFETY: these are four separate arrays.
        unsafe {
            shuffle(memory.each_mut().map(|bytes| bytes.as_mut_ptr()), [&FIXED, &constant], choices)
        }
    };
    assert_eq!(found, choices.iter().map(native).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn a_match_chooses_among_shared_arrays() -> Result<()> {
    #[kernel]
    fn choose(out: Out<u32>) {
        let (a, b, c) = (shared!([u32; 32]), shared!([u32; 32]), shared!([u32; 32]));
        let (d, e, me) = (shared!([u32; 32]), shared!([u32; 32]), thread::rank());
        for (array, base) in [a, b, c, d, e].into_iter().zip(1..) {
            array[me as usize].set(100 * base + me);
        }
        block::sync();
        for (i, slot) in out {
            let array = match i % 7 {
                0 => c,
                1 => a,
                2 => e,
                3 => b,
                4 => d,
                5 => a,
                _ => b,
            };
            *slot = array[31 - i].get();
        }
    }

    let found = collect(32, |out, stream| choose(out).launch(stream, Grid::new(1, 32)))?;
    let expected = (0..32).map(|i| 100 * [3, 1, 5, 2, 4, 1, 2][i % 7] + 31 - i as u32);
    assert_eq!(found, expected.collect::<Vec<_>>());
    Ok(())
}

cases! {
    fn slices_move_within_themselves[512](log, bytes: [u8; 40], words: [u64; 12], at: [u8; 3]) {
        let ([from, to, len], mut bytes, mut words) = (at.map(usize::from), bytes, words);
        bytes.copy_within(from % 20..from % 20 + len % 21, to % 20);
        words.copy_within(from % 6..from % 6 + len % 7, to % 6);
        same!(log; bytes, words);
        bytes.copy_within(0..33, 5);
        words.copy_within(1.., 0);
        bytes[to % 40..].fill(at[0]);
        words[..len % 13].reverse();
        same!(log; bytes, words);
    }

    fn slices_and_c_strings_compare_and_measure[1024](log, bytes: [u8; 24], at: [u8; 3]) {
        let [from, to, len] = at.map(|at| usize::from(at) % 12);
        let (a, b) = (&bytes[from..][..len], &bytes[to..][..len]);
        let mut text = bytes;
        text[23] = 0;
        // SAFETY: it ends in a NUL.
        let measured = unsafe { std::ffi::CStr::from_ptr(text[from..].as_ptr().cast()) };
        same!(log; a == b, a.cmp(b), a.cmp(&bytes[from..][..to]), bytes.contains(&at[0]), measured);
    }
}

#[test]
fn a_choice_between_a_static_or_none_and_another_space_keeps_its_address() -> Result<()> {
    #[inline(never)]
    fn cell_or_zero(cell: Option<&DeviceCell<u8>>) -> u8 {
        cell.map_or(0, DeviceCell::get)
    }

    #[inline(never)]
    fn byte_or_zero(byte: Option<&u8>) -> u8 {
        byte.copied().unwrap_or(0)
    }

    fn choices(i: usize, input: &[u8; LEN]) -> [u8; 3] {
        let local = input.map(|byte| byte ^ i as u8);
        let near = if input[i % LEN] & 1 == 0 { &local[i % LEN] } else { &FIXED[4] };
        let far = if input[i % LEN] & 2 == 0 { &input[i / 2] } else { &FIXED[i % LEN] };
        [*near, *far, byte_or_zero(local.get(i))]
    }

    #[kernel]
    fn choose(input: &[[u8; LEN]], out: Out<[u8; 4]>) {
        let tile = shared!([u8; 32]);
        tile[thread::rank() as usize].set(7);
        block::sync();
        for (i, slot) in out {
            let [near, far, own] = choices(i, &input[0]);
            *slot = [near, far, own, cell_or_zero(tile[..].get(i))];
        }
    }

    let input = samples::<[u8; LEN]>(9).split_off(8);
    let on_device = Device::best()?.upload(&input)?;
    let found =
        collect(64, |out, stream| choose(&on_device, out).launch(stream, Grid::new(2, 32)))?;
    let native = |i| {
        let [near, far, own] = choices(i, &input[0]);
        [near, far, own, if i < 32 { 7 } else { 0 }]
    };
    assert_eq!(found, Vec::from_iter((0..64).map(native)));
    Ok(())
}
