//! Short generated expressions, many to a kernel, and their comparison with the host.
//!
//! `build.rs` chooses the seeds, and writes the source to `kernels.rs` in its `OUT_DIR`. The kernels are
//! in a library so that they can be exported too.

mod compare;
mod generate;
mod operands;
#[allow(dead_code, reason = "the operands are drawn one by one")]
#[path = "../../conformance/harness/sample.rs"]
mod sample;
#[allow(unused, reason = "a few kernels use only some of it")]
mod support;

#[allow(warnings, missing_docs, clippy::all, arithmetic_overflow, unconditional_panic)]
mod kernels {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}

pub use self::compare::{Code, Comparison, Kernel};
pub use self::generate::PER_KERNEL;
pub use self::kernels::KERNELS;
