//! Reads LLVM IR and bitcode that is already device code.

use std::rc::Rc;

use warpweft_image::MemorySpace;

use super::{Binding, Class, Input, Item, Signature, Slot, Sm, Symbol};
use crate::Error;
use crate::llvm::{AddressSpace, Linkage, Module, Place, Session, Type, Value};
use crate::target::{PtxVersion, Target};

/// Parses and verifies a module, and gives it the GPU's data layout.
pub(crate) fn read(session: &Rc<Session>, input: &Input) -> Result<Module, Error> {
    let broken = |cause: String| {
        let cause = cause.trim().trim_start_matches(':').replace("error: ", "");
        input.error(format!("it is truncated or is not valid {}: {}", input.kind, cause.trim()))
    };
    let module = session.parse(&input.bytes).map_err(broken)?;
    module.verify().map_err(broken)?;
    let triple = module.triple();
    if !triple.is_empty() && !triple.starts_with("nvptx64") {
        return Err(
            input.error(format!("it is for `{triple}`, and a GPU needs `nvptx64-nvidia-cuda`"))
        );
    }
    Target::Replay.machine(PtxVersion::default())?.adopt(&module);
    Ok(module)
}

/// The newest architecture that a module's functions were compiled for.
pub(crate) fn target(module: &Module) -> Option<Sm> {
    module
        .definitions()
        .filter_map(|function| Sm::parse(&function.marked_with("target-cpu")?))
        .max()
}

/// The newest version of PTX that a module's functions were compiled for.
pub(crate) fn isa(module: &Module) -> PtxVersion {
    let of = |function: Value| {
        let features = function.marked_with("target-features")?;
        features.split(',').filter_map(|feature| feature.strip_prefix("+ptx")?.parse().ok()).max()
    };
    PtxVersion(module.definitions().filter_map(of).max().unwrap_or(0))
}

pub(crate) fn symbols(module: &Module) -> Vec<Symbol> {
    let managed = module.annotated("managed");
    let symbol = |global: Value| {
        let binding = match global.linkage() {
            _ if global.is_intrinsic() => return None,
            _ if global.is_declaration() && !global.is_used() => return None,
            _ if global.is_declaration() => Binding::Undefined,
            Linkage::AVAILABLE_EXTERNALLY => return None,
            Linkage::EXTERNAL => Binding::Strong,
            linkage if linkage.is_local() => Binding::Local,
            _ => Binding::Weak,
        };
        let item = if global.is_kernel() {
            Item::Kernel(signature(module, global).params)
        } else if global.is_function() {
            Item::Function(Some(signature(module, global)))
        } else if global.is_alias() {
            Item::Function(None)
        } else {
            let space = match global.ty().address_space() {
                AddressSpace::SHARED => return None,
                AddressSpace::CONSTANT => MemorySpace::Constant,
                _ if managed.contains(&global) => MemorySpace::Managed,
                _ => MemorySpace::Global,
            };
            let size = if global.value_type().is_sized() {
                module.size_of(global.value_type())
            } else {
                0
            };
            Item::Variable {
                space,
                size,
                align: Some(global.alignment()).filter(|&align| align > 0),
            }
        };
        Some(Symbol { name: global.name(), binding, item })
    };
    module.globals().into_iter().filter_map(symbol).collect()
}

fn signature(module: &Module, function: Value) -> Signature {
    let slot = |ty: Type| {
        let class = match ty.int_bits() {
            Some(..=64) => Class::Integer,
            _ if ty.is_pointer() => Class::Pointer,
            _ if ty.float_bits().is_some() => Class::Float,
            _ => Class::Aggregate,
        };
        Slot { class, size: module.size_of(ty), align: None }
    };
    let param = |(index, ty)| match function.copied_type(index) {
        Some(copied) => Slot {
            class: Class::Aggregate,
            size: module.size_of(copied),
            align: function.attribute_value(Place::Param(index), "align"),
        },
        None => slot(ty),
    };
    let ty = function.value_type();
    Signature {
        params: ty.params().into_iter().enumerate().map(param).collect(),
        result: (!ty.result().is_void()).then(|| slot(ty.result())),
    }
}
