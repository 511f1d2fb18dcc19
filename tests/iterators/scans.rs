use warpweft::Result;
use warpweft::prelude::*;

use crate::{LENGTHS, LONG, compose, numbers, orders};

fn inclusive<T: Copy>(items: impl IntoIterator<Item = T>, op: impl Fn(T, T) -> T) -> Vec<T> {
    let mut all = None;
    items.into_iter().map(|item| *all.insert(all.map_or(item, |all| op(all, item)))).collect()
}

#[test]
fn scans_keep_the_order_of_their_items() -> Result<()> {
    let device = Device::best()?;
    for len in LENGTHS.into_iter().chain([80_000, LONG]) {
        let (all, map) = (numbers(len), |&x: &u32| (x | 1, x >> 3));
        let scanned =
            device.upload(&all)?.par_iter().map(map).inclusive_scan(|| (1, 0), compose)?;
        assert!(scanned.to_vec()? == inclusive(all.iter().map(map), compose), "{len} items");
    }
    for len in LENGTHS {
        let all = numbers(len);
        let sums = device.upload(&all)?.par_iter().map(|x| x % 100).exclusive_sum()?;
        let shifted = [0].into_iter().chain(all.iter().map(|x| x % 100)).take(len);
        assert_eq!(sums.to_vec()?, inclusive(shifted, |a, b| a + b));
    }
    Ok(())
}

#[test]
fn each_run_of_equal_keys_is_scanned_and_reduced_by_itself() -> Result<()> {
    let device = Device::best()?;
    for (len, longest) in LENGTHS.into_iter().flat_map(|len| [(len, 3), (len, 700)]) {
        let mut key = 0;
        let pairs = Vec::from_iter(numbers(len).into_iter().map(|x| {
            key = (key + u8::from(x % longest == 0)) % 3;
            (key, (x | 1, x >> 9))
        }));
        let runs = || pairs.chunk_by(|a, b| a.0 == b.0);
        let scanned = || runs().map(|run| inclusive(run.iter().map(|pair| pair.1), compose));
        let buffer = device.upload(&pairs)?;
        let own = || buffer.par_iter().copied();

        assert_eq!(
            own().inclusive_scan_by_key(compose)?.to_vec()?,
            Vec::from_iter(scanned().flatten())
        );
        let before = scanned().flat_map(|run| [&[(1, 0)], &run[..run.len() - 1]].concat());
        assert_eq!(
            own().exclusive_scan_by_key(|| (1, 0), compose)?.to_vec()?,
            Vec::from_iter(before)
        );
        let (keys, values) = own().reduce_by_key(compose)?;
        assert_eq!(keys.to_vec()?, Vec::from_iter(runs().map(|run| run[0].0)));
        assert_eq!(values.to_vec()?, Vec::from_iter(scanned().map(|run| run[run.len() - 1])));
    }
    Ok(())
}

#[test]
fn equal_neighbours_are_counted_and_dropped() -> Result<()> {
    let device = Device::best()?;
    for len in LENGTHS {
        let (all, buffer) = (orders(len), device.upload(&orders(len))?);
        let mut states =
            Vec::from_iter(all.iter().filter(|order| !order.is_gift).map(|order| order.state));
        let (keys, counts) = buffer
            .par_iter()
            .filter(|order| !order.is_gift)
            .map(|order| order.state)
            .count_by_key()?;
        assert_eq!(
            counts.to_vec()?,
            Vec::from_iter(states.chunk_by(PartialEq::eq).map(<[_]>::len))
        );
        let unique = device.upload(&states)?.par_iter().copied().unique()?;
        states.dedup();
        assert_eq!([keys.to_vec()?, unique.to_vec()?], [states.clone(), states]);
    }
    Ok(())
}
