use std::cmp::{Ordering, Reverse};
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;
use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};

use crate::{LENGTHS, numbers, orders};

/// Asserts that a sort leaves the same elements as rayon's.
macro_rules! same_order {
    ($device:ident, $values:expr, $($sort:tt)+) => {{
        let mut values: Vec<_> = $values;
        let mut buffer = $device.upload(&values)?;
        buffer.$($sort)+?;
        values.$($sort)+;
        assert!(buffer.to_vec()? == values, "with {} elements", values.len());
    }};
}

#[test]
fn integers_sort_whichever_of_their_digits_differ() -> Result<()> {
    let device = Device::best()?;
    for len in LENGTHS.into_iter().chain([50_000]) {
        for mask in [u32::MAX, 0, 0xff00, 0x8001_0007] {
            same_order!(
                device,
                numbers(len).iter().map(|x| (x & mask) as i32).collect(),
                par_sort()
            );
        }
    }
    Ok(())
}

#[test]
fn a_radix_sort_is_stable() -> Result<()> {
    let device = Device::best()?;
    for len in LENGTHS {
        same_order!(device, orders(len), par_sort_by_key(|order| order.region));
        same_order!(
            device,
            orders(len),
            par_sort_by_key(|order| (Reverse(u32::from(order.region)), order.cents))
        );
    }
    Ok(())
}

#[test]
fn a_merge_sort_is_stable() -> Result<()> {
    let device = Device::best()?;
    for len in LENGTHS.into_iter().chain([20_000]) {
        same_order!(device, orders(len), par_sort_by(|a, b| b.state.cmp(&a.state)));
    }
    Ok(())
}

#[test]
fn large_elements_sort_through_their_indices() -> Result<()> {
    let device = Device::best()?;
    for len in [0, 1, 2305] {
        same_order!(
            device,
            numbers(len).iter().map(|&x| [x; 20]).collect(),
            par_sort_by_key(|row| row[3] as u8)
        );
    }
    Ok(())
}

#[test]
fn an_argsort_gives_the_indices_of_a_stable_sort() -> Result<()> {
    let device = Device::best()?;
    for len in LENGTHS {
        let (values, mut indices) =
            (Vec::from_iter(numbers(len).iter().map(|&x| x as u8)), Vec::from_iter(0..len));
        indices.par_sort_by_key(|&index| values[index]);
        assert_eq!(device.upload(&values)?.par_argsort()?.to_vec()?, indices);
    }
    Ok(())
}

#[test]
fn a_merge_puts_the_first_buffers_equal_elements_first() -> Result<()> {
    let device = Device::best()?;
    for (left, right) in [(0, 0), (0, 40), (40, 0), (9001, 33), (2305, 9001)] {
        let sorted = |len, side| {
            let mut pairs = Vec::from_iter(numbers(len).iter().map(|x| (x % 500, side)));
            pairs.sort_unstable();
            pairs
        };
        let (left, right) = (sorted(left, true), sorted(right, false));
        let merged =
            device.upload(&left)?.par_merge_by(&device.upload(&right)?, |a, b| a.0.cmp(&b.0))?;
        let mut expected = [left, right].concat();
        expected.sort_by_key(|pair| pair.0);
        assert_eq!(merged.to_vec()?, expected);
    }
    Ok(())
}

#[test]
fn an_inconsistent_order_loses_no_element_without_an_error() -> Result<()> {
    let (device, mut values) = (Device::best()?, numbers(20_000));
    let (mut by_chance, mut by_turn) = (device.upload(&values)?, device.upload(&values)?);
    let mut calls = device.zeroed::<u32>(1)?;
    let calls = calls.device_atomics();
    let chance = |a: &u32, b: &u32| {
        [Ordering::Less, Ordering::Greater][(a.wrapping_mul(31) ^ b) as usize >> 9 & 1]
    };
    let outcomes = [
        (by_chance.par_sort_by(chance), by_chance),
        (by_turn.par_sort_by_key(|_| calls[0].fetch_add(77, Relaxed) as u16), by_turn),
    ];
    values.sort_unstable();
    for (outcome, buffer) in outcomes {
        match outcome {
            Ok(()) => {
                let mut left = buffer.to_vec()?;
                left.sort_unstable();
                assert!(left == values);
            }
            Err(error) => {
                assert_eq!((error.kind(), error.is_fatal()), (ErrorKind::Panic, false), "{error}")
            }
        }
    }
    Ok(())
}
