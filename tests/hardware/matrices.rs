//! A warp's tensor cores, and its moves of matrices.

use half::{bf16, f16};
use warpweft::num::{E4m3, E5m2, Element, Packed, Tf32};
use warpweft::prelude::*;
use warpweft::{Result, mma};
use warpweft_tests::Matrices;

use crate::{noise, run};

/// One product, whose operands come through shared memory.
#[kernel]
fn multiply<A: Element, B: Element>(a: &[Packed<A>], b: &[Packed<B>], sums: &[DeviceCell<A::Sum>])
where
    A::Sum: DeviceData,
{
    let (tile_a, tile_b) = (shared!([Packed<A>; 128]), shared!([Packed<B>; 64]));
    let lane = warp::lane() as usize;
    (lane..128).step_by(32).for_each(|word| tile_a[word].set(a[word]));
    (lane..64).step_by(32).for_each(|word| tile_b[word].set(b[word]));
    warp::sync();
    let places = [0, 1, 64, 65].map(|offset| &sums[2 * lane + offset]);
    // SAFETY: the whole warp is here, and rows are aligned.
    let found = unsafe {
        let a = mma::load(tile_a[lane % 16 * 8 + lane / 16 * 4].as_ptr().cast::<A>());
        let b = mma::load(tile_b[lane % 8 * 8 + lane / 8 % 2 * 4].as_ptr().cast::<B>());
        mma::multiply(a, b, places.map(DeviceCell::get))
    };
    places.into_iter().zip(found).for_each(|(place, sum)| place.set(sum));
}

fn check<A: Element, B: Element>(
    to_a: fn(i8) -> A,
    to_b: fn(i8) -> B,
    sum: fn(i32) -> A::Sum,
) -> Result<()>
where
    A::Sum: DeviceData + PartialEq + std::fmt::Debug,
{
    let matrices = Matrices::new(16, 8, 32 / size_of::<A>());
    let stream = Device::best()?.stream()?;
    let (a, b) = (Matrices::pack(&matrices.a, to_a), Matrices::pack(&matrices.b, to_b));
    let mut sums = stream.upload(&Vec::from_iter((0..128).map(sum)))?;
    multiply::<A, B>(&stream.upload(&a)?, &stream.upload(&b)?, &mut sums)
        .launch(&stream, Grid::new(1, 32))?;
    let expected = (0..128).map(|at| sum(at as i32 + matrices.product(at / 8, at % 8)));
    assert_eq!(sums.to_vec()?, Vec::from_iter(expected));
    Ok(())
}

#[test]
fn products_of_16_and_32_bit_floats_are_right() -> Result<()> {
    check(f16::from, f16::from, |value| value as f32)?;
    check(bf16::from, bf16::from, |value| value as f32)?;
    let tf32 = |value: i8| Tf32::from_f32(value.into());
    check(tf32, tf32, |value| value as f32)
}

#[test]
fn products_of_8_bit_floats_are_right() -> Result<()> {
    let (e4m3, e5m2) =
        (|value: i8| E4m3::from_f32(value.into()), |value: i8| E5m2::from_f32(value.into()));
    check(e4m3, e4m3, |value| value as f32).and(check(e5m2, e4m3, |value| value as f32))
}

#[test]
fn products_of_bytes_are_right() -> Result<()> {
    check(|value| value, |value| value, |value| value)?;
    // Each product is 200 times -2.
    let found = run(Grid::new(1, 32), 32, |_| {
        // SAFETY: the whole warp is here.
        Some(unsafe {
            mma::multiply([Packed::<u8>::new([200; 4]); 4], [Packed::<i8>::new([-2; 4]); 2], [1; 4])
        })
    })?;
    assert_eq!(found, [[1 - 32 * 400; 4]; 32]);
    Ok(())
}

#[test]
fn matrices_are_loaded_and_stored_either_way_round() -> Result<()> {
    let found = run(Grid::new(1, 32), 32, |lane| {
        let tiles = shared!([[[u16; 8]; 32]; 3]);
        let [first, plain, turned] = [0, 1, 2].map(|tile| &tiles[tile % 3][lane as usize % 32]);
        first.set(std::array::from_fn(|column| (8 * (lane as usize % 32) + column) as u16));
        turned.set([999; 8]);
        warp::sync();
        // SAFETY: the whole warp is here, and rows are aligned.
        unsafe {
            let [a, b, c, d] = mma::load_transposed(first.as_ptr().cast::<f16>());
            let [alone] = mma::load(first.as_ptr().cast::<f16>());
            mma::store(plain.as_ptr().cast(), [a, b, c, d]);
            mma::store_transposed(turned.as_ptr().cast(), [d, alone]);
        }
        warp::sync();
        Some([plain.get(), turned.get()])
    })?;
    for (lane, found) in (0..).zip(found) {
        let (matrix, row) = (lane / 8, lane % 8);
        let column_of = |matrix: u16| std::array::from_fn(|at| 64 * matrix + 8 * at as u16 + row);
        let turned = match matrix {
            0 => std::array::from_fn(|at| 192 + 8 * row + at as u16),
            1 => column_of(0),
            _ => [999; 8],
        };
        assert_eq!(found, [column_of(matrix), turned], "lane {lane}");
    }
    Ok(())
}

/// rustc's jump threading copies what lies between two tests of one condition into both arms.
#[test]
fn a_whole_warp_multiplies_between_two_tests_of_a_divergent_condition() -> Result<()> {
    #[inline(never)]
    fn product(lane: u32) -> i32 {
        let (a, b) = (Packed::<u8>::from_bits(lane), Packed::<u8>::from_bits(1));
        // SAFETY: the whole warp is here.
        unsafe { mma::multiply([a; 4], [b; 2], [0; 4])[0] }
    }

    let found = run(Grid::new(1, 32), 32, |lane| {
        let choice = if noise(lane).is_multiple_of(2) { Some(lane as i32) } else { None };
        let sum = product(lane);
        Some(match choice {
            Some(lane) => lane ^ sum,
            None => !sum,
        })
    })?;
    for (lane, found) in (0..).zip(found) {
        let sum = 2 * (lane / 4 * 16 + 6);
        assert_eq!(found, if noise(lane as u32).is_multiple_of(2) { lane ^ sum } else { !sum });
    }
    Ok(())
}
