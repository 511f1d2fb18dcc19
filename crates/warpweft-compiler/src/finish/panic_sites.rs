//! Moves the constant arguments of each panic into a table.
//!
//! ptxas merges the calls of the reporter, and sets up the arguments that they have in common ahead of the
//! first check, on the hot path, where they then hold registers. With a table, only its address has to be
//! set.

use std::collections::HashMap;

use warpweft_image::paths;

use crate::llvm::{AddressSpace, Builder, Data, Linkage, Module, Pointer, Value};
use crate::path;

pub(super) fn rewrite(module: &Module) {
    let is_reporter = |function: &Value| path::symbol_is(&function.name(), paths::WRITE_AND_STOP);
    let Some(reporter) = module.definitions().find(is_reporter) else {
        return;
    };
    let mut unpackers = HashMap::new();
    for call in
        module.instructions().filter(|call| call.callee() == Some(reporter)).collect::<Vec<_>>()
    {
        let (mut table, mut packed, mut passed) = (Data::default(), Vec::new(), Vec::new());
        for argument in call.arguments() {
            let is_packed = pack(module, &mut table, argument).is_some();
            packed.push(is_packed);
            passed.extend((!is_packed).then_some(argument));
        }
        if table.bytes.len() > 8 {
            let table =
                module.define("", table.to_constant(module.context()), AddressSpace::GLOBAL, 8);
            table.set_read_only(true);
            let unpacker = *unpackers
                .entry(packed)
                .or_insert_with_key(|packed| unpacker(module, reporter, packed));
            call.replace(Builder::before(call).call(unpacker, &[vec![table], passed].concat()));
        }
    }
}

/// Adds a word to the table, if the argument is a constant.
fn pack(module: &Module, table: &mut Data, argument: Value) -> Option<()> {
    match module.split_address(argument) {
        (global, Some(offset)) if global.is_variable() => {
            table.pointers.push((table.bytes.len(), Pointer { global, offset }));
            table.bytes.extend([0; 8]);
        }
        _ => table.bytes.extend(argument.as_int()?.to_le_bytes()),
    }
    Some(())
}

/// A function that calls the reporter with the `packed` arguments from a table, and the others as given.
fn unpacker(module: &Module, reporter: Value, packed: &[bool]) -> Value {
    let (context, types) = (module.context(), reporter.value_type().params());
    let given = types.iter().zip(packed).filter(|&(_, &packed)| !packed).map(|(&ty, _)| ty);
    let params: Vec<_> =
        [context.pointer_in(AddressSpace::GLOBAL)].into_iter().chain(given).collect();
    let name = format!("{}::unpack", paths::REPORT);
    let unpacker = module.add_function(&name, context.void().function(&params));
    unpacker.set_linkage(Linkage::INTERNAL);
    ["cold", "noinline", "noreturn", "nounwind"].into_iter().for_each(|mark| unpacker.mark(mark));

    let (builder, params) = (Builder::at_end(unpacker.append_block()), unpacker.params());
    let (mut words, mut given) = ((0..).step_by(8), params[1..].iter().copied());
    let argument = |(&ty, &packed): (&_, &bool)| match packed {
        true => words.next().map(|offset| builder.load(ty, builder.offset(params[0], offset))),
        false => given.next(),
    };
    builder.call(reporter, &types.iter().zip(packed).filter_map(argument).collect::<Vec<_>>());
    builder.unreachable();
    unpacker
}
