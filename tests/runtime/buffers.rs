//! Making, reading, writing and slicing buffers.

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};

use crate::{add, copy, other_device, refused};

#[derive(Clone, Copy, Debug, PartialEq, DeviceData)]
struct Padded(u8, u64, u16);

#[test]
fn small_and_large_uploads_read_back() -> Result<()> {
    let device = Device::best()?;
    for len in [1, 1000, 16_384, 16_385, 300_000] {
        let values: Vec<u32> = (0..len).collect();
        let mut buffer = device.upload(&values)?;
        assert_eq!(buffer.to_vec()?, values);

        let (reversed, mut read): (Vec<_>, _) = ((0..len).rev().collect(), values);
        buffer.write(&reversed)?;
        buffer.read(&mut read)?;
        assert_eq!(read, reversed);
    }
    Ok(())
}

#[test]
fn memory_that_is_used_again_is_zeroed() -> Result<()> {
    let device = Device::best()?;
    for _ in 0..4 {
        let mut buffer = device.zeroed::<u32>(5000)?;
        assert_eq!(buffer.to_vec()?, [0; 5000]);
        buffer.fill(u32::MAX)?;
    }
    Ok(())
}

#[test]
fn fills_write_values_of_any_size_and_no_neighbour() -> Result<()> {
    fn check<T: DeviceData + Copy + PartialEq + std::fmt::Debug>(old: T, new: T) -> Result<()> {
        for len in [0, 1, 2, 7, 1025] {
            let mut buffer = Device::best()?.filled(len + 2, old)?;
            buffer.slice_mut(1..=len)?.fill(new)?;
            assert_eq!(buffer.to_vec()?, [vec![old], vec![new; len], vec![old]].concat());
        }
        Ok(())
    }
    check(1u8, 2)?;
    check(0x0102u16, 0x0304)?;
    check(1.5f32, -2.25)?;
    check(u64::MAX - 1, 1 << 40)?;
    check([1u8, 2, 3], [4, 5, 6])?;
    check([1u8, 2, 3, 4], [5, 6, 7, 8])?;
    check(Some(true), None)?;
    check(Padded(1, 2, 3), Padded(4, 5, 6))?;
    check((), ())
}

#[test]
fn kernels_see_only_their_slice() -> Result<()> {
    let device = Device::best()?;
    let mut buffer = device.upload(&[0, 1, 2, 3, 4, 5])?;
    add(10, &mut buffer.slice_mut(1..3)?).launch(&device, Grid::for_len(6))?;
    let (front, mut back) = buffer.split_at_mut(4)?;
    copy(front.slice(1..)?, &mut back).launch(&device, Grid::for_len(2))?;
    assert_eq!(buffer.to_vec()?, [0, 11, 12, 3, 11, 12]);
    assert_eq!(buffer.slice(2..)?.slice(..=1)?.to_vec()?, [12, 3]);
    Ok(())
}

#[test]
fn over_aligned_elements_are_aligned() -> Result<()> {
    #[derive(Clone, Copy, DeviceData)]
    #[repr(align(4096))]
    struct Page(u8);

    let device = Device::best()?;
    let buffers: Vec<_> = (0..4).map(|n| device.filled(2, Page(n))).collect::<Result<_>>()?;
    for (n, buffer) in (0..).zip(buffers) {
        assert!(buffer.as_raw().is_aligned());
        assert_eq!(buffer.to_vec()?[1].0, n);
    }
    Ok(())
}

#[test]
fn empty_buffers_do_nothing() -> Result<()> {
    let device = Device::best()?;
    let (from, mut to) = (device.upload::<u32>(&[])?, device.zeroed::<u32>(0)?);
    copy(&from, &mut to).launch(&device, Grid::for_len(100))?;
    to.copy_from(&from)?;
    to.fill(1)?;
    assert!(to.to_vec()?.is_empty());
    assert!(device.managed::<u8>(0)?.host()?.is_empty());
    Ok(())
}

#[test]
fn wrong_lengths_and_ranges_are_named_and_change_nothing() -> Result<()> {
    let device = Device::best()?;
    let mut buffer = device.upload(&[1u32, 2, 3])?;
    let invalid = ErrorKind::InvalidInput;
    refused(buffer.write(&[0; 4]), invalid, &["4 elements", "for 3"]);
    refused(buffer.read(&mut [0; 2]), invalid, &["3 elements", "for 2"]);
    refused(buffer.copy_from(&device.zeroed(5)?), invalid, &["5 elements", "for 3"]);
    refused(buffer.slice(2..4), invalid, &["2..4", "length is 3"]);
    refused(buffer.slice(..=usize::MAX), invalid, &["length is 3"]);
    refused(buffer.split_at_mut(4), invalid, &["0..4"]);
    refused(buffer.as_2d(2), invalid, &["3 elements", "rows of 2"]);
    refused(buffer.as_2d(0), invalid, &["rows of 0"]);
    assert_eq!(buffer.to_vec()?, [1, 2, 3]);
    Ok(())
}

#[test]
fn running_out_of_memory_is_an_error_that_leaves_the_device_usable() -> Result<()> {
    let device = Device::best()?;
    let total = device.properties().total_memory;
    for bytes in [total, total + 1, 1 << 60] {
        refused(device.zeroed::<u8>(bytes), ErrorKind::OutOfMemory, &[&bytes.to_string(), "free"]);
    }
    refused(device.zeroed::<u64>(usize::MAX / 4), ErrorKind::OutOfMemory, &["`u64`"]);
    refused(device.zeroed::<()>(usize::MAX), ErrorKind::OutOfMemory, &["`()`"]);
    assert_eq!(device.filled(2, 7u8)?.to_vec()?, [7, 7]);
    Ok(())
}

#[test]
fn buffers_are_copied_within_and_between_devices() -> Result<()> {
    let device = Device::best()?;
    let other = other_device(&device).unwrap_or(device.clone());
    let mut here = device.upload(&[1, 2, 3])?;
    add(10, &mut here).launch(&device, Grid::for_len(3))?;
    let mut there = here.to_device(&other)?;
    add(100, &mut there).launch(&other, Grid::for_len(3))?;
    here.slice_mut(1..)?.copy_from(&there.slice(..2)?)?;
    assert_eq!((there.device(), here.to_vec()?), (&other, vec![11, 111, 112]));
    Ok(())
}
