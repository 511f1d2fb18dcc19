//! Builds each kernel's entry: a function with the manifest's parameters, which hands the address of
//! each argument to the Rust body.
//!
//! So nothing depends on how rustc passes arguments. Once the body is inlined, the addresses vanish,
//! and accesses lead straight to the entry's pointers, whose attributes allow read-only loads.

use warpweft_image::record::TENSOR_MAP;
use warpweft_image::{Access, FpMode, Param, Piece};

use super::claim_name;
use crate::llvm::{AddressSpace, Attribute, Builder, Context, Module, Place, Type, Value};
use crate::model::markers::KERNEL_BODY;
use crate::model::{Kernel, Plan};
use crate::rewrite::subnormals;

/// The least alignment of an argument that is passed by address.
const INDIRECT_ALIGN: u64 = 16;

pub(super) fn rewrite(module: &Module, plan: &Plan) {
    let mut entries = Vec::new();
    for kernels in plan.kernels.chunk_by(|a, b| a.key == b.key) {
        let own: Vec<_> = kernels.iter().map(|kernel| entry(module, kernel)).collect();
        run_body(module, &kernels[0], common(module, &kernels[0], &own))
            .expect("the body was collected, and has its values");
        entries.extend(own);
    }
    module.retain(&entries);
}

/// Declares a function that takes a kernel's parameters.
fn declare(module: &Module, kernel: &Kernel, is_entry: bool) -> Value {
    let context = module.context();
    let params = kernel.spec.params.iter().zip(&kernel.params);
    let passed: Vec<_> = params
        .flat_map(|(param, more)| passed(context, param, more.pointee_align, is_entry))
        .collect();
    let types: Vec<_> = passed.iter().map(|&(ty, _)| ty).collect();
    let function = module
        .add_function(&format!("{}.body", kernel.spec.symbol), context.void().function(&types));
    function.mark("nounwind");
    function.mark("convergent");
    for (index, (_, attributes)) in passed.into_iter().enumerate() {
        function.attach(Place::Param(index), context.attribute("noundef", 0));
        attributes
            .into_iter()
            .for_each(|attribute| function.attach(Place::Param(index), attribute));
    }
    if kernel.spec.fp == FpMode::Fast {
        subnormals::flush_subnormals(function);
    }
    function
}

fn entry(module: &Module, kernel: &Kernel) -> Value {
    let (entry, spec) = (declare(module, kernel, !kernel.is_operator), &kernel.spec);
    claim_name(module, entry, &spec.symbol);
    entry.set_kernel(!kernel.is_operator);
    // PTX allows only one of `reqntid` and `maxntid`.
    match (spec.threads, spec.max_threads) {
        (Some([x, y, z]), _) => entry.mark_with("nvvm.reqntid", &format!("{x},{y},{z}")),
        (None, Some(most)) => entry.mark_with("nvvm.maxntid", &most.to_string()),
        (None, None) => {}
    }
    if let Some(blocks) = spec.min_blocks {
        entry.mark_with("nvvm.minctasm", &blocks.to_string());
    }
    entry
}

/// Makes a kernel's entries call one shared function, which the optimise stage inlines after simplifying it.
/// Its pointers are generic, because in any other address space LLVM allows an object at null, and so could
/// not tell a reference from `None`.
fn common(module: &Module, kernel: &Kernel, entries: &[Value]) -> Value {
    let shared = declare(module, kernel, false);
    shared.never_inline();
    shared.mark_with(KERNEL_BODY, "");
    for entry in entries {
        let builder = Builder::at_end(entry.append_block());
        let generic = |(value, like): (Value, Value)| match value.ty().is_pointer() {
            true => builder.cast_pointer(value, like.ty()),
            false if value.ty() != like.ty() => builder.resize(value, like.ty()),
            false => value,
        };
        let arguments: Vec<_> =
            entry.params().into_iter().zip(shared.params()).map(generic).collect();
        builder.ret(builder.call(shared, &arguments));
    }
    shared
}

