//! Writes conditions as the steps that the runtime evaluates.

use std::collections::HashMap;

use warpweft_image::{Operation, Step};

use crate::analysis::ranges::emit::{self, Emitter};
use crate::analysis::ranges::{Condition, Input, Uniforms};

/// Builds a precondition as a list of distinct steps, the last of which requires all the conditions.
pub(super) fn requiring(uniforms: &Uniforms, conditions: &[Condition]) -> Vec<Step> {
    let mut steps = Steps::default();
    let all = emit::all(&mut steps, uniforms, conditions);
    // A list that is too long for its indices is replaced by one that never holds.
    if steps.all.len() >= usize::from(u16::MAX) {
        return vec![Step::Constant(0), Step::Require(0)];
    }
    [steps.all, vec![Step::Require(all)]].concat()
}

#[derive(Default)]
struct Steps {
    all: Vec<Step>,
    indices: HashMap<Step, u16>,
}

impl Steps {
    fn add(&mut self, step: Step) -> u16 {
        *self.indices.entry(step).or_insert_with(|| {
            self.all.push(step);
            (self.all.len() - 1) as u16
        })
    }
}

impl Emitter for Steps {
    type Number = u16;

    fn constant(&mut self, number: i64) -> u16 {
        self.add(Step::Constant(number as u64))
    }

    fn input(&mut self, input: Input, is_signed: bool) -> u16 {
        let Input::Launch(step) = input else { unreachable!("a launch has no other inputs") };
        let (number, zero) = (self.add(step), self.constant(0));
        match step {
            Step::Argument { size, .. } if is_signed => {
                self.apply(Operation::Add, [number, zero], 8 * size)
            }
            _ => number,
        }
    }

    fn apply(&mut self, operation: Operation, [a, b]: [u16; 2], bits: u8) -> u16 {
        self.add(Step::Signed(operation, a, b, bits))
    }
}
