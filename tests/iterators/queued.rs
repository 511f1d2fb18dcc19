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
    let (mut values, offset) = (device.upload(&[1u64, 2])?, std::hint::black_box(1_000_000u64));
    let graph = device
        .capture(|stream| values.par_iter_mut().on(stream).for_each(move |x| *x += offset))?;
    graph.launch(&device)?;
    assert_eq!(values.to_vec()?, [1_000_001, 1_000_002]);
    Ok(())
}
