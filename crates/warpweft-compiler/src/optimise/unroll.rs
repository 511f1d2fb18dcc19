//! Unrolls loops so that several loads are in flight at once, and so that less time goes on counting.
//!
//! LLVM unrolls only once it has a trip count, which for a stride takes a division. Here a copy of
//! the loop goes in front of it, and runs several iterations at a time for as long as a comparison
//! shows that they all remain. Where iterations read neighbouring elements, another copy goes first,
//! for as long as those are aligned too, and its accesses become wide ones.

use std::collections::HashMap;

use super::checks::{Check, is_convergent};
use super::induction::{Induction, Test};
use super::loops::Loop;
use super::speculate::Speculation;
use super::{Passes, repeat, widen};
use crate::Error;
use crate::graph::closure;
use crate::llvm::{AddressSpace, Builder, Copies, Module, Opcode, Value};

/// The most instructions in an unrolled body, and the most iterations.
const BUDGET: usize = 192;
const MOST: u64 = 8;
const MOST_REPEATS: u64 = 4;

/// The most instructions that a loop with a constant count may become, to have no counter at all.
const WHOLE_BUDGET: u64 = 512;

/// The most bytes of loaded values in flight, which bounds the registers that they take.
const IN_FLIGHT: u64 = 64;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let loops = passes.loops()?;
    let innermost = loops.iter().filter(|it| it.is_innermost && !it.has_hint());
    passes.tidy(innermost.filter_map(|it| unroll(&passes.program.module, it)).count())
}

/// Whether a loop is a walk over an `Out`. Grids usually cover those, so each thread goes round once,
/// and preparing for more would only cost it time and registers.
pub(super) fn usually_runs_once(induction: &Induction, test: &Test) -> bool {
    let is_grid_size =
        |value: &Value| value.callee_name().is_some_and(|name| name.contains(".sreg.nctaid."));
    let is_exclusive = |address: Value| {
        let (base, function) =
            (induction.module.split_address(address).0, induction.latch.function());
        function
            .params()
            .iter()
            .position(|&param| param == base)
            .is_some_and(|index| function.param_has(index, "noalias"))
    };
    let writes_out =
        induction.of.instructions().any(|it| it.is(Opcode::STORE) && is_exclusive(it.operand(1)));
    writes_out && sources(test.counter.step).iter().any(is_grid_size)
}

/// A value, and those that it is computed from.
pub(super) fn sources(value: Value) -> Vec<Value> {
    closure(&[value], |value| if value.is_instruction() { value.operands() } else { Vec::new() })
}

fn unroll(module: &Module, of: &Loop) -> Option<()> {
    let induction = Induction::new(module, of)?;
    let test = induction.test()?;
    let is_opaque = |it: Value| {
        is_convergent(it)
            || it.callee().is_some_and(|callee| !callee.is_function() || !callee.is_intrinsic())
    };
    if of.instructions().any(is_opaque) || usually_runs_once(&induction, &test) {
        return None;
    }
    let loads = of.instructions().filter(|&it| it.is(Opcode::LOAD) && is_plain_global(it));
    let loaded: u64 = loads.map(|load| module.size_of(load.ty()).max(4)).sum();
    let leaves_early = |&block: &_| {
        block != test.block
            && Check::ending(block).is_none()
            && !block.successors().iter().all(|&it| of.contains(it))
    };
    // LLVM unrolls plain arithmetic itself, unless the loop has a second way out. Loads cannot overlap
    // past such an exit, so all that is saved then is the counting.
    let (size, leaves_early) = (of.instructions().count(), of.blocks.iter().any(leaves_early));
    if !leaves_early && induction.trips().is_some_and(|trips| trips <= WHOLE_BUDGET / size as u64) {
        of.hint("full", None);
        return None;
    }
    let count = match leaves_early {
        true => (BUDGET / 2 / size) as u64,
        false => ((BUDGET / size) as u64).min(IN_FLIGHT.checked_div(loaded)?),
    };
    let count = count.min(MOST);
    let count = 1 << count.checked_ilog2().filter(|&bits| bits > 0)?;

    forget_scopes(of);
    if repeat::is_ragged(test.counter.start, test.bound) && repeat::is_possible(&induction) {
        return repeat::rewrite(&induction, count.min(MOST_REPEATS));
    }
    let streams = if leaves_early { Vec::new() } else { streams(&induction, count) };
    if !streams.is_empty() {
        precede(&induction, test, count, &streams)?;
    }
    precede(
        &induction,
        induction.test()?,
        if streams.is_empty() { count } else { (count / 2).max(2) },
        &[],
    )?;
    of.hint("disable", None);
    Some(())
}

