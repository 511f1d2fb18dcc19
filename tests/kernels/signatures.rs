//! The forms that a kernel's signature can take.

#![forbid(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Add, Mul};
use std::sync::atomic::AtomicU32;

use warpweft::prelude::*;
use warpweft::{Plain, Result};

use crate::collect;

#[test]
fn each_instance_of_a_generic_kernel_is_its_own() -> Result<()> {
    #[kernel]
    fn horner<T, const N: usize>(coefficients: [T; N], values: Out<T>)
    where
        T: Copy + Default + Add<Output = T> + Mul<Output = T>,
    {
        for (_, x) in values {
            *x = coefficients.iter().fold(T::default(), |sum, &next| sum * *x + next);
        }
    }

    let device = Device::best()?;
    let (mut integers, mut floats) = (device.upload(&[1u8, 2, 3])?, device.upload(&[0.5f64, 2.0])?);
    horner([1, 0, 1], &mut integers).launch(&device, Grid::for_len(3))?;
    horner([2, 1], &mut integers).launch(&device, Grid::for_len(3))?;
    horner::<f64, 2>([4.0, 1.0], &mut floats).launch(&device, Grid::for_len(2))?;
    assert_eq!((integers.to_vec()?, floats.to_vec()?), (vec![5, 11, 21], vec![3.0, 9.0]));
    Ok(())
}

#[test]
fn closures_bring_their_captures() -> Result<()> {
    #[kernel]
    fn compose<const BIAS: u32, F: Fn(usize) -> u32>(
        first: F,
        mut second: impl FnMut(&u32) -> u32,
        out: Out<u32>,
    ) {
        for (i, slot) in out {
            *slot = second(&first(i)) + BIAS;
        }
    }

    let (table, mut calls) = ([10, 20, 30], 0);
    let count = move |value: &u32| {
        calls += 1;
        value + calls
    };
    let found = collect(&Device::best()?, 3, |out, stream| {
        compose::<100, _>(move |i| table[i], count, out).launch(stream, Grid::new(1, 2))
    })?;
    assert_eq!(found, [111, 121, 132], "each thread has its own copy");
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, DeviceData)]
enum Shape {
    Point,
    Square(u8),
    Rectangle { width: u16, height: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, DeviceData)]
#[repr(align(64))]
struct Aligned<T>(T);

#[test]
fn parameters_may_be_patterns_and_of_derived_types() -> Result<()> {
    #[kernel]
    fn scale(
        mut scale: u64,
        (): (),
        Aligned((low, high)): Aligned<(u8, u64)>,
        _: Option<bool>,
        &Plain(extra): &Plain<u64>,
        r#in: &[Shape],
        out: warpweft::Out<'_, u64>,
    ) {
        scale += u64::from(low) + high + extra;
        for (i, slot) in out {
            *slot = scale
                * match r#in[i] {
                    Shape::Point => 0,
                    Shape::Square(side) => u64::from(side).pow(2),
                    Shape::Rectangle { width, height } => u64::from(width) * height,
                };
        }
    }

    let device = Device::best()?;
    let shapes = device.upload(&[
        Shape::Point,
        Shape::Square(3),
        Shape::Rectangle { width: 2, height: 7 },
    ])?;
    let extra = device.upload(&[Plain(4)])?;
    let found = collect(&device, 3, |out, stream| {
        scale(1, (), Aligned((2, 3)), None, &extra, &shapes, out).launch(stream, Grid::new(1, 3))
    })?;
    assert_eq!(found, [0, 90, 140]);
    Ok(())
}

#[test]
fn a_derive_notices_interior_mutability_and_ignores_markers() {
    #[derive(DeviceData)]
    struct Counter<Marker> {
        _marker: PhantomData<Marker>,
        _counts: [Aligned<AtomicU32>; 2],
    }

    let mutable = [Shape::INTERIOR_MUTABLE, Counter::<String>::INTERIOR_MUTABLE];
    assert_eq!(mutable, [false, true]);
}

mod library {
    use warpweft::prelude::*;

    macro_rules! copy_kernel {
        ($name:ident, $input:ty, $output:ty) => {
            /// Documentation, visibility and lint levels stay with the kernel.
            #[kernel]
            #[expect(non_snake_case, unused_variables)]
            #[inline(never)]
            pub fn $name<'a>(input: $input, other: &'a [u8], out: $output) {
                for (i, slot) in out {
                    *slot = input[i];
                }
            }
        };
    }

    copy_kernel!(Copy, &[u8], Out<u8>);
}

#[test]
fn a_kernel_may_come_from_a_macro_and_name_its_lifetimes() -> Result<()> {
    let device = Device::best()?;
    let input = device.upload(&[4, 5])?;
    let found = collect(&device, 2, |out, stream| {
        library::Copy(&input, &input, out).launch(stream, Grid::for_len(2))
    })?;
    assert_eq!(found, [4, 5]);
    Ok(())
}

#[test]
fn a_launch_past_max_threads_is_refused() -> Result<()> {
    #[kernel(max_threads = WARPS * 32, min_blocks = 2)]
    fn bounded<const WARPS: usize>(out: Out<u32>) {
        let size = shared!(u32);
        if thread::rank() == 0 {
            size.set(block::thread_count());
        }
        block::sync();
        out.into_iter().for_each(|(_, slot)| *slot = size.get());
    }

    let device = Device::best()?;
    let run = |threads: u32| {
        collect(&device, 1, |out, stream| bounded::<2>(out).launch(stream, Grid::new(1, threads)))
    };
    assert_eq!(run(64)?, [64]);
    let error = run(65).unwrap_err().to_string();
    assert!(error.contains("max_threads") && error.contains("64"), "{error}");
    Ok(())
}

#[test]
fn a_product_and_a_sum_fuse_only_where_the_kernel_asks() -> Result<()> {
    macro_rules! residue {
        ($mode:literal) => {{
            #[kernel(fp = $mode)]
            fn residue(x: f32, y: f32, out: Out<f32>) {
                out.into_iter().for_each(|(_, slot)| *slot = x * x + y);
            }
            let x = 1.0 + 1.0 / 8192.0;
            collect(&Device::best()?, 1, |out, stream| {
                residue(x, -(x * x), out).launch(stream, Grid::for_len(1))
            })?[0]
        }};
    }

    let fused = 1.0 / (8192.0 * 8192.0);
    assert_eq!(residue!("exact"), 0.0);
    for found in [residue!("contract"), residue!("fast")] {
        assert!(found == fused || (found == 0.0 && !Device::best()?.is_gpu()), "{found}");
    }
    Ok(())
}

#[test]
fn a_trait_in_scope_cannot_take_over_the_passing_of_arguments() -> Result<()> {
    #[allow(dead_code)]
    trait Meddles: Sized {
        fn value<T: Default>(self, _: usize) -> T {
            T::default()
        }
        fn borrowed(self) {}
        fn __value<T>(&self, _: T) {}
    }
    impl<T> Meddles for T {}

    #[kernel]
    fn fill(value: u32, out: Out<u32>) {
        out.into_iter().for_each(|(_, slot)| *slot = value);
    }

    let found =
        collect(&Device::best()?, 1, |out, stream| fill(7, out).launch(stream, Grid::for_len(1)))?;
    assert_eq!(found, [7]);
    Ok(())
}
