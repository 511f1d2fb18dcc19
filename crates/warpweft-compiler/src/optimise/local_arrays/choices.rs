//! Keeps a small local array in registers, even where an index is known only at run time.
//!
//! A load through such an index becomes a chain of selects among all the elements that it could read, and a
//! store becomes a conditional update of each. A copy, as in `swap` or `copy_within`, is first split into
//! words. That is exact for any layout, so it also frees an iterator whose position shares a stack slot with
//! its elements.

use super::accesses::{self, Access, Limits};
use crate::analysis::addresses::{Offset, roots};
use crate::analysis::loops::{self, Loop};
use crate::analysis::uniformity::seem_uniform;
use crate::llvm::{Builder, Opcode, Place, Predicate, Value};
use crate::optimise::Passes;

/// The most selects that may replace an average access to an array. Beyond that, local memory is cheaper.
const MAX_AVERAGE_SELECTS: u64 = 8;
/// The value that replaces [`MAX_AVERAGE_SELECTS`] if all threads use the same index, since their accesses to
/// local memory then coalesce.
const MAX_UNIFORM_SELECTS: u64 = 3;
/// The most offsets that any one access may select among.
pub(super) const MAX_OFFSETS: usize = 32;
/// The size in words of the largest array that may be the destination of a variable-length copy.
const MAX_WORDS: u64 = 128;
/// The assumed execution frequency of a loop's body, relative to the code around the loop.
const LOOP_WEIGHT: u64 = 8;

/// Replaces run-time indices into local arrays with selects, where that is cheaper. Returns whether anything changed.
pub(super) fn rewrite(passes: &Passes) -> bool {
    let (module, function) = (passes.module(), passes.function);
    let arrays = super::find(module, function);
    if arrays.is_empty() {
        return false;
    }
    let reads_array = |load: &Value| {
        load.is(Opcode::LOAD) && roots(load.operand(0)).iter().any(|root| arrays.contains(root))
    };
    let loads = Vec::from_iter(function.instructions().into_iter().filter(reads_array));
    let mut changes = loads.into_iter().filter_map(load_before_choosing).count();
    let (loops, mut limits) = (
        loops::find(function),
        Limits { module, dominators: loops::dominators(function), values: Default::default() },
    );
    let arrays = Vec::from_iter(
        arrays.into_iter().filter(|&array| is_worth_it(&mut limits, &loops, array).is_some()),
    );

    let indexed = |array| {
        Vec::from_iter(
            accesses::find(module, array).into_iter().flatten().filter(|access| !access.is_fixed()),
        )
    };
    for &array in &arrays {
        // A copy within one array is listed twice.
        while let Some(copy) =
            indexed(array).into_iter().find(|access| access.instruction.is_call())
        {
            split(&mut limits, array, &copy);
        }
    }
    let all = Vec::from_iter(
        arrays
            .iter()
            .flat_map(|&array| indexed(array).into_iter().map(move |access| (array, access))),
    );
    let places = Vec::from_iter(all.iter().map(|(array, access)| limits.places(*array, access)));
    // An index may be a load that is itself replaced, so none is removed until all are done.
    let results = Vec::from_iter(
        all.iter().zip(places).map(|((array, access), places)| expand(*array, access, &places)),
    );
    all.iter().zip(results).for_each(|((_, access), result)| access.instruction.replace(result));
    changes += arrays.len();
    changes > 0
}

/// Whether an array has run-time indices, all of which can be replaced at an acceptable cost.
fn is_worth_it(limits: &mut Limits, loops: &[Loop], array: Value) -> Option<()> {
    let module = limits.module;
    let all = accesses::find(module, array).filter(|all| !all.iter().all(Access::is_fixed))?;
    let (size, mut in_registers, mut in_memory) = (module.size_of(array.allocated_type()), 0, 0);
    for access in &all {
        let instruction = access.instruction;
        let depth = loops.iter().filter(|loop_| loop_.contains(instruction.block())).count().min(8);
        let words = match access.size(module) {
            _ if !instruction.is_call() => 1,
            Some(len) if access.is_fixed() => len.div_ceil(4),
            Some(len) => len / word(instruction),
            // A copy of variable length is expanded for each word of the destination, so its source must be
            // safe to read.
            None if source_is_local(instruction) => {
                Some(size / word(instruction)).filter(|&words| words <= MAX_WORDS)?
            }
            None => return None,
        };
        let mut places_of = |access: &Access| {
            if access.is_fixed() { 0 } else { limits.places(array, access).len() }
        };
        let target =
            all.iter().find(|other| other.instruction == instruction && other.operand == 0);
        let places = match target.filter(|_| access.operand != 0 && access.size(module).is_none()) {
            // Each word's source depends on both sides' places, unless those move together.
            Some(target) if target.offset.indices == access.offset.indices => 0,
            Some(target) => places_of(access) + places_of(target),
            None => places_of(access),
        };
        (places <= MAX_OFFSETS).then_some(())?;
        in_memory += words * LOOP_WEIGHT.pow(depth as u32);
        in_registers += words * LOOP_WEIGHT.pow(depth as u32) * places as u64;
    }
    let indices = all.iter().flat_map(|access| &access.offset.indices).map(|&(_, index)| index);
    let is_cheap = in_registers <= MAX_UNIFORM_SELECTS * in_memory
        || in_registers <= MAX_AVERAGE_SELECTS * in_memory
            && !seem_uniform(loops, &limits.dominators, &Vec::from_iter(indices));
    is_cheap.then_some(())
}