/// The references that an inlined function took are apart only within that call. Copies of a loop's
/// body would claim that they are apart from the next iteration's too.
fn forget_scopes(of: &Loop) {
    let opens_scope =
        |it: Value| it.callee_name().as_deref() == Some("llvm.experimental.noalias.scope.decl");
    if of.instructions().any(opens_scope) {
        for instruction in of.instructions() {
            instruction.remove_metadata("alias.scope");
            instruction.remove_metadata("noalias");
        }
    }
}

/// Whether an instruction is a load or store of global memory that is neither atomic nor volatile.
pub(super) fn is_plain_global(access: Value) -> bool {
    let address = access.address_operand().map(|index| access.operand(index));
    address.is_some_and(|it| it.ty().address_space() == AddressSpace::GLOBAL)
        && access.ordering().is_none()
        && !access.is_volatile()
}

/// An access that every iteration makes, each just after the last one's.
struct Stream {
    access: Value,
    size: u64,
    /// How many bytes one wide access will cover.
    width: u64,
}

/// The streams that start where all threads are likely to agree on the alignment: not at an address
/// that was loaded.
fn streams(induction: &Induction, count: u64) -> Vec<Stream> {
    let Induction { module, of, latch, .. } = *induction;
    let stream = |access: Value| {
        let address = access.operand(access.address_operand()?);
        let size = module.size_of(if access.is(Opcode::LOAD) {
            access.ty()
        } else {
            access.operand(0).ty()
        });
        let width = widen::WIDEST.min(size * count);
        let is_narrow = size.is_power_of_two() && size < width && access.alignment() < width;
        let follows_data =
            sources(address).iter().any(|it| it.is(Opcode::LOAD) && is_plain_global(*it));
        (is_narrow && !follows_data && stride(induction, address)? == size as i64)
            .then_some(Stream { access, size, width })
    };
    of.instructions()
        .filter(|&it| is_plain_global(it) && of.dominates(it.block(), latch))
        .filter_map(stream)
        .collect()
}

/// Exactly how much a 64-bit value or an address grows in each iteration.
fn stride(induction: &Induction, value: Value) -> Option<i64> {
    if induction.of.is_invariant(value) {
        return Some(0);
    }
    let of = |index| stride(induction, value.operand(index));
    match value.opcode()? {
        _ if value.is_sum() => of(0)?.checked_add(of(1)?),
        Opcode::PHI => induction.counter(value)?.step.as_int(),
        Opcode::SHL => {
            of(0)?.checked_mul(2i64.checked_pow(value.operand(1).as_int()?.try_into().ok()?)?)
        }
        Opcode::MUL => of(0)?.checked_mul(value.operand(1).as_int()?),
        Opcode::GEP
            if value.operands().len() == 2 && value.operand(1).ty().int_bits() == Some(64) =>
        {
            of(0)?.checked_add(
                of(1)?.checked_mul(induction.module.size_of(value.stepped_type()) as i64)?,
            )
        }
        _ => None,
    }
}

