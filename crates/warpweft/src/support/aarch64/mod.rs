//! Stand-ins for LLVM's intrinsics for 64-bit Arm, with Arm's exact results. Most of NEON is portable IR and needs none.
//!
//! A stand-in has its intrinsic's name and the element of its last type: `llvm.aarch64.neon.uaddlp.v8i16.v16i8` is
//! `uaddlp_i8`. LLVM's types have no sign, so that comes from the name.

pub mod float;
pub mod integer;

use std::sync::atomic::{Ordering, fence};

use crate::kernel::intrinsics::spin;

macro_rules! build_features {
    ($($feature:literal)*) => {
        /// Tells the compiler which extensions the program is built for, as x86's function of this name does.
        #[inline(never)]
        $(#[cfg_attr(target_feature = $feature, target_feature(enable = $feature))])*
        pub fn build_features() {}
    };
}

build_features! {
    "aes" "bf16" "crc" "dotprod" "fcma" "fhm" "fp16" "frintts" "i8mm" "jsconv" "lse" "neon" "rcpc" "rdm" "sha2" "sha3" "sm4"
}

stand_ins! {
    // `spin_loop` is the first. The others are `yield`, `wfe` and the like.
    isb(()) hint(()) |_| spin();
    dmb(()) dsb(()) |_| fence(Ordering::SeqCst);
}
