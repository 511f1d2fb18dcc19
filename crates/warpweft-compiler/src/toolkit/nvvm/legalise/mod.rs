//! Expands the operations that libNVVM lacks or gets wrong into ones that it supports.
//!
//! A replacement is a few lines of IR. They become a function that takes the instruction's operands
//! as `%a`, `%b` and so on and returns `%r`, which is then inlined.

mod alignments;
mod atomics;
mod counters;
mod floats;
mod integers;
mod masked;
mod scalings;

use std::collections::HashMap;
use std::fmt::Write;

use super::{STAGE, unsupported};
use crate::Error;
use crate::llvm::{Builder, Linkage, Machine, Module, Opcode, Type, Value};

/// The passes that leave only scalar operations, and only the atomics that PTX has. From LLVM 23 on,
/// `atomic-expand` fails unless the analysis of library calls has run.
const SPLIT: &str =
    "require<libcall-lowering-info>,function(scalarizer,atomic-expand,lower-switch)";

/// The intrinsics that only inform the optimiser.
const HINTS: [&str; 7] = [
    "lifetime.",
    "assume",
    "experimental.noalias.",
    "invariant.",
    "sideeffect",
    "donothing",
    "prefetch",
];

/// The intrinsics, apart from NVVM's own, that every libNVVM compiles correctly.
const KEPT: &str = "memcpy memmove memset trap ctpop ctlz cttz bswap bitreverse fshl fshr fabs \
    copysign floor ceil trunc rint fma sadd uadd ssub usub smul umul nvvm";

/// The NVVM intrinsics whose names differ between versions, each with its PTX and its operands' constraints.
const RENAMED: [(&str, &str, &str); 12] = [
    ("barrier.cta.sync.all", "barrier.sync $0;", "r"),
    ("barrier.cta.sync.count", "barrier.sync $0, $1;", "r,r"),
    ("barrier.cta.sync.aligned.all", "bar.sync $0;", "r"),
    ("barrier.cta.sync.aligned.count", "bar.sync $0, $1;", "r,r"),
    ("exit", "exit;", ""),
    ("nanosleep", "nanosleep.u32 $0;", "r"),
    ("membar.sys", "membar.sys;", ""),
    ("ex2.approx.f32", "ex2.approx.f32 $0, $1;", "=f,f"),
    ("ex2.approx.ftz.f32", "ex2.approx.ftz.f32 $0, $1;", "=f,f"),
    ("fabs.f32", "abs.f32 $0, $1;", "=f,f"),
    ("fabs.ftz.f32", "abs.ftz.f32 $0, $1;", "=f,f"),
    ("fabs.f64", "abs.f64 $0, $1;", "=d,d"),
];

pub(super) fn legalise(machine: &Machine, module: &Module) -> Result<(), Error> {
    let failed = |cause| Error::internal(STAGE, cause);
    // The target has masked loads and reductions, but libNVVM does not.
    module
        .run_neutrally("function(scalarize-masked-mem-intrin,expand-reductions)")
        .map_err(failed)?;
    machine.run(module, SPLIT).map_err(failed)?;
    counters::hide_starts(module);
    scalings::hide_chains(module);
    let (mut helpers, mut ir, mut calls) = (HashMap::new(), String::new(), Vec::new());
    for instruction in module.instructions() {
        let operation = Operation::of(instruction);
        if operation.is_intrinsic && HINTS.iter().any(|hint| operation.name.starts_with(hint)) {
            instruction.replace(instruction.ty().poison());
        } else if let Some(body) = operation.replacement()? {
            let (result, rest) = operation.function(&body);
            let count = helpers.len();
            let name = helpers.entry((result.clone(), rest.clone())).or_insert_with(|| {
                let _ = writeln!(ir, "define {result} @warpweft.legal.{count}{rest}");
                format!("warpweft.legal.{count}")
            });
            calls.push((instruction, name.clone()));
        }
    }
    module.link_text(&ir).map_err(failed)?;
    for (instruction, name) in calls {
        let helper = module.get(&name).expect("it was just linked");
        helper.set_linkage(Linkage::INTERNAL);
        instruction.replace(Builder::before(instruction).call(helper, &operands(instruction)));
    }
    machine.run(module, "always-inline,globaldce").map_err(failed)?;
    alignments::make_natural(module);
    Ok(())
}

