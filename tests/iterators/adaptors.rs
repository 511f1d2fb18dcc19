use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;
use warpweft::Result;
use warpweft::prelude::*;

use crate::{LENGTHS, LONG, Order, numbers, orders, same_items};

#[test]
fn a_chain_of_indexed_steps_gives_rayons_items() -> Result<()> {
    let device = Device::best()?;
    for len in LENGTHS {
        let (a, b) = (numbers(len), orders(len + 3));
        same_items!(device, |a, b| a.par_iter().copied().zip(&b).enumerate().map(|(i, (a, b))| (
            i,
            a % 7,
            *b
        )));
        same_items!(device, |a| a.par_iter().skip(2).rev().step_by(3).take(700).cloned());
        same_items!(device, |a| a.par_chunks(5).zip(a.par_windows(3)).map(|(chunk, window)| (
            chunk.len(),
            chunk[0],
            window[2]
        )));
    }
    let squares = device.par_range(7..1000).map(|i| i * i).collect::<Buffer<_>>()?;
    assert_eq!(squares.to_vec()?, (7..1000).into_par_iter().map(|i| i * i).collect::<Vec<usize>>());
    Ok(())
}

#[test]
fn filters_keep_the_order_of_items_with_padding_and_enums() -> Result<()> {
    let device = Device::best()?;
    for len in LENGTHS {
        let all = orders(len);
        for floor in [-100, 40, 1000] {
            same_items!(device, |all| all.par_iter().filter(|order| order.cents > floor).copied());
        }
        let split = |order: &Order| order.is_gift.then_some((order.state, order.id));
        let (states, ids): (Buffer<_>, Buffer<_>) =
            device.upload(&all)?.par_iter().filter_map(split).unzip()?;
        assert_eq!((states.to_vec()?, ids.to_vec()?), all.par_iter().filter_map(split).unzip());
    }
    Ok(())
}

#[test]
fn a_long_filter_gives_rayons_items_from_any_alignment() -> Result<()> {
    let (device, all) = (Device::best()?, numbers(LONG));
    let buffer = device.upload(&all)?;
    for (start, below) in [(0, u32::MAX / 3), (1, u32::MAX)] {
        let kept: Buffer<u32> =
            buffer.slice(start..)?.par_iter().copied().filter(|&x| x < below).collect()?;
        assert!(
            kept.to_vec()?
                == all[start..].par_iter().copied().filter(|&x| x < below).collect::<Vec<_>>()
        );
    }
    Ok(())
}

#[test]
fn mutable_items_and_chunks_are_written_in_place() -> Result<()> {
    let device = Device::best()?;
    for len in LENGTHS {
        let (mut a, mut b) = (numbers(len), numbers(len + 1));
        let (mut own_a, mut own_b) = (device.upload(&a)?, device.upload(&b)?);
        let mix = |(a, b): (&mut u32, &mut u32)| (*a, *b) = (*a ^ *b, *a / 3);
        a.par_iter_mut().zip(&mut b).for_each(mix);
        own_a.par_iter_mut().zip(&mut own_b).for_each(mix)?;
        a.par_chunks_mut(7).for_each(<[u32]>::reverse);
        own_a.par_chunks_mut(7).for_each(<[u32]>::reverse)?;
        assert_eq!((own_a.to_vec()?, own_b.to_vec()?), (a, b));
    }
    Ok(())
}

#[test]
fn flat_map_iter_gives_rayons_items() -> Result<()> {
    let device = Device::best()?;
    for len in LENGTHS {
        let all = numbers(len);
        same_items!(device, |all| all
            .par_iter()
            .flat_map_iter(|&x| (0..x % 5).map(move |k| (x, k as u8)))
            .filter(|(x, _)| x % 3 > 0));
    }
    Ok(())
}

#[test]
fn closures_with_effects_run_once_for_each_item() -> Result<()> {
    let device = Device::best()?;
    let (mut values, mut calls) = (device.upload(&[3u32, 0, 2])?, device.zeroed::<u32>(1)?);
    let counter = calls.device_atomics();
    let chain = values.par_iter_mut().flat_map_iter(|x| {
        counter[0].fetch_add(1, Relaxed);
        0..std::mem::take(x)
    });
    assert_eq!(chain.collect()?.to_vec()?, [0, 1, 2, 0, 1]);
    assert_eq!((values.to_vec()?, calls.to_vec()?), (vec![0; 3], vec![3]));
    Ok(())
}

#[test]
fn items_inside_a_chain_can_own_heap_memory() -> Result<()> {
    let (device, all) = (Device::best()?, numbers(100));
    same_items!(device, |all| all
        .par_iter()
        .map(|&x| vec![x; x as usize % 4])
        .filter(|list| !list.is_empty())
        .map(|list| list.len()));
    Ok(())
}

#[test]
fn items_are_looked_up_in_other_buffers() -> Result<()> {
    let device = Device::best()?;
    let (mut table, queries) = (numbers(500), numbers(900));
    table.iter_mut().for_each(|x| *x %= 300);
    table.sort_unstable();
    let (own_table, own_queries) = (device.upload(&table)?, device.upload(&queries)?);
    let wanted = || own_queries.par_iter().map(|x| x % 310);
    let found = wanted().lower_bound_in(&own_table).zip(wanted().upper_bound_in(&own_table));
    let found = found.zip(wanted().binary_search_in(&own_table)).zip(wanted().gather(&own_table));
    let expected = queries.iter().map(|x| x % 310).map(|x| {
        let (below, up_to) =
            (table.partition_point(|&y| y < x), table.partition_point(|&y| y <= x));
        (((below, up_to), if below < up_to { Ok(below) } else { Err(below) }), table[x as usize])
    });
    assert_eq!(found.collect()?.to_vec()?, Vec::from_iter(expected));
    Ok(())
}
