//! Finds the integers of a launch that are worth binding: trip counts, divisors and strides.
//!
//! The other integers gain little from being constants, and are more often the ones that change: offsets, seeds, step
//! numbers and the lengths of buffers.

use warpweft_image::{Binding, Step};

use crate::analysis::checks::{Check, panicking_blocks};
use crate::analysis::graph::closure;
use crate::analysis::launch::{Constants, arithmetic_operands, is_division};
use crate::analysis::loops::{self, Loop};
use crate::analysis::ranges::Input;
use crate::analysis::values;
use crate::llvm::{Module, Opcode, Value};
use crate::model::Kernel;
use crate::optimise::fast_entry::input_name;

/// The most integers that are marked, which bounds the work of each launch.
const MAX_BINDINGS: usize = 16;

pub(super) struct Worthwhile {
    pub(super) bindings: Vec<Binding>,
    /// The loops without hints whose trip counts depend on those integers.
    pub(super) loops: Vec<Loop>,
}

impl Worthwhile {
    pub(super) fn find(kernel: &Kernel, module: &Module, entry: Value) -> Worthwhile {
        let (constants, mut all) = (Constants::new(kernel, module, entry), loops::find(entry));
        let mut inputs = Vec::new();
        all.retain(|loop_| {
            let own = trip_count_inputs(&constants, loop_);
            inputs.extend(&own);
            !own.is_empty() && !loop_.has_hint()
        });
        let panicking = panicking_blocks(entry);
        let hot = entry.blocks().into_iter().filter(|block| !panicking.contains(block));
        for instruction in hot.flat_map(|block| block.instructions()) {
            let operands = divisor(instruction).into_iter().chain(strides(&constants, instruction));
            inputs.extend(operands.filter_map(|operand| constants.sources(operand)).flatten());
        }

        let mut bindings = Vec::<Binding>::new();
        for input in inputs.into_iter().filter(|input| !matches!(input, Step::GridSize(_))) {
            if bindings.len() < MAX_BINDINGS && bindings.iter().all(|known| known.input != input) {
                bindings.push(Binding::new(input, input_name(kernel, Input::Launch(input))));
            }
        }
        Worthwhile { bindings, loops: all }
    }
}

/// The inputs that decide when a loop ends. A loop that strides over the grid has none, since grids come in all sizes.
fn trip_count_inputs(constants: &Constants, loop_: &Loop) -> Vec<Step> {
    let exits = loop_.blocks.iter().copied().filter(|&block| loop_.leaves_from(block));
    let tests = exits.filter(|&block| Check::ending(block).is_none());
    let conditions = tests.filter_map(|block| Some(block.terminator().as_branch()?.0));
    let operands = |value: Value| match value.opcode() {
        _ if is_block_offset(value) => Vec::new(),
        Some(Opcode::PHI | Opcode::GEP) if value.is_instruction() => value.operands(),
        _ => arithmetic_operands(value).unwrap_or_default(),
    };
    let sources = closure(&Vec::from_iter(conditions), operands);
    let inputs = Vec::from_iter(sources.into_iter().filter_map(|value| constants.input(value)));
    let strides_over_grid = inputs.iter().any(|input| matches!(input, Step::GridSize(_)));
    if strides_over_grid { Vec::new() } else { inputs }
}

fn divisor(instruction: Value) -> Option<Value> {
    is_division(instruction).then(|| instruction.operand(1))
}

/// The operands by which an instruction may scale an index, or advance a loop's counter.
fn strides(constants: &Constants, instruction: Value) -> Vec<Value> {
    let advances = |phi: &Value| phi.is(Opcode::PHI) && phi.operands().contains(&instruction);
    let is_stride = match instruction.opcode() {
        Some(Opcode::MUL) => {
            constants.sources(instruction).is_none() && !is_block_offset(instruction)
        }
        Some(Opcode::ADD | Opcode::SUB | Opcode::GEP) => {
            instruction.operands().iter().any(advances)
        }
        _ => false,
    };
    if is_stride { instruction.operands() } else { Vec::new() }
}

fn is_block_offset(value: Value) -> bool {
    (0..3).any(|axis| values::is_block_offset(value, axis))
}
