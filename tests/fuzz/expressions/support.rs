//! What the generated kernels use.

use std::cell::Cell;
pub use std::hint::black_box;

pub use warpweft::prelude::*;

use crate::generate::PER_KERNEL;
pub use crate::operands::{Row, Uniform};

/// One result. It is stored as its own type, since narrow stores have faults of their own.
#[derive(Clone, Copy)]
#[repr(C)]
pub union Slot {
    pub bool: bool,
    pub u8: u8,
    pub i8: i8,
    pub u16: u16,
    pub i16: i16,
    pub u32: u32,
    pub i32: i32,
    pub u64: u64,
    pub i64: i64,
    pub f32: f32,
    pub f64: f64,
}

pub type Results = [Slot; PER_KERNEL];

/// The bits of [`Results`], which start as zeros.
pub type Words = [u64; PER_KERNEL];

pub fn as_results(words: &mut Words) -> &mut Results {
    // SAFETY: a `Slot` has the layout of a `u64` and takes any bits. Only its fields are ever written,
    // which leaves all of its bytes initialised.
    unsafe { &mut *std::ptr::from_mut(words).cast() }
}

/// What the host stores in place of a result that Rust leaves open.
pub const UNSPECIFIED: u64 = 0x5eed_0bad_5eed_0bad;

thread_local!(static IS_UNSPECIFIED: Cell<bool> = const { Cell::new(false) });

/// The condition of a choice between floats. On the host it is hidden, since LLVM's faults with such choices
/// would make the reference wrong.
#[inline(always)]
pub fn as_written(condition: bool) -> bool {
    if Target::current() == Target::Host { black_box(condition) } else { condition }
}

/// Notes on the host that the current expression's value is left open. Device code has nothing of this.
#[inline(always)]
fn unspecified_if(condition: bool) {
    if Target::current() == Target::Host && condition {
        IS_UNSPECIFIED.set(true);
    }
}

#[inline(always)]
pub fn excuse_if_unspecified(slot: &mut Slot) {
    if Target::current() == Target::Host && IS_UNSPECIFIED.take() {
        slot.u64 = UNSPECIFIED;
    }
}

/// The operations on floats whose results Rust leaves open for some operands.
pub trait Loose {
    /// The same number, for an operation that would show a NaN's sign or payload.
    fn loose(self) -> Self;
    fn loose_min(self, other: Self) -> Self;
    fn loose_max(self, other: Self) -> Self;
}

macro_rules! floats {
    ($($ty:ident)*) => {$(
        impl Loose for $ty {
            #[inline(always)]
            fn loose(self) -> Self {
                unspecified_if(self.is_nan());
                self
            }

            #[inline(always)]
            fn loose_min(self, other: Self) -> Self {
                unspecified_if(self == other && self.to_bits() != other.to_bits());
                self.min(other)
            }

            #[inline(always)]
            fn loose_max(self, other: Self) -> Self {
                unspecified_if(self == other && self.to_bits() != other.to_bits());
                self.max(other)
            }
        }
    )*};
}

floats!(f32 f64);

/// Defines a seed's kernel and its `KERNEL`, around the `evaluate` beside them. The kernel has no `Out`,
/// so that it is compiled only once.
macro_rules! define_kernel {
    ($seed:literal, $name:ident) => {
        #[kernel]
        pub fn $name(uniform: Uniform, rows: *const Row, words: *mut Words) {
            let rank = thread::global_rank();
            // SAFETY: each launch has one row and one array of words for each thread.
            let (row, words) = unsafe { (&*rows.add(rank), &mut *words.add(rank)) };
            evaluate(&uniform, row, as_results(words));
        }

        pub const KERNEL: $crate::Kernel = $crate::Kernel {
            seed: $seed,
            evaluate,
            launch: |uniform, rows, words, device, grid| {
                $name(uniform, rows, words).launch(device, grid)
            },
        };
    };
}

pub(crate) use define_kernel;
