//! Ordinary Rust gives the host's results in a kernel, on whichever device `WARPWEFT_DEVICE` names.

#[macro_use]
mod harness;

mod arguments;
mod atomics;
mod back_end;
// It calls functions that only the GNU C library has.
#[cfg(target_os = "linux")]
mod c_maths;
mod convergence;
mod copies;
mod crates;
mod floats;
mod integers;
mod language;
mod maths;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(all(target_arch = "x86_64", not(target_feature = "avx512f")))]
mod optional_assembly;
mod panics;
mod printing;
mod standard;
#[cfg(target_arch = "x86_64")]
mod x86;
#[cfg(target_arch = "x86_64")]
mod x86_extensions;
