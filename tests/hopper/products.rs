//! A warpgroup's tensor cores, and its registers.

use std::fmt::Debug;

use half::{bf16, f16};
use warpweft::num::{E4m3, E5m2, Element, Packed, Tf32};
use warpweft::prelude::*;
use warpweft::tma::{self, Swizzle};
use warpweft::wgmma::{self, Matrix};
use warpweft::{Pod, Result};
use warpweft_tests::{Child, Matrices};

use crate::{Room, stream, words};

/// Where `b` starts in the room, in words.
const B: usize = 2048;

/// Copies `image` to shared memory, and has `product` work out the sums from its address.
#[kernel(max_threads = 128)]
fn multiply<S: Pod + DeviceData>(
    product: impl Fn(*const u32, *mut S),
    image: &[u32; 4096],
    sums: *mut S,
) {
    let room = shared!(Room);
    fill(room, image);
    product(room.as_ptr().cast(), sums);
}

#[inline(never)]
fn fill(room: &DeviceCell<Room>, image: &[u32; 4096]) {
    for row in 0..32 {
        let word = 128 * row + thread::index().x as usize % 128;
        words(room)[word].set(image[word]);
    }
    tma::fence();
    block::sync();
}

/// Runs the products that `start` starts on sums that begin as rubbish, and writes out this thread's.
#[inline(always)]
unsafe fn compute<T: Element, const SUMS: usize>(
    to: *mut T::Sum,
    start: impl Fn(&mut [T::Sum; SUMS]),
) {
    let mut sums = [bytemuck::cast(0x4455_6677u32); SUMS];
    // SAFETY: the warpgroup takes one path, and there is room for each thread's sums.
    unsafe {
        wgmma::fence(&mut sums);
        start(&mut sums);
        wgmma::commit();
        wgmma::wait::<0>(&mut sums);
        to.cast::<[T::Sum; SUMS]>().wrapping_add(thread::index().x as usize).write(sums);
    }
}

/// An image of the room, with each word of `a` and `b` at the byte that `place` makes of its offset.
fn image<A: Element, B: Element>(
    a: &[Packed<A>],
    b: &[Packed<B>],
    place: impl Fn(u32) -> u32,
) -> [u32; 4096] {
    let mut image = [0; 4096];
    let mut put = |start: usize, offset: usize, word| {
        image[start + place(4 * offset as u32) as usize / 4] = word
    };
    a.iter().enumerate().for_each(|(offset, word)| put(0, offset, word.to_bits()));
    b.iter().enumerate().for_each(|(offset, word)| put(B, offset, word.to_bits()));
    image
}

fn check<S: Pod + DeviceData + PartialEq + Debug>(
    matrices: &Matrices,
    (n, image): (usize, [u32; 4096]),
    sum: fn(i32) -> S,
    product: impl Fn(*const u32, *mut S) + Copy + Send + Sync + 'static,
) -> Result<()> {
    let stream = stream()?;
    let mut sums = stream.zeroed(64 * n)?;
    multiply::<S>(product, &stream.upload(&[image])?, &mut sums)
        .launch(&stream, Grid::new(1, 128))?;
    let expected = (0..64 * n).map(|index| {
        let (thread, own) = (index / (n / 2), index % (n / 2));
        let row = thread / 32 * 16 + thread % 32 / 4 + own / 2 % 2 * 8;
        sum(matrices.product(row, own / 4 * 8 + thread % 4 * 2 + own % 2))
    });
    assert!(
        sums.to_vec()? == Vec::from_iter(expected),
        "n = {n}, {}",
        std::any::type_name_of_val(&product)
    );
    Ok(())
}

/// One product of matrices with rows of 32 bytes.
fn shape<A: Element, B: Element, const SUMS: usize>(
    to_a: fn(i8) -> A,
    to_b: fn(i8) -> B,
    sum: fn(i32) -> A::Sum,
) -> Result<()>
where
    A::Sum: DeviceData + PartialEq + Debug,
{
    let matrices = Matrices::new(64, 2 * SUMS, 32 / size_of::<A>());
    let (a, b) = (Matrices::pack(&matrices.a, to_a), Matrices::pack(&matrices.b, to_b));
    let image = image(&a, &b, |offset| Swizzle::Bytes32.apply(offset));
    check(&matrices, (2 * SUMS, image), sum, |room, to| {
        let a = Matrix::swizzled(room.cast::<A>(), Swizzle::Bytes32);
        let b = Matrix::swizzled(room.wrapping_add(self::B).cast::<B>(), Swizzle::Bytes32);
        // SAFETY: the whole warpgroup is here.
        unsafe { compute::<A, SUMS>(to, |sums| wgmma::multiply(sums, a, b, false)) }
    })
}

macro_rules! every_shape {
    ($type:ty, $from:expr) => {
        every_shape!($type, $from, 4 8 12 16 20 24 28 32 36 40 44 48 52 56 60 64 68 72 76 80 84 88 92 96 100
            104 108 112 116 120 124 128)
    };
    ($type:ty, $from:expr, $($sums:literal)*) => {
        [$(shape::<$type, $type, $sums>),*].iter().try_for_each(|shape| shape($from, $from, |value| value as f32))
    };
}

