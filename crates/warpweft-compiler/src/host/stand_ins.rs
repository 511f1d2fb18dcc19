//! Maps the host functions that a device replaces to their stand-ins.
//!
//! Most stand-ins are Rust, in `warpweft::support`. Those for C and for intrinsics are found by name, so adding
//! one needs no change here: C's `memcmp` is `support::libc::memcmp`, and
//! `llvm.x86.sse2.pmadd.wd` is `support::x86::intrinsics::integer::pmaddwd`.

use warpweft_image::{FpMode, Maths, paths};

use crate::host::intrinsics;
use crate::llvm::Value;
use crate::path;

/// The name prefix of libdevice's functions.
pub(crate) const LIBDEVICE: &str = "__nv_";

/// The modules whose functions are intrinsics. `name` in either becomes `warpweft.name`.
const INTRINSICS: [&str; 2] = [paths::KERNEL_INTRINSICS, paths::SUPPORT_INTRINSICS];

/// Functions of the standard library and of some crates, each with its stand-in under `support`.
pub(super) const STD: &[(&str, &str)] = &[
    ("core::panicking::panic", "panic::literal"),
    ("core::panicking::panic_fmt", "panic::formatted"),
    ("core::panicking::panic_nounwind_fmt", "panic::formatted_nounwind"),
    ("core::panicking::panic_bounds_check", "panic::index"),
    ("core::panicking::panic_misaligned_pointer_dereference", "panic::misaligned"),
    ("core::panicking::assert_failed_inner", "panic::assertion"),
    ("core::slice::index::slice_index_fail", "panic::range"),
    ("core::slice::copy_from_slice_impl::len_mismatch_fail", "panic::lengths"),
    ("core::option::expect_failed", "panic::literal"),
    ("core::result::unwrap_failed", "panic::unwrapped_error"),
    ("std::panicking::panic_with_hook", "panic::payload"),
    ("std::panic::resume_unwind", "panic::abort"),
    ("std::process::abort", "panic::abort"),
    ("std::sys::pal::unix::abort_internal", "panic::abort"),
    ("llvm.trap", "panic::abort"),
    ("abort", "panic::abort"),
    ("alloc::alloc::handle_alloc_error", "panic::out_of_heap"),
    ("__rustc::__rust_alloc", "heap::driver::allocate"),
    ("__rustc::__rust_alloc_zeroed", "heap::driver::allocate_zeroed"),
    ("__rustc::__rust_realloc", "heap::driver::reallocate"),
    ("__rustc::__rust_dealloc", "heap::driver::deallocate"),
    ("__rustc::__rust_no_alloc_shim_is_unstable_v2", "os::nothing"),
    ("std::io::stdio::_print", "print::print"),
    ("std::io::stdio::_eprint", "print::eprint"),
    ("std::sys::random::linux::hashmap_random_keys", "os::hash_keys"),
    ("std::sys::thread_local::destructors::linux_like::register", "intrinsics::at_thread_end"),
    ("std::thread::functions::yield_now", "os::yield_now"),
    // The original publishes the address of a local, which other threads of a GPU cannot access.
    ("once_cell::imp::wait", "os::yield_now"),
    // Each thread that finds parking_lot's table of queues too small locks every bucket of it in turn, even if another thread
    // has replaced it since. That takes thousands of threads minutes, and a table of any size is correct.
    ("parking_lot_core::parking_lot::grow_hashtable", "os::nothing"),
    ("std_detect::detect::cache::detect_and_initialize", "os::cpu_features"),
    ("std::backtrace::Backtrace::capture", "backtrace::capture"),
    ("std::backtrace::Backtrace::force_capture", "backtrace::capture"),
    ("<std::backtrace::Backtrace as core::fmt::Display>::fmt", "backtrace::display"),
    ("<std::backtrace::Backtrace as core::fmt::Debug>::fmt", "backtrace::debug"),
    ("std::thread::functions::available_parallelism", "pool::parallelism"),
    ("num_cpus::linux::get_num_cpus", "pool::threads"),
    ("num_cpus::linux::get_num_physical_cpus", "pool::threads"),
    ("rayon_core::current_num_threads", "pool::threads"),
    ("rayon_core::registry::global_registry", "pool::global_registry"),
    ("rayon_core::registry::Registry::increment_terminate_count", "pool::detach_task"),
    ("half::binary16::arch::f32_to_f16_fallback", "half::f16::from_f32"),
    ("half::binary16::arch::f64_to_f16_fallback", "half::f16::from_f64"),
    ("half::binary16::arch::f16_to_f32_fallback", "half::f16::to_f32"),
    ("half::binary16::arch::f16_to_f64_fallback", "half::f16::to_f64"),
    ("half::bfloat::convert::f32_to_bf16", "half::bf16::from_f32"),
    ("half::bfloat::convert::f64_to_bf16", "half::bf16::from_f64"),
    ("half::bfloat::convert::bf16_to_f32", "half::bf16::to_f32"),
    ("half::bfloat::convert::bf16_to_f64", "half::bf16::to_f64"),
];

