//! `BlockChunks`, and the chunks of a `View`.

use bytemuck::Pod;
use warpweft::Result;
use warpweft::prelude::*;

/// Adds each input to its output, and counts in `totals` what a pass over the input alone finds.
#[kernel(max_threads = 128)]
fn add_rows<T, U, const N: usize>(
    input: View<U, 2>,
    out: BlockChunks<T, N>,
    totals: BlockRows<[u32; 2]>,
) where
    T: DeviceData + Pod + Into<u32> + TryFrom<u32>,
    U: DeviceData + Pod + Into<u32> + From<u8>,
{
    for (row, (out, mut totals)) in (out, totals).zipped() {
        let (input, mut own) = (input.row(row), [0u32; 2]);
        for at in input.chunks::<N>() {
            for (column, value) in at.columns().into_iter().zip(input.load_or(at, 201.into())) {
                assert!(value.into() == input.get([column]).map_or(201, |&value| value.into()));
                own = [own[0] + u32::from(column < input.len()), own[1] + value.into() % 201];
            }
        }
        totals.fill(block::reduce(own, |a, b| [a[0] + b[0], a[1] + b[1]]));
        for (at, mut out) in out {
            let (old, input) = (out.get(), input.load(at));
            out.set(std::array::from_fn(|k| {
                T::try_from(old[k].into() + input[k].into()).unwrap_or(old[k])
            }));
        }
    }
}

fn check<T, U, const N: usize>() -> Result<()>
where
    T: DeviceData + Pod + Into<u32> + TryFrom<u32> + From<u8>,
    U: DeviceData + Pod + Into<u32> + From<u8>,
{
    let device = Device::best()?;
    let values = Vec::from_iter((0..8000).map(|index| U::from((index * 7 % 200) as u8)));
    let source = device.upload(&values)?;
    // The width, the offsets of the input and of the output, the input's stride, and the block's size.
    let cases = [
        (1, 0, 0, 1, 32),
        (48, 0, 0, 1, 5),
        (1040, 0, 0, 1, 32),
        (1040, 1, 0, 1, 70),
        (1040, 0, 1, 1, 128),
        (528, 0, 0, 2, 64),
        (531, 600, 0, -1, 33),
    ];
    for (width, first, offset, stride, threads) in cases {
        let input = source.view_strided(first, [3, width], [2096, stride])?;
        let (mut out, mut totals) = (device.filled(3 * width + 2, T::from(9))?, device.zeroed(3)?);
        let grid = Grid::new(if threads % 2 == 0 { 3 } else { 2 }, threads);
        add_rows::<T, U, N>(
            &input,
            out.slice_mut(offset..offset + 3 * width)?.as_2d(width)?,
            totals.as_2d(1)?,
        )
        .launch(&device, grid)?;

        let input = Vec::from_iter(input.to_vec()?.into_iter().map(U::into));
        let mut expected = vec![9; out.len()];
        expected[offset..].iter_mut().zip(&input).for_each(|(sum, value)| *sum += value);
        assert_eq!(Vec::from_iter(out.to_vec()?.into_iter().map(T::into)), expected, "{width}");
        let sums = input.chunks(width).map(|row| [width as u32, row.iter().sum()]);
        assert_eq!(totals.to_vec()?, Vec::from_iter(sums), "{width}");
    }
    Ok(())
}

#[test]
fn rows_of_any_width_stride_and_alignment_move_in_chunks() -> Result<()> {
    check::<u16, u16, 16>()?;
    check::<u8, u32, 16>()?;
    check::<u32, u8, 6>()
}

#[test]
fn a_chunk_of_another_width_is_refused() -> Result<()> {
    let device = Device::best()?;
    let (stream, input) = (device.stream()?, device.zeroed::<u16>(7)?);
    let (mut out, mut totals) = (device.zeroed::<u16>(8)?, device.zeroed(1)?);
    add_rows::<u16, u16, 16>(input.view([1, 7])?, out.as_2d(8)?, totals.as_2d(1)?)
        .launch(&stream, Grid::auto())?;
    let error = stream.synchronize().unwrap_err();
    assert!(
        error.panic().unwrap().source.as_ref().unwrap().file.ends_with("out_row_chunks.rs"),
        "{error}"
    );
    assert!(error.to_string().contains("another width"), "{error}");
    Ok(())
}
