//! The fixed sizes of shared and constant memory.

use warpweft_image::MemorySpace;

use crate::Diagnostic;
use crate::llvm::{AddressSpace, Module, Value};
use crate::plan::{Kernel, Plan};

const STATIC_SHARED: u64 = 48 << 10;
const CONSTANT: u64 = 64 << 10;

/// The end of a run of sizes and alignments.
fn total(items: impl Iterator<Item = (u64, u64)>) -> u64 {
    items.fold(0, |end, (size, align)| end.next_multiple_of(align.max(1)) + size)
}

fn shared_bytes(module: &Module, reach: &[Value]) -> u64 {
    let is_shared =
        |it: &&Value| it.ty().address_space() == AddressSpace::SHARED && !it.is_declaration();
    let mut variables: Vec<_> = reach.iter().filter(is_shared).collect();
    variables.sort_by_key(|variable| std::cmp::Reverse(variable.alignment()));
    total(variables.into_iter().map(|it| (module.size_of(it.value_type()), it.alignment())))
}

/// How much more static shared memory a kernel that reaches these globals could have.
pub(crate) fn free_shared_memory(module: &Module, reach: &[Value]) -> u64 {
    STATIC_SHARED.saturating_sub(shared_bytes(module, reach))
}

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

pub(super) fn constants(plan: &Plan) -> Option<Diagnostic> {
    let variables = plan.variables.iter().map(|variable| &variable.spec);
    let mut constants: Vec<_> =
        variables.filter(|spec| spec.space == MemorySpace::Constant).collect();
    let bytes = total(constants.iter().map(|spec| (spec.size, spec.align.max(4))));
    constants.sort_by_key(|spec| std::cmp::Reverse(spec.size));
    (bytes > CONSTANT).then(|| Diagnostic {
        message: format!(
            "the `#[constant]` statics take {bytes} bytes, and constant memory holds {CONSTANT}"
        ),
        source: constants.first().map(|largest| largest.source.clone()),
        notes: constants
            .iter()
            .map(|it| format!("`{}` at {} takes {} bytes", it.path, it.source, it.size))
            .collect(),
        help: Some("make the largest ones `#[device]` statics, which live in global memory".into()),
        ..Diagnostic::default()
    })
}
