//! A panic has the message and the place that it has on the host.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::hint::black_box;

use warpweft::prelude::*;
use warpweft::{Error, Result};

/// The panic of `case(3)`, which runs in one thread of many.
fn panic_on(device: &Device, case: impl Fn(usize) + Copy + Send + Sync + 'static) -> Result<Error> {
    #[kernel]
    fn provoke(case: impl Fn(usize), three: usize) {
        if thread::global_rank() == 77 {
            case(three);
        }
    }

    let stream = device.stream()?;
    let result =
        provoke(case, 3).launch(&stream, Grid::new(2, 64)).and_then(|()| stream.synchronize());
    let error = result.expect_err("the case panics");
    assert!(!error.is_fatal(), "{error}");
    Ok(error)
}

/// `brief` has the message where panics are not formatted, if that is another, for each wording that the standard library has had.
fn check(case: impl Fn(usize) + Copy + Send + Sync + 'static, brief: &[&str]) -> Result<()> {
    let (device, cpu) = (Device::best()?, Device::cpu()?);
    let mut expected = panic_on(&cpu, case)?.panic().cloned().expect("it is a panic");
    assert_eq!((expected.block, expected.thread), ([1, 0, 0], [13, 0, 0]));
    let error = panic_on(&device, case)?;
    if !brief.is_empty() && !cfg!(debug_assertions) && device != cpu {
        let brief =
            brief.iter().find(|&&brief| error.panic().is_some_and(|panic| panic.message == brief));
        let brief = brief.unwrap_or_else(|| {
            panic!("the host's message is `{}`, and the device's: {error}", expected.message)
        });
        let is_cut = expected.message != *brief;
        assert_eq!(error.to_string().contains("--panic-messages full"), is_cut, "{error}");
        expected.message = (*brief).into();
    } else {
        assert!(!error.to_string().contains("--panic-messages full"), "{error}");
    }
    assert_eq!(error.panic(), Some(&expected), "{error}");
    Ok(())
}

macro_rules! panics {
    ($($(#[$meta:meta])* $name:ident: |$n:pat_param| $body:expr $(=> $($brief:literal)|+)?;)*) => {$(
        #[test]
        $(#[$meta])*
        #[allow(unreachable_code, clippy::diverging_sub_expression)]
        fn $name() -> Result<()> {
            check(|$n| _ = black_box(&$body), &[$($($brief),+)?])
        }
    )*};
}

const PAIR: &[u8] = &[1, 2];

panics! {
    an_index: |n| PAIR[n];
    a_range_start: |n| PAIR[n..];
    a_range_end: |n| PAIR[..n];
    an_inclusive_range_end: |n| PAIR[..=n - 1];
    a_reversed_range: |n| PAIR[n - 1..1];
    a_copy_of_another_length: |n| [0; 4][..n].copy_from_slice(PAIR);
    a_split_past_the_end: |n| PAIR.split_at(n);
    an_insertion_past_the_end: |n| PAIR.to_vec().insert(n, 0);
    a_removal_past_the_end: |n| PAIR.to_vec().remove(n);
    a_swapping_removal_past_the_end: |n| PAIR.to_vec().swap_remove(n);
    a_vector_split_past_the_end: |n| PAIR.to_vec().split_off(n);
    a_drain_past_the_end: |n| PAIR.to_vec().drain(1..n).count();
    a_queue_drained_past_the_end: |n| VecDeque::from([1, 2]).drain(n..).count();
    text_past_the_end: |n| "ab"[..n] => "end byte index 3 is out of bounds of `{}`{}"
        | "end byte index 3 is out of bounds for string of length 2";
    text_reversed: |n| "abcd"[n..1] => "begin > end (3 > 1) when slicing `{}`{}"
        | "byte range starts at 3 but ends at 1";
    text_within_a_character: |n| "größe"[n..]
        => "start byte index 3 is not a char boundary; it is inside {} (bytes {}) of `{}`{}"
        | "start byte index 3 is not a char boundary; it is inside {} (bytes {} of string)";
    an_unwrapped_none: |n| PAIR.get(n).unwrap();
    an_expected_none: |n| PAIR.get(n).expect("it is {there}");
    an_unwrapped_error: |n| u8::try_from(n << 8).unwrap() => "called `Result::unwrap()` on an `Err` value";
    a_division_by_zero: |n| 7 / (n - 3);
    a_remainder_that_overflows: |n| i32::MIN % (2 - n as i32);
    a_strict_overflow: |n| usize::MAX.strict_add(n);
    #[cfg(debug_assertions)]
    an_overflow: |n| usize::MAX * n;
    #[cfg(debug_assertions)]
    a_shift_that_overflows: |n| 1u8 << (n * 3);
    a_literal: |_| panic!("just {{this}}, größe");
    an_unreachable_place: |_| unreachable!();
    an_assertion: |n| assert!(n < 2);
    a_formatted_message: |n| panic!("{n} is {:>5.1}%", n as f32) => "{} is {}%";
    a_displayed_value: |n| panic!("{}", n) => "{}";
    unequal_values: |n| assert_eq!(Some(n), None, "for {n}") => "assertion `left == right` failed: for {}";
    unequal_values_without_a_note: |n| assert_eq!(Some(n), None) => "assertion `left == right` failed";
    equal_values: |n| assert_ne!(n, 3, "three") => "assertion `left != right` failed: three";
    a_second_borrow: |n| {
        let cell = RefCell::new(n);
        let _first = cell.borrow_mut();
        *black_box(&cell).borrow()
    } => "{}";
    a_vector_too_large: |n| Vec::<u64>::with_capacity(usize::MAX / n);
    a_payload_that_is_text: |_| std::panic::panic_any("text");
    a_payload_that_is_not: |n| std::panic::panic_any(n);
    behind_a_function_pointer: |n| black_box::<fn(usize) -> u8>(|n| PAIR[n])(n);
    at_the_caller_that_is_tracked: |n| black_box::<fn(_) -> _>(Option::unwrap)(PAIR.get(n));
}
