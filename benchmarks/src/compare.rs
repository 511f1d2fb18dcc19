//! Compares two outputs of one algorithm.

use std::fmt;

use crate::parts::in_parts;
use crate::setup::Float4;

/// An element of an output, as the numbers in it.
pub trait Numbers: Copy + Sync {
    fn numbers(self) -> impl Iterator<Item = f64>;
}

macro_rules! numbers {
    ($($ty:ty)*) => {$(
        impl Numbers for $ty {
            fn numbers(self) -> impl Iterator<Item = f64> {
                std::iter::once(self.into())
            }
        }
    )*};
}

numbers!(u8 i8 u16 i16 u32 i32 half::f16 half::bf16 f32 f64);

/// It counts as two words, since an `f64` would lose its low bits.
impl Numbers for u64 {
    fn numbers(self) -> impl Iterator<Item = f64> {
        [self as u32, (self >> 32) as u32].numbers()
    }
}

impl<T: Numbers, const N: usize> Numbers for [T; N] {
    fn numbers(self) -> impl Iterator<Item = f64> {
        self.into_iter().flat_map(T::numbers)
    }
}

impl Numbers for Float4 {
    fn numbers(self) -> impl Iterator<Item = f64> {
        [self.x, self.y, self.z, self.w].into_iter().map(f64::from)
    }
}

/// How far outputs may differ.
#[derive(Clone, Copy)]
pub struct Tolerance {
    /// The error allowed, as a share of the expected number, or of their mean size if that is larger.
    pub error: f64,
    /// The share of numbers that may be further off, where rounding errors grow without bound.
    pub outliers: f64,
}

impl Tolerance {
    pub const fn within(error: f64) -> Self {
        Tolerance { error, outliers: 0.0 }
    }
}

/// How well two outputs agree.
pub struct Agreement {
    pub is_enough: bool,
    worst_error: f64,
    outliers: f64,
}

impl Agreement {
    pub const IDENTICAL: Self = Agreement { is_enough: true, worst_error: 0.0, outliers: 0.0 };

    /// The worse of two agreements.
    pub fn and(self, other: Self) -> Self {
        Agreement {
            is_enough: self.is_enough && other.is_enough,
            worst_error: self.worst_error.max(other.worst_error),
            outliers: self.outliers.max(other.outliers),
        }
    }

    pub fn of<T: Numbers>(found: &[T], expected: &[T], tolerance: Tolerance) -> Self {
        assert_eq!(found.len(), expected.len());
        let count = (expected.len() * numbers(&expected[..1]).count()) as f64;
        let sums =
            in_parts(expected.len(), &|part| numbers(&expected[part]).map(f64::abs).sum::<f64>());
        let mean = sums.iter().sum::<f64>() / count;
        let parts = in_parts(expected.len(), &|part| {
            let (mut worst_error, mut outliers) = (0f64, 0usize);
            for (found, expected) in numbers(&found[part.clone()]).zip(numbers(&expected[part])) {
                // A NaN is an outlier. So is everything if the expected output is all zeros.
                match (found - expected).abs() / expected.abs().max(mean) {
                    error if error <= tolerance.error => worst_error = worst_error.max(error),
                    _ => outliers += 1,
                }
            }
            (worst_error, outliers)
        });
        let (worst_error, outliers) =
            parts.into_iter().fold((0f64, 0), |a, b| (a.0.max(b.0), a.1 + b.1));
        let outliers = outliers as f64 / count;
        Agreement { is_enough: outliers <= tolerance.outliers, worst_error, outliers }
    }
}

fn numbers<T: Numbers>(output: &[T]) -> impl Iterator<Item = f64> {
    output.iter().flat_map(|element| element.numbers())
}

impl fmt::Display for Agreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = self.outliers * 100.0;
        match self {
            Agreement { is_enough: false, .. } => write!(f, "**wrong**: {percent:.3}% differ"),
            Agreement { outliers: 0.0, worst_error: 0.0, .. } => write!(f, "identical"),
            Agreement { outliers: 0.0, worst_error, .. } => write!(f, "within {worst_error:.1e}"),
            _ => write!(f, "{percent:.3}% differ"),
        }
    }
}

#[test]
fn a_wrong_number_a_nan_and_an_unwritten_output_all_disagree() {
    let agree = |found: [f32; 2], expected| {
        Agreement::of(&found, expected, Tolerance::within(1e-3)).is_enough
    };
    assert!(agree([1.0, 2.001], &[1.0, 2.0]));
    assert!(!agree([1.0, 2.01], &[1.0, 2.0]));
    assert!(!agree([1.0, f32::NAN], &[1.0, 2.0]));
    assert!(!agree([0.0, 0.0], &[0.0, 0.0]));
}
