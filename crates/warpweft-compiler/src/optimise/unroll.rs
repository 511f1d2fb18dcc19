//! Unrolls loops so that several loads are in flight at once, and so that less time goes on counting.
//!
//! LLVM unrolls only once it has a trip count, which for a stride takes a division. Here a copy of
//! the loop goes in front of it, and runs several iterations at a time for as long as a comparison
//! shows that they all remain. Where iterations read [neighbouring elements](super::streams) that are
//! aligned, another copy goes first, whose accesses become wide ones.

use std::collections::HashMap;

use super::copies::forget_scopes;
use super::growth::Growth;
use super::speculate::Speculation;
use super::streams::{self, Stream};
use super::{Passes, repeat};
use crate::Error;
use crate::analysis::checks::{Check, may_diverge};
use crate::analysis::graph::closure;
use crate::analysis::induction::{Induction, Test};
use crate::analysis::loops::Loop;
use crate::llvm::{AddressSpace, Block, Builder, Copies, Module, Opcode, Value};

/// The most instructions in an unrolled body, and the most iterations.
const BUDGET: usize = 256;
const MOST: u64 = 8;
/// The most for a loop within another, which is more often short.
const MOST_NESTED: u64 = 4;
/// The most instructions in a body that gets a tier of three.
const LARGEST_WINDOW: usize = 32;
const MOST_REPEATS: u64 = 4;
/// The most instructions in a body that is worth running twice for nothing.
const LARGEST_REPEATED: usize = 40;

/// The most bytes of loaded values in flight, which bounds the registers that they take.
const IN_FLIGHT: u64 = 128;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let loops = passes.loops()?;
    let module = &passes.device.module;
    let repeats = |outer: &Loop| {
        let induction = Induction::new(module, outer);
        !induction.is_some_and(|induction| {
            induction.test().is_some_and(|test| usually_runs_once(&induction, &test))
        })
    };
    let most = |of: &Loop| {
        let is_nested = loops
            .iter()
            .any(|outer| outer.header != of.header && outer.contains(of.header) && repeats(outer));
        if is_nested { MOST_NESTED } else { MOST }
    };
    let innermost = loops.iter().filter(|of| of.is_innermost && !of.has_hint());
    let innermost = Vec::from_iter(innermost.map(|of| (of, most(of))));
    passes.tidy(innermost.into_iter().filter_map(|(of, most)| unroll(module, of, most)).count())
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

fn unroll(module: &Module, of: &Loop, most: u64) -> Option<()> {
    let induction = Induction::new(module, of)?;
    let test = induction.test()?;
    let is_opaque = |instruction: Value| {
        let is_call = |callee: Value| {
            !(callee.is_assembly() || callee.is_function() && callee.is_intrinsic())
        };
        !may_diverge(instruction) || instruction.callee().is_some_and(is_call)
    };
    if of.instructions().any(is_opaque) || usually_runs_once(&induction, &test) {
        return None;
    }
    let loads = of.instructions().filter(|&it| it.is(Opcode::LOAD) && is_plain_global(it));
    let loaded: u64 = loads.map(|load| module.size_of(load.ty()).max(4)).sum();
    let tests = Vec::from_iter(induction.tests());
    let leaves_early = |&block: &Block| {
        of.leaves_from(block)
            && Check::ending(block).is_none()
            && tests.iter().all(|test| test.block != block)
    };
    // LLVM unrolls plain arithmetic itself, unless the loop has a second way out. Loads cannot overlap
    // past such an exit, so all that is saved then is the counting.
    let (size, leaves_early) = (of.instructions().count(), of.blocks.iter().any(leaves_early));
    let count = match leaves_early {
        true => (BUDGET / 2 / size) as u64,
        false => ((BUDGET / size) as u64).min(IN_FLIGHT.checked_div(loaded)?),
    };
    let count = count.min(most);
    let count = 1 << count.checked_ilog2().filter(|&bits| bits > 0)?;

    forget_scopes(of);
    // Threads whose counts differ would each leave at another tier, and their warp would run them all.
    if repeat::is_ragged(test.counter.start, test.bound) {
        return (size <= LARGEST_REPEATED && repeat::is_possible(&induction))
            .then(|| repeat::rewrite(&induction, count.min(MOST_REPEATS)))?;
    }
    let streams = if leaves_early { Vec::new() } else { streams::find(&induction, count) };
    if !streams.is_empty() {
        precede(&induction, count, &streams, true)?;
    }
    let count = if streams.is_empty() { count } else { count.min(MOST_NESTED) };
    precede(&induction, count, &[], true)?;
    // What is left is less than one turn of that loop. Its loads overlap too if it runs in halves. Windows of three
    // are so common that a short loop has a tier for them.
    let halves = (1..count.ilog2()).rev().map(|half| 1 << half);
    let tiers = (count == MOST_NESTED && most == count && size <= LARGEST_WINDOW)
        .then_some(3)
        .into_iter()
        .chain(halves);
    for tier in tiers.filter(|_| !leaves_early && test.counter.step.is_constant()) {
        precede(&induction, tier, &[], false)?;
    }
    of.hint("disable", None);
    Some(())
}

