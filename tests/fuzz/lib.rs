//! Generated kernels, and their comparison with the host in value or in panic.
//!
//! `build.rs` chooses the seeds, and writes the source to `kernels.rs` in its `OUT_DIR`. They are in a
//! library so that another route compiles only the device code again.

mod compare;
mod inputs;
#[path = "../conformance/harness/sample.rs"]
mod sample;
#[allow(unused, reason = "a few kernels use only some of it")]
mod support;

#[allow(warnings, missing_docs, clippy::all, arithmetic_overflow, unconditional_panic)]
mod kernels {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}

pub use self::compare::Case;
pub use self::kernels::CASES;
