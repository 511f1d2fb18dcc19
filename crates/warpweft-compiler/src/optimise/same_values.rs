//! Merges phis and selects that always hold the same bits, whatever their types.
//!
//! Rust moves a struct as integers, and reads its floats as floats. Once a local array of structs is in registers, a loop
//! may carry each field in several copies. LLVM keeps them all, since each is equal to another only if the rest are.
//!
//! This is optimistic value numbering: all are taken to be equal until their operands show otherwise.

use std::collections::HashMap;

use super::Passes;
use crate::Error;
use crate::analysis::loops::{self, reverse_postorder};
use crate::llvm::{Block, Builder, Opcode, Value};

/// The most rounds of value numbering. It converges in about as many rounds as the longest cycle of phis and
/// selects has values.
const MAX_ROUNDS: usize = 32;

/// Maps each visited phi and select to its leader: the first value that has the same bits.
type Leaders = HashMap<Value, Value>;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let order = reverse_postorder(passes.function);
    let choices = Vec::from_iter(
        order.iter().flat_map(|block| block.instructions()).filter(|&value| is_choice(value)),
    );
    let Some(leaders) = number(&choices) else { return Ok(()) };
    let dominators = loops::dominators(passes.function);
    let mut changes = 0;
    for choice in choices {
        let leader = leaders[&choice];
        // Within one block, a leader comes before the values that follow it.
        let is_available =
            !leader.is_instruction() || dominators.dominates(leader.block(), choice.block());
        if leader != choice && is_available {
            let builder = Builder::before(choice.past_phis());
            choice.replace_uses(builder.cast(Opcode::BIT_CAST, leader, choice.ty()));
            changes += 1;
        }
    }
    passes.tidy(changes)
}

fn is_choice(value: Value) -> bool {
    (value.is(Opcode::PHI) || value.is(Opcode::SELECT))
        && matches!(scalar_bits(value), Some(32 | 64))
        && !value.may_change_bits()
}

fn scalar_bits(value: Value) -> Option<u32> {
    value.ty().int_bits().or(value.ty().float_bits())
}

/// Runs value numbering to a fixed point over `choices`, which are phis and selects in reverse postorder.
fn number(choices: &[Value]) -> Option<Leaders> {
    let mut leaders = Leaders::new();
    for _ in 0..MAX_ROUNDS {
        let (mut seen, mut has_changed) = (HashMap::new(), false);
        for &choice in choices {
            let (chooser, arms) = arms(choice);
            let arms = Vec::from_iter(arms.into_iter().map(|arm| leader(&leaders, arm, choice)));
            let mut known = arms.iter().flatten();
            let leader = match known.next() {
                Some(&first) if known.all(|&other| other == first) => first,
                _ => *seen.entry((chooser, arms)).or_insert(choice),
            };
            has_changed |= leaders.insert(choice, leader) != Some(leader);
        }
        if !has_changed {
            return Some(leaders);
        }
    }
    None
}

/// A select's condition, or the block of a phi, whose predecessor picks the incoming value.
#[derive(PartialEq, Eq, Hash)]
enum Chooser {
    Predecessor(Block),
    Condition(Value),
}

fn arms(choice: Value) -> (Chooser, Vec<Value>) {
    if choice.is(Opcode::SELECT) {
        return (Chooser::Condition(choice.operand(0)), choice.operands().split_off(1));
    }
    let predecessors = choice.block().predecessors().into_iter();
    let arms = predecessors.filter_map(|from| choice.incoming_from(from));
    (Chooser::Predecessor(choice.block()), arms.collect())
}

/// Returns the leader of an operand of `choice`, or `None` if the operand is a phi or select that has not been visited.
fn leader(leaders: &Leaders, mut arm: Value, choice: Value) -> Option<Value> {
    while arm.is(Opcode::BIT_CAST) && scalar_bits(arm.operand(0)).is_some() {
        arm = arm.operand(0);
    }
    if arm.is_constant() {
        let integer = arm.ty().context().int(scalar_bits(arm)?);
        return Some(Builder::before(choice).cast(Opcode::BIT_CAST, arm, integer));
    }
    if is_choice(arm) { leaders.get(&arm).copied() } else { Some(arm) }
}