/// Puts a loop of `count` iterations at a time in front of the loop, which is left the rest.
fn precede(induction: &Induction, test: Test, count: u64, streams: &[Stream]) -> Option<()> {
    let Induction { of, preheader, latch, .. } = *induction;
    let (phis, starts, nexts) = induction.carried()?;

    let (front, header) = (preheader.split_front(), preheader.insert_before());
    Builder::at_end(front).jump(header);
    let builder = Builder::at_end(header);
    let carried: Vec<_> = phis.iter().map(|phi| builder.phi(phi.ty())).collect();
    for ((phi, new), start) in phis.iter().zip(&carried).zip(starts) {
        new.add_incoming(start, front);
        phi.set_operand(phi.incoming().iter().position(|&(_, from)| from == preheader)?, *new);
    }
    let known: HashMap<_, _> =
        phis.iter().copied().zip(carried.iter().copied().map(Some)).collect();
    let mut may_run = test.goes_on(&builder, known[&test.counter.phi]?, count - 1);
    let mut early = Speculation {
        builder: &builder,
        known,
        is_ready: &|it| of.is_invariant(it),
        load: &|_, _| None,
    };
    let first = |stream: &Stream| early.of(stream.access.operand(stream.access.address_operand()?));
    let firsts: Vec<_> = streams.iter().map(first).collect();
    for (stream, first) in
        streams.iter().zip(&firsts).filter_map(|(stream, first)| Some((stream, (*first)?)))
    {
        may_run =
            builder.and_then(may_run, builder.freeze(builder.is_aligned(first, stream.width)));
    }

    let (mut values, mut last) = (carried.clone(), None::<(Value, _)>);
    let mut bodies = Vec::new();
    for iteration in 0..count {
        let mut body = Copies::default();
        phis.iter().zip(&values).for_each(|(&phi, &value)| body.substitute(phi, value));
        if iteration + 1 < count {
            let (condition, goes_on) = test.condition;
            body.substitute(condition, condition.ty().constant(goes_on.into()));
        }
        body.copy(&of.blocks, preheader);
        for (stream, first) in
            streams.iter().zip(&firsts).filter_map(|(stream, first)| Some((stream, (*first)?)))
        {
            let (access, offset) = (body.of(stream.access), iteration * stream.size);
            access.set_operand(
                access.address_operand()?,
                Builder::before(access).offset(first, offset),
            );
            access.set_alignment(1 << (offset | stream.width).trailing_zeros());
        }
        match last {
            None => builder.branch(may_run, body.block(of.header), preheader),
            Some((branch, own_header)) => branch.retarget(own_header, body.block(of.header)),
        }
        values = nexts.iter().map(|&next| body.of(next)).collect();
        last = Some((body.block(latch).terminator(), body.block(of.header)));
        bodies.push(body);
    }
    load_together(induction, test, &bodies);
    let (branch, own_header) = last?;
    branch.retarget(own_header, header);
    branch.set_loop_property("llvm.loop.unroll.disable", None);
    carried.iter().zip(values).for_each(|(phi, value)| phi.add_incoming(value, branch.block()));
    Some(())
}

/// Moves the loads that start each copy of a body to the first, since ptxas moves none past a branch.
/// That takes a loop which writes nothing, and whose copies all run once the first does.
fn load_together(induction: &Induction, test: Test, bodies: &[Copies]) {
    let of = induction.of;
    let has_checks = of.blocks.iter().any(|&block| Check::ending(block).is_some());
    let only_counts =
        induction.latch.terminator().as_branch().is_some_and(|it| it.0 == test.condition.0);
    if of.blocks.len() == 1 || has_checks || !only_counts || !repeat::is_possible(induction) {
        return;
    }
    let first = bodies[0].block(of.header);
    let copies = bodies.iter().flat_map(|body| of.blocks.iter().map(|&block| body.block(block)));
    let later: Vec<_> = copies.filter(|&block| block != first).collect();
    let mut early = Speculation {
        builder: &Builder::before(first.terminator()),
        known: HashMap::new(),
        is_ready: &|it| !later.contains(&it.block()),
        load: &|_, _| None,
    };
    let loads = of
        .header
        .instructions()
        .into_iter()
        .filter(|&it| it.is(Opcode::LOAD) && is_plain_global(it));
    for load in loads.flat_map(|load| bodies[1..].iter().map(move |body| body.of(load))) {
        if let Some(address) = early.of(load.operand(0)) {
            load.set_operand(0, address);
            load.move_before(first.terminator());
        }
    }
}
