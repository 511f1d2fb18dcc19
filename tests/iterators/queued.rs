use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};

use crate::numbers;

#[test]
fn a_graph_repeats_a_step_of_every_kind_of_end() -> Result<()> {
    let (device, mut values) = (Device::best()?, numbers(9001));
    let len = values.len();
    let mut own = device.upload(&values)?;
    let (mut evens, mut sums, mut keys) =
        (device.zeroed(len)?, device.zeroed(len)?, device.zeroed(len)?);
    let (mut counts, mut total, mut bins) =
        (device.zeroed(2)?, device.zeroed::<u64>(1)?, device.zeroed::<u32>(8)?);
    let (mut sizes, mut is_large) = (device.zeroed(len)?, device.filled(1, false)?);
    let step = device.capture(|stream| {
        own.par_iter_mut().on(stream).for_each(|x| *x = x.wrapping_mul(747_796_405) >> 20)?;
        own.on(stream).par_sort()?;
        let all = || own.par_iter().copied();
        all()
            .filter(|x| x % 2 == 0)
            .on(stream)
            .pack_into(&mut evens, &mut counts.slice_mut(..1)?)?;
        all().map(|x| (x, 1u32)).on(stream).reduce_by_key_into(
            u32::wrapping_add,
            &mut keys,
            &mut sizes,
            &mut counts.slice_mut(1..)?,
        )?;
        all().on(stream).inclusive_scan_into(|| 0, u32::wrapping_add, &mut sums)?;
        all().map(u64::from).on(stream).sum_into(&mut total)?;
        all().on(stream).any_into(|x| x > 4000, &mut is_large)?;
        all().map(|x| x % 8).on(stream).histogram_into(&mut bins)
    })?;
    for _ in 0..2 {
        step.launch(&device)?;
        values.iter_mut().for_each(|x| *x = x.wrapping_mul(747_796_405) >> 20);
        values.sort_unstable();
        let [even, runs] = counts.to_vec()?[..] else { unreachable!() };
        assert_eq!(own.to_vec()?, values);
        assert_eq!(
            evens.to_vec()?[..even],
            Vec::from_iter(values.iter().copied().filter(|x| x % 2 == 0))
        );
        assert_eq!(
            sizes.to_vec()?[..runs],
            Vec::from_iter(values.chunk_by(u32::eq).map(|run| run.len() as u32))
        );
        let sum: u32 = values.iter().sum();
        assert_eq!((sums.to_vec()?[len - 1], total.to_vec()?[0]), (sum, sum.into()));
        assert_eq!(is_large.to_vec()?, [values[len - 1] > 4000]);
        assert_eq!(bins.to_vec()?[3] as usize, values.iter().filter(|&x| x % 8 == 3).count());
    }
    Ok(())
}

#[test]
fn a_graph_keeps_what_its_closures_borrow_unless_plain_cargo_built_it() -> Result<()> {
    let device = Device::best()?;
    let mut values = device.upload(&[1u64, 2])?;
    let captured = device.capture(|stream| {
        let (table, scale) = (device.upload(&[10u64, 20, 30])?, Box::new(2));
        let (table, scale) = (table.device_slice(), &*scale);
        values.par_iter_mut().on(stream).for_each(|x| *x = table[*x as usize] * *scale)
    });
    match captured {
        Ok(graph) => {
            graph.launch(&device)?;
            assert_eq!(values.to_vec()?, [40, 60]);
        }
        Err(error) => {
            assert_eq!((error.kind(), &device), (ErrorKind::Unsupported, &Device::cpu()?));
            assert!(error.to_string().contains("under plain cargo"), "{error}");
        }
    }

    // A closure that owns only numbers can be recorded under either.
    // Wine maps the lowest addresses, so there a larger one would look like a pointer.
    let offset = std::hint::black_box(if cfg!(windows) { 1000 } else { 1_000_000u64 });
    let mut values = device.upload(&[1u64, 2])?;
    let graph = device
        .capture(|stream| values.par_iter_mut().on(stream).for_each(move |x| *x += offset))?;
    graph.launch(&device)?;
    assert_eq!(values.to_vec()?, [offset + 1, offset + 2]);
    Ok(())
}

#[test]
fn a_graph_works_again_once_a_panics_inputs_and_outputs_are_replaced() -> Result<()> {
    let device = Device::best()?;
    let (mut x, mut total) = (device.zeroed::<u32>(3000)?, device.zeroed::<u32>(1)?);
    let step = device.capture(|stream| {
        x.par_iter().map(|x| 6 / x).on(stream).sum_into(&mut total)?;
        x.on(stream).par_sort()
    })?;
    step.launch(&device)?;
    assert!(total.to_vec().is_err());
    x.fill(2)?;
    total.fill(0)?;
    step.launch(&device)?;
    assert_eq!(total.to_vec()?, [9000]);
    Ok(())
}

#[test]
fn a_count_is_poisoned_when_its_items_do_not_fit() -> Result<()> {
    let device = Device::best()?;
    let (mut out, mut count, stream) = (device.zeroed(2)?, device.zeroed(1)?, device.stream()?);
    device.par_range(0..3).flat_map_iter(|_| 0..3u8).on(&stream).pack_into(&mut out, &mut count)?;
    assert!(stream.synchronize().is_err() && count.to_vec().is_err());
    Ok(())
}

#[test]
fn runs_and_lists_have_forms_that_do_not_wait() -> Result<()> {
    let device = Device::best()?;
    let (values, stream) = (device.upload(&[4u32, 4, 9, 4])?, device.stream()?);
    let (mut keys, mut lengths, mut count) =
        (device.zeroed(3)?, device.zeroed(3)?, device.zeroed(1)?);
    values.par_iter().copied().on(&stream).count_by_key_into(
        &mut keys,
        &mut lengths,
        &mut count,
    )?;
    assert_eq!(
        (keys.to_vec()?, lengths.to_vec()?, count.to_vec()?),
        (vec![4, 9, 4], vec![2, 1, 1], vec![3])
    );
    values.par_iter().map(|x| x / 9).on(&stream).unique_into(&mut keys, &mut count)?;
    assert_eq!(keys.to_vec()?, [0, 1, 0]);
    let (lists, mut sums) = (device.upload_lists([&[1u32, 2][..], &[], &[5]])?, device.zeroed(3)?);
    let step = device
        .capture(|stream| lists.on(stream).par_scan_each_into(u32::wrapping_add, &mut sums))?;
    step.launch(&device)?;
    assert_eq!(sums.to_vec()?, [1, 3, 5]);
    values.par_iter().skip(1).map(|&x| (x, x + 1)).on(&stream).unzip_into(&mut keys, &mut sums)?;
    assert_eq!((keys.to_vec()?, sums.to_vec()?), (vec![4, 9, 4], vec![5, 10, 5]));
    Ok(())
}
