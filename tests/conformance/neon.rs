//! The stand-ins for Arm's intrinsics, against the processor itself.

use std::arch::aarch64::*;

/// Takes the bits of a vector or an array for those of another.
fn bits<A: Copy, B: Copy>(value: A) -> B {
    assert_eq!(size_of::<A>(), size_of::<B>());
    // SAFETY: the sizes are equal, and any bits are valid for the numbers that the tests use.
    unsafe { std::mem::transmute_copy(&value) }
}

/// Logs, as a `$view`, what each function makes of the bits of the same arguments.
macro_rules! each {
    ($macro:ident!($log:ident) $view:ty, $arguments:tt: $($function:ident)*) => {
        $macro!($log; $(each!(@call $view, $function $arguments)),*)
    };
    (@call $view:ty, $function:ident($($argument:ident),*)) => {{
        // SAFETY: every 64-bit Arm processor has NEON.
        bits::<_, $view>(unsafe { $function($(bits($argument)),*) })
    }};
}

cases! {
    fn integers[2048](log, a: [u8; 16], b: [u8; 16]) {
        each!(same!(log) u128, (a, b):
            vpaddq_u8 vpaddq_s32 vpmaxq_u8 vpmaxq_s16 vpminq_u32 vpminq_s8 vabdq_u8 vabdq_s32 vhaddq_s8 vhaddq_u32 vrhaddq_u8
            vrhaddq_s16 vhsubq_u16 vhsubq_s32 vqaddq_s8 vqaddq_u64 vqsubq_u16 vqsubq_s64 vuqaddq_s8 vsqaddq_u32 vqdmulhq_s16
            vqdmulhq_s32 vqrdmulhq_s16 vqrdmulhq_s32 vshlq_u8 vshlq_s16 vshlq_u32 vshlq_s64);
        each!(same!(log) u128, (a): vpaddlq_u8 vpaddlq_s16 vpaddlq_u32 vqabsq_s8 vqnegq_s32 vabsq_s64);
        each!(same!(log) u64, (a): vqmovn_s16 vqmovn_u32 vqmovn_s64 vqmovun_s16 vqmovun_s64 vaddlvq_u32);
        each!(same!(log) u16, (a): vaddlvq_u8 vaddlvq_s8 vmaxvq_u16 vminvq_s16 vaddvq_u16);
    }

    fn tables[1024](log, a: [u8; 16], b: [u8; 16], at: [u8; 16]) {
        let (at, two, three, four) = (at.map(|at| at % 72), [a, b], [b, a, at], [a, at, b, a]);
        each!(same!(log) u128, (a, at): vqtbl1q_u8);
        each!(same!(log) u128, (two, at): vqtbl2q_u8);
        each!(same!(log) u128, (three, at): vqtbl3q_u8);
        each!(same!(log) u128, (four, at): vqtbl4q_u8);
        each!(same!(log) u128, (b, a, at): vqtbx1q_u8);
        each!(same!(log) u128, (b, two, at): vqtbx2q_u8);
    }

    fn floats[4096](log, a: [f32; 4], b: [f32; 4], c: [f64; 2], d: [f64; 2]) {
        each!(exact!(log) [f32; 4], (a, b): vmaxq_f32 vminq_f32 vpmaxq_f32 vpminq_f32 vpmaxnmq_f32 vpminnmq_f32 vpaddq_f32 vabdq_f32);
        each!(exact!(log) [f64; 2], (c, d): vmaxq_f64 vminq_f64 vpmaxq_f64 vpminnmq_f64 vpaddq_f64 vabdq_f64);
        each!(exact!(log) [f32; 1], (a): vaddvq_f32 vmaxvq_f32 vminvq_f32);
        each!(exact!(log) [f64; 1], (c): vaddvq_f64 vmaxvq_f64 vminvq_f64);
        each!(same!(log) u128, (a): vcvtaq_s32_f32 vcvtmq_u32_f32 vcvtnq_s32_f32 vcvtpq_s32_f32 vcvtq_u32_f32);
        each!(same!(log) u128, (c): vcvtaq_u64_f64 vcvtmq_s64_f64 vcvtnq_s64_f64 vcvtpq_u64_f64 vcvtq_s64_f64);
    }

    fn a_kernel_finds_only_the_extensions_of_the_build[1](log, _: u8) {
        std::hint::spin_loop();
        let is_native = warpweft::Target::current() == warpweft::Target::Host;
        same!(log; std::arch::is_aarch64_feature_detected!("neon"));
        same!(log; is_native || std::arch::is_aarch64_feature_detected!("sha3") == cfg!(target_feature = "sha3"));
    }
}
