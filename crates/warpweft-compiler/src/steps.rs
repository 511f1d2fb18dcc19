//! Builds a premise as a list of distinct steps.

use std::collections::{BTreeSet, HashMap};

use warpweft_image::{MAX_STEPS, Operation, Step};

/// Steps cost nothing until a requirement uses them: the premise holds only those.
#[derive(Default)]
pub(crate) struct Steps {
    all: Vec<Step>,
    indices: HashMap<Step, u16>,
    used: BTreeSet<u16>,
}

impl Steps {
    /// The step's index, unless there are no more indices.
    pub(crate) fn add(&mut self, step: Step) -> Option<u16> {
        if let Some(&index) = self.indices.get(&step) {
            return Some(index);
        }
        let index = self.all.len().try_into().ok()?;
        self.all.push(step);
        self.indices.insert(step, index);
        Some(index)
    }

    /// Requires a step never to be zero, unless that would make the premise too long.
    pub(crate) fn require(&mut self, step: u16) -> Option<()> {
        let (mut pending, mut new) = (vec![self.add(Step::Require(step))?], BTreeSet::new());
        while let Some(index) = pending.pop() {
            if !self.used.contains(&index) && new.insert(index) {
                renumbered(self.all[usize::from(index)], |operand| {
                    pending.push(operand);
                    operand
                });
            }
        }
        (self.used.len() + new.len() <= MAX_STEPS).then(|| self.used.append(&mut new))
    }

    /// Requires an argument or a size to be less than `limit`, unless the premise is full.
    pub(crate) fn require_below(&mut self, step: Step, limit: u64) -> Option<()> {
        let (value, limit) = (self.add(step)?, self.add(Step::Constant(limit))?);
        let is_below = self.add(Step::Apply(Operation::Below, value, limit, 1))?;
        self.require(is_below)
    }

    /// The premise, unless it asks for nothing.
    pub(crate) fn finish(self) -> Option<Vec<Step>> {
        let places: HashMap<u16, u16> = self.used.iter().copied().zip(0..).collect();
        let step = |&index: &u16| renumbered(self.all[usize::from(index)], |old| places[&old]);
        (!self.used.is_empty()).then(|| self.used.iter().map(step).collect())
    }
}

fn renumbered(step: Step, mut number: impl FnMut(u16) -> u16) -> Step {
    match step {
        Step::Apply(operation, a, b, bits) => Step::Apply(operation, number(a), number(b), bits),
        Step::Require(operand) => Step::Require(number(operand)),
        _ => step,
    }
}
