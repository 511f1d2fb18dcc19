//! Builds each kernel's entry: a function with the manifest's parameters, which hands the address of
//! each argument to the Rust body.
//!
//! So nothing depends on how rustc passes arguments. Once the body is inlined, the addresses vanish,
//! and accesses lead straight to the entry's pointers, whose attributes allow read-only loads.

use warpweft_image::{Access, FpMode, Param, Piece};

use super::{claim_name, fp_modes};
use crate::llvm::{AddressSpace, Attribute, Builder, Context, Module, Place, Type, Value};
use crate::plan::{Kernel, Plan};

/// The least alignment of an argument that is passed by address.
const INDIRECT_ALIGN: u64 = 16;

pub(super) fn rewrite(module: &Module, plan: &Plan) {
    let entries: Vec<_> = plan.kernels.iter().filter_map(|kernel| entry(module, kernel)).collect();
    module.retain(&entries);
}

fn entry(module: &Module, kernel: &Kernel) -> Option<Value> {
    let (context, spec) = (module.context(), &kernel.spec);
    let body = module.get(&kernel.body)?;
    body.always_inline();

    let params = spec.params.iter().zip(&kernel.params);
    let passed: Vec<_> =
        params.flat_map(|(param, more)| passed(context, param, more.pointee_align)).collect();
    let entry = module.add_function(
        "",
        context.void().function(&passed.iter().map(|it| it.0).collect::<Vec<_>>()),
    );
    claim_name(module, entry, &spec.symbol);
    entry.set_kernel(true);
    entry.mark("nounwind");
    entry.mark("convergent");
    for (index, (_, attributes)) in passed.into_iter().enumerate() {
        entry.attach(Place::Param(index), context.attribute("noundef", 0));
        attributes.into_iter().for_each(|attribute| entry.attach(Place::Param(index), attribute));
    }
    for (key, bound) in [("nvvm.maxntid", spec.max_threads), ("nvvm.minctasm", spec.min_blocks)] {
        bound.into_iter().for_each(|bound| entry.mark_with(key, &bound.to_string()));
    }
    if spec.fp == FpMode::Fast {
        fp_modes::flush_subnormals(entry);
    }

    let builder = Builder::at_end(entry.append_block());
    let addresses = builder.alloca(8 * spec.params.len() as u64, 8);
    let mut values = entry.params().into_iter();
    for (param, index) in spec.params.iter().zip(0..) {
        builder.store(address(&builder, param, &mut values)?, builder.offset(addresses, 8 * index));
    }
    builder.ret(builder.call(body, &[addresses]));
    Some(entry)
}

/// The entry's parameters for one of the source's, each with its attributes.
fn passed(context: Context, param: &Param, pointee_align: u64) -> Vec<(Type, Vec<Attribute>)> {
    let pointer = |ty, flags: &[&str], align| {
        let flags = flags.iter().map(|flag| context.attribute(flag, 0));
        (ty, flags.chain([context.attribute("align", align)]).collect::<Vec<_>>())
    };
    let global = context.pointer_in(AddressSpace::GLOBAL);
    if param.indirect {
        return vec![pointer(global, &["noalias", "readonly"], INDIRECT_ALIGN)];
    }
    let piece = |piece: &Piece| match (param.access, scalar(context, param)) {
        (Some(_), _) if piece.offset > 0 => (context.int(64), Vec::new()),
        (Some(Access::Read), _) => pointer(global, &["noalias", "readonly"], pointee_align),
        (Some(Access::Exclusive), _) => pointer(global, &["noalias"], pointee_align),
        (Some(_), _) => pointer(global, &[], pointee_align),
        (None, Some(ty)) => (ty, Vec::new()),
        (None, None) => {
            let (ty, mut attributes) =
                pointer(context.pointer(), &["noalias", "readonly"], piece.align);
            attributes.push(context.bytes(piece.size).by_value());
            (ty, attributes)
        }
    };
    param.pieces.iter().map(piece).collect()
}

/// The type of a parameter that is one PTX scalar.
fn scalar(context: Context, param: &Param) -> Option<Type> {
    match param.primitive.as_deref()? {
        "f32" => Some(context.f32()),
        "f64" => Some(context.f64()),
        _ => matches!(param.size, 1 | 2 | 4 | 8).then(|| context.int(8 * param.size as u32)),
    }
}

/// Takes a parameter's values, and returns the address of the whole.
fn address(
    builder: &Builder,
    param: &Param,
    values: &mut impl Iterator<Item = Value>,
) -> Option<Value> {
    let generic = |value: Value| match value.ty().is_pointer() {
        true => builder.cast_pointer(value, value.ty().context().pointer()),
        false => value,
    };
    let values: Vec<_> =
        values.take(param.pieces.len() + usize::from(param.indirect)).map(generic).collect();
    let is_in_memory = param.indirect
        || param.access.is_none() && values.iter().any(|value| value.ty().is_pointer());
    let align = param.pieces.first().map_or(INDIRECT_ALIGN, |piece| piece.align);
    if is_in_memory && align >= param.align {
        return values.first().copied();
    }
    let whole = builder.alloca(param.size, param.align);
    if is_in_memory {
        builder.copy_bytes(whole, *values.first()?, param.size, align);
    } else {
        for (piece, value) in param.pieces.iter().zip(values) {
            builder.store(value, builder.offset(whole, piece.offset));
        }
    }
    Some(whole)
}
