//! Workarounds for faults in ptxas, and so in the driver's compiler, as of CUDA 13.0. Each has a file.
//!
//! Most have two forms. Where Warpweft writes the PTX, on either route, a rule rewrites exactly the
//! instructions that ptxas would get wrong. Exported LLVM IR and LTO-IR are turned into PTX by another
//! compiler, so there inline PTX takes the place of every operation that could become such an instruction.
//! That costs more, which is why only exports have it.

mod absolute_values;
mod alignments;
mod comparisons;
mod complements;
mod counters;
mod exits;
mod extremes;
mod float_bits;
mod function;
mod high_words;
mod ir;
mod nans;
pub(crate) mod no_return;
mod permutations;
mod rotations;
mod switches;
#[cfg(test)]
mod tests;
pub(super) mod undefined;

use self::function::Function;
use crate::Error;
use crate::formats::ptx::{self, Edits};
use crate::llvm::{Module, Value};
use crate::model::DeviceModule;

/// The rules for PTX, in order. Each sees what those before it wrote.
const IN_PTX: [fn(&Function) -> Edits; 19] = [
    no_return::in_ptx,
    exits::in_ptx,
    switches::in_ptx,
    complements::in_ptx,
    nans::in_ptx,
    permutations::in_ptx,
    rotations::in_ptx,
    extremes::hide_negations,
    extremes::hide_compared_halves,
    extremes::hide_compared_rectifiers,
    extremes::choose_low_words,
    high_words::hide_repeated_terms,
    float_bits::mask_narrow_stores,
    float_bits::hide_from_shifts,
    absolute_values::in_ptx,
    comparisons::in_ptx,
    counters::in_ptx,
    high_words::shift_instead_of_splitting,
    float_bits::hide_from_conversions,
];

/// The rewrites for exported IR, in order. Each takes a function.
const IN_IR: [fn(&Module, Value); 13] = [
    switches::in_ir,
    complements::in_ir,
    extremes::low_words_in_ir,
    comparisons::in_ir,
    counters::in_ir,
    extremes::in_ir,
    high_words::in_ir,
    float_bits::in_ir,
    nans::in_ir,
    rotations::in_ir,
    absolute_values::in_ir,
    permutations::in_ir,
    no_return::in_ir,
];

/// Rewrites the PTX of a module.
pub(crate) fn avoid(text: &str) -> String {
    let text = alignments::pad_variables(text);
    ptx::functions(&text).map(|text| function::rewrite(text, &IN_PTX)).collect()
}

/// Applies the workarounds for exported IR to `module`, which is a copy of the device module's.
pub(crate) fn protect(device: &DeviceModule, module: &Module) -> Result<(), Error> {
    let passes = "function(lower-switch)";
    device.machine.run(module, passes).map_err(|cause| Error::internal("emit", cause))?;
    module
        .definitions()
        .for_each(|function| IN_IR.iter().for_each(|rewrite| rewrite(module, function)));
    Ok(())
}
