//! Replaces the pointers that walk through one object by indices into it.
//!
//! A slice's iterator is a pair of pointers, which the range analysis cannot bound, narrowing cannot shorten,
//! and which keep a local array in memory. So a `phi` or a `select` of pointers with one base becomes one of
//! indices, and such pointers are compared and subtracted by their indices. Only `inbounds` steps, and short
//! steps to an address that is read, are followed, so no index wraps.

use std::collections::{HashMap, HashSet};

use super::Passes;
use crate::Error;
use crate::analysis::addresses::{Offset, origins};
use crate::analysis::graph::closure;
use crate::analysis::interval::Interval;
use crate::analysis::loops::reverse_postorder;
use crate::analysis::polynomial::gcd;
use crate::analysis::values::Values;
use crate::llvm::{Builder, Module, Opcode, Value};

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    rewrite_where(passes, |_| true)
}

/// Rewrites only the pointers whose base `is_wanted` accepts.
pub(super) fn rewrite_where(
    passes: &Passes,
    is_wanted: impl Fn(Value) -> bool,
) -> Result<(), Error> {
    let (module, blocks) = (passes.module(), reverse_postorder(passes.function));
    let instructions = Vec::from_iter(blocks.iter().flat_map(|block| block.instructions()));
    let choices = Vec::from_iter(instructions.iter().copied().filter(|&choice| is_choice(choice)));
    if choices.is_empty() || blocks.len() != passes.function.blocks().len() {
        return Ok(());
    }
    let is_short = |step: &&Value| !step.is_in_bounds() && is_short_and_read(module, **step);
    let steps = instructions.iter().filter(|step| step.is(Opcode::GEP));
    let short_steps = steps.filter(is_short).copied().collect();
    let (bases, units, made) = Default::default();
    let mut indices = Indices { module, bases, units, made, short_steps };
    indices.find_bases(&choices);
    let choices = Vec::from_iter(choices.into_iter().filter(|&choice| {
        indices.base(choice).is_some_and(|base| base != choice && is_wanted(base))
    }));
    let bases = Vec::from_iter(choices.iter().filter_map(|&choice| indices.base(choice)));
    let pair = |instruction: Value| {
        let pair = related(instruction)?;
        let base = indices.base(pair[0]).filter(|base| bases.contains(base))?;
        let is_order = instruction.predicate().is_some_and(|predicate| !predicate.is_equality());
        (indices.base(pair[1]) == Some(base) && (!is_order || indices.is_inside(base)))
            .then_some((instruction, pair))
    };
    let pairs = Vec::from_iter(instructions.into_iter().filter_map(pair));
    indices.find_units(&Vec::from_iter(
        choices.iter().copied().chain(pairs.iter().flat_map(|pair| pair.1)),
    ));

    let mut replacements = Vec::new();
    for (instruction, pair) in pairs {
        let (builder, [left, right]) =
            (Builder::before(instruction), pair.map(|pointer| indices.of(pointer)));
        replacements.push((
            instruction,
            match instruction.predicate().map(|predicate| predicate.unsigned().0) {
                Some(predicate) if predicate.is_equality() => {
                    builder.compare(predicate, left, right)
                }
                Some(predicate) => builder.compare(predicate.signed(), left, right),
                None => difference(
                    &builder,
                    [left, right],
                    indices.unit(pair[0]),
                    instruction.has_no_unsigned_wrap()
                        && indices.base(pair[0]).is_some_and(|base| indices.is_inside(base)),
                ),
            },
        ));
    }
    for &choice in &choices {
        let (index, builder) = (indices.of(choice), Builder::before(choice.past_phis()));
        let base = indices.base(choice).expect("it was chosen for its base");
        let address = builder.step(base, indices.unit(choice) as u64, index);
        (address.is_instruction() && indices.is_inside(base)).then(|| address.mark_in_bounds());
        replacements.push((choice, builder.cast_pointer(address, choice.ty())));
    }
    replacements.iter().for_each(|&(old, new)| old.replace_uses(new));
    replacements.iter().for_each(|(old, _)| old.erase());
    passes.tidy(replacements.len())
}

/// Whether a `getelementptr` on a phi or select has an offset too small to wrap, and its result is certain to
/// be loaded from in the same block.
fn is_short_and_read(module: &Module, step: Value) -> bool {
    let rest = step.onwards().skip(1);
    let mut certain = rest.take_while(|next| {
        next.callee().is_none_or(|callee| callee.is_function() && callee.is_marked("willreturn"))
    });
    let is_short = |&(scale, index): &(i64, Value)| {
        let bytes = Values::default().of(index, true) * Interval::only(scale.into());
        Interval::of_type(48, true).contains(bytes)
    };
    is_choice(step.operand(0))
        && certain.any(|load| load.is(Opcode::LOAD) && load.operand(0) == step)
        && Offset::of(module, step)
            .is_some_and(|offset| offset.constant == 0 && offset.indices.iter().all(is_short))
}

fn is_choice(value: Value) -> bool {
    value.ty().is_pointer() && (value.is(Opcode::PHI) || value.is(Opcode::SELECT))
}

