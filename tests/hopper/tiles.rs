//! Tensor maps, and the copies of their tiles.

use warpweft::cache::Eviction;
use warpweft::prelude::*;
use warpweft::tma::{self, OutTensorMap, Swizzle, TensorMap, Tiling};
use warpweft::{ErrorKind, Mbarrier, Result};

use crate::{Room, start, stream, words};

/// The first block loads a tile for its cluster, and each gives out its shared memory. The first then
/// stores the tile at `to`, and adds it there again.
#[kernel]
fn copy<const N: usize>(
    [from, to]: [[i32; N]; 2],
    source: TensorMap<f32, N>,
    target: OutTensorMap<f32, N>,
    seen: &[DeviceCell<u32>],
) {
    let (barrier, room, len) = (shared!(Mbarrier), shared!(Room), seen.len() / 2);
    let (tile, leads) = (room.as_ptr().cast::<f32>(), thread::rank() == 0);
    start(barrier, 1);
    // SAFETY: the room is aligned and large enough, and every copy is waited for.
    unsafe {
        if leads {
            source.prepare();
            source.prefetch(from);
            source.prefetch(from.map(|index| index.wrapping_add(1)));
            barrier.arrive_expecting(4 * len as u32);
            match (block::rank(), cluster::block_count()) {
                (_, 1) => source.with_eviction(Eviction::Last).load(tile, from, barrier),
                (0, _) => source.multicast(tile, from, barrier, 0b11),
                _ => {}
            }
        }
        barrier.wait(0);
        for word in (thread::rank() as usize..len).step_by(32) {
            seen[block::rank() * len + word].set(words(room)[word].get());
        }
        if leads && block::rank() == 0 {
            target.with_eviction(Eviction::First).store(to, tile);
            tma::commit();
            tma::wait::<0>();
            target.add(to, tile);
            tma::commit();
            tma::wait_read::<0>();
        }
    }
    cluster::sync();
}

/// The place in a dense array of the element `offset` of the tile at `first`.
fn place<const N: usize>(
    shape: [usize; N],
    tile: [usize; N],
    first: [i32; N],
    offset: usize,
) -> Option<usize> {
    (0..N).try_fold(0, |place, axis| {
        let within = offset / tile[axis + 1..].iter().product::<usize>() % tile[axis];
        let index = usize::try_from(first[axis] + within as i32).ok()?;
        (index < shape[axis]).then_some(place * shape[axis] + index)
    })
}

