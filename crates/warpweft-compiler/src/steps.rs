//! A premise in the making.

use warpweft_image::{MAX_STEPS, Operation, Step};

/// Holds each step once.
#[derive(Default)]
pub(crate) struct Steps(Vec<Step>);

impl Steps {
    /// The step's index, unless the premise is full.
    pub(crate) fn add(&mut self, step: Step) -> Option<u16> {
        let index = self.0.iter().position(|&it| it == step).unwrap_or(self.0.len());
        if index == self.0.len() {
            (index < MAX_STEPS).then(|| self.0.push(step))?;
        }
        Some(index as u16)
    }

    /// Keeps what `change` adds only if it succeeds, and says whether it did.
    pub(crate) fn attempt(&mut self, change: impl FnOnce(&mut Steps) -> Option<()>) -> bool {
        let len = self.0.len();
        let is_done = change(self).is_some();
        if !is_done {
            self.0.truncate(len);
        }
        is_done
    }

    /// Requires an argument or a size to be less than `limit`, unless the premise is full.
    pub(crate) fn require_below(&mut self, step: Step, limit: u64) -> Option<()> {
        let (value, limit) = (self.add(step)?, self.add(Step::Constant(limit))?);
        let is_below = self.add(Step::Apply(Operation::Below, value, limit, 1))?;
        self.add(Step::Require(is_below)).map(drop)
    }

    /// The premise, unless it asks for nothing.
    pub(crate) fn finish(self) -> Option<Vec<Step>> {
        Some(self.0).filter(|steps| !steps.is_empty())
    }
}
