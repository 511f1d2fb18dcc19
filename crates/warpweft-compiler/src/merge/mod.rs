//! The merge stage: joins the Rust code with the job's inputs.
//!
//! Bitcode and IR join the module, and libdevice after them. The other inputs stay objects until the
//! emit stage links them, but their symbols are checked here with all the rest.

mod clang;
mod functions;
mod inputs;
mod libdevice;
mod ltoir;
pub(crate) mod resolve;

use std::collections::BTreeSet;

use warpweft_image::paths;

pub(crate) use self::inputs::Inputs;
pub(crate) use self::ltoir::compile_ltoir;
use crate::formats::{Item, LinkInput, Symbol, ir};
use crate::llvm::{Linkage, Module, Value};
use crate::model::markers::FOREIGN;
use crate::model::{DeviceModule, Merged, Plan, contract};
use crate::target::Target;
use crate::toolkit::Tools;
use crate::{Error, Job, Pipeline, Purpose};

pub(crate) fn merge(
    job: &Job,
    plan: &Plan,
    inputs: &Inputs,
    tools: &Tools,
    device: &mut DeviceModule,
) -> Result<(), Error> {
    let Target::Gpu(arch) = device.target else { return Ok(()) };
    let imports = functions::imports(&device.module)?;
    if inputs.is_empty() && imports.is_empty() && plan.functions.is_empty() {
        return Ok(());
    }
    device.merged.callers = functions::callers(plan, device, &imports);

    let mut rust = LinkInput::rust(contract::promises(plan, device));
    rust.symbols.extend(
        imports
            .iter()
            .map(|import| &import.0)
            .chain(&plan.functions)
            .map(|function| function.symbol()),
    );
    let mut link_inputs = vec![rust];
    link_inputs.extend(
        inputs.modules().map(|(input, module)| LinkInput::of(&input.name, ir::symbols(module))),
    );
    let mut objects = inputs.objects(arch)?;
    ltoir::probe(&mut objects, &link_inputs, tools, arch)?;
    let in_module: Vec<_> = link_inputs.iter().flat_map(|linked| linked.symbols.clone()).collect();
    link_inputs
        .extend(objects.iter().map(|object| LinkInput::of(&object.name, object.symbols.clone())));
    resolve::check_definitions(&link_inputs)?;

    let module = &device.module;
    let bodies: Vec<_> =
        plan.functions.iter().filter_map(|function| module.get(&function.body)).collect();
    for (input, foreign) in inputs.modules() {
        device.merged.isa = device.merged.isa.max(ir::isa(foreign));
        module.link(prepared(foreign.clone())).map_err(|cause| input.error(cause))?;
    }
    plan.functions.iter().zip(bodies).for_each(|(function, body)| function.define(module, body));
    imports.iter().for_each(|(function, call)| function.call(module, *call));

    let wanted =
        objects.iter().flat_map(|object| &object.symbols).filter(|symbol| symbol.is_undefined());
    let wanted: BTreeSet<_> = wanted.map(|symbol| symbol.name.as_str()).collect();
    if !inputs.is_empty() || !imports.is_empty() {
        libdevice::link(job, device, &wanted)?;
    }

    let mut everything = link_inputs.iter().flat_map(|linked| &linked.symbols);
    let is_library = !everything.any(|symbol| matches!(symbol.item, Item::Kernel(_)));
    let keeps_all =
        is_library || job.relocatable && job.units.is_empty() || job.pipeline == Pipeline::None;
    let is_exported = |name: &str| {
        job.purpose == Purpose::Export
            && plan.functions.iter().any(|function| function.name == name)
    };
    let (of_rust, retained) = (contract::promises(plan, device), module.retained());
    let stays = |symbol: &Symbol| {
        let is_users =
            in_module.iter().any(|other| other.name == symbol.name && other.is_offered());
        wanted.contains(symbol.name.as_str())
            || is_users && (keeps_all || symbol.is_host_visible() || is_exported(&symbol.name))
            || retained.iter().any(|global| global.name() == symbol.name)
    };
    let foreign = ir::symbols(module).into_iter().filter(|symbol| {
        symbol.is_offered()
            && !of_rust.iter().any(|other| other.name == symbol.name)
            && !is_support(&symbol.name)
    });
    let (visible, hidden): (Vec<_>, Vec<_>) = foreign.partition(stays);
    let globals = |symbols: &[Symbol]| {
        Vec::from_iter(symbols.iter().filter_map(|symbol| module.get(&symbol.name)))
    };
    globals(&hidden).into_iter().for_each(|global| global.set_linkage(Linkage::INTERNAL));
    expose(module, globals(&visible));
    device.merged = Merged { link_inputs, objects, visible, ..std::mem::take(&mut device.merged) };
    Ok(())
}

/// Whether this is one of the functions that stay visible for the finish stage.
fn is_support(symbol: &str) -> bool {
    crate::path::relative(symbol, paths::SUPPORT).is_some()
}

/// Removes the compile settings that would stop an input from being inlined, and keeps the linker from
/// dropping an inline function that only a later input calls.
fn prepared(module: Module) -> Module {
    for function in module.functions().into_iter().filter(|function| !function.is_intrinsic()) {
        if function.is_marked("optnone") {
            function.unmark("optnone");
            function.may_inline();
        }
        ["target-cpu", "target-features", "frame-pointer"]
            .into_iter()
            .for_each(|setting| function.unmark(setting));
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

/// Marks globals so that they are kept, and so that kernels see the host's writes to them.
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
