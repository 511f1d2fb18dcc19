//! All that the compiler knows about x86 hosts. The stand-ins are in `warpweft::support::x86`.
//!
//! A device looks like an x86-64 processor with no extensions: `cpuid` gives zeros, so crates that
//! choose their SIMD at run time take their SSE2 or portable path.

mod translate;

pub(crate) use self::translate::Assembly;
use crate::llvm::Value;

/// What every x86-64 processor has.
const BASELINE: [&str; 7] = ["cmov", "cx8", "fxsr", "mmx", "sse", "sse2", "x87"];

/// Whether a global is a function with a `#[target_feature]` that a device does not claim to have.
pub(crate) fn needs_extensions(global: Value) -> bool {
    let marking = |key| global.is_function().then(|| global.marked_with(key)).flatten();
    let is_extension =
        |feature: &str| feature.strip_prefix('+').is_some_and(|name| !BASELINE.contains(&name));
    marking("target-cpu").is_some_and(|cpu| cpu.starts_with("x86-64"))
        && marking("target-features").is_some_and(|features| features.split(',').any(is_extension))
}

/// The name of the stand-in for one of LLVM's x86 intrinsics.
pub(crate) fn intrinsic(symbol: &str) -> Option<String> {
    Some(symbol.strip_prefix("llvm.x86.")?.replace('.', "_"))
}
