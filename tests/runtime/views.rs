//! N-dimensional views, checked against `ndarray`.

use ndarray::{Array3, Axis, Slice, s};
use warpweft::prelude::*;
use warpweft::{Array, ErrorKind, Result};

use crate::{delay, refused};

#[kernel]
pub fn accumulate<const N: usize>(from: View<u32, N>, to: OutView<u32, N>) {
    for (index, value) in to {
        *value += from[index];
    }
}

fn numbers() -> Array3<u32> {
    Array3::from_shape_fn([4, 5, 6], |(i, j, k)| (100 * i + 10 * j + k) as u32)
}

#[test]
fn kernels_read_and_write_the_elements_that_ndarray_picks() -> Result<()> {
    let device = Device::best()?;
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..60 {
        let mut whole = numbers();
        let mut array = device.upload_ndarray(&whole)?;
        let (mut expected, mut view) = (whole.view_mut(), array.view_mut());
        for _ in 0..3 {
            let axis = random.usize(..3);
            let end = random.usize(view.shape()[axis] / 2..=view.shape()[axis]);
            let (range, step) =
                (random.usize(..=end.min(1))..end, [1, 2, -1, -3][random.usize(..4)]);
            let mut order = [0, 1, 2];
            random.shuffle(&mut order);
            expected.slice_axis_inplace(Axis(axis), Slice::from(range.clone()).step_by(step));
            expected = expected.permuted_axes(order);
            view = view.slice(axis, range)?.step(axis, step)?.permute(order)?;
        }
        assert_eq!(view.to_ndarray()?, expected);

        let mut dense = device.upload_ndarray(&expected)?;
        accumulate(&view, &mut dense).launch(&device, Grid::new(2, 7))?;
        accumulate(&dense, view).launch(&device, Grid::new([1, 3], [2, 2]))?;
        expected *= 3;
        assert_eq!(array.to_ndarray()?, whole);
    }
    Ok(())
}

#[test]
fn arrays_change_their_number_of_dimensions() -> Result<()> {
    let (device, whole) = (Device::best()?, numbers());
    let array = device.upload_ndarray(&whole)?;
    let plane: Array<_, 2, _> = array.view().select(1, 3)?;
    assert_eq!(plane.clone().transpose().to_ndarray()?, whole.slice(s![.., 3, ..]).t());

    let one = plane.select::<1>(0, 2)?.select::<0>(0, 5)?;
    let mut out = device.zeroed(1)?;
    accumulate(one, out.view_mut([])?).launch(&device, Grid::for_len(9))?;
    assert_eq!(out.to_vec()?, [235]);

    let flat = array.slice(0, 1..3)?.reshape([10, 6])?;
    assert_eq!(
        flat.select::<1>(1, 2)?.to_vec()?,
        [102, 112, 122, 132, 142, 202, 212, 222, 232, 242]
    );
    Ok(())
}

#[test]
fn wrong_shapes_and_axes_are_named() -> Result<()> {
    let buffer = Device::best()?.zeroed::<u32>(12)?;
    let (view, invalid) = (buffer.view([3, 4])?, ErrorKind::InvalidInput);
    refused(buffer.view([5, 2]), invalid, &["[5, 2]", "10 elements, not 12"]);
    refused(buffer.view([usize::MAX, 2]), invalid, &["too large"]);
    refused(view.clone().slice(2, ..), invalid, &["no axis 2"]);
    refused(view.clone().slice(1, 2..5), invalid, &["2..5", "axis 1", "4"]);
    refused(view.clone().step(0, 0), invalid, &["zero"]);
    refused(view.clone().permute([1, 1]), invalid, &["[1, 1]"]);
    refused(view.clone().select::<1>(0, 3), invalid, &["3 is past axis 0"]);
    refused(view.transpose().reshape([12]), invalid, &["dense", "[1, 4]"]);
    Ok(())
}

#[test]
fn each_axis_is_bounds_checked() -> Result<()> {
    let stream = Device::best()?.stream()?;
    let (from, mut to) = (stream.zeroed(12)?, stream.zeroed(5)?);
    accumulate(from.view([3, 4])?, to.view_mut([1, 5])?).launch(&stream, Grid::for_len(5))?;
    refused(to.to_vec(), ErrorKind::Panic, &["views.rs", "the len is 4 but the index is 4"]);
    Ok(())
}

#[kernel]
fn sum_corners(views: &[View<u32, 2>], out: Out<u32>) {
    for (i, sum) in out {
        *sum += views.iter().filter_map(|view| view.get([i, i])).sum::<u32>();
    }
}

#[test]
fn a_list_of_views_lives_until_its_kernel_ends() -> Result<()> {
    let stream = Device::best()?.stream()?;
    let mut out = stream.zeroed(3)?;
    delay(&stream)?;
    for count in [0, 1, 300] {
        let square = |n: u32| stream.upload(&[n, 0, 0, 1])?.into_array([2, 2]);
        let squares: Vec<_> = (1..=count).map(square).collect::<Result<_>>()?;
        sum_corners(&squares, &mut out).launch(&stream, Grid::for_len(3))?;
    }
    assert_eq!(out.to_vec()?, [1 + 45_150, 301, 0]);
    Ok(())
}

#[test]
fn an_array_can_have_any_strides_that_stay_in_its_buffer() -> Result<()> {
    let mut buffer = Device::best()?.upload(&[0u32, 1, 2, 3, 4, 5])?;
    let windows = buffer.view_strided(3, [2, 2, 2], [-3, 0, 2])?;
    assert_eq!(windows.to_vec()?, [3, 5, 3, 5, 0, 2, 0, 2]);
    assert_eq!(windows.par_iter().copied().collect::<Buffer<_>>()?.to_vec()?, windows.to_vec()?);
    crate::refused(windows.as_slice(), warpweft::ErrorKind::InvalidInput, &["must be contiguous"]);

    for (first, stride) in [(0, -1), (5, 1), (0, 6), (0, isize::MAX), (usize::MAX, 1)] {
        assert!(buffer.view_strided(first, [2], [stride]).is_err(), "{first} {stride}");
    }
    let repeated = buffer.view_strided_mut(0, [3, 2], [1, 2]);
    crate::refused(repeated, warpweft::ErrorKind::InvalidInput, &["overlaps itself"]);
    crate::add(10, &mut buffer.view_strided_mut(2, [1, 2], [9, 1])?)
        .launch(&Device::best()?, Grid::auto())?;
    buffer
        .view_strided_mut(5, [2], [-5])?
        .par_iter_mut()
        .enumerate()
        .for_each(|(i, x)| *x = 7 + i as u32)?;
    assert_eq!(buffer.to_vec()?, [8, 1, 12, 13, 4, 7]);
    Ok(())
}
