//! Compares each algorithm, except the sorts, with the standard library.

use warpweft::Device;
use warpweft_cxx::algorithms::*;
use warpweft_cxx::{Error, Result};

use crate::{LENGTHS, Particle, is_in_own_process, numbers, offsets, particles};

#[test]
fn for_each_changes_a_part_of_a_buffer_with_each_captured_value() -> Result<()> {
    let device = Device::best()?;
    for (len, gain) in LENGTHS.into_iter().zip([2.0f32, 3.0, 0.5, -1.0, 7.0]) {
        let (mut expected, step) = (particles(len + 1), len as u8);
        let mut data = device.upload(&expected)?;
        let change = move |particle: &mut Particle| {
            (particle.mass, particle.cell) = (particle.mass * gain + 0.1, step.into())
        };
        for_each(&device, &mut data.slice_mut(1..)?, change)?;
        expected[1..].iter_mut().for_each(change);
        assert_eq!(data.to_vec()?, expected);
    }
    Ok(())
}

#[test]
fn transform_changes_the_type_through_a_captured_table() -> Result<()> {
    let (device, table) = (Device::best()?, [3u16, 1, 4, 1, 5, 9, 2, 6]);
    let f = move |particle: Particle| [table[particle.id as usize % 8], particle.cell as u16, 7];
    for len in LENGTHS {
        let (input, mut output) = (particles(len), device.zeroed(len)?);
        transform(&device, &device.upload(&input)?, &mut output, f)?;
        assert_eq!(output.to_vec()?, Vec::from_iter(input.into_iter().map(f)));
    }
    Ok(())
}

