//! A kernel's fast entry: a copy that is specialised for the usual launches.
//!
//! Most indices are made of a thread's index in the grid, the kernel's integer arguments and loop counters.
//! The [range analysis](crate::analysis::ranges) turns what the compiler wants of such an index, that it
//! passes its check and fits 32 bits, into preconditions on the arguments and the grid. The runtime tests
//! them once for each launch, and an export's [header or general entry](join) does. If one fails, the general
//! entry runs, and panics where it would have.
//!
//! Where a precondition may be stronger than its check, the kernel also gets a [checked entry](checked).

mod checked;
mod join;
mod launches;
mod narrow;
mod prepare;
mod specialise;
mod steps;
mod worth;

use std::collections::HashMap;

use warpweft_image::Step;

pub(super) use self::checked::empty_checked_entries;
pub(super) use self::join::join;
pub(super) use self::launches::name as input_name;
pub(super) use self::specialise::{inline_bodies, specialise};
pub(super) use self::worth::not_worthwhile;
use super::{Passes, TIDY};
use crate::Error;
use crate::analysis::checks::{Check, conjuncts};
use crate::analysis::launch;
use crate::analysis::loops::reverse_postorder;
use crate::analysis::polynomial::Atom;
use crate::analysis::ranges::{Condition, Conditions, Input, Ranges, Region};
use crate::llvm::{Builder, Module, Value};
use crate::model::{Assumptions, Kernel};

/// The preconditions that a fast entry has gathered so far.
pub(super) struct Preconditions<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) entry: Value,
    conditions: Conditions,
    /// The entry's pointers that it assumes to be aligned for wide accesses.
    pub(super) aligned: Vec<Value>,
}

impl<'a> Preconditions<'a> {
    pub(super) fn new(kernel: &'a Kernel, entry: Value) -> Self {
        let mut conditions = Conditions::default();
        conditions.is_cautious = kernel.keeps_checks;
        Preconditions { kernel, entry, conditions, aligned: Vec::new() }
    }

    /// Removes the checks, and the parts of checks, that preconditions can replace.
    pub(super) fn replace_checks(&mut self, passes: &Passes) -> Result<(), Error> {
        let (loops, arguments) = (passes.loops()?, self.arguments(passes.module()));
        let region = Region::Launch { arguments: &arguments, assumes_checks: false };
        let mut ranges = Ranges::new(self.entry, &loops, region, &mut self.conditions);
        let mut remaining = Vec::new();
        for check in reverse_postorder(self.entry).into_iter().filter_map(Check::ending) {
            let (mut parts, block) =
                (conjuncts(check.condition, check.passes), check.branch.block());
            let count = parts.len();
            parts.retain(|&(part, wanted)| !ranges.require(part, wanted, block));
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

    pub(super) fn narrow_indices(&mut self, passes: &Passes) -> Result<(), Error> {
        let (loops, module) = (passes.loops()?, passes.module());
        prepare::rewrite(module, self.entry);
        let arguments = self.arguments(module);
        let (bounded, region) = (
            self.bounded_addresses(module),
            Region::Launch { arguments: &arguments, assumes_checks: true },
        );
        let mut ranges = Ranges::new(self.entry, &loops, region, &mut self.conditions);
        let narrowed = narrow::rewrite(
            passes,
            &mut ranges,
            &loops,
            &Vec::from_iter(bounded.iter().map(|(address, _)| *address)),
        );
        for (_, need) in bounded.into_iter().filter(|(address, _)| narrowed.contains(address)) {
            self.conditions.add(Condition::not_negative(need));
        }
        passes.run(&format!("{TIDY},loop-mssa(licm)"))
    }

    pub(super) fn finish(self) -> Assumptions {
        let params = self.kernel.spec.params.iter().zip(self.kernel.values(self.entry));
        let is_eligible =
            |(index, (param, values)): (usize, (&warpweft_image::Param, Vec<Value>))| {
                (param.access.is_some() && !self.aligned.contains(values.first()?)).then_some(index)
            };
        let conditions = self.conditions.pruned();
        let (uniforms, name) = (&conditions.uniforms, |input| launches::name(self.kernel, input));
        let preconditions = conditions.all().iter().map(|condition| {
            (
                steps::requiring(uniforms, std::slice::from_ref(condition)),
                condition.describe(uniforms, &name),
            )
        });
        Assumptions {
            symbol: self.kernel.spec.symbol.clone(),
            unaligned: params.enumerate().filter_map(is_eligible).collect(),
            preconditions: preconditions.collect(),
        }
    }

    /// The entry's integer arguments, each with its atom.
    fn arguments(&mut self, module: &Module) -> HashMap<Value, Atom> {
        let found = launch::arguments(self.kernel, module, self.entry);
        let atom = |(value, step)| {
            let Step::Argument { param, offset, size } = step else { return None };
            let atom = self.argument(param.into(), offset.into(), size)?;
            if launches::is_used_as_size(value) {
                self.conditions.add(Condition::not_negative(atom.into()));
            }
            Some((value, atom))
        };
        found.into_iter().filter_map(atom).collect()
    }

    /// The atom for an integer among the arguments.
    fn argument(&mut self, param: usize, offset: u64, size: u8) -> Option<Atom> {
        let step = launch::argument(self.kernel, param, offset, size)?;
        let interval = launches::interval(self.kernel, param, offset, size);
        Some(self.conditions.uniforms.input(Input::Launch(step), interval))
    }
}
