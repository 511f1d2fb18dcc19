//! Moves checks out of a kernel's second entry, to the host, and narrows that entry's indices.
//!
//! Most indices are made of a thread's place in the grid, the kernel's integer arguments and loop
//! counters. The compiler writes what it needs of such an index into the entry's premise: that it passes its
//! check, and that it fits 32 bits. Once for each launch, the runtime bounds the index over the whole grid.
//! If any thread might fall outside, the first entry runs, and panics where it would have.

mod counters;
mod facts;
mod narrow;
mod prepare;
mod terms;
mod translate;

use std::collections::HashMap;

use warpweft_image::Step;

use self::facts::Facts;
use self::terms::Terms;
use self::translate::{Scope, Translation};
use super::checks::{Check, conjuncts};
use super::loops::dominators;
use super::{Passes, TIDY};
use crate::Error;
use crate::llvm::{Builder, Module, Opcode, Value};
use crate::plan::Kernel;
use crate::steps::Steps;
use crate::target::Assumptions;

/// What a kernel's second entry takes for granted so far.
pub(super) struct Premise<'a> {
    kernel: &'a Kernel,
    pub(super) entry: Value,
    pub(super) steps: Steps,
    pub(super) has_third_axis: bool,
    /// The entry's pointers that it takes to be aligned for wide accesses.
    pub(super) aligned: Vec<Value>,
}

impl<'a> Premise<'a> {
    pub(super) fn new(kernel: &'a Kernel, entry: Value) -> Self {
        Premise {
            kernel,
            entry,
            steps: Steps::default(),
            has_third_axis: false,
            aligned: Vec::new(),
        }
    }

    /// Removes from the entry the checks, and the parts of checks, that can be required instead.
    pub(super) fn take_checks(&mut self, passes: &Passes) -> Result<(), Error> {
        let (scope, entry) = (self.scope(passes)?, self.entry);
        let terms = &mut Terms::new(&mut self.steps);
        let mut remaining = Vec::new();
        for check in entry.blocks().into_iter().filter_map(Check::ending) {
            let facts = Facts::at(check.branch.block(), &scope.dominators, false);
            let mut parts = conjuncts(check.condition, check.passes);
            let count = parts.len();
            parts.retain(|&(part, wanted)| {
                Translation::new(&scope, terms, facts.clone()).require(part, wanted).is_none()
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
        passes.run(TIDY)
    }

    pub(super) fn narrow_indices(&mut self, passes: &Passes) -> Result<(), Error> {
        let scope = Scope { bounds_bytes: true, ..self.scope(passes)? };
        narrow::rewrite(&scope, &mut Terms::new(&mut self.steps), self.entry);
        passes.run(TIDY)
    }

    pub(super) fn finish(self) -> Assumptions {
        let params = self.kernel.spec.params.iter().zip(self.kernel.values(self.entry));
        let is_free = |(index, (param, values)): (usize, (&warpweft_image::Param, Vec<Value>))| {
            (param.access.is_some() && !self.aligned.contains(values.first()?)).then_some(index)
        };
        Assumptions {
            symbol: self.kernel.spec.symbol.clone(),
            unaligned: params.enumerate().filter_map(is_free).collect(),
            has_third_axis: self.has_third_axis,
            premise: self.steps.finish(),
        }
    }

    fn scope<'p>(&self, passes: &Passes<'p>) -> Result<Scope<'p>, Error> {
        let (module, loops) = (&passes.program.module, passes.loops()?);
        prepare::rewrite(module, self.entry);
        let (arguments, dominators) = (self.arguments(module), dominators(self.entry));
        Ok(Scope { module, arguments, loops, dominators, bounds_bytes: false })
    }

    /// The entry's integer parameters, and its loads of integers from the others, each with the step that
    /// reads it.
    fn arguments(&self, module: &Module) -> HashMap<Value, Step> {
        let step = |param: usize, offset: u64, value: Value| {
            let size = value.ty().int_bits().filter(|bits| matches!(bits, 8 | 16 | 32 | 64))? / 8;
            let is_inside = offset.checked_add(size.into())? <= self.kernel.spec.params[param].size;
            let (param, offset) = (param.try_into().ok()?, offset.try_into().ok()?);
            is_inside.then_some((value, Step::Argument { param, offset, size: size as u8 }))
        };
        let (mut found, mut aggregates) = (HashMap::new(), HashMap::new());
        let params = self.kernel.spec.params.iter().zip(self.kernel.values(self.entry));
        for (param, (spec, values)) in params.enumerate() {
            for (piece, value) in spec.pieces.iter().zip(values) {
                found.extend(step(param, piece.offset, value));
                aggregates.extend(
                    (spec.access.is_none() && value.ty().is_pointer()).then_some((value, param)),
                );
            }
        }
        let field = |load: Value| {
            let (base, offset) = module.split_address(load.operand(0));
            step(*aggregates.get(&base)?, offset?.try_into().ok()?, load)
        };
        found.extend(
            self.entry
                .instructions()
                .into_iter()
                .filter(|load| load.is(Opcode::LOAD))
                .filter_map(field),
        );
        found
    }
}
