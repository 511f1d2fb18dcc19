//! Moves arithmetic back up to its operands, where LLVM has sunk so much that it would exhaust the registers.
//!
//! LLVM sinks a computation into the branch that uses it, such as a guarded store at a kernel's end. The loads
//! that feed it cannot follow it past a barrier or a store. So an unrolled sum would keep each of its terms in a
//! register until the end, where the sum itself needs one.

use std::collections::{HashMap, HashSet};

use super::Passes;
use crate::Error;
use crate::analysis::checks::panicking_blocks;
use crate::analysis::loops::{self, Loop};
use crate::llvm::{Block, Builder, Opcode, Value};
use crate::target::Target;

/// How many fewer values must be live at a block's start for its arithmetic to move.
const MIN_GAIN: usize = 12;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let function = passes.function;
    let (order, panicking) = (loops::reverse_postorder(function), panicking_blocks(function));
    let (mut schedule, mut targets) = (Schedule::new(function, &order), HashSet::new());
    // Arithmetic that moves into an earlier block may then move further, with that block's own arithmetic.
    for &block in order.iter().rev().filter(|block| !panicking.contains(block)) {
        let movable = sunk_into(block).into_iter().flatten();
        let moved = movable.filter_map(|instruction| schedule.hoist(instruction));
        targets.extend(moved.filter(|&target| target != block));
    }
    // More arithmetic of the same kind has sunk within those blocks, and later passes would sink their results.
    for block in order.iter().filter(|block| targets.contains(block)) {
        for instruction in block.instructions().into_iter().filter(|&own| is_arithmetic(own)) {
            let is_freed = |operand: &Value| operand.is_instruction() && operand.users().len() == 1;
            if instruction.operands().iter().any(is_freed) {
                schedule.hoist(instruction);
            }
            let may_sink =
                instruction.users().iter().all(|user| user.block() != instruction.block());
            if may_sink && passes.device.target != Target::Replay {
                pin(instruction);
            }
        }
    }
    Ok(())
}

/// The arithmetic in a block that needs only values from earlier blocks. Returns `None` unless it has far
/// fewer results than it keeps values alive.
fn sunk_into(block: Block) -> Option<Vec<Value>> {
    let (mut movable, mut members) = (Vec::new(), HashSet::new());
    let is_earlier = |value: &Value| !value.is_instruction() || value.block() != block;
    for instruction in block.instructions().into_iter().filter(|&own| is_arithmetic(own)) {
        if instruction.operands().iter().all(|from| is_earlier(from) || members.contains(from)) {
            members.insert(instruction);
            movable.push(instruction);
        }
    }
    let is_kept_alive = |input: &Value| {
        input.is_instruction()
            && !input.is(Opcode::PHI)
            && is_earlier(input)
            && input
                .users()
                .iter()
                .all(|user| members.contains(user) || user.block() == input.block())
    };
    let inputs = movable.iter().flat_map(|instruction| instruction.operands());
    let inputs = HashSet::<_>::from_iter(inputs.filter(is_kept_alive));
    let is_result = |value: &Value| value.users().iter().any(|user| !members.contains(user));
    let results = movable.iter().copied().filter(is_result).count();
    (inputs.len() >= results + MIN_GAIN).then_some(movable)
}

/// Whether an instruction computes a number, cheaply and without any effect.
fn is_arithmetic(instruction: Value) -> bool {
    const INTRINSICS: [&str; 8] =
        ["fma", "fabs", "minimumnum", "maximumnum", "smin", "smax", "umin", "umax"];
    let is_listed = |name: String| {
        let base = name.strip_prefix("llvm.").and_then(|rest| rest.split('.').next());
        base.is_some_and(|base| INTRINSICS.contains(&base))
    };
    instruction.ty().bits().is_some()
        && (instruction.opcode().is_some_and(Opcode::is_total)
            || instruction.is(Opcode::FREEZE)
            || instruction.callee_name().is_some_and(is_listed))
}

/// The order of a function's instructions, as they move.
struct Schedule {
    loops: Vec<Loop>,
    /// Each instruction's position number, which is at least that of every instruction that dominates it. A
    /// moved instruction shares the number of the instruction that it follows.
    places: HashMap<Value, usize>,
    /// The instructions that have had each position number, in program order.
    runs: Vec<Vec<Value>>,
}

impl Schedule {
    fn new(function: Value, order: &[Block]) -> Schedule {
        let all = Vec::from_iter(order.iter().flat_map(|block| block.instructions()));
        // Nothing can go between a block's phis, so they all have the number of the last.
        let phis_after =
            |index: usize| all[index + 1..].iter().take_while(|own| own.is(Opcode::PHI));
        let place = |(index, own): (usize, &Value)| match own.is(Opcode::PHI) {
            true => (*own, index + phis_after(index).count()),
            false => (*own, index),
        };
        Schedule {
            loops: loops::find(function),
            places: all.iter().enumerate().map(place).collect(),
            runs: all.into_iter().map(|instruction| vec![instruction]).collect(),
        }
    }

    /// Moves an instruction up to its last operand, unless that would put it into another loop. Returns the
    /// block that it moved to.
    fn hoist(&mut self, instruction: Value) -> Option<Block> {
        let operands = instruction.operands();
        let place = *operands.iter().filter_map(|operand| self.places.get(operand)).max()?;
        (place < *self.places.get(&instruction)?).then_some(())?;
        let last = *self.runs[place].iter().rfind(|own| self.places[own] == place)?;
        let mut around = self.loops.iter().filter(|loop_| loop_.contains(last.block()));
        around.all(|loop_| loop_.contains(instruction.block())).then_some(())?;
        let next = Some(last.next()?.past_phis()).filter(|&next| next != instruction)?;
        // A call's attributes would make poison undefined, on paths that did not reach it before.
        if instruction.is_call() {
            instruction.drop_flags();
        }
        instruction.move_before(next);
        self.places.insert(instruction, place);
        self.runs[place].push(instruction);
        Some(last.block())
    }
}

/// Keeps LLVM from sinking a value, with a use that yields no PTX.
fn pin(value: Value) {
    let register = match (value.ty().float_bits(), value.ty().int_bits()) {
        (Some(32), _) => "f",
        (Some(64), _) => "d",
        (_, Some(16)) => "h",
        (_, Some(32)) => "r",
        (_, Some(64)) => "l",
        _ => return,
    };
    let signature = value.ty().context().void().function(&[value.ty()]);
    Builder::after(value).call_as(signature, signature.assembly("", register, true), &[value]);
}
