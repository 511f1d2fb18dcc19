//! What the branches on the way to a block say about its values.

use std::collections::HashMap;

use crate::graph::closure;
use crate::llvm::{Block, Opcode, Predicate, Value};
use crate::optimise::checks::{Check, conjuncts};

#[derive(Clone, Default)]
pub(super) struct Facts {
    /// The comparisons that hold, each both ways round.
    pub(super) comparisons: Vec<(Value, Predicate, Value)>,
    /// The values that a `switch`, or one of several alternative comparisons, has looked at.
    pub(super) otherwise_tested: Vec<Value>,
}

impl Facts {
    /// What holds whenever `block` runs.
    pub(super) fn at(block: Block, dominators: &HashMap<Block, Block>, with_checks: bool) -> Facts {
        let mut facts = Facts::default();
        for block in std::iter::successors(Some(block), |block| dominators.get(block).copied()) {
            if let [from] = block.predecessors()[..]
                && (with_checks || Check::ending(from).is_none())
            {
                facts.add_edge(from, block);
            }
        }
        facts
    }

    /// Adds what holds if control goes straight from one block to another.
    pub(super) fn add_edge(&mut self, from: Block, to: Block) {
        let branch = from.terminator();
        match branch.as_branch() {
            Some((condition, [then, otherwise])) if then != otherwise => {
                self.add(condition, to == then)
            }
            None if from.successors().len() > 1 => self.otherwise_tested.push(branch.operand(0)),
            _ => {}
        }
    }

    pub(super) fn add(&mut self, condition: Value, truth: bool) {
        for (part, truth) in conjuncts(condition, truth) {
            if let Some(predicate) = part.predicate() {
                let predicate = if truth { predicate } else { predicate.inverse() };
                let (left, right) = (part.operand(0), part.operand(1));
                self.comparisons
                    .extend([(left, predicate, right), (right, predicate.swapped(), left)]);
            } else {
                let joins = [
                    Opcode::AND,
                    Opcode::OR,
                    Opcode::XOR,
                    Opcode::SELECT,
                    Opcode::TRUNC,
                    Opcode::ICMP,
                ];
                let is_test = |value: Value| {
                    value.ty().int_bits() == Some(1) && joins.into_iter().any(|join| value.is(join))
                };
                let tested =
                    closure(
                        &[part],
                        |value| if is_test(value) { value.operands() } else { Vec::new() },
                    );
                self.otherwise_tested.extend(tested.into_iter().filter(|&value| !is_test(value)));
            }
        }
    }
}