/// A zero of the type `ty`, from PTX that libNVVM cannot see into and ptxas folds away.
fn hidden_zero(module: &Module, builder: &Builder, ptx: &str, ty: Type) -> Value {
    builder.resize(builder.pure_ptx(module.context().int(32), ptx, "=r", &[]), ty)
}

fn operands(instruction: Value) -> Vec<Value> {
    if instruction.is_call() { instruction.arguments() } else { instruction.operands() }
}

/// An instruction, or a call of an intrinsic.
struct Operation {
    instruction: Value,
    /// The opcode, or the intrinsic's name without `llvm.`.
    name: String,
    is_intrinsic: bool,
}

impl Operation {
    fn of(instruction: Value) -> Operation {
        let intrinsic =
            instruction.callee_name().and_then(|callee| Some(callee.strip_prefix("llvm.")?.into()));
        let opcode = || instruction.opcode().and_then(Opcode::name).unwrap_or_default().to_owned();
        let is_intrinsic = intrinsic.is_some();
        Operation { instruction, name: intrinsic.unwrap_or_else(opcode), is_intrinsic }
    }

    /// The name without an intrinsic's type suffixes.
    fn base(&self) -> String {
        let is_type =
            |part: &&str| part.get(1..).is_some_and(|rest| rest.starts_with(char::is_numeric));
        self.name.split('.').take_while(|part| !is_type(part)).collect::<Vec<_>>().join(".")
    }

    fn replacement(&self) -> Result<Option<String>, Error> {
        if self.instruction.ordering().is_some() {
            return atomics::replacement(self.instruction).map(Some);
        }
        let base = self.base();
        let found = (self.renamed())
            .or_else(|| self.space_test())
            .or_else(|| masked::replacement(&base, self.instruction))
            .or_else(|| integers::replacement(&base, self.instruction))
            .or_else(|| floats::replacement(&base, self.instruction));
        let is_kept = KEPT.split(' ').any(|kept| base.split('.').next() == Some(kept));
        match found {
            None if self.is_intrinsic && !is_kept => {
                Err(unsupported(format!("`llvm.{}`", self.name)))
            }
            None if base == "frem" => Err(unsupported("`frem` exactly")),
            found => Ok(found),
        }
    }

    fn renamed(&self) -> Option<String> {
        let name = self.name.strip_prefix("nvvm.")?;
        let (_, ptx, constraints) = RENAMED.iter().find(|row| row.0 == name)?;
        let (ty, params) = (self.instruction.ty(), self.params());
        Some(match ty.is_void() {
            true => ordered("", "void", ptx, constraints, &params),
            false => {
                format!("%r = call {ty} asm \"{ptx}\", \"{constraints}\"({params}) memory(none)")
            }
        })
    }

    /// A test of a pointer's memory space, as inline PTX. libNVVM can strip a cast from the intrinsic's argument, and then
    /// refuses its own code.
    fn space_test(&self) -> Option<String> {
        let space = self.name.strip_prefix("nvvm.isspacep.")?.replace('.', "::");
        let ptx = format!("{{ .reg .pred is; isspacep.{space} is, $1; selp.u32 $0, 1, 0, is; }}");
        Some(format!(
            "%address = ptrtoint ptr %a to i64
             %word = call i32 asm \"{ptx}\", \"=r,l\"(i64 %address) memory(none)
             %r = icmp ne i32 %word, 0"
        ))
    }

    fn params(&self) -> String {
        let params = operands(self.instruction).into_iter().zip('a'..);
        params.map(|(value, name)| format!("{} %{name}", value.ty())).collect::<Vec<_>>().join(", ")
    }

    /// The text of a function with this body: its result type, and all that follows its name.
    fn function(&self, body: &str) -> (String, String) {
        let ty = self.instruction.ty();
        let value = if ty.is_void() { "" } else { "%r" };
        let params = self.params();
        (
            ty.to_string(),
            format!("({params}) alwaysinline convergent {{\n{body}\nret {ty} {value}\n}}"),
        )
    }
}

/// Builds a line of inline PTX that no memory access moves across. `to` is empty, or an assignment such as
/// `%r =`.
fn ordered(to: &str, ty: &str, ptx: &str, constraints: &str, arguments: &str) -> String {
    let constraints = format!("{constraints},~{{memory}}");
    let constraints = constraints.trim_start_matches(',');
    format!("{to} call {ty} asm sideeffect \"{ptx}\", \"{constraints}\"({arguments}) convergent\n")
}
