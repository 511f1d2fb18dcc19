//! The symbol contract: after every stage, each kernel and variable of the manifest is still there,
//! as the manifest describes it.

use warpweft_image::{Kernel, MemorySpace, Variable};

use crate::Error;
use crate::llvm::{AddressSpace, Linkage, Module};
use crate::plan::Plan;
use crate::target::Program;

/// The address space that holds a variable of this memory space.
pub(crate) fn address_space(space: MemorySpace) -> AddressSpace {
    if space == MemorySpace::Constant { AddressSpace::CONSTANT } else { AddressSpace::GLOBAL }
}

/// Runs LLVM's verifier on a stage's module, and checks the contract.
pub(crate) fn check_module(
    stage: &'static str,
    plan: &Plan,
    program: &Program,
) -> Result<(), Error> {
    let module = &program.module;
    module.verify().map_err(|cause| Error::internal(stage, cause))?;
    let retained = module.retained();
    let find = |symbol: &str| match module.get(symbol) {
        None => Err("is gone"),
        Some(global) if global.is_declaration() => Err("is no longer defined"),
        Some(global) if global.linkage() != Linkage::EXTERNAL => Err("is no longer visible"),
        Some(global) if !retained.contains(&global) => Err("is missing from `llvm.used`"),
        Some(global) => Ok(global),
    };
    let kernel = |kernel: &Kernel| {
        let entry = find(&kernel.symbol)?;
        require(entry.is_kernel(), "is no longer a kernel")?;
        require(entry.params().len() == param_count(kernel), "has other parameters")
    };
    let variable = |variable: &Variable| {
        let global = find(&variable.symbol)?;
        require(
            global.is_variable() && global.is_externally_initialised(),
            "could be folded to its initialiser",
        )?;
        require(
            global.ty().address_space() == address_space(variable.space),
            "is in another memory space",
        )?;
        require(has_layout(module, global, variable), "has another size or alignment")
    };
    check(stage, plan, &program.left_out, kernel, variable)
}

fn has_layout(module: &Module, global: crate::llvm::Value, variable: &Variable) -> bool {
    module.size_of(global.value_type()) == variable.size.max(1)
        && global.alignment() >= variable.align
}

/// Checks the contract on PTX, which lacks the kernels in `left_out`.
pub(crate) fn check_ptx(plan: &Plan, left_out: &[String], ptx: &str) -> Result<(), Error> {
    let declarations: Vec<_> =
        ptx.match_indices("\n.visible ").map(|(at, _)| &ptx[at + 1..]).collect();
    let kernel = |kernel: &Kernel| {
        let head = format!(".visible .entry {}(", kernel.symbol);
        let rest =
            declarations.iter().find_map(|text| text.strip_prefix(&head)).ok_or("is gone")?;
        let params = rest.split(')').next().unwrap_or_default().matches(".param ").count();
        require(params == param_count(kernel), "has other parameters")
    };
    let variable = |variable: &Variable| {
        let mut heads =
            declarations.iter().filter_map(|text| text.split(['[', '=', ';', '\n']).next());
        let head = heads
            .find(|head| head.split_whitespace().last() == Some(&variable.symbol))
            .ok_or("is gone")?;
        let space = match (head.contains(" .const "), head.contains("(.managed)")) {
            (true, _) => MemorySpace::Constant,
            (_, true) => MemorySpace::Managed,
            _ => MemorySpace::Global,
        };
        require(space == variable.space, "is in another memory space")
    };
    check("PTX", plan, left_out, kernel, variable)
}

/// What happened to a symbol, if it changed.
type Verdict = Result<(), &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn check(
    stage: &'static str,
    plan: &Plan,
    left_out: &[String],
    kernel: impl Fn(&Kernel) -> Verdict,
    variable: impl Fn(&Variable) -> Verdict,
) -> Result<(), Error> {
    let kernels = plan
        .kernels
        .iter()
        .map(|kernel| &kernel.spec)
        .filter(|spec| !left_out.contains(&spec.symbol));
    let variables = plan.variables.iter().map(|variable| &variable.spec);
    let mut verdicts = kernels
        .map(|spec| (&spec.symbol, kernel(spec)))
        .chain(variables.map(|spec| (&spec.symbol, variable(spec))));
    verdicts.try_for_each(|(symbol, verdict)| {
        verdict.map_err(|change| Error::Contract {
            stage,
            symbol: symbol.clone(),
            change: change.into(),
        })
    })
}

fn param_count(kernel: &Kernel) -> usize {
    let declared: usize =
        kernel.params.iter().map(|param| param.pieces.len() + usize::from(param.indirect)).sum();
    declared + usize::from(kernel.reports) + usize::from(kernel.stack_reserve.is_some())
}