/// Whether a call is a `memset`, or a copy within one array.
fn source_is_local(copy: Value) -> bool {
    !copy.operand(1).ty().is_pointer() || roots(copy.operand(1)) == roots(copy.operand(0))
}

/// The word size in bytes that a copy can be split into.
fn word(copy: Value) -> u64 {
    let align = |index: usize| match copy.operand(index).ty().is_pointer() {
        true => copy.attribute_value(Place::Param(index), "align").unwrap_or(1),
        false => 4,
    };
    1 << crate::analysis::addresses::zero_bits(copy.operand(2))
        .min((align(0) | align(1) | 4).trailing_zeros())
}

/// Replaces a copy or a `memset` by loads and stores of words.
fn split(limits: &mut Limits, array: Value, access: &Access) {
    let (copy, module) = (access.instruction, limits.module);
    let (builder, word, [to, from, len]) =
        (Builder::before(copy), word(copy), [0, 1, 2].map(|index| copy.operand(index)));
    let (ty, int) = (module.context().int(8 * word as u32), module.context().int(32));
    let load = |address| {
        let value = builder.load(ty, address);
        value.set_alignment(word);
        value
    };
    let read = |at: Value| match from.ty().is_pointer() {
        true => load(builder.offset_by(from, at)),
        false => builder.mul(builder.resize(from, ty), ty.constant(0x0101_0101)),
    };
    let mut stores = Vec::new();
    if let Some(len) = len.as_int() {
        let offsets = (0..len as u64).step_by(word as usize).map(|at| int.constant(at));
        stores.extend(offsets.map(|at| (read(at), builder.offset_by(to, at))));
    } else {
        let sides = Vec::from_iter(
            accesses::find(module, array)
                .into_iter()
                .flatten()
                .filter(|side| side.instruction == copy),
        );
        let offset =
            |operand| sides.iter().find(|side| side.operand == operand).map(|side| &side.offset);
        let bytes = |offset: &Offset| offset.added_to(&builder, int.zero(), 1);
        let (size, target) =
            (module.size_of(array.allocated_type()), offset(0).expect("it writes this array"));
        // A copy over a constant distance reads each word from a constant offset.
        let distance = offset(1)
            .filter(|source| source.indices == target.indices)
            .map(|source| source.constant - target.constant);
        for at in (0..size - size % word).step_by(word as usize) {
            let (address, within) =
                (builder.offset(array, at), builder.sub(int.constant(at), bytes(target)));
            let is_written = builder.compare(Predicate::BELOW, within, builder.resize(len, int));
            let value = match (distance.map(|distance| at as i64 + distance), offset(1)) {
                (Some(source), _) if !(0..=(size - word) as i64).contains(&source) => continue,
                (Some(source), _) => load(builder.offset(array, source as u64)),
                // Where this is outside the array, the word is not written, and no choice reads it.
                (None, Some(source)) => {
                    load(builder.offset_by(array, builder.add(bytes(source), within)))
                }
                (None, None) => read(within),
            };
            stores.push((builder.select(is_written, value, load(address)), address));
        }
    }
    stores.into_iter().for_each(|(value, address)| _ = builder.store_aligned(value, address, word));
    copy.erase();
}

/// Expands a load or a store at each of its possible offsets, and returns the value of a load.
fn expand(array: Value, Access { instruction, offset, .. }: &Access, places: &[i64]) -> Value {
    let (builder, is_load) = (Builder::before(*instruction), instruction.is(Opcode::LOAD));
    let ty = if is_load { instruction.ty() } else { instruction.operand(0).ty() };
    let (stride, int) = (offset.stride(), ty.context().int(32));
    let index = Offset { constant: 0, ..offset.clone() }.added_to(&builder, int.zero(), stride);
    let mut chosen = None;
    for &at in places.iter().rev() {
        let (address, align) = (
            builder.offset(array, at as u64),
            1 << (at as u64 | array.alignment()).trailing_zeros(),
        );
        let is_this = builder.compare(
            Predicate::EQUAL,
            index,
            int.constant(((at - offset.constant) / stride) as u64),
        );
        let old = builder.load(ty, address);
        old.set_alignment(align);
        match is_load {
            true => chosen = Some(chosen.map_or(old, |other| builder.select(is_this, old, other))),
            false => {
                _ = builder.store_aligned(
                    builder.select(is_this, instruction.operand(0), old),
                    address,
                    align,
                )
            }
        }
    }
    if is_load { chosen.unwrap_or_else(|| ty.poison()) } else { *instruction }
}

/// Turns a load through a phi of addresses into a phi of loads. That undoes LLVM's sinking of the loads that
/// end two branches.
fn load_before_choosing(load: Value) -> Option<()> {
    let phi = Some(load.operand(0)).filter(|phi| phi.is(Opcode::PHI) && phi.users() == [load])?;
    let is_first = phi.past_phis() == load;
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
