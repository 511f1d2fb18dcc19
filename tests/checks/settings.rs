//! `WARPWEFT_CHECK` and `WARPWEFT_SEED`.

use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release};

use warpweft::ErrorKind::{InvalidInput, Panic, Race};
use warpweft::Result;
use warpweft::atomic::{self, DeviceScope};
use warpweft::prelude::*;
use warpweft_tests::Child;

use crate::{found, run};

#[test]
fn the_checks_can_be_turned_off() -> Result<()> {
    Child::new().env("WARPWEFT_CHECK", "off").run(|| {
        let out =
            run(Grid::new(1, 2), |_, cells| cells[0].update(|n| n + shared!(u8).get() as u32))?;
        assert_eq!(out[0], 2 * 0xA5);
        Ok(())
    })
}

#[test]
fn strict_checks_follow_orderings_and_scoped_fences() -> Result<()> {
    fn hand_over(store: Ordering, load: Ordering, fences: [bool; 2]) -> Result<Vec<u32>> {
        run(Grid::new(2, 1), move |me, cells| {
            let flag = cells[0].atomic(DeviceScope);
            let fence = || fences[me].then(|| atomic::fence(DeviceScope, AcqRel));
            if me == 0 {
                cells[1].set(1);
                fence();
                flag.store(1, store);
            } else {
                while flag.load(load) == 0 {}
                fence();
                cells[1].get();
            }
        })
    }

    Child::new().env("WARPWEFT_CHECK", "strict").run(|| {
        hand_over(Release, Acquire, [false; 2])?;
        hand_over(Relaxed, Relaxed, [true; 2])?;
        found(hand_over(Relaxed, Acquire, [false, true]), Race, &[]);
        found(hand_over(Release, Relaxed, [true, false]), Race, &[]);
        Ok(())
    })
}

#[test]
fn a_wrong_value_is_an_error() -> Result<()> {
    ["WARPWEFT_CHECK", "WARPWEFT_SEED"].into_iter().try_for_each(|name| {
        Child::new().env(name, "maybe").run(|| {
            found(Device::cpu(), InvalidInput, &["WARPWEFT_", "\"maybe\"; it can be"]);
            Ok(())
        })
    })
}

/// An error that shows the order in which each of two blocks' threads started, and left a barrier.
fn order_under(seed: &str) -> Result<String> {
    let output = Child::new().env("WARPWEFT_SEED", seed).output(|| {
        let result = run(Grid::new(2, 40), |me, cells| {
            let sign = || {
                let place = cells[255].atomic(DeviceScope).fetch_add(1, AcqRel) as usize;
                cells[place].atomic(DeviceScope).store(me as u32 + 1, Release);
                place
            };
            sign();
            block::sync();
            if sign() == 159 {
                panic!("{:?}", Vec::from_iter(cells[..160].iter().map(DeviceCell::get)));
            }
        });
        eprint!("{}", found(result, Panic, &[]));
        Ok(())
    })?;
    Ok(output.map(|[_, error]| error).unwrap_or_default())
}

#[test]
fn an_error_names_the_seed_that_repeats_its_order() -> Result<()> {
    let unseeded = order_under("")?;
    if unseeded.is_empty() {
        return Ok(());
    }
    let in_order = Vec::from_iter((1..41).chain(1..41).chain(41..81).chain(41..81));
    assert!(unseeded.ends_with(&format!("{in_order:?}")), "{unseeded}");

    let random = order_under("random")?;
    let (_, seed) = random.split_once("WARPWEFT_SEED=").expect("it names a seed");
    assert_eq!(order_under(seed.split(' ').next().unwrap())?, random);

    let list = |text: &str| text.lines().next().unwrap().rsplit('[').next().unwrap().to_owned();
    let [one, two] = [list(&order_under("1")?), list(&order_under("2")?)];
    let ranks = Vec::from_iter(one.split(", "));
    assert!(one != two && one != list(&unseeded) && ranks[..40] != ranks[40..80], "{one}");
    Ok(())
}
