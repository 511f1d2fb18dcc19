//! Moves checks out of a kernel's second entry, to the host.
//!
//! Most indices are made of a thread's place in the grid, the kernel's integer arguments and loop
//! counters. The compiler writes such a check into the entry's premise, and removes it. Once for each
//! launch, the runtime bounds the index over the whole grid. If any thread might fail, the first entry
//! runs, and panics where it would have.

mod translate;

use std::collections::HashMap;

use warpweft_image::Step;

use self::translate::{Scope, Translation};
use super::Passes;
use super::checks::{Check, conjuncts};
use super::loops::dominators;
use crate::Error;
use crate::llvm::{Block, Builder, Value};
use crate::plan::Kernel;
use crate::steps::Steps;

/// What a kernel's second entry takes for granted so far.
pub(super) struct Premise<'a> {
    kernel: &'a Kernel,
    pub(super) entry: Value,
    pub(super) steps: Steps,
}

impl<'a> Premise<'a> {
    pub(super) fn new(kernel: &'a Kernel, entry: Value) -> Self {
        Premise { kernel, entry, steps: Steps::default() }
    }

    /// Removes from the entry the checks, and the parts of checks, that can be required instead.
    pub(super) fn take_checks(&mut self, passes: &Passes) -> Result<(), Error> {
        let arguments = self.arguments();
        let scope = Scope { module: &passes.program.module, arguments, loops: passes.loops()? };
        let dominators = dominators(self.entry);

        let mut remaining = Vec::new();
        for check in self.entry.blocks().into_iter().filter_map(Check::ending) {
            let facts = facts(check.branch.block(), &dominators);
            let mut parts = conjuncts(check.condition, check.passes);
            let count = parts.len();
            parts.retain(|&(part, wanted)| {
                !self
                    .steps
                    .attempt(|it| Translation::new(&scope, &facts, it)?.require(part, wanted))
            });
            remaining.extend((parts.len() < count).then_some((check, parts)));
        }
        for (check, parts) in &remaining {
            let builder = Builder::before(check.branch);
            let as_is = |value, wanted| if wanted { value } else { builder.not(value) };
            let parts = parts.iter().map(|&(part, wanted)| as_is(part, wanted));
            match parts.reduce(|all, part| builder.and_then(all, part)) {
                Some(all) => check.branch.set_condition(as_is(all, check.passes)),
                None => check.remove(),
            }
        }
        passes.tidy(remaining.len())
    }

    /// The entry's symbol and the steps, if there are any.
    pub(super) fn finish(self) -> Option<(String, Vec<Step>)> {
        Some((self.kernel.spec.symbol.clone(), self.steps.finish()?))
    }

    /// The entry's integer parameters, each with the step that reads it.
    fn arguments(&self) -> HashMap<Value, Step> {
        let mut found = HashMap::new();
        let params = self.kernel.spec.params.iter().zip(self.kernel.values(self.entry));
        for ((spec, values), param) in params.zip(0..) {
            for (piece, value) in spec.pieces.iter().zip(values) {
                if let (Some(_), Ok(offset)) = (value.ty().int_bits(), piece.offset.try_into()) {
                    let step = Step::Argument { param, offset, size: piece.size as u8 };
                    found.insert(value, step);
                }
            }
        }
        found
    }
}

/// The conditions that have these values whenever `block` runs, less those of checks.
fn facts(block: Block, dominators: &HashMap<Block, Block>) -> Vec<(Value, bool)> {
    let on_entry = |block: Block| {
        let [from] = block.predecessors()[..] else { return None };
        let (condition, [then, otherwise]) = from.terminator().as_branch()?;
        (then != otherwise && Check::ending(from).is_none())
            .then(|| conjuncts(condition, block == then))
    };
    let chain = std::iter::successors(Some(block), |block| dominators.get(block).copied());
    chain.filter_map(on_entry).flatten().collect()
}
