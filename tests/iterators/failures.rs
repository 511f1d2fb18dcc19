use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};

use crate::{State, numbers};

/// Asserts that an end returns the panic of the line that it is written on.
macro_rules! panics_here {
    ($end:expr) => {{
        let error = $end.map(drop).unwrap_err();
        let source = error
            .panic()
            .and_then(|panic| panic.source.as_ref())
            .unwrap_or_else(|| panic!("{error}"));
        assert_eq!(
            (source.file.as_str(), source.line, error.is_fatal()),
            (file!(), line!(), false),
            "{error}"
        );
    }};
}

#[track_caller]
fn unless(value: u32, forbidden: u32) -> u32 {
    assert!(value != forbidden);
    value
}

#[test]
#[rustfmt::skip]
fn a_closures_panic_is_the_error_of_each_kind_of_end() -> Result<()> {
    let (device, all) = (Device::best()?, numbers(20_000));
    let (buffer, bad) = (device.upload(&all)?, all[9000]);
    let values = || buffer.par_iter().copied();
    panics_here!(values().for_each(|x| _ = unless(x, bad)));
    panics_here!(values().filter(|&x| unless(x, bad).is_multiple_of(2)).collect());
    panics_here!(values().flat_map_iter(|x| 0..unless(x, bad) % 3).collect());
    panics_here!(values().reduce(|| 0, |a, b| a ^ unless(b, bad)));
    panics_here!(values().inclusive_scan(|| 0, |_, b| unless(b, bad)));
    panics_here!(device.upload(&all)?.par_sort_by_key(|&x| unless(x, bad)));
    panics_here!(device.upload(&all)?.par_sort_by(|&a, &b| unless(a, bad).cmp(&unless(b, bad))));
    assert_eq!(values().count()?, all.len());
    Ok(())
}

/// A lane that has panicked leaves garbage for its neighbours' shuffles, which must not reach the operation.
#[test]
fn no_closure_sees_a_value_that_is_not_in_the_input_after_a_panic() -> Result<()> {
    let device = Device::best()?;
    let valid = State::Refunded(12_345);
    let items = || {
        device.par_range(0..9001).map(|i| if i % 1000 == 37 { panic!("no item") } else { valid })
    };
    let check = |a: State, b: State| {
        // The first panic is the one that is reported, so a stray value shows as a kernel that never ends.
        while std::hint::black_box(a != valid || b != valid) {}
        a
    };
    for error in
        [items().reduce_with(check).map(drop), items().inclusive_scan(|| valid, check).map(drop)]
    {
        assert!(error.unwrap_err().to_string().contains("no item"));
    }
    Ok(())
}

#[test]
fn wrong_arguments_are_errors_that_name_the_cause() -> Result<()> {
    let device = Device::best()?;
    let (values, mut short, mut count) =
        (device.upload(&[1u32, 2, 3])?, device.zeroed::<u32>(2)?, device.zeroed(1)?);
    let refused = |outcome: Result<()>, kind, text| {
        let error = outcome.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(text), "{error}");
    };
    refused(
        values.par_chunks(0).count().map(drop),
        ErrorKind::InvalidInput,
        "chunk must not be zero",
    );
    refused(
        values.par_iter().copied().on(&device).collect_into(&mut short),
        ErrorKind::InvalidInput,
        "has 2 elements, and should have 3",
    );
    values.par_iter().copied().on(&device).pack_into(&mut short, &mut count)?;
    refused(count.to_vec().map(drop), ErrorKind::Panic, "the output is too short");
    refused(
        values.par_iter().histogram::<u64>(3).map(drop),
        ErrorKind::Panic,
        "is not in the histogram",
    );
    refused(
        values.par_iter().gather(&values).count().map(drop),
        ErrorKind::Panic,
        "index out of bounds",
    );
    if device != Device::cpu()? {
        let other = Device::cpu()?.upload(&[1u32])?;
        let other = other.device_slice();
        refused(
            values.par_iter().for_each(|_| _ = other[0]),
            ErrorKind::WrongDevice,
            "belongs to cpu",
        );
    }
    Ok(())
}

#[test]
#[should_panic = "can be read only in a kernel"]
fn the_host_cannot_read_through_a_handle() {
    let buffer = Device::best().unwrap().upload(&[1]).unwrap();
    assert_eq!(buffer.device_slice()[0], 1);
}
