//! Finds code that a GPU cannot run: foreign functions and statics, system calls, unknown assembly and
//! instructions that only the host has.

use super::advice::{self, OWN_ASSEMBLY, OWN_FOREIGN_CODE, PORTABLE, RANDOMNESS};
use super::trace::{Problem, Problems};
use crate::analysis::graph::{self, Graph};
use crate::llvm::{AddressSpace, Module, Opcode, Value};
use crate::model::Variable;
use crate::model::markers::{FOREIGN, SEED_SOURCE, SEEDED_STATIC, UNKNOWN_ASSEMBLY};
use crate::{Diagnostic, path};

/// The symbols that the driver defines, or that a later stage replaces.
const PROVIDED: [&str; 4] = ["malloc", "free", "vprintf", "warpweft.dynamic"];

/// The prefixes of the intrinsics that the back end cannot compile.
const HOST_ONLY: [&str; 8] = [
    "llvm.x86.",
    "llvm.aarch64.",
    "llvm.addressofreturnaddress",
    "llvm.frameaddress",
    "llvm.returnaddress",
    "llvm.read_register",
    "llvm.readcyclecounter",
    "llvm.va_",
];

/// The instructions and variables among `reach` that mention something unsupported.
pub(super) fn find(reach: &[Value]) -> Problems {
    let missing: Problems =
        reach.iter().filter_map(|&global| Some((global, problem(global)?))).collect();
    let in_f128 = graph::instructions(reach).filter(|&instruction| computes_in_f128(instruction));
    let problem = Problem::new("a GPU has no arithmetic on 128-bit floats".into(), "use `f64`");
    let in_f128 = in_f128.map(|instruction| (instruction, problem.clone()));
    if missing.is_empty() {
        return in_f128.collect();
    }
    let within =
        |globals: Vec<Value>| globals.iter().find_map(|global| missing.get(global)).cloned();
    let in_code = graph::instructions(reach)
        .filter_map(|instruction| Some((instruction, within(graph::mentions(instruction))?)));
    let variables = reach.iter().filter(|global| global.is_variable());
    let in_data = variables.filter_map(|&variable| {
        Some((variable, within(variable.initialiser()?.globals_within())?))
    });
    in_code.chain(in_data).chain(in_f128).collect()
}

/// Whether an instruction does more with a 128-bit float than to move it.
fn computes_in_f128(instruction: Value) -> bool {
    use Opcode as Op;
    const MOVES: [Op; 8] = [
        Op::LOAD,
        Op::STORE,
        Op::PHI,
        Op::SELECT,
        Op::BIT_CAST,
        Op::RET,
        Op::INSERT_VALUE,
        Op::EXTRACT_VALUE,
    ];
    let is_wide = |value: Value| value.ty().float_width() == Some(128);
    (is_wide(instruction) || instruction.operands().into_iter().any(is_wide))
        && !MOVES.into_iter().any(|opcode| instruction.is(opcode))
        && instruction.callee().is_none_or(Value::is_intrinsic)
}

/// Reports a host-visible static whose initialiser points at something unsupported.
pub(super) fn in_initialiser(
    module: &Module,
    graph: &Graph,
    variable: &Variable,
) -> Option<Diagnostic> {
    let problem =
        graph.reach(&[module.get(&variable.spec.symbol)?]).into_iter().find_map(problem)?;
    Some(Diagnostic {
        message: format!("`{}` points at something that a GPU cannot have", variable.spec.path),
        source: Some(variable.spec.source.clone()),
        notes: vec![problem.message],
        help: Some(problem.help),
        ..Diagnostic::default()
    })
}

fn problem(global: Value) -> Option<Problem> {
    let name = global.is_declaration().then(|| global.name())?;
    if let Some(variable) = name.strip_prefix(SEEDED_STATIC) {
        let message = format!(
            "a hasher's constructor could leave its seed in `{variable}`, and on a GPU that seed is a fixed value"
        );
        return Some(Problem::new(message, RANDOMNESS));
    }
    let (message, help) = if let Some(source) = name.strip_prefix(SEED_SOURCE) {
        (
            format!(
                "this leads to `{source}`, which on a GPU only a hasher's constructor may call"
            ),
            advice::for_chain([source].into_iter()).unwrap_or(RANDOMNESS),
        )
    } else if let Some(text) = name.strip_prefix(UNKNOWN_ASSEMBLY) {
        (format!("a GPU cannot run the host's inline assembly `{text}`"), OWN_ASSEMBLY)
    } else if HOST_ONLY.iter().any(|start| name.starts_with(start)) {
        (format!("a GPU has nothing like the host's `{name}`"), PORTABLE)
    } else if global.is_intrinsic()
        || is_linked_later(global)
        || PROVIDED.contains(&name.as_str())
        || name.starts_with("warpweft.implicit.")
    {
        return None;
    } else if name == "warpweft.system_call" {
        ("a GPU has no operating system to take a system call".into(), "do this on the host")
    } else {
        let kind = if global.is_function() { "function" } else { "static" };
        (
            format!(
                "the foreign {kind} `{}` has no Rust source to compile for a GPU",
                path::path(&name)
            ),
            OWN_FOREIGN_CODE,
        )
    };
    let help = advice::for_symbol(&name).unwrap_or(help);
    Some(Problem { blames_callee: true, ..Problem::new(message, help) })
}

/// Whether a declaration refers to other device code. Rust's own statics have no address space yet.
fn is_linked_later(global: Value) -> bool {
    match global.is_function() {
        true => global.marked_with(FOREIGN).is_some(),
        false => global.ty().address_space() != AddressSpace::GENERIC,
    }
}
