//! x86's baseline intrinsics and common inline assembly, in portable Rust with x86's exact results.

#[inline(never)]
pub fn sse2_pause() {
    crate::kernel::intrinsics::spin();
}

/// Zeros in every register: a processor with no extensions.
#[inline(never)]
pub fn cpuid(registers: &mut [u64; 4]) {
    *registers = [0; 4];
}

#[inline(never)]
pub fn sqrtss(x: f32) -> f32 {
    x.sqrt()
}

#[inline(never)]
pub fn sqrtsd(x: f64) -> f64 {
    x.sqrt()
}
