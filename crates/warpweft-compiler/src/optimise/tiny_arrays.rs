//! Keeps a local array of a few elements in registers, even where an index is known only at run time.
//!
//! A load through such an index becomes a choice among all the elements that it could read, and a store
//! becomes a conditional update of each. That is exact for any layout, so it also frees an iterator whose
//! position shares a stack slot with its elements.

use super::Passes;
use super::local_arrays::{self, TO_REGISTERS, roots};
use crate::Error;
use crate::llvm::{Builder, Module, Opcode, Predicate, Value};

/// The most places that one access may choose among. Beyond that, local memory is cheaper.
const MOST_PLACES: usize = 8;
/// The greatest stride or offset, in bytes, for which places are looked for.
const FARTHEST: i64 = 1 << 12;

/// Returns whether anything changed.
pub(super) fn rewrite(passes: &Passes) -> Result<bool, Error> {
    let module = &passes.program.module;
    let arrays = local_arrays::find(module, passes.function);
    let reads_array = |load: &Value| {
        load.is(Opcode::LOAD) && roots(load.operand(0)).iter().any(|root| arrays.contains(root))
    };
    passes
        .function
        .instructions()
        .into_iter()
        .filter(reads_array)
        .for_each(|load| _ = load_before_choosing(load));
    let accesses = Vec::from_iter(
        arrays.into_iter().filter_map(|array| indexed_accesses(module, array)).flatten(),
    );
    accesses.iter().for_each(Access::expand);
    if !accesses.is_empty() {
        passes.run(&format!("dce,sroa,correlated-propagation,{TO_REGISTERS}"))?;
    }
    Ok(!accesses.is_empty())
}

/// LLVM makes one load of those that end two branches, through a phi of their addresses. This undoes that.
fn load_before_choosing(load: Value) -> Option<()> {
    let phi = Some(load.operand(0)).filter(|phi| phi.is(Opcode::PHI) && phi.users() == [load])?;
    let is_first =
        phi.block().instructions().into_iter().find(|first| !first.is(Opcode::PHI)) == Some(load);
    let is_plain = load.ordering().is_none() && !load.is_volatile();
    (is_first && is_plain && phi.incoming().iter().all(|(_, from)| from.successors().len() == 1))
        .then_some(())?;
    let value = Builder::before(phi).phi(load.ty());
    for (address, from) in phi.incoming() {
        value.add_incoming(Builder::before(from.terminator()).copy(load, &[address]), from);
    }
    load.replace(value);
    phi.erase();
    Some(())
}

/// A load or store at a constant offset into an array, plus a multiple of one index.
struct Access {
    instruction: Value,
    array: Value,
    /// What applies the index. That is read late, since it may be a load that is itself replaced.
    gep: Value,
    /// Each value of the index that stays within the array, with the offset that it gives.
    places: Vec<(i64, u64)>,
}

/// All the accesses to an array through a run-time index, unless something would keep it in memory anyway.
fn indexed_accesses(module: &Module, array: Value) -> Option<Vec<Access>> {
    let (mut found, mut pending) = (Vec::new(), vec![(array, 0, None)]);
    while let Some((pointer, offset, indexed)) = pending.pop() {
        for user in pointer.users() {
            let is_access = user.address_operand().is_some_and(|at| user.operand(at) == pointer);
            match indexed {
                _ if user.is(Opcode::GEP) => pending.push(stepped(module, user, offset, indexed)?),
                _ if user.is(Opcode::ADDRESS_SPACE_CAST) => pending.push((user, offset, indexed)),
                _ if !is_access && !is_copy_or_marker(user)
                    || is_access && user.operand(0) == pointer && user.is(Opcode::STORE) =>
                {
                    return None;
                }
                None => {}
                Some(gep) => found.push(Access::new(module, user, array, offset, gep)?),
            }
        }
    }
    Some(found)
}