fn check<const N: usize>(
    shape: [usize; N],
    tile: [usize; N],
    swizzle: Swizzle,
    [from, to]: [[i32; N]; 2],
) -> Result<()> {
    let (stream, tiling) = (stream()?, Tiling::new(tile).swizzle(swizzle));
    let [total, len] = [shape, tile].map(|sizes| sizes.iter().product::<usize>());
    let values = Vec::from_iter((1..=total).map(|n| n as f32));
    for (cluster, tiling, fill) in
        [(1, tiling, 0.0), (2, tiling.fill_nan().fetch_bytes(256), f32::NAN)]
    {
        let source = stream.upload(&values)?.into_array(shape)?.tiled(tiling)?;
        let mut target = stream.upload(&vec![-1.0; total])?.into_array(shape)?.tiled(tiling)?;
        let mut seen = stream.zeroed::<u32>(2 * len)?;
        copy([from, to], &source, &mut target, &mut seen)
            .launch(&stream, Grid::new(2, 32).with_cluster(cluster))?;

        let same = |a: f32, b: f32| a == b || a.is_nan() && b.is_nan();
        let (seen, mut expected) = (seen.to_vec()?, vec![-1.0; total]);
        for offset in 0..len {
            let value = place(shape, tile, from, offset).map_or(fill, |at| values[at]);
            let word = swizzle.apply(4 * offset as u32) as usize / 4;
            let found = [seen[word], seen[len + word]].map(f32::from_bits);
            assert!(
                found.iter().all(|&element| same(element, value)),
                "{offset}: {found:?}, not {value}"
            );
            place(shape, tile, to, offset).into_iter().for_each(|at| expected[at] = 2.0 * value);
        }
        assert!(target.array().to_vec()?.into_iter().zip(expected).all(|(a, b)| same(a, b)));
    }
    Ok(())
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn tiles_of_each_rank_are_filled_and_clipped_at_the_edges() -> Result<()> {
    let plain = Swizzle::None;
    check([100], [64], plain, [[-8], [60]])?;
    check([9, 20], [5, 12], plain, [[6, -4], [1, 12]])?;
    check([4, 7, 12], [3, 2, 8], plain, [[-1, 3, 8], [2, 6, 0]])?;
    check([3, 5, 2, 8], [2, 3, 1, 4], plain, [[2, 1, 1, 4], [0, 3, 0, 0]])?;
    check([2, 3, 4, 5, 8], [2, 1, 3, 2, 8], plain, [[0, 2, -1, 4, 0], [1, 0, 2, 1, 4]])
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn each_swizzle_lays_a_tile_out_as_it_says() -> Result<()> {
    let swizzles = [(Swizzle::Bytes32, 8), (Swizzle::Bytes64, 16), (Swizzle::Bytes128, 32)];
    swizzles
        .into_iter()
        .try_for_each(|(it, row)| check([50, 64], [24, row], it, [[3, 4], [30, 32]]))
}

#[test]
#[ignore = "needs a Hopper GPU"]
fn a_map_follows_the_strides_of_a_part_of_an_array() -> Result<()> {
    let stream = stream()?;
    let values = stream.upload(&Vec::from_iter((0..160).map(|n| n as f32)))?;
    let part = values.view([10, 16])?.step(0, 3)?.slice(1, 4..7)?.tiled(Tiling::new([2, 4]))?;
    let mut target = stream.zeroed(8)?.into_array([2, 4])?.tiled(Tiling::new([2, 4]))?;
    let (mut seen, grid) = (stream.zeroed::<u32>(16)?, Grid::new(1, 32));
    copy([[2, 0], [0, 0]], &part, &mut target, &mut seen).launch(&stream, grid)?;
    assert_eq!(target.array().to_vec()?, [200.0, 202.0, 204.0, 0.0, 296.0, 298.0, 300.0, 0.0]);

    let mut ragged =
        stream.zeroed(8)?.into_array([2, 4])?.slice(1, ..3)?.tiled(Tiling::new([2, 4]))?;
    let error = copy([[0; 2]; 2], &part, &mut ragged, &mut seen).launch(&stream, grid).unwrap_err();
    assert!(error.to_string().contains("the array's rows have 12"), "{error}");
    Ok(())
}

#[test]
fn a_map_that_the_hardware_cannot_have_is_an_error() -> Result<()> {
    let cpu = Device::cpu()?;
    let (values, tile) = (cpu.zeroed::<u32>(24 * 16)?, Tiling::new([8, 8]));
    let whole = || values.view([24, 16]);
    for (array, tiling, cause) in [
        (whole()?, Tiling::new([257, 8]), "from 1 to 256"),
        (whole()?, Tiling::new([0, 8]), "from 1 to 256"),
        (whole()?, Tiling::new([8, 6]), "rows have 24 bytes"),
        (whole()?, Tiling::new([256, 256]), "of shared memory"),
        (whole()?, tile.swizzle(Swizzle::Bytes64), "is for rows of 64"),
        (whole()?, tile.fetch_bytes(100), "not 100"),
        (whole()?, tile.fill_nan(), "only floating-point"),
        (whole()?.transpose(), tile, "axis 0 has a stride of 4 bytes"),
        (whole()?.step(0, -1)?, tile, "stride of -64 bytes"),
        (whole()?.step(1, 2)?, tile, "a stride of 2, not 1"),
        (whole()?.slice(1, 1..)?, tile, "not aligned to 16"),
        (whole()?.slice(0, ..0)?, tile, "axis 0 has 0 elements"),
    ] {
        let error = array.tiled(tiling).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    let error = cpu.zeroed::<[u8; 3]>(16)?.into_array([16])?.tiled(Tiling::new([16])).unwrap_err();
    assert!(error.to_string().contains("bytes, not 3"), "{error}");
    let error = whole()?.tiled(tile).unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains("needs a GPU"));
    Ok(())
}
