//! Wide accesses on slices that start anywhere, and end anywhere.

use std::fmt::Debug;

use warpweft::prelude::*;
use warpweft::{Result, Zeroable};

use crate::collect;

#[kernel]
fn reverse_chunks<T: Copy, const N: usize>(input: &[T], out: OutChunks<T, N>) {
    let (input, (out, _)) = (input.as_chunks::<N>().0, out.split());
    for (i, chunk) in out {
        *chunk = std::array::from_fn(|k| input[i][N - 1 - k]);
    }
}

/// Tries each offset of the input and the output within 16 bytes.
fn check_chunks<T, const N: usize>() -> Result<()>
where
    T: DeviceData + Zeroable + Copy + From<u8> + PartialEq + Debug,
{
    let device = Device::best()?;
    let values: Vec<T> = (1..=100).map(T::from).collect();
    let (input, offsets, len) = (device.upload(&values)?, 0..16 / size_of::<T>(), 5 * N);
    for (from, to) in offsets.clone().flat_map(|from| offsets.clone().map(move |to| (from, to))) {
        let found = collect(&device, 100, |out, stream| {
            reverse_chunks::<T, N>(
                input.slice(from..from + len)?,
                &mut out.slice_mut(to..to + len)?,
            )
            .launch(stream, Grid::new(1, 2))
        })?;
        let mut expected = vec![T::zeroed(); 100];
        expected[to..to + len].copy_from_slice(&values[from..from + len]);
        expected[to..to + len].chunks_mut(N).for_each(<[T]>::reverse);
        assert_eq!(found, expected, "from {from} to {to}");
    }
    Ok(())
}

#[test]
fn chunks_of_any_size_load_and_store_at_any_offset() -> Result<()> {
    check_chunks::<u8, 16>()?;
    check_chunks::<u16, 8>()?;
    check_chunks::<f32, 4>()?;
    check_chunks::<f32, 3>()?;
    check_chunks::<u32, 6>()?;
    check_chunks::<f64, 2>()
}

#[test]
fn a_chunk_is_updated_in_place_with_branches_between_its_elements() -> Result<()> {
    fn update(chunk: &mut [u16; 8], divisors: &[u16; 8]) {
        for k in 0..8 {
            chunk[k] = chunk[k].checked_div(divisors[k]).unwrap_or(chunk[(k + 7) % 8]);
        }
    }

    #[kernel]
    fn divide(divisors: &[u16], values: OutChunks<u16, 8>) {
        for (i, chunk) in values.split().0 {
            update(chunk, &divisors.as_chunks().0[i]);
        }
    }

    let (device, mut random) = (Device::best()?, fastrand::Rng::with_seed(2));
    let divisors = Vec::from_iter((0..800).map(|_| random.u16(..4)));
    let mut expected = Vec::from_iter((0..800).map(|_| random.u16(..)));
    let mut values = device.upload(&expected)?;
    divide(&device.upload(&divisors)?, &mut values).launch(&device, Grid::auto())?;
    let chunks = expected.as_chunks_mut().0.iter_mut().zip(divisors.as_chunks().0);
    chunks.for_each(|(chunk, divisors)| update(chunk, divisors));
    assert_eq!(values.to_vec()?, expected);
    Ok(())
}

#[test]
fn a_walk_over_bytes_starts_and_ends_at_any_offset() -> Result<()> {
    fn hash(bytes: &[u8]) -> u32 {
        bytes.iter().fold(0, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte.into()))
    }

    /// Each thread starts at its own offset, so a warp's threads disagree on alignment.
    #[kernel]
    fn hashes(bytes: &[u8], out: Out<u32>) {
        for (i, slot) in out {
            *slot = hash(&bytes[i % 17..][..i / 17]);
        }
    }

    let (device, bytes, len) = (Device::best()?, Vec::from_iter(1..=100), 17 * 60);
    let input = device.upload(&bytes)?;
    for offset in [0, 1, 4, 8] {
        let found = collect(&device, len, |out, stream| {
            hashes(input.slice(offset..)?, out).launch(stream, Grid::new(2, 32))
        })?;
        let expected = (0..len).map(|i| hash(&bytes[offset + i % 17..][..i / 17]));
        assert_eq!(found, expected.collect::<Vec<_>>(), "at {offset}");
    }
    Ok(())
}

#[test]
fn three_of_four_neighbours_load_at_any_offset() -> Result<()> {
    #[kernel]
    fn sums(values: &[u32], out: Out<u32>) {
        for (i, slot) in out {
            let point = &values.as_chunks::<4>().0[i];
            *slot = point[0] ^ point[1] ^ point[2];
        }
    }

    let (device, values) = (Device::best()?, Vec::from_iter((0..40u32).map(|n| n * n)));
    let input = device.upload(&values)?;
    for offset in 0..4 {
        let found = collect(&device, 9, |out, stream| {
            sums(input.slice(offset..)?, out).launch(stream, Grid::new(1, 2))
        })?;
        let expected = values[offset..].chunks_exact(4).map(|chunk| chunk[0] ^ chunk[1] ^ chunk[2]);
        assert_eq!(found, expected.take(9).collect::<Vec<_>>(), "at {offset}");
    }
    Ok(())
}
