//! The merge stage: joins the Rust code with the job's inputs.
//!
//! Bitcode and IR join the module, and libdevice after them. The other inputs stay objects until the
//! emit stage links them, but their symbols are checked here with all the rest.

mod clang;
pub(crate) mod functions;
mod inputs;
mod libdevice;
mod object;
pub(crate) mod resolve;

use std::collections::BTreeSet;

pub(crate) use self::inputs::Inputs;
pub(crate) use self::object::Object;
use self::resolve::Party;
use crate::artifact::{Item, Symbol, ir};
use crate::llvm::{Linkage, Module, Value};
use crate::plan::Plan;
use crate::target::{Program, PtxVersion, Target};
use crate::tools::Tools;
use crate::{Error, Job, Pipeline, Purpose, contract};

/// Marks a function that is declared for some other device code to define.
pub(crate) const FOREIGN: &str = "warpweft-foreign";

/// What a program is linked with.
#[derive(Default)]
pub(crate) struct Merged {
    /// The Rust code and each input.
    pub(crate) parties: Vec<Party>,
    pub(crate) objects: Vec<Object>,
    /// What the module must keep, beside the manifest's Rust kernels and variables.
    pub(crate) visible: Vec<Symbol>,
    /// The Rust kernels that call foreign code, which may do anything.
    pub(crate) callers: Vec<String>,
    /// The version of PTX that the merged IR was compiled for.
    pub(crate) isa: PtxVersion,
}

pub(crate) fn merge(
    job: &Job,
    plan: &Plan,
    inputs: &Inputs,
    tools: &Tools,
    program: &mut Program,
) -> Result<(), Error> {
    let Target::Gpu(arch) = program.target else { return Ok(()) };
    let imports = functions::imports(&program.module)?;
    if inputs.is_empty() && imports.is_empty() && plan.functions.is_empty() {
        return Ok(());
    }
    program.merged.callers = functions::callers(plan, program, &imports);

    let mut rust = Party::rust(contract::promises(plan, program));
    rust.symbols
        .extend(imports.iter().map(|it| &it.0).chain(&plan.functions).map(|it| it.symbol()));
    let mut parties = vec![rust];
    parties.extend(
        inputs.modules().map(|(input, module)| Party::of(&input.name, ir::symbols(module))),
    );
    let mut objects = inputs.objects(arch)?;
    object::probe(&mut objects, &parties, tools, arch)?;
    let in_module: Vec<_> = parties.iter().flat_map(|party| party.symbols.clone()).collect();
    parties.extend(objects.iter().map(|object| Party::of(&object.name, object.symbols.clone())));
    resolve::check_definitions(&parties)?;

    let module = &program.module;
    let bodies: Vec<_> = plan.functions.iter().filter_map(|it| module.get(&it.body)).collect();
    for (input, foreign) in inputs.modules() {
        program.merged.isa = program.merged.isa.max(ir::isa(foreign));
        module.link(prepared(foreign.clone())).map_err(|cause| input.error(cause))?;
    }
    plan.functions.iter().zip(bodies).for_each(|(it, body)| it.define(module, body));
    imports.iter().for_each(|(function, call)| function.call(module, *call));

    let wanted = objects.iter().flat_map(|object| &object.symbols).filter(|it| it.is_undefined());
    let wanted: BTreeSet<_> = wanted.map(|symbol| symbol.name.as_str()).collect();
    if !inputs.is_empty() || !imports.is_empty() {
        libdevice::link(job, program, &wanted)?;
    }

    let mut everything = parties.iter().flat_map(|party| &party.symbols);
    let is_library = !everything.any(|symbol| matches!(symbol.item, Item::Kernel(_)));
    let keeps_all =
        is_library || job.relocatable && job.units.is_empty() || job.pipeline == Pipeline::None;
    let is_exported = |name: &str| {
        job.purpose == Purpose::Export && plan.functions.iter().any(|it| it.name == name)
    };
    let (of_rust, retained) = (contract::promises(plan, program), module.retained());
    let stays = |symbol: &Symbol| {
        let is_users = in_module.iter().any(|it| it.name == symbol.name && it.is_offered());
        wanted.contains(symbol.name.as_str())
            || is_users && (keeps_all || symbol.is_host_visible() || is_exported(&symbol.name))
            || retained.iter().any(|global| global.name() == symbol.name)
    };
    let foreign = ir::symbols(module).into_iter().filter(|symbol| {
        symbol.is_offered()
            && !of_rust.iter().any(|it| it.name == symbol.name)
            && !is_support(&symbol.name)
    });
    let (visible, hidden): (Vec<_>, Vec<_>) = foreign.partition(stays);
    let globals =
        |symbols: &[Symbol]| Vec::from_iter(symbols.iter().filter_map(|it| module.get(&it.name)));
    globals(&hidden).into_iter().for_each(|global| global.set_linkage(Linkage::INTERNAL));
    expose(module, globals(&visible));
    program.merged = Merged { parties, objects, visible, ..std::mem::take(&mut program.merged) };
    Ok(())
}

/// Whether this is one of the functions that stay visible for the finish stage.
fn is_support(symbol: &str) -> bool {
    crate::path::path(symbol).starts_with(crate::collect::stand_ins::SUPPORT)
}

/// Frees an input of the settings that it was compiled with, which would stop inlining, and keeps
/// the linker from dropping an inline function that only a later input calls.
fn prepared(module: Module) -> Module {
    for function in module.functions().into_iter().filter(|function| !function.is_intrinsic()) {
        if function.is_marked("optnone") {
            function.unmark("optnone");
            function.may_inline();
        }
        ["target-cpu", "target-features", "frame-pointer"]
            .into_iter()
            .for_each(|it| function.unmark(it));
        function.mark("nounwind");
        function.mark("convergent");
        if function.is_declaration() {
            function.mark_with(FOREIGN, "");
        }
    }
    for global in module.globals().into_iter().filter(|global| global.linkage().is_discardable()) {
        global.set_linkage(Linkage::WEAK);
    }
    module
}

/// Gives globals the markers that keep them, and keep the host's writes to them visible.
fn expose(module: &Module, mut globals: Vec<Value>) {
    for &global in &globals {
        if global.is_variable() && !global.is_read_only() {
            global.set_externally_initialised(true);
        }
    }
    let retained = module.retained();
    globals.retain(|global| !retained.contains(global));
    module.retain(&globals);
}
