//! Sums of products of bytes, which become `dp4a`.

use fastrand::Rng;
use warpweft::prelude::*;
use warpweft::{Result, Zeroable};

use crate::collect;

const ROWS: usize = 300;
const WIDTH: usize = 48;

/// One row's dot product, taken in groups of four, as a whole, over a length that varies, and from words.
fn dots<A: Copy + Into<i32>, B: Copy + Into<i32>>(a: &[A], b: &[B], len: usize) -> [i32; 4] {
    let dot = |a: &[A], b: &[B]| {
        a.iter().zip(b).fold(0i32, |sum, (&a, &b)| sum.wrapping_add(a.into() * b.into()))
    };
    let groups = a[..len].as_chunks::<4>().0.iter().zip(b.as_chunks::<4>().0);
    let grouped = groups.fold(i32::MAX, |sum, (a, b)| sum.wrapping_add(dot(a, b)));
    let (whole, part) = (dot(&a[..WIDTH], &b[..WIDTH]), dot(&a[..len], b));
    let bytes = grouped.to_le_bytes().into_iter().zip(whole.to_le_bytes());
    [grouped, whole, part, bytes.map(|(a, b)| i32::from(a as i8) * i32::from(b)).sum()]
}

#[kernel]
fn rows<A: Copy + Into<i32>, B: Copy + Into<i32>>(a: &[A], b: &[B], out: Out<[i32; 4]>) {
    for (row, slot) in out {
        *slot = dots(&a[row * WIDTH..][..WIDTH], &b[row * WIDTH..][..WIDTH], row % WIDTH);
    }
}

fn check<A, B>(to_a: fn(u8) -> A, to_b: fn(u8) -> B) -> Result<()>
where
    A: DeviceData + Zeroable + Copy + Into<i32>,
    B: DeviceData + Zeroable + Copy + Into<i32>,
{
    let (device, mut random) = (Device::best()?, Rng::with_seed(4));
    let mut byte = |_| [0x80, 0xff, 0x7f, random.u8(..)][random.usize(..4)];
    let a = Vec::from_iter((0..=ROWS * WIDTH).map(&mut byte).map(to_a));
    let b = Vec::from_iter((0..ROWS * WIDTH).map(&mut byte).map(to_b));
    let (left, right) = (device.upload(&a)?, device.upload(&b)?);
    for offset in [0, 1] {
        let found = collect(&device, ROWS, |out, stream| {
            rows::<A, B>(left.slice(offset..)?, &right, out).launch(stream, Grid::auto())
        })?;
        let row = |row: usize| dots(&a[offset + row * WIDTH..], &b[row * WIDTH..], row % WIDTH);
        assert_eq!(found, Vec::from_iter((0..ROWS).map(row)));
    }
    Ok(())
}

#[test]
fn bytes_of_either_signedness_are_multiplied_and_summed() -> Result<()> {
    check(|byte| byte as i8, |byte| byte as i8)?;
    check(|byte| byte, |byte| byte as i8)?;
    check(|byte| byte, |byte| byte)
}