/// Follows a `getelementptr`: its constant offset so far, and the one on the way that has an index.
fn stepped(
    module: &Module,
    gep: Value,
    offset: i64,
    indexed: Option<Value>,
) -> Option<(Value, i64, Option<Value>)> {
    match module.step(gep) {
        Some(step) => Some((gep, offset.checked_add(step)?, indexed)),
        None => (indexed.is_none() && gep.operands().len() == 2 && gep.ty().is_pointer())
            .then_some((gep, offset, Some(gep))),
    }
}

fn is_copy_or_marker(user: Value) -> bool {
    let name = user.callee_name().unwrap_or_default();
    name.starts_with("llvm.lifetime.")
        || name.starts_with("llvm.mem") && user.operand(2).is_constant()
}

impl Access {
    fn new(
        module: &Module,
        instruction: Value,
        array: Value,
        offset: i64,
        gep: Value,
    ) -> Option<Access> {
        let ty = match instruction.opcode()? {
            Opcode::LOAD => instruction.ty(),
            Opcode::STORE => instruction.operand(0).ty(),
            _ => return None,
        };
        (instruction.ordering().is_none() && !instruction.is_volatile()).then_some(())?;
        let (index, stride) =
            (gep.operand(1), i64::try_from(module.size_of(gep.stepped_type())).ok()?);
        let is_near = (1..=FARTHEST).contains(&stride) && (-FARTHEST..=FARTHEST).contains(&offset);
        (index.ty().int_bits()? >= 16 && is_near).then_some(())?;
        let last = module.size_of(array.allocated_type()).checked_sub(module.size_of(ty))? as i64;
        let least = if gep.only_steps_forward() { 0 } else { -last - offset.abs() };
        let places = (least..=last + offset.abs()).map(|index| (index, offset + index * stride));
        let places = places.filter(|(_, at)| {
            (0..=last).contains(at)
                && at % instruction.alignment().min(array.alignment()) as i64 == 0
        });
        let places = Vec::from_iter(places.map(|(index, at)| (index, at as u64)));
        // The optimiser drops the places that a check, an assumption or the end of a loop rules out.
        let is_limit = |test: Value| {
            let predicate = test.predicate_name();
            predicate == "ult" || index.is(Opcode::PHI) && matches!(predicate, "eq" | "ne")
        };
        let limit =
            |test: Value| test.operand(1).as_int().filter(|&limit| limit > 0 && is_limit(test));
        let limit =
            index.users().into_iter().filter(|test| test.is(Opcode::ICMP)).filter_map(limit).max();
        let likely =
            places.iter().filter(|(index, _)| limit.is_none_or(|limit| (0..limit).contains(index)));
        (!places.is_empty() && likely.count() <= MOST_PLACES && places.len() <= 8 * MOST_PLACES)
            .then_some(Access { instruction, array, gep, places })
    }

    fn expand(&self) {
        let (builder, is_load) =
            (Builder::before(self.instruction), self.instruction.is(Opcode::LOAD));
        let ty = if is_load { self.instruction.ty() } else { self.instruction.operand(0).ty() };
        let (actual, mut chosen) = (self.gep.operand(1), None);
        for &(index, offset) in self.places.iter().rev() {
            let (address, align) = (
                builder.offset(self.array, offset),
                1 << (offset | self.array.alignment()).trailing_zeros(),
            );
            let is_this =
                builder.compare(Predicate::EQUAL, actual, actual.ty().constant(index as u64));
            let old = builder.load(ty, address);
            old.set_alignment(align);
            match is_load {
                true => {
                    chosen = Some(chosen.map_or(old, |other| builder.select(is_this, old, other)))
                }
                false => {
                    _ = builder.store_aligned(
                        builder.select(is_this, self.instruction.operand(0), old),
                        address,
                        align,
                    )
                }
            }
        }
        self.instruction.replace(chosen.unwrap_or(self.instruction));
    }
}