/// The C names of the inexact functions. Each also has a form for `f32`, which ends in `f`.
const TRANSCENDENTAL: &[&str] = &[
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "cos", "cosh", "erf",
    "erfc", "exp", "exp10", "exp2", "expm1", "hypot", "log", "log10", "log1p", "log2", "pow",
    "sin", "sinh", "tan", "tanh", "tgamma",
];

/// The functions that libdevice has a faster, less accurate form of. `tanhf` is left out, because libdevice's
/// form calls `llvm.tanh`, which would be replaced in turn.
const FAST: &[&str] =
    &["cosf", "exp10f", "expf", "log10f", "log2f", "logf", "powf", "sinf", "tanf"];

/// The device replacement for a host function.
pub(crate) enum StandIn {
    /// A function that the lower stage defines or expands.
    Intrinsic(String),
    /// A function under `support`, if there is one of this path.
    Support(String),
    /// A function at any depth in a module of `support`, if there is one of this name.
    Named { module: &'static str, name: String },
}

/// Finds the stand-in for a function, which may be a declaration or a definition.
pub(crate) fn of(function: Value, maths: Maths) -> Option<StandIn> {
    let path = path::plain_item(&function.name());
    let support = |path: &str| Some(StandIn::Support(path.to_owned()));
    let intrinsic = |name: &str| Some(StandIn::Intrinsic(format!("warpweft.{name}")));
    if let Some(name) =
        INTRINSICS.iter().find_map(|module| path.strip_prefix(module)?.strip_prefix("::"))
    {
        return intrinsic(name);
    }
    if let Some((_, stand_in)) = STD.iter().find(|(replaced, _)| *replaced == path) {
        return stand_in.strip_prefix("intrinsics::").map_or_else(|| support(stand_in), intrinsic);
    }
    if let Some(stand_in) = half_operator(&path) {
        return support(&stand_in);
    }
    // `panic!` calls this in the 2018 edition. Only the instance for a string payload is replaced.
    if path == "std::panicking::begin_panic" && takes_text_and_location(function) {
        return support("panic::literal");
    }
    if let Some(name) = transcendental(&path) {
        return match maths {
            Maths::Libm => support(&format!("maths::libm::{name}")),
            // The replay device needs these even where a GPU takes libdevice's.
            _ => support(&format!("maths::portable::{name}")),
        };
    }
    if let Some((module, name)) = intrinsics::stand_in(&path) {
        return Some(StandIn::Named { module, name });
    }
    let is_c = function.is_declaration() && !path.contains([':', '.']);
    is_c.then_some(StandIn::Named { module: "libc::", name: path })
}

/// The path of the stand-in for a method of a `core` trait on a type of the `half` crate. For
/// `<half::bfloat::bf16 as core::ops::arith::Add>::add`, that is `half::bf16::add`.
fn half_operator(path: &str) -> Option<String> {
    let (ty, rest) = path.strip_prefix("<half::")?.split_once(" as core::")?;
    let ((_, ty), (operator, method)) = (ty.rsplit_once("::")?, rest.split_once(">::")?);
    // `Add<&bf16>` takes another type, and calls the plain operator.
    (!operator.contains('<')).then(|| format!("half::{ty}::{method}"))
}

fn takes_text_and_location(function: Value) -> bool {
    let context = function.ty().context();
    function.value_type().params() == [context.pointer(), context.int(64), context.pointer()]
}

/// The C name of a transcendental function, given either that name or the name of its LLVM intrinsic.
fn transcendental(symbol: &str) -> Option<String> {
    let name = match symbol.strip_prefix("llvm.").and_then(|rest| rest.split_once('.')) {
        Some((name, "f32")) => format!("{name}f"),
        Some((name, "f64")) => name.to_owned(),
        _ => symbol.to_owned(),
    };
    let is_known =
        |base: &&str| name.strip_prefix(base).is_some_and(|rest| matches!(rest, "" | "f"));
    TRANSCENDENTAL.iter().any(is_known).then_some(name)
}

/// The C name of the portable transcendental function that has this symbol, if it is one.
pub(crate) fn portable_maths(symbol: &str) -> Option<String> {
    path::relative(symbol, paths::PORTABLE_MATHS)
}

/// The function of libdevice that does a stand-in's job in code of this mode, if there is one.
pub(crate) fn in_libdevice(stand_in: &str, fp: FpMode) -> Option<String> {
    let name = portable_maths(stand_in)?;
    let is_approximate = fp == FpMode::Fast && FAST.contains(&name.as_str());
    Some(format!("{LIBDEVICE}{}{name}", if is_approximate { "fast_" } else { "" }))
}

/// The libdevice functions to link for a stand-in: its counterpart and, for a sine, the `sincos` that the
/// optimiser may merge it into.
pub(crate) fn needed_of_libdevice(stand_in: &str, fp: FpMode) -> Vec<String> {
    let own = in_libdevice(stand_in, fp);
    let suffix = own.as_deref().and_then(|name| name.strip_prefix(LIBDEVICE)?.strip_prefix("sin"));
    let both = suffix
        .filter(|suffix| matches!(*suffix, "" | "f"))
        .map(|suffix| format!("{LIBDEVICE}sincos{suffix}"));
    own.into_iter().chain(both).collect()
}