#[test]
fn reduce_takes_a_function() -> Result<()> {
    let device = Device::best()?;
    for len in LENGTHS {
        let input = numbers(len + 1);
        let sum = reduce(&device, &device.upload(&input)?.slice(1..)?, 5, u32::wrapping_add)?;
        assert_eq!(sum, input[1..].iter().fold(5, |sum, &value| u32::wrapping_add(sum, value)));
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU, or a release build"]
fn more_elements_than_an_int_counts_are_all_reached() -> Result<()> {
    let (device, len) = (Device::best()?, (1 << 31) + 7);
    let mut data = device.filled(len, 1u8)?;
    data.slice_mut(len - 1..)?.write(&[50])?;
    for_each(&device, &mut data, |value| *value = value.wrapping_mul(3))?;
    assert_eq!(reduce(&device, &data, 0, u8::wrapping_add)?, 3 * (6 + 50));
    Ok(())
}

#[test]
fn each_segment_of_structs_is_reduced() -> Result<()> {
    let device = Device::best()?;
    let heavier = |a: Particle, b: Particle| if (a.mass, a.id) < (b.mass, b.id) { b } else { a };
    let none = Particle { id: 0, cell: 0, mass: f32::MIN };
    for len in LENGTHS {
        let (input, offsets) = (particles(len), offsets(len));
        let segments = Segments::from_buffer(&device, &device.upload(&offsets)?)?;
        let mut output = device.zeroed(segments.len())?;
        segmented_reduce(&device, &device.upload(&input)?, &segments, &mut output, none, heavier)?;
        let expected = offsets
            .windows(2)
            .map(|bounds| input[bounds[0]..bounds[1]].iter().copied().fold(none, heavier));
        assert_eq!(output.to_vec()?, Vec::from_iter(expected));
    }
    Ok(())
}

#[test]
fn an_inclusive_scan_keeps_the_order_of_its_operands() -> Result<()> {
    let device = Device::best()?;
    // Composing `x -> a * x + b` is associative, and not commutative.
    let compose =
        |[a, b]: [u32; 2], [c, d]: [u32; 2]| [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)];
    for len in LENGTHS {
        let mut values: Vec<_> =
            numbers(len).into_iter().map(|number| [number | 1, number >> 3]).collect();
        let mut output = device.zeroed(len)?;
        inclusive_scan(&device, &device.upload(&values)?, &mut output, compose)?;
        (1..len).for_each(|at| values[at] = compose(values[at - 1], values[at]));
        assert_eq!(output.to_vec()?, values);
    }
    Ok(())
}

#[test]
fn an_exclusive_scan_starts_with_its_initial_value() -> Result<()> {
    let (device, modulus) = (Device::best()?, std::hint::black_box(1_000_003u32));
    let add = move |a: u32, b: u32| a.wrapping_add(b) % modulus;
    for len in LENGTHS {
        let input: Vec<_> = numbers(len).into_iter().map(|number| number % modulus).collect();
        let mut output = device.zeroed(len)?;
        exclusive_scan(&device, &device.upload(&input)?, &mut output, 9, add)?;
        let expected =
            input.iter().scan(9, |sum, &value| Some(std::mem::replace(sum, add(*sum, value))));
        assert_eq!(output.to_vec()?, Vec::from_iter(expected));
    }
    Ok(())
}

#[test]
fn a_histogram_replaces_its_counts_and_skips_what_has_no_bin() -> Result<()> {
    let device = Device::best()?;
    for (len, bins) in
        LENGTHS.into_iter().flat_map(|len| [0usize, 1, 200, 4096, 70_000].map(|bins| (len, bins)))
    {
        let bin = move |value: u32| {
            if value.is_multiple_of(7) {
                usize::MAX
            } else {
                value as usize % bins.wrapping_add(5).max(1)
            }
        };
        let (input, mut counts, mut expected) =
            (numbers(len), device.filled(bins, 99)?, vec![0; bins]);
        histogram(&device, &device.upload(&input)?, &mut counts, bin)?;
        input.into_iter().map(bin).filter(|&at| at < bins).for_each(|at| expected[at] += 1);
        assert_eq!(counts.to_vec()?, expected, "{len} elements, {bins} bins");
    }
    Ok(())
}

#[test]
fn binary_search_finds_both_ends_of_equal_elements() -> Result<()> {
    let (device, needles) = (Device::best()?, Vec::from_iter(0..=101u32));
    for len in LENGTHS {
        let mut sorted: Vec<_> = numbers(len).into_iter().map(|number| 1 + number % 99).collect();
        sorted.sort_by(|a, b| b.cmp(a));
        let (haystack, wanted, greater) =
            (device.upload(&sorted)?, device.upload(&needles)?, |a, b| a > b);
        let (mut lower, mut upper) = (device.zeroed(needles.len())?, device.zeroed(needles.len())?);
        lower_bound(&device, &haystack, &wanted, &mut lower, greater)?;
        upper_bound(&device, &haystack, &wanted, &mut upper, greater)?;
        assert_eq!(
            lower.to_vec()?,
            Vec::from_iter(needles.iter().map(|at| sorted.partition_point(|value| value > at)))
        );
        assert_eq!(
            upper.to_vec()?,
            Vec::from_iter(needles.iter().map(|at| sorted.partition_point(|value| value >= at)))
        );
    }
    Ok(())
}

#[test]
fn select_keeps_the_order() -> Result<()> {
    let (device, least) = (Device::best()?, 100.0);
    let keep = move |particle: Particle| particle.mass > least;
    for len in LENGTHS {
        let (mut input, mut output) = (particles(len), device.zeroed(len)?);
        let count = select(&device, &device.upload(&input)?, &mut output, keep)?;
        input.retain(|&particle| keep(particle));
        assert_eq!(output.slice(..count)?.to_vec()?, input);
    }
    Ok(())
}

#[test]
fn a_partition_puts_each_element_in_the_first_part_that_takes_it() -> Result<()> {
    let device = Device::best()?;
    // Two closures of the same type with different captured values.
    let [even, third] = [1u32, 6].map(|mask| move |value: u32| value & mask == 0);
    for len in LENGTHS {
        let (input, mut outputs) =
            (numbers(len), [device.zeroed(len)?, device.zeroed(len)?, device.zeroed(len)?]);
        let counts = partition3(&device, &device.upload(&input)?, outputs.each_mut(), even, third)?;
        for part in 0..3 {
            let belongs = |value: &u32| {
                [even(*value), third(*value), true].iter().position(|&accepts| accepts)
                    == Some(part)
            };
            let expected: Vec<_> = input.iter().copied().filter(belongs).collect();
            assert_eq!(outputs[part].slice(..counts[part])?.to_vec()?, expected);
        }
    }
    Ok(())
}

#[test]
fn unique_by_key_keeps_the_first_of_each_run() -> Result<()> {
    let (device, equal) = (Device::best()?, |a: u32, b: u32| a % 3 == b % 3);
    for len in LENGTHS {
        let (keys, values) = (numbers(len), particles(len));
        let (mut keys_out, mut values_out) = (device.zeroed(len)?, device.zeroed(len)?);
        let inputs = (&device.upload(&keys)?, &device.upload(&values)?);
        let count = unique_by_key(&device, inputs, (&mut keys_out, &mut values_out), equal)?;
        let mut expected: Vec<_> = keys.into_iter().zip(values).collect();
        expected.dedup_by(|a, b| equal(a.0, b.0));
        let found = keys_out.to_vec()?.into_iter().zip(values_out.to_vec()?).take(count);
        assert_eq!(Vec::from_iter(found), expected);
    }
    Ok(())
}

#[test]
fn algorithms_are_ordered_across_streams_and_replayed_in_graphs() -> Result<()> {
    let device = Device::best()?;
    let (first, second, len) = (device.stream()?, device.stream()?, 100_000);
    let (mut data, mut sum) = (first.zeroed::<u32>(len)?, second.zeroed::<u32>(1)?);
    let graph = device.capture(|stream| {
        reduce_into(stream, &data, &mut sum, 0, u32::wrapping_add).unwrap();
        Ok(())
    })?;
    for round in 1..5 {
        first.fill(&mut data, round)?;
        assert_eq!(reduce(&second, &data, 0, u32::wrapping_add)?, round * len as u32);
        graph.launch(&first)?;
        assert_eq!(sum.to_vec()?, [round * len as u32]);
    }
    Ok(())
}

#[test]
fn an_algorithm_that_waits_cannot_be_captured() -> Result<()> {
    let device = Device::best()?;
    let (data, segments) = (device.upload(&[0u32, 2])?, Segments::new(&device, &[0, 2])?);
    let (mut a, mut b, mut c) = (device.zeroed(2)?, device.zeroed(2)?, device.zeroed(2)?);
    device.capture(|stream| {
        let results = [
            reduce(stream, &data, 0, u32::wrapping_add).map(drop),
            select(stream, &data, &mut a, |_| true).map(drop),
            partition3(stream, &data, [&mut a, &mut b, &mut c], |_| true, |_| true).map(drop),
            unique_by_key(stream, (&data, &data), (&mut a, &mut b), |_, _| true).map(drop),
            segmented_sort_by_key(stream, &mut a, &segments, |key| key),
            Segments::from_buffer(stream, &data).map(drop),
        ];
        for result in results {
            let message = result.unwrap_err().to_string();
            assert!(message.ends_with("and so cannot be captured"), "{message}");
        }
        Ok(())
    })?;
    Ok(())
}

#[test]
fn a_panic_in_a_closure_is_an_error_with_its_line() -> Result<()> {
    if is_in_own_process() {
        let device = Device::best()?;
        let (check, line) = (|a: u32, b: u32| a.checked_add(b).expect("it is too large"), line!());
        assert_eq!(reduce(&device, &device.upload(&[1, 2])?, 0, check)?, 3);
        let failure = reduce(&device, &device.filled(10_000, u32::MAX / 5000)?, 0, check);
        let Err(Error::Runtime(error)) = failure else { panic!("{failure:?}") };
        let panic = error.panic().unwrap_or_else(|| panic!("{error}"));
        assert_eq!((&*panic.kernel, &*panic.message), ("reduce", "it is too large"));
        assert_eq!(panic.source.as_ref().map(|source| source.line), Some(line));
    }
    Ok(())
}

#[test]
fn wrong_lengths_and_offsets_are_refused_and_change_nothing() -> Result<()> {
    let device = Device::best()?;
    let refused = |result: Result<()>, expected: &str| match result {
        Err(Error::Invalid(message)) => assert!(message.contains(expected), "{message}"),
        other => panic!("{other:?}"),
    };
    for (offsets, expected) in [
        (&[][..], "must start with 0"),
        (&[1, 2], "must start with 0"),
        (&[0, 3, 2], "segment 1 starts at 3 and ends before that, at 2"),
        (&[0, 1 << 31], "fewer than 2^31"),
    ] {
        refused(Segments::new(&device, offsets).map(drop), expected);
    }
    refused(Segments::from_buffer(&device, &device.upload(&[0, -1])?).map(drop), "negative");

    let (input, mut output, add) =
        (device.upload(&[1u32, 2, 3])?, device.filled(2, 7)?, u32::wrapping_add);
    refused(inclusive_scan(&device, &input, &mut output, add), "an output of length 3, not 2");
    refused(reduce_into(&device, &input, &mut output, 0, add), "a result of length 1, not 2");
    let past_the_end = Segments::new(&device, &[0, 2, 4])?;
    refused(
        segmented_reduce(&device, &input, &past_the_end, &mut output, 0, add),
        "of length 4, not 3",
    );
    assert_eq!(output.to_vec()?, [7, 7]);
    Ok(())
}
