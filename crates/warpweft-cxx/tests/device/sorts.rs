//! Compares each sort with the standard library's stable sort.

use std::cmp::Reverse;

use warpweft::Device;
use warpweft_cxx::Result;
use warpweft_cxx::algorithms::*;

use crate::{LENGTHS, Particle, numbers, offsets, particles};

#[test]
fn a_merge_sort_by_a_tuple_is_stable() -> Result<()> {
    let device = Device::best()?;
    let key = |particle: Particle| (Reverse(particle.cell), particle.mass > 0.0);
    for len in LENGTHS {
        let mut expected = particles(len);
        let mut data = device.upload(&expected)?;
        sort_by_key(&device, &mut data, key)?;
        expected.sort_by_key(|&particle| key(particle));
        assert_eq!(data.to_vec()?, expected);
    }
    Ok(())
}

#[test]
fn a_merge_sort_by_a_comparison_is_stable() -> Result<()> {
    let (device, mask) = (Device::best()?, 0xff0u32);
    for len in LENGTHS {
        let mut expected = numbers(len);
        let mut data = device.upload(&expected)?;
        // SAFETY: it is the order of integers.
        unsafe { sort_by(&device, &mut data, move |a, b| a & mask < b & mask) }?;
        expected.sort_by_key(|value| value & mask);
        assert_eq!(data.to_vec()?, expected);
    }
    Ok(())
}

#[test]
fn a_radix_sort_puts_nans_at_the_ends_and_takes_the_zeros_as_equal() -> Result<()> {
    let device = Device::best()?;
    for len in LENGTHS {
        let special = [0.0, -0.0, f32::NAN, 0.0, -f32::NAN, -0.0, f32::INFINITY];
        let random = numbers(len).into_iter().map(f32::from_bits);
        let mut expected: Vec<_> = special.into_iter().chain(random).take(len).collect();
        let mut data = device.upload(&expected)?;
        radix_sort(&device, &mut data)?;
        expected.sort_by(|a, b| if a == b { std::cmp::Ordering::Equal } else { a.total_cmp(b) });
        assert_eq!(
            bytemuck::cast_slice::<_, u32>(&data.to_vec()?),
            bytemuck::cast_slice::<_, u32>(&expected)
        );
    }
    Ok(())
}

#[test]
fn a_radix_sort_of_pairs_moves_both_in_an_odd_number_of_passes() -> Result<()> {
    let device = Device::best()?;
    for len in LENGTHS {
        let mut pairs: Vec<_> =
            numbers(len).into_iter().map(|number| (number as i8, number)).collect();
        let (keys, values): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        let (mut keys, mut values) = (device.upload(&keys)?, device.upload(&values)?);
        radix_sort_pairs(&device, &mut keys, &mut values)?;
        pairs.sort_by_key(|pair| pair.0);
        assert_eq!((keys.to_vec()?, values.to_vec()?), pairs.into_iter().unzip());
    }
    Ok(())
}

#[test]
fn a_radix_sort_of_structs_descends_by_a_float() -> Result<()> {
    let device = Device::best()?;
    for len in LENGTHS {
        let mut expected = particles(len);
        let mut data = device.upload(&expected)?;
        radix_sort_by_key(&device, &mut data, |particle| Reverse(particle.mass))?;
        expected.sort_by(|a, b| b.mass.total_cmp(&a.mass));
        assert_eq!(data.to_vec()?, expected);
    }
    Ok(())
}

#[test]
fn each_segment_is_sorted_by_itself() -> Result<()> {
    let device = Device::best()?;
    for len in LENGTHS {
        let (mut expected, offsets) = (particles(len), offsets(len));
        let mut data = device.upload(&expected)?;
        segmented_sort_by_key(
            &device,
            &mut data,
            &Segments::new(&device, &offsets)?,
            |particle| particle.cell,
        )?;
        offsets.windows(2).for_each(|bounds| {
            expected[bounds[0]..bounds[1]].sort_by_key(|particle| particle.cell)
        });
        assert_eq!(data.to_vec()?, expected);
    }
    Ok(())
}
