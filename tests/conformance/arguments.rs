//! Kernel arguments of awkward layouts arrive whole.

use std::num::NonZero;

use warpweft::Result;
use warpweft::prelude::*;

use crate::harness::{Log, collect};

#[derive(Clone, Copy, Hash, DeviceData)]
#[repr(align(128))]
struct OverAligned(u8, u128);

#[derive(Clone, Copy, Hash, DeviceData)]
#[repr(C)]
struct Padded(u8, u64, u16);

#[derive(Clone, Copy, Hash, DeviceData)]
enum Niche {
    Empty,
    Letter(char),
    Flags(bool, Option<bool>),
}

/// Passes the value between two bytes, which puts it at the offset that its alignment asks for.
fn check<T: DeviceData + Copy + std::hash::Hash>(values: &[T]) -> Result<()> {
    #[kernel]
    fn spell<T>(before: u8, value: T, after: u8, words: &[DeviceCell<u64>])
    where
        T: DeviceData + Copy + std::hash::Hash,
    {
        let address = std::hint::black_box(&raw const value).addr();
        Log::new(words).same("", &(before, value, after, address % align_of::<T>()));
    }

    for &value in values {
        let expected = Log::expect(|log| log.same("", &(1u8, value, 2u8, 0usize)));
        let found = collect::<u64>(expected.len(), |words, stream| {
            spell(1, value, 2, words).launch(stream, Grid::new(1, 1))
        })?;
        assert_eq!(found, expected.iter().map(|word| word.bits).collect::<Vec<_>>());
    }
    Ok(())
}

#[test]
fn over_aligned_and_padded_arguments() -> Result<()> {
    check(&[OverAligned(3, u128::MAX / 7)])?;
    check(&[Padded(3, u64::MAX / 7, 0xfedc)])?;
    check(&[i128::MIN + 5])
}

#[test]
fn an_aligned_argument_follows_a_smaller_aggregate() -> Result<()> {
    #[derive(Clone, Copy, DeviceData)]
    #[repr(align(16))]
    struct Aligned(u32);

    #[kernel]
    fn digits(
        a: [u32; 2],
        b: Aligned,
        c: [u8; 3],
        d: u128,
        e: [u16; 5],
        f: OverAligned,
        out: Out<u32>,
    ) {
        let digits = [a[1], b.0, c[2].into(), (d >> 64) as u32, e[4].into(), f.0.into()];
        for (_, slot) in out {
            *slot = digits.iter().fold(0, |number, digit| number * 10 + digit);
        }
    }

    let found = collect::<u32>(1, |out, stream| {
        digits([9, 1], Aligned(2), [9, 9, 3], 4 << 64, [9, 9, 9, 9, 5], OverAligned(6, 9), out)
            .launch(stream, Grid::new(1, 1))
    })?;
    assert_eq!(found, [123456]);
    Ok(())
}

#[test]
fn niche_encoded_arguments() -> Result<()> {
    let flags = [Niche::Flags(true, None), Niche::Flags(false, Some(true))];
    check(&[None, Some(Niche::Empty), Some(Niche::Letter('ß')), Some(flags[0]), Some(flags[1])])?;
    check(&[None, NonZero::new(0x8000_0001u32)])?;
    check(&[None, Some(None), Some(Some(false)), Some(Some(true))])
}

#[test]
fn arguments_of_odd_sizes() -> Result<()> {
    check(&[[0x81u8, 2, 3]])?;
    check(&[[0x81u8, 2, 3, 4, 0xf5]])?;
    check(&[[0x8001u16, 2, 0xf003]])?;
    check(&[[0x81u8, 2, 3, 4, 5, 6, 0xf7]])
}

#[test]
fn each_thread_changes_its_own_copy_of_a_large_argument() -> Result<()> {
    #[kernel]
    fn bump(mut table: [u32; 200], out: Out<u32>) {
        for (i, slot) in out {
            table[i] += 1000;
            block::sync();
            *slot = table[i] + table[i + 1];
        }
    }

    let table = std::array::from_fn(|i| i as u32);
    let found = collect(64, |out, stream| bump(table, out).launch(stream, Grid::new(1, 64)))?;
    assert_eq!(found, (0..64).map(|i| 1001 + 2 * i).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn kernels_with_identical_bodies_both_exist() -> Result<()> {
    #[kernel]
    fn first(out: Out<u32>) {
        out.into_iter().for_each(|(_, slot)| *slot += 7);
    }
    #[kernel]
    fn zweiter_größer(out: Out<u32>) {
        out.into_iter().for_each(|(_, slot)| *slot += 7);
    }

    let found = collect(1, |out, stream| {
        first(out).launch(stream, Grid::for_len(1))?;
        zweiter_größer(out).launch(stream, Grid::for_len(1))
    })?;
    assert_eq!(found, [14]);
    Ok(())
}
