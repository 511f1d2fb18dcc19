//! Finds the integers that an entry reads from its launch, and the values that it computes from those alone.

use std::collections::HashMap;

use warpweft_image::Step;

use super::values::{intrinsic, register};
use crate::llvm::{Module, Opcode, Value};
use crate::model::Kernel;

/// An entry's integer parameters, and its loads of integers from the others, each with the step that reads it.
pub(crate) fn arguments(kernel: &Kernel, module: &Module, entry: Value) -> Vec<(Value, Step)> {
    let (mut found, mut aggregates) = (Vec::new(), HashMap::new());
    let params = kernel.spec.params.iter().zip(kernel.values(entry));
    for (param, (spec, values)) in params.enumerate() {
        for (piece, value) in spec.pieces.iter().zip(values) {
            found.push((value, param, piece.offset));
            aggregates.extend(
                (spec.access.is_none() && value.ty().is_pointer()).then_some((value, param)),
            );
        }
    }
    let field = |load: Value| {
        let (base, offset) = module.split_address(load.operand(0));
        Some((load, *aggregates.get(&base)?, offset?.try_into().ok()?))
    };
    let loads = entry.instructions().into_iter().filter(|load| load.is(Opcode::LOAD));
    found.extend(loads.filter_map(field));
    let step = |(value, param, offset): (Value, usize, u64)| {
        let size = value.ty().int_bits().filter(|bits| matches!(bits, 8 | 16 | 32 | 64))? / 8;
        Some((value, argument(kernel, param, offset, size as u8)?))
    };
    found.into_iter().filter_map(step).collect()
}

/// The step that reads an integer from a parameter, if the parameter has those bytes.
pub(crate) fn argument(kernel: &Kernel, param: usize, offset: u64, size: u8) -> Option<Step> {
    (offset.checked_add(size.into())? <= kernel.spec.params[param].size).then_some(())?;
    Some(Step::Argument { param: param.try_into().ok()?, offset: offset.try_into().ok()?, size })
}

/// The integers that are the same in all the threads of a launch.
pub(crate) struct Constants {
    /// The arguments, and the sizes of the block and the grid, in the entry's order.
    pub(crate) inputs: Vec<(Value, Step)>,
    /// For each input, and each instruction that computes from inputs alone, the inputs that it depends on.
    sources: HashMap<Value, Vec<Step>>,
}

impl Constants {
    pub(crate) fn new(kernel: &Kernel, module: &Module, entry: Value) -> Constants {
        let size = |read: Value| match register(read)? {
            (name, axis) if name == "ntid" => Some((read, Step::BlockSize(axis as u8))),
            (name, axis) if name == "nctaid" => Some((read, Step::GridSize(axis as u8))),
            _ => None,
        };
        let mut inputs = arguments(kernel, module, entry);
        inputs.extend(entry.instructions().into_iter().filter_map(size));
        let mut sources =
            HashMap::from_iter(inputs.iter().map(|&(value, step)| (value, vec![step])));
        let blocks = super::loops::reverse_postorder(entry);
        for instruction in blocks.into_iter().flat_map(|block| block.instructions()) {
            let Some(operands) = arithmetic_operands(instruction) else { continue };
            let of = |operand: &Value| match operand.as_int() {
                Some(_) => Some(Vec::new()),
                None => sources.get(operand).cloned(),
            };
            if let Some(all) = operands.iter().map(of).collect::<Option<Vec<_>>>() {
                let mut steps = Vec::new();
                for step in all.into_iter().flatten() {
                    steps.extend((!steps.contains(&step)).then_some(step));
                }
                sources.insert(instruction, steps);
            }
        }
        Constants { inputs, sources }
    }

    /// The inputs that a value is computed from, if it depends on nothing else.
    pub(crate) fn sources(&self, value: Value) -> Option<&[Step]> {
        self.sources.get(&value).map(Vec::as_slice)
    }

    /// The step that reads a value, if the value is an input.
    pub(crate) fn input(&self, value: Value) -> Option<Step> {
        self.inputs.iter().find(|&&(input, _)| input == value).map(|&(_, step)| step)
    }
}

/// The operands of an instruction that only computes an integer from them.
pub(crate) fn arithmetic_operands(instruction: Value) -> Option<Vec<Value>> {
    let opcode = instruction.opcode().filter(|_| instruction.is_instruction())?;
    instruction.ty().int_bits()?;
    if opcode.is_total() || is_division(instruction) || opcode == Opcode::FREEZE {
        return Some(instruction.operands());
    }
    intrinsic(instruction).map(|_| instruction.arguments()).filter(|all| !all.is_empty())
}

/// Whether a value is the quotient or the remainder of two integers.
pub(crate) fn is_division(value: Value) -> bool {
    matches!(value.opcode().and_then(Opcode::name), Some("udiv" | "sdiv" | "urem" | "srem"))
}
