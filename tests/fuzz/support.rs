//! What the generated kernels use.

pub use std::array::from_fn;
pub use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

pub use warpweft::hint;
pub use warpweft::prelude::*;

/// How many cells each element of the output has to itself.
pub const CELLS: usize = 4;

/// The size of the largest block.
pub const MOST_THREADS: usize = 96;

pub const EVERY_THREAD: u32 = u32::MAX;

/// Whether the host is running another thread alone. Device code has nothing of this.
#[inline(always)]
pub fn is_left_out(only: u32) -> bool {
    Target::current() == Target::Host
        && only != EVERY_THREAD
        && only as usize != thread::global_rank()
}

/// A value that can be folded into a digest.
pub trait Mix: Copy {
    /// A digest that depends on `h` and on all of the value.
    fn mix(self, h: u64) -> u64;
}

macro_rules! words {
    ($($ty:ty)*) => {$(
        impl Mix for $ty {
            #[inline]
            fn mix(self, h: u64) -> u64 {
                (h ^ self as u64).rotate_left(32).wrapping_mul(0x9e37_79b1)
            }
        }
    )*};
}

words!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize bool);

macro_rules! double_words {
    ($($ty:ty)*) => {$(
        impl Mix for $ty {
            #[inline]
            fn mix(self, h: u64) -> u64 {
                (self as u64, (self >> 64) as u64).mix(h)
            }
        }
    )*};
}

double_words!(u128 i128);

/// A number whose bits Rust may leave open.
pub trait Tame {
    /// The same number, or for any NaN the usual one.
    fn tame(self) -> Self;
}

macro_rules! floats {
    ($($ty:ident)*) => {$(
        impl Tame for $ty {
            #[inline]
            fn tame(self) -> Self {
                // Among integers, since an optimiser may take one NaN for another.
                let is_nan = self.to_bits() << 1 > $ty::INFINITY.to_bits() << 1;
                $ty::from_bits(if is_nan { $ty::NAN.to_bits() } else { self.to_bits() })
            }
        }

        impl Mix for $ty {
            #[inline]
            fn mix(self, h: u64) -> u64 {
                if self.is_nan() { 1 } else { self.to_bits() }.mix(h)
            }
        }
    )*};
}

floats!(f32 f64);

impl<T: Mix, const N: usize> Mix for [T; N] {
    fn mix(self, mut h: u64) -> u64 {
        for value in &self {
            h = value.mix(h);
        }
        h
    }
}

impl<T: Mix> Mix for Option<T> {
    fn mix(self, h: u64) -> u64 {
        match self {
            Some(value) => value.mix(!h),
            None => h,
        }
    }
}

macro_rules! tuples {
    ($(($($name:ident $at:tt)*))*) => {$(
        impl<$($name: Mix),*> Mix for ($($name,)*) {
            fn mix(self, h: u64) -> u64 {
                $(let h = self.$at.mix(h);)*
                h
            }
        }
    )*};
}

tuples!((A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3));

/// Defines a kernel's `CASE`.
macro_rules! case {
    ($seed:literal, $kernel:ident, waits = $waits:literal, $x:ty, $y:ty, $a:ty, $b:ty, $cell:ty) => {
        pub const CASE: $crate::compare::Case = $crate::compare::Case {
            seed: $seed,
            waits: $waits,
            run: |run| {
                run.outcome::<$cell>(|run, cells, sums, out| {
                    let (it, buffers) = (run.setting, run.buffers);
                    let (x, y) = (it.value::<$x>(0), it.value::<$y>(1));
                    let (a, b) = (it.slice::<$a>(0, buffers)?, it.slice::<$b>(1, buffers)?);
                    $kernel(run.only, it.n, it.m, x, y, &a, &b, cells, sums, out)
                        .launch(&run.stream, it.grid())
                })
            },
        };
    };
}

pub(crate) use case;
