//! x86's baseline intrinsics and common instructions, in portable Rust with x86's exact results.
//!
//! LLVM's `llvm.x86.sse2.pmadd.wd` is `sse2_pmadd_wd` in any of these modules. They use the C ABI
//! because Rust's own passes vectors through memory.

#![allow(improper_ctypes_definitions)]

/// A vector's lanes as an array, or the reverse. The sizes are checked when this is compiled.
macro_rules! cast {
    ($value:expr => $to:ty) => {{
        let value = $value;
        // SAFETY: vectors, numbers and arrays of numbers are valid for any bits.
        #[allow(clippy::missing_transmute_annotations)]
        unsafe {
            ::std::mem::transmute::<_, $to>(value)
        }
    }};
}

/// An array with this value at each index. Unlike `array::from_fn`, it instantiates nothing.
macro_rules! lanes {
    (for $index:ident in $count:expr => $value:expr) => {{
        let mut lanes = [Default::default(); $count];
        let mut $index = 0;
        while $index < $count {
            lanes[$index] = $value;
            $index += 1;
        }
        lanes
    }};
}

pub mod assembly;
pub mod float;
pub mod integer;
mod machine;
pub mod memory;