/// The two pointers that an instruction compares or subtracts.
fn related(instruction: Value) -> Option<[Value; 2]> {
    let is_comparison = instruction.predicate().is_some_and(|predicate| !predicate.unsigned().1);
    (is_comparison || instruction.is(Opcode::SUB)).then_some(())?;
    let pointer = |index| match instruction.operand(index) {
        pointer if is_comparison => Some(pointer).filter(|pointer| pointer.ty().is_pointer()),
        address => (address.opcode()?.name()? == "ptrtoint" && address.ty().int_bits() == Some(64))
            .then(|| address.operand(0)),
    };
    Some([pointer(0)?, pointer(1)?])
}

/// Builds the distance in bytes between two indices. LLVM cancels a division by the unit only if it knows
/// that nothing wraps.
fn difference(builder: &Builder, [left, right]: [Value; 2], unit: i64, is_natural: bool) -> Value {
    let bytes = builder.mul(builder.sub(left, right), left.ty().constant(unit as u64));
    if bytes.is(Opcode::MUL) && bytes.is_instruction() {
        bytes.mark_no_signed_wrap();
        is_natural.then(|| bytes.mark_no_unsigned_wrap());
    }
    bytes
}

struct Indices<'a> {
    module: &'a Module,
    /// The base pointer of each phi or select. A phi or select whose operands have different bases is its own base.
    bases: HashMap<Value, Value>,
    /// The size in bytes of the unit that each base's indices count in.
    units: HashMap<Value, i64>,
    made: HashMap<Value, Value>,
    /// The short `getelementptr`s that have lost their `inbounds` flag, as happens when LLVM merges two of them.
    short_steps: HashSet<Value>,
}

impl Indices<'_> {
    /// Returns a pointer's offset from its pointer operand, if it is an address space cast or a
    /// `getelementptr` that cannot wrap.
    fn step(&self, pointer: Value) -> Option<Offset> {
        match pointer.opcode()? {
            Opcode::ADDRESS_SPACE_CAST => Some(Offset::default()),
            Opcode::GEP if pointer.is_in_bounds() || self.short_steps.contains(&pointer) => {
                Offset::of(self.module, pointer)
            }
            _ => None,
        }
    }

    /// Returns a pointer's base, or `None` if the fixed-point iteration has not yet given it a base.
    fn base(&self, pointer: Value) -> Option<Value> {
        match self.step(pointer) {
            Some(_) => self.base(pointer.operand(0)),
            None if is_choice(pointer) => self.bases.get(&pointer).copied(),
            None => Some(pointer),
        }
    }

    /// Whether a base is known to be within its object, which only `inbounds` steps show. Any other base may
    /// have wrapped round the address space, so its pointers need not be ordered like their indices.
    fn is_inside(&self, base: Value) -> bool {
        !self.short_steps.iter().any(|&step| self.base(step) == Some(base))
    }

    fn find_bases(&mut self, choices: &[Value]) {
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for &choice in choices {
                let bases = Vec::from_iter(
                    origins(choice).into_iter().filter_map(|origin| self.base(origin)),
                );
                // A base that is carried round a loop is a different value in each iteration.
                let is_common = |base: &Value| {
                    bases.iter().all(|other| other == base)
                        && self.bases.get(&choice) != Some(&choice)
                };
                let base = bases.first().map(|base| if is_common(base) { *base } else { choice });
                has_changed |=
                    base.is_some_and(|base| self.bases.insert(choice, base) != Some(base));
            }
        }
    }

    fn find_units(&mut self, pointers: &[Value]) {
        let follow = |pointer| {
            if self.base(pointer) == Some(pointer) { Vec::new() } else { origins(pointer) }
        };
        for pointer in closure(pointers, follow) {
            if let Some((base, step)) = self.base(pointer).zip(self.step(pointer)) {
                let unit = self.units.entry(base).or_default();
                *unit = gcd((*unit).into(), step.unit().into()) as i64;
            }
        }
    }

    fn unit(&self, pointer: Value) -> i64 {
        self.base(pointer).and_then(|base| self.units.get(&base)).map_or(1, |&unit| unit.max(1))
    }

    /// Builds a pointer's index, which is its distance from its base in that base's units.
    fn of(&mut self, pointer: Value) -> Value {
        let long = self.module.context().int(64);
        if let Some(&index) = self.made.get(&pointer) {
            return index;
        } else if self.base(pointer) == Some(pointer) {
            return long.zero();
        }
        let index = match self.step(pointer) {
            Some(step) if !pointer.is_instruction() => long.constant(
                (self.of(pointer.operand(0)).as_int().unwrap_or_default()
                    + step.constant / self.unit(pointer)) as u64,
            ),
            Some(step) => {
                let start = self.of(pointer.operand(0));
                // The recursion on that operand may have gone round a loop, and built this pointer's index
                // already.
                let made = self.made.get(&pointer).copied();
                made.unwrap_or_else(|| {
                    step.added_to(&Builder::before(pointer), start, self.unit(pointer))
                })
            }
            None if pointer.is(Opcode::SELECT) => {
                let [then, otherwise] = [1, 2].map(|arm| self.of(pointer.operand(arm)));
                let made = self.made.get(&pointer).copied();
                made.unwrap_or_else(|| {
                    Builder::before(pointer).select(pointer.operand(0), then, otherwise)
                })
            }
            None => {
                let phi = Builder::before(pointer).phi(long);
                self.made.insert(pointer, phi);
                pointer
                    .incoming()
                    .into_iter()
                    .for_each(|(origin, from)| phi.add_incoming(self.of(origin), from));
                phi
            }
        };
        self.made.insert(pointer, index);
        index
    }
}