fn e4m3(value: i8) -> E4m3 {
    E4m3::from_f32(value.into())
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn every_shape_of_f16() -> Result<()> {
    every_shape!(f16, f16::from)
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn every_shape_of_bf16() -> Result<()> {
    every_shape!(bf16, bf16::from)
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn every_shape_of_fp8() -> Result<()> {
    every_shape!(E4m3, e4m3)
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn the_other_types_multiply() -> Result<()> {
    let (tf32, e5m2) =
        (|value: i8| Tf32::from_f32(value.into()), |value: i8| E5m2::from_f32(value.into()));
    shape::<_, _, 12>(e5m2, e4m3, |value| value as f32)?;
    shape::<_, _, 8>(e5m2, e5m2, |value| value as f32)?;
    shape::<_, _, 20>(tf32, tf32, |value| value as f32)?;
    shape::<_, _, 24>(|value| value, |value| value, |value| value)
}

fn halves(values: &[i8]) -> Vec<Packed<f16>> {
    Matrices::pack(values, f16::from)
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn products_accumulate_along_the_rows_of_each_layout() -> Result<()> {
    for (swizzle, k) in [(Swizzle::None, 32), (Swizzle::Bytes64, 32), (Swizzle::Bytes128, 64)] {
        let matrices = Matrices::new(64, 40, k as usize);
        // Without a swizzle, each 8 rows are four core matrices, one after another.
        let place = |at: u32| match swizzle {
            Swizzle::None => at / 512 * 512 + at % 64 / 16 * 128 + at / 64 % 8 * 16 + at % 16,
            _ => swizzle.apply(at),
        };
        let image = image(&halves(&matrices.a), &halves(&matrices.b), place);
        check(
            &matrices,
            (40, image),
            |value| value as f32,
            move |room, to| {
                let matrix = |first: *const u32| match swizzle {
                    Swizzle::None => (Matrix::new(first.cast::<f16>(), swizzle, 128, 512), 128),
                    _ => (Matrix::swizzled(first.cast(), swizzle), 16),
                };
                let ((a, step), (b, _)) = (matrix(room), matrix(room.wrapping_add(B)));
                let part = |sums: &mut _, part: u32| {
                    let skipped = part.wrapping_mul(step);
                    // SAFETY: the whole warpgroup is here.
                    unsafe { wgmma::multiply(sums, a.skip(skipped), b.skip(skipped), part > 0) }
                };
                // SAFETY: as above.
                unsafe {
                    compute::<f16, 20>(to, |sums| (0..k / 16).for_each(|step| part(sums, step)))
                }
            },
        )?;
    }
    Ok(())
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn operands_may_be_transposed_or_in_registers() -> Result<()> {
    const SWIZZLE: Swizzle = Swizzle::Bytes128;
    let matrices = Matrices::new(64, 64, 16);
    let turned =
        |values: &[i8]| halves(&Vec::from_iter((0..1024).map(|at| values[at % 64 * 16 + at / 64])));
    let matrix = |first: *const u32| Matrix::swizzled(first.cast::<f16>(), SWIZZLE).transposed();
    let mut both =
        image(&turned(&matrices.a), &turned(&matrices.b), |offset| SWIZZLE.apply(offset));
    check(
        &matrices,
        (64, both),
        |value| value as f32,
        move |room, to| {
            let (a, b) = (matrix(room), matrix(room.wrapping_add(B)));
            // SAFETY: the whole warpgroup is here.
            unsafe { compute::<f16, 32>(to, |sums| wgmma::multiply(sums, a, b, false)) }
        },
    )?;

    both[..512].copy_from_slice(bytemuck::cast_slice(&halves(&matrices.a)));
    check(
        &matrices,
        (64, both),
        |value| value as f32,
        move |room, to| {
            let (warp, lane) = (thread::index().x as usize / 32 % 4, warp::lane() as usize);
            let row = room.wrapping_add((16 * warp + lane % 16) * 8 + lane / 16 * 4);
            // SAFETY: the whole warpgroup is here.
            unsafe {
                let (a, b) = (warpweft::mma::load(row.cast::<f16>()), matrix(room.wrapping_add(B)));
                compute::<f16, 32>(to, |sums| wgmma::multiply_registers(sums, a, b, false));
            }
        },
    )
}

/// The first warpgroup gives its registers to the second. Either may panic.
#[kernel(max_threads = 384, min_blocks = 1)]
fn trade(table: &[u32], out: Out<u32>) {
    for (i, slot) in out {
        // SAFETY: each branch takes whole warpgroups.
        if i < 128 {
            unsafe { wgmma::release_registers::<24>() };
            *slot = table[i];
        } else {
            // SAFETY: as above.
            unsafe { wgmma::claim_registers::<240>() };
            *slot = table[i] ^ table[i - 128];
        }
    }
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn warpgroups_trade_registers_and_still_report_panics() -> Result<()> {
    Child::new().run(|| {
        let stream = stream()?;
        let (table, mut out) = (stream.upload(&Vec::from_iter(0..384))?, stream.zeroed(384)?);
        trade(&table, &mut out).launch(&stream, Grid::new(1, 384))?;
        let expected = (0..384).map(|i: u32| i ^ i.saturating_sub(128));
        assert_eq!(out.to_vec()?, Vec::from_iter(expected));
        trade(table.slice(..0)?, &mut out).launch(&stream, Grid::new(1, 384))?;
        let error = out.to_vec().unwrap_err();
        assert!(error.to_string().contains("index out of bounds"), "{error}");
        Ok(())
    })
}
