//! Checks the limits on static shared memory and on constant memory.

use warpweft_image::{MemorySpace, Variable};

use crate::Diagnostic;
use crate::analysis::shared_memory::{STATIC_SHARED, shared_bytes, total};
use crate::llvm::{Module, Value};
use crate::model::{Kernel, Plan};

const CONSTANT: u64 = 64 << 10;

pub(super) fn shared_memory(
    module: &Module,
    kernel: &Kernel,
    reach: &[Value],
) -> Option<Diagnostic> {
    let bytes = shared_bytes(module, reach);
    (bytes > STATIC_SHARED).then(|| Diagnostic {
        help: Some("use dynamic shared memory, which can be larger".into()),
        ..kernel.diagnostic(format!(
            "kernel `{}` uses {bytes} bytes of static shared memory, and the limit is {STATIC_SHARED}",
            kernel.spec.name
        ))
    })
}

/// The `#[constant]` statics, and the bytes that they take.
fn constant_memory(plan: &Plan) -> (Vec<&Variable>, u64) {
    let variables = plan.variables.iter().map(|variable| &variable.spec);
    let constants = Vec::from_iter(variables.filter(|spec| spec.space == MemorySpace::Constant));
    let bytes = total(constants.iter().map(|spec| (spec.size, spec.align.max(4))));
    (constants, bytes)
}

/// Whether the statics leave a module enough constant memory for an address, in whatever order they are.
pub(crate) fn has_spare_constant_memory(plan: &Plan) -> bool {
    let (constants, bytes) = constant_memory(plan);
    bytes + constants.iter().map(|spec| spec.align.max(16)).sum::<u64>() <= CONSTANT - 16
}

pub(super) fn constants(plan: &Plan) -> Option<Diagnostic> {
    let (mut constants, bytes) = constant_memory(plan);
    constants.sort_by_key(|spec| std::cmp::Reverse(spec.size));
    (bytes > CONSTANT).then(|| Diagnostic {
        message: format!(
            "the `#[constant]` statics take {bytes} bytes, and constant memory holds {CONSTANT}"
        ),
        source: constants.first().map(|largest| largest.source.clone()),
        notes: constants
            .iter()
            .map(|spec| format!("`{}` at {} takes {} bytes", spec.path, spec.source, spec.size))
            .collect(),
        help: Some("make the largest ones `#[device]` statics, which live in global memory".into()),
        ..Diagnostic::default()
    })
}