/// Makes `entry`, which takes a kernel's parameters, run its body.
fn run_body(module: &Module, kernel: &Kernel, entry: Value) -> Option<()> {
    let (spec, body) = (&kernel.spec, module.get(&kernel.body)?);
    body.always_inline();
    let builder = Builder::at_end(entry.append_block());
    let values = Vec::from_iter(kernel.values(entry));
    // A leaf's parameter comes after its holder's, and so has its address first.
    let mut addresses = vec![None; spec.params.len()];
    for (index, param) in spec.params.iter().enumerate().rev() {
        let whole = address(&builder, param, &values[index])?;
        for (leaf, passed) in param.leaves.iter().filter_map(|leaf| Some((leaf, leaf.param?))) {
            let (place, own) = (builder.offset(whole, leaf.offset), addresses[passed]?);
            match spec.params[passed].access {
                Some(_) => builder.copy_bytes(place, own, spec.params[passed].size, 8),
                None => builder.store(own, place),
            }
        }
        addresses[index] = Some(whole);
    }
    let own = &addresses[..spec.declared_params().len()];
    let addresses = builder.alloca(8 * own.len() as u64, 8);
    for (&address, index) in own.iter().zip(0..) {
        builder.store(address?, builder.offset(addresses, 8 * index));
    }
    builder.ret(builder.call(body, &[addresses]));
    Some(())
}

/// The entry's parameters for one source parameter, each with its attributes.
fn passed(
    context: Context,
    param: &Param,
    pointee_align: u64,
    is_entry: bool,
) -> Vec<(Type, Vec<Attribute>)> {
    let pointer = |ty, flags: &[&str], align| {
        let flags = flags
            .iter()
            .chain((!is_entry).then_some(&"nonnull"))
            .map(|flag| context.attribute(flag, 0));
        (ty, flags.chain([context.attribute("align", align)]).collect::<Vec<_>>())
    };
    let global =
        context.pointer_in(if is_entry { AddressSpace::GLOBAL } else { AddressSpace::GENERIC });
    if param.indirect {
        return vec![pointer(global, &["noalias", "readonly"], INDIRECT_ALIGN)];
    }
    let piece = |piece: &Piece| match (param.access, scalar(context, param, piece.size)) {
        (Some(_), _) if piece.offset > 0 => (context.int(8 * piece.size as u32), Vec::new()),
        (Some(Access::Read), _) => pointer(global, &["noalias", "readonly"], pointee_align),
        (Some(Access::Exclusive), _) => pointer(global, &["noalias"], pointee_align),
        (Some(_), _) => pointer(global, &[], pointee_align),
        (None, Some(ty)) => (ty, Vec::new()),
        (None, None) => {
            let (ty, mut attributes) =
                pointer(context.pointer(), &["noalias", "readonly"], piece.align);
            attributes.extend(is_entry.then(|| context.bytes(piece.size).by_value()));
            if is_entry && param.primitive.as_deref() == Some(TENSOR_MAP) {
                attributes.push(context.text_attribute("nvvm.grid_constant", ""));
            }
            (ty, attributes)
        }
    };
    param.pieces.iter().map(piece).collect()
}

/// The type of a parameter that is one PTX scalar.
fn scalar(context: Context, param: &Param, size: u64) -> Option<Type> {
    match param.primitive.as_deref()? {
        "f32" => Some(context.f32()),
        "f64" => Some(context.f64()),
        _ => matches!(size, 1 | 2 | 4 | 8).then(|| context.int(8 * size as u32)),
    }
}

/// Reassembles a parameter from its pieces, and returns its address. One that has leaves to put back is copied.
fn address(builder: &Builder, param: &Param, values: &[Value]) -> Option<Value> {
    let is_in_memory = param.indirect
        || param.access.is_none() && values.iter().any(|value| value.ty().is_pointer());
    let align = param.pieces.first().map_or(INDIRECT_ALIGN, |piece| piece.align);
    if is_in_memory && align >= param.align && param.leaves.iter().all(|leaf| leaf.param.is_none())
    {
        return values.first().copied();
    }
    let whole = builder.alloca(param.size, param.align);
    if is_in_memory {
        builder.copy_bytes(whole, *values.first()?, param.size, align);
    } else {
        for (piece, &value) in param.pieces.iter().zip(values) {
            builder.store(value, builder.offset(whole, piece.offset));
        }
    }
    Some(whole)
}