/// Whether an instruction is a load or store of global memory that is neither atomic nor volatile.
pub(super) fn is_plain_global(access: Value) -> bool {
    let address = access.address_operand().map(|index| access.operand(index));
    address.is_some_and(|it| it.ty().address_space() == AddressSpace::GLOBAL)
        && access.ordering().is_none()
        && !access.is_volatile()
}

/// Puts `count` iterations in front of the loop, which is left the rest. They run if that many remain, and
/// again for as long as that holds if they are to `repeat`.
fn precede(induction: &Induction, count: u64, streams: &[Stream], repeat: bool) -> Option<()> {
    let Induction { of, preheader, latch, .. } = *induction;
    let ((phis, starts, nexts), tests) = (induction.carried()?, Vec::from_iter(induction.tests()));
    // Where the latch only counts, one test shows both that the loop goes on and that a whole turn remains.
    let tests_once =
        repeat && only_counts(induction) && tests.iter().all(|test| test.block == latch);

    let (front, header) = (preheader.split_front(), preheader.insert_before());
    let (builder, always) = (Builder::at_end(front), induction.module.context().int(1).all_ones());
    let are_aligned = streams
        .iter()
        .fold(always, |all, stream| builder.and_then(all, stream.is_aligned(&builder)));
    // Where an access jumps by a run-time stride, or through shared memory, each copy adds that to the address of
    // the one before.
    let jump = |access: Value| {
        let is_plain = of.dominates(access.block(), latch) && access.ordering().is_none();
        let address = access.operand(access.address_operand().filter(|_| is_plain)?);
        let growth = Growth::of_access(induction, access)?;
        let stride = match growth.as_constant() {
            Some(bytes) if address.ty().address_space() == AddressSpace::SHARED => {
                induction.module.context().int(64).constant(bytes as u64)
            }
            _ => growth.at_run_time(&builder).filter(|_| is_plain_global(access))?,
        };
        Some((access, stride))
    };
    let jumps = Vec::from_iter(of.instructions().filter_map(jump));
    // Whether the tests of so many iterations go on, from one whose phis have these values.
    let go_on = |builder: &Builder, values: &[Value], count: u64| {
        let value = |phi| values[phis.iter().position(|&own| own == phi).expect("it is carried")];
        let each = tests.iter().map(|test| test.goes_on(builder, value(test.counter.phi), count));
        each.reduce(|all, one| builder.and_then(all, one)).expect("the loop has a test")
    };
    let may_run = |builder: &Builder, values: &[Value]| {
        builder.and_then(are_aligned, go_on(builder, values, count - 1))
    };
    match tests_once {
        true => builder.branch(may_run(&builder, &starts), header, preheader),
        false => builder.jump(header),
    }
    let builder = Builder::at_end(header);
    let carried: Vec<_> = phis.iter().map(|phi| builder.phi(phi.ty())).collect();
    let left: Vec<_> =
        phis.iter().map(|phi| Builder::before(preheader.terminator()).phi(phi.ty())).collect();
    for (((phi, new), left), start) in phis.iter().zip(&carried).zip(&left).zip(starts) {
        new.add_incoming(start, front);
        if tests_once {
            left.add_incoming(start, front)
        } else {
            left.add_incoming(*new, header)
        }
        phi.set_operand(phi.incoming().iter().position(|&(_, from)| from == preheader)?, *left);
    }
    let known: HashMap<_, _> =
        phis.iter().copied().zip(carried.iter().copied().map(Some)).collect();
    let mut early = Speculation {
        builder: &builder,
        known,
        is_ready: &|it| of.is_invariant(it),
        load: &|_, _| None,
    };
    let first = |stream: &Stream| early.of(stream.access.operand(stream.access.address_operand()?));
    let firsts: Vec<_> = streams.iter().map(first).collect();

    let (mut values, mut last) = (carried.clone(), None::<(Value, _)>);
    let mut bodies: Vec<Copies> = Vec::new();
    for iteration in 0..count {
        let mut body = Copies::default();
        phis.iter().zip(&values).for_each(|(&phi, &value)| body.substitute(phi, value));
        for (condition, goes_on) in
            tests.iter().map(|test| test.condition).filter(|_| iteration + 1 < count)
        {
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
        for &(access, stride) in &jumps {
            let Some(before) = bodies.last() else { break };
            let (index, copy) = (access.address_operand()?, body.of(access));
            copy.set_operand(
                index,
                Builder::before(copy).offset_by(before.of(access).operand(index), stride),
            );
        }
        match last {
            None if tests_once => builder.jump(body.block(of.header)),
            None => builder.branch(may_run(&builder, &carried), body.block(of.header), preheader),
            Some((branch, own_header)) => branch.retarget(own_header, body.block(of.header)),
        }
        values = nexts.iter().map(|&next| body.of(next)).collect();
        last = Some((body.block(latch).terminator(), body.block(of.header)));
        bodies.push(body);
    }
    load_together(induction, &bodies);
    let (branch, own_header) = last?;
    let (next, next_phis) =
        if repeat && !tests_once { (header, &carried) } else { (preheader, &left) };
    branch.retarget(own_header, next);
    branch.set_loop_property("llvm.loop.unroll.disable", None);
    next_phis.iter().zip(&values).for_each(|(phi, &value)| phi.add_incoming(value, branch.block()));
    if tests_once {
        let (rest, body) = (branch.block(), bodies.last()?);
        let latest = Vec::from_iter(phis.iter().map(|&phi| body.of(phi)));
        let turn = rest.split_front();
        let builder = Builder::at_end(turn);
        builder.branch(go_on(&builder, &latest, count), header, rest);
        turn.terminator().set_loop_property("llvm.loop.unroll.disable", None);
        carried.iter().zip(&values).for_each(|(phi, &value)| phi.add_incoming(value, turn));
    }
    Some(())
}

/// Whether the latch tests nothing but counters.
fn only_counts(induction: &Induction) -> bool {
    induction.exits().next().is_some_and(|(block, parts)| {
        block == induction.latch
            && parts.into_iter().all(|part| induction.test_in(block, part).is_some())
    })
}

/// Moves the loads that every copy of a body makes to the first, since ptxas moves none past a branch. That takes
/// a loop whose copies all run once the first does, and which does not write what is loaded.
fn load_together(induction: &Induction, bodies: &[Copies]) {
    let Induction { of, latch, .. } = *induction;
    let leaves_early = of.blocks.iter().any(|&block| block != latch && of.leaves_from(block));
    if of.blocks.len() == 1 || leaves_early || !only_counts(induction) {
        return;
    }
    let writes_nothing = repeat::is_possible(induction);
    let first = bodies[0].block(of.header);
    let copies = bodies.iter().flat_map(|body| of.blocks.iter().map(|&block| body.block(block)));
    let later: Vec<_> = copies.filter(|&block| block != first).collect();
    let mut early = Speculation {
        builder: &Builder::before(first.terminator()),
        known: HashMap::new(),
        is_ready: &|it| !later.contains(&it.block()),
        load: &|_, _| None,
    };
    let can_move = |&load: &Value| {
        load.is(Opcode::LOAD)
            && is_plain_global(load)
            && of.dominates(load.block(), latch)
            && (writes_nothing || load.has_metadata("invariant.load"))
    };
    let loads = Vec::from_iter(of.instructions().filter(can_move));
    let copies = bodies.iter().flat_map(|body| loads.iter().map(|&load| body.of(load)));
    for load in copies.filter(|load| load.block() != first) {
        if let Some(address) = early.of(load.operand(0)) {
            load.set_operand(0, address);
            load.move_before(first.terminator());
        }
    }
}
