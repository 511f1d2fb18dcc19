use rayon::prelude::*;
use warpweft::Result;
use warpweft::prelude::*;

use crate::{LENGTHS, LONG, compose, numbers, orders, same};

#[test]
fn sums_and_counts_are_rayons() -> Result<()> {
    let device = Device::best()?;
    for len in LENGTHS {
        let all = orders(len);
        same!(device, |all| all.par_iter().map(|order| &order.cents).sum::<i32>());
        same!(device, |all| all
            .par_iter()
            .flat_map_iter(|order| 0..order.region)
            .filter(|k| k % 2 == 0)
            .count());
    }
    Ok(())
}

#[test]
fn a_reduction_keeps_the_order_of_its_items() -> Result<()> {
    let device = Device::best()?;
    for len in LENGTHS.into_iter().chain([LONG]) {
        let all = numbers(len);
        same!(device, |all| all.par_iter().map(|&x| (x | 1, x >> 3)).reduce(|| (1, 0), compose));
    }
    for len in LENGTHS {
        let all = numbers(len);
        same!(device, |all| all
            .par_iter()
            .filter(|&x| x % 3 == 0)
            .map(|&x| (x | 1, x))
            .reduce_with(compose));
    }
    Ok(())
}

#[test]
fn ties_between_extremes_are_rayons() -> Result<()> {
    let device = Device::best()?;
    for len in LENGTHS {
        let all = orders(len);
        same!(device, |all| all.par_iter().map(|order| order.state).min());
        same!(device, |all| all.par_iter().map(|order| order.cents).max());
        same!(device, |all| all.par_iter().copied().min_by(|a, b| a.cents.cmp(&b.cents)));
        same!(device, |all| all.par_iter().copied().max_by(|a, b| a.state.cmp(&b.state)));
        same!(device, |all| all
            .par_iter()
            .copied()
            .max_by_key(|order| (order.is_gift, order.region)));
        // This key points into the closure's copy of the array.
        let ranks = [4u8, 1, 3, 1, 2];
        same!(device, |all| all
            .par_iter()
            .copied()
            .min_by_key(|order| &ranks[usize::from(order.region)]));
    }
    Ok(())
}

#[test]
fn searches_are_rayons() -> Result<()> {
    let device = Device::best()?;
    for (len, floor) in LENGTHS.into_iter().flat_map(|len| [(len, 145), (len, 1000)]) {
        let all = orders(len);
        same!(device, |all| all.par_iter().any(|order| order.cents > floor));
        same!(device, |all| all.par_iter().all(|order| order.cents <= floor));
        same!(device, |all| all.par_iter().position_first(|order| order.cents > floor));
        same!(device, |all| all.par_iter().copied().find_first(|order| order.cents > floor));
        same!(device, |all| all
            .par_iter()
            .flat_map_iter(|order| order.cents..order.cents + 3)
            .find_map_first(|x| (x > floor).then_some(x)));
    }
    Ok(())
}

#[test]
fn a_search_stops_in_a_range_that_it_could_never_finish() -> Result<()> {
    let found = Device::best()?.par_range(1..usize::MAX).find_first(|n| n % 30_011 == 0)?;
    assert_eq!(found, Some(30_011));
    Ok(())
}

#[test]
fn sums_and_scans_of_floats_have_the_same_bits_in_each_run_and_on_each_device() -> Result<()> {
    for len in [2305, 9001, LONG] {
        let values =
            Vec::from_iter(numbers(len).into_iter().map(|x| (x as f32 / 1e9 - 2.0).powi(5)));
        let on = |device: Device| {
            let buffer = device.upload(&values)?;
            let scanned = buffer.par_iter().copied().inclusive_sum()?.to_vec()?;
            Result::Ok((buffer.par_iter().sum::<f32>()?, scanned))
        };
        let (sum, scanned) = on(Device::best()?)?;
        assert!(
            (sum, &scanned)
                == on(Device::cpu()?)
                    .as_ref()
                    .map(|(sum, all)| (*sum, all))
                    .map_err(Clone::clone)?
        );
        let exact: f64 = values.iter().copied().map(f64::from).sum();
        assert!(
            [sum, scanned[len - 1]].iter().all(|&sum| (f64::from(sum) / exact - 1.0).abs() < 1e-4)
        );
    }
    Ok(())
}

#[test]
fn histograms_count_each_bin() -> Result<()> {
    let device = Device::best()?;
    for (len, bins) in [(0, 3), (9001, 1), (9001, 100), (9001, 5000)] {
        let (all, mut expected) = (numbers(len), vec![0u32; bins]);
        all.iter().for_each(|&x| expected[x as usize % bins] += 1);
        let counts =
            device.upload(&all)?.par_iter().map(|&x| x as usize % bins).histogram::<u32>(bins)?;
        assert_eq!(counts.to_vec()?, expected);
    }
    Ok(())
}

#[test]
fn products_and_searches_for_any_match_are_rayons() -> Result<()> {
    let (device, values) = (Device::best()?, numbers(2305));
    let sought = values[2000];
    same!(device, |values| values
        .par_iter()
        .map(|x| std::num::Wrapping(x | 1))
        .product::<std::num::Wrapping<u32>>());
    same!(device, |values| values.par_iter().copied().find_any(|&x| x == sought));
    same!(device, |values| values.par_iter().position_any(|&x| x == sought));
    same!(device, |values| values.par_iter().find_map_any(|&x| (x == sought).then_some(!x)));
    Ok(())
}

/// Each thread of a GPU has its own copy of the table.
#[test]
fn a_key_may_point_into_what_its_closure_has_captured() -> Result<()> {
    let (device, values) = (Device::best()?, numbers(9001));
    let table: [u32; 64] = numbers(64).try_into().unwrap();
    same!(device, |values| values.par_iter().copied().max_by_key(|&x| table.get(x as usize % 70)));
    Ok(())
}
