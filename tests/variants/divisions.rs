//! A division by one of a launch's constants, which is a product with a reciprocal, gives the host's result.

use fastrand::Rng;
use warpweft::Result;
use warpweft::prelude::*;

use crate::{log, with_setting};

/// The number of reciprocals that the fast entries of this program's `divide` kernels take.
fn reciprocals() -> usize {
    let kernels = crate::image().manifest.kernels.into_iter();
    kernels
        .filter(|kernel| kernel.name == "divide")
        .map(|kernel| kernel.fast_entry.unwrap().derived.len())
        .sum()
}

macro_rules! divisions {
    ($($ty:ident)*) => {$(
        mod $ty {
            use super::*;

            /// Divides by an argument, and by values that the runtime has to compute from two.
            #[inline(always)]
            fn results(number: $ty, first: $ty, second: $ty) -> [$ty; 5] {
                let by = |divisor| number.checked_div(divisor).unwrap_or(7);
                let product = first.wrapping_mul(second).wrapping_sub(1);
                [by(first), number.checked_rem(first).unwrap_or(7), by(product), by(second >> 3), by(first.min(second))]
            }

            #[kernel]
            fn divide(first: $ty, second: $ty, numbers: &[$ty], out: Out<[$ty; 5]>) {
                for (i, slot) in out {
                    *slot = results(numbers[i], first, second);
                }
            }

            #[test]
            #[ignore = "needs an optimised build, and a GPU or the replay device"]
            fn quotients_and_remainders_are_exact() -> Result<()> {
                let test = || {
                    let (device, mut random) = (Device::best()?, Rng::with_seed(1));
                    let ends = [0, 1, 2, 3, 7, 64, $ty::MAX / 2, $ty::MAX - 1, $ty::MAX, $ty::MIN, $ty::MIN + 1];
                    let mut divisors = Vec::from_iter(ends.into_iter().flat_map(|end| [end, end.wrapping_neg()]));
                    divisors.extend((0..$ty::BITS).step_by(5).map(|shift| random.$ty(..) >> shift));
                    for (&first, &second) in divisors.iter().zip(divisors.iter().rev()) {
                        // The estimate of a quotient is most often wrong next to a multiple of the divisor.
                        let largest = $ty::MAX - $ty::MAX.checked_rem(first).unwrap_or(0);
                        let multiples = [first, first.wrapping_mul(random.$ty(..) >> 20), largest];
                        let near = multiples.into_iter().flat_map(|at| [at.wrapping_sub(1), at, at.wrapping_add(1)]);
                        let numbers = Vec::from_iter(near.chain(divisors.iter().copied()));
                        let (input, mut out) = (device.upload(&numbers)?, device.zeroed(numbers.len())?);
                        divide(first, second, &input, &mut out).launch(&device, Grid::auto())?;
                        let expected = Vec::from_iter(numbers.iter().map(|&number| results(number, first, second)));
                        assert_eq!(out.to_vec()?, expected, "{first} and {second}");
                    }
                    assert!(reciprocals() >= 12);
                    assert_eq!(log::count("`divide` takes its fast entry"), divisors.len());
                    Ok(())
                };
                if with_setting("off", test)?.is_some() {
                    with_setting("eager", test)?;
                }
                Ok(())
            }
        }
    )*};
}

divisions!(u32 i32 u64 i64);
