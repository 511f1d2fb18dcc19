//! Assembly that a program calls only once it has detected the extension for it.

use std::hint::black_box;

#[cfg(windows)]
std::arch::global_asm!(".globl triple_avx512", "triple_avx512:", "lea rax, [rcx + 2 * rcx]", "ret");
#[cfg(target_os = "linux")]
std::arch::global_asm!(".globl triple_avx512", "triple_avx512:", "lea rax, [rdi + 2 * rdi]", "ret");

unsafe extern "C" {
    safe fn triple_avx512(x: u64) -> u64;
}

cases! {
    /// The optimiser cannot see the choice, as it cannot once a crate has stored it.
    fn a_kernel_takes_the_portable_path[64](log, x: u64) {
        let is_detected = black_box(is_x86_feature_detected!("avx512f"));
        same!(log; if is_detected { triple_avx512(x) } else { x.wrapping_mul(3) });
    }
}
