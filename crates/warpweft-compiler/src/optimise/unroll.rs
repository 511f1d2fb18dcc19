//! Unrolls loops so that several loads are in flight at once, and so that less time goes on counting.
//!
//! LLVM unrolls only once it has a trip count, which for a stride takes a division. Here a copy of
//! the loop goes in front of it, and runs several iterations at a time for as long as a comparison
//! shows that they all remain. Where iterations read [neighbouring elements](super::streams) that are
//! aligned, another copy goes first, whose accesses become wide ones.

use std::collections::HashMap;

use super::copies::remove_alias_scopes;
use super::speculate::Speculation;
use super::streams::{self, Stream};
use super::stride::Stride;
use super::{Passes, repeat};
use crate::Error;
use crate::analysis::checks::{Check, is_convergent, may_diverge};
use crate::analysis::graph::closure;
use crate::analysis::induction::{Induction, Test};
use crate::analysis::loops::Loop;
use crate::llvm::{AddressSpace, Block, Builder, Copies, Module, Opcode, Value};

/// The most instructions in an unrolled body, and the greatest unroll factor.
const BUDGET: usize = 256;
const MAX_FACTOR: u64 = 8;
/// The greatest factor for an inner loop, which is more often short.
const MAX_NESTED_FACTOR: u64 = 4;
/// The greatest factor for a loop that is known to have at least [`LONG`] iterations, inner or not.
const MAX_LONG_FACTOR: u64 = 16;
const LONG: u64 = 256;
/// The most instructions in a body whose remainder gets a block of three iterations.
const MAX_WINDOW_SIZE: usize = 32;
const MAX_REPEATS: u64 = 4;
/// The most instructions in a body that is worth running redundantly.
const MAX_REPEATED_SIZE: usize = 40;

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
    let most = |loop_: &Loop| {
        let is_nested = loops.iter().any(|outer| {
            outer.header != loop_.header && outer.contains(loop_.header) && repeats(outer)
        });
        if is_nested { MAX_NESTED_FACTOR } else { MAX_FACTOR }
    };
    let innermost = loops.iter().filter(|loop_| loop_.is_innermost && !loop_.has_hint());
    let innermost = Vec::from_iter(innermost.map(|loop_| (loop_, most(loop_))));
    passes
        .tidy(innermost.into_iter().filter_map(|(loop_, most)| unroll(module, loop_, most)).count())
}

/// Whether a loop is a grid-stride loop over an `Out`. Grids usually have a thread for each element, so it
/// runs once, and preparing for more would only cost time and registers.
pub(super) fn usually_runs_once(induction: &Induction, test: &Test) -> bool {
    let is_exclusive = |address: Value| {
        let (base, function) =
            (induction.module.split_address(address).0, induction.latch.function());
        function
            .params()
            .iter()
            .position(|&param| param == base)
            .is_some_and(|index| function.param_has(index, "noalias"))
    };
    let writes_out = induction
        .loop_
        .instructions()
        .any(|store| store.is(Opcode::STORE) && is_exclusive(store.operand(1)));
    writes_out && is_grid_stride(test)
}

/// Whether a loop's step depends on the size of the grid.
pub(super) fn is_grid_stride(test: &Test) -> bool {
    let is_grid_size =
        |value: &Value| value.callee_name().is_some_and(|name| name.contains(".sreg.nctaid."));
    sources(test.counter.step).iter().any(is_grid_size)
}

/// Returns a value and its transitive operands.
pub(super) fn sources(value: Value) -> Vec<Value> {
    closure(&[value], |value| if value.is_instruction() { value.operands() } else { Vec::new() })
}

fn unroll(module: &Module, loop_: &Loop, most: u64) -> Option<()> {
    let induction = Induction::new(module, loop_)?;
    let test = induction.test()?;
    let is_opaque = |instruction: Value| {
        let is_call = |callee: Value| {
            !(callee.is_assembly() || callee.is_function() && callee.is_intrinsic())
        };
        !may_diverge(instruction) || instruction.callee().is_some_and(is_call)
    };
    if loop_.instructions().any(is_opaque) || usually_runs_once(&induction, &test) {
        return None;
    }
    let loads = loop_.instructions().filter(|&load| load.is(Opcode::LOAD) && is_plain_global(load));
    let loaded: u64 = loads.map(|load| module.size_of(load.ty()).max(4)).sum();
    let tests = Vec::from_iter(induction.tests());
    let leaves_early = |&block: &Block| {
        loop_.leaves_from(block)
            && Check::ending(block).is_none()
            && tests.iter().all(|test| test.block != block)
    };
    // LLVM unrolls plain arithmetic itself, unless the loop has a second exit or a barrier. Loads cannot overlap
    // past such an exit, so then only the counting is saved.
    let (size, leaves_early) =
        (loop_.instructions().count(), loop_.blocks.iter().any(leaves_early));
    let count = match leaves_early || loaded == 0 && loop_.instructions().any(is_convergent) {
        true => (BUDGET / 2 / size) as u64,
        false => ((BUDGET / size) as u64).min(IN_FLIGHT.checked_div(loaded)?),
    };
    let most = if is_long(&test) { MAX_LONG_FACTOR } else { most };
    let count = count.min(most);
    let count = 1 << count.checked_ilog2().filter(|&bits| bits > 0)?;

    remove_alias_scopes(loop_);
    // Threads with different trip counts would each need different remainder blocks, and their warp would run
    // all of them.
    if repeat::has_loaded_trip_count(test.counter.start, test.bound) {
        return (size <= MAX_REPEATED_SIZE && repeat::is_possible(&induction))
            .then(|| repeat::rewrite(&induction, count.min(MAX_REPEATS)))?;
    }
    let streams = if leaves_early { Vec::new() } else { streams::find(&induction, count) };
    if !streams.is_empty() {
        prepend_iterations(&induction, count, &streams, true)?;
    }
    let count = if streams.is_empty() { count } else { count.min(MAX_NESTED_FACTOR) };
    prepend_iterations(&induction, count, &[], true)?;
    // The remainder is shorter than one unrolled iteration. Its loads overlap too if it runs in blocks of
    // halving size. Windows of three are so common that a short loop also gets a block for them.
    let halves = (1..count.ilog2()).rev().map(|half| 1 << half);
    let tiers = (count == MAX_NESTED_FACTOR && most == count && size <= MAX_WINDOW_SIZE)
        .then_some(3)
        .into_iter()
        .chain(halves);
    for tier in tiers.filter(|_| !leaves_early && test.counter.step.is_constant()) {
        prepend_iterations(&induction, tier, &[], false)?;
    }
    loop_.hint("disable", None);
    Some(())
}

fn is_long(test: &Test) -> bool {
    match [test.counter.start, test.counter.step, test.bound].map(Value::as_int) {
        [Some(start), Some(step), Some(bound)] => {
            bound.abs_diff(start) / LONG >= step.unsigned_abs()
        }
        _ => false,
    }
}

/// Whether an instruction is a load or store of global memory that is neither atomic nor volatile.
pub(super) fn is_plain_global(access: Value) -> bool {
    let address = access.address_operand().map(|index| access.operand(index));
    address.is_some_and(|address| address.ty().address_space() == AddressSpace::GLOBAL)
        && access.ordering().is_none()
        && !access.is_volatile()
}

/// Puts `count` iterations in front of the loop, which handles the remainder. They run if that many remain
/// and, if `repeat` is set, again for as long as that holds.
fn prepend_iterations(
    induction: &Induction,
    count: u64,
    streams: &[Stream],
    repeat: bool,
) -> Option<()> {
    let Induction { loop_, preheader, latch, .. } = *induction;
    let ((phis, starts, nexts), tests) = (induction.carried()?, Vec::from_iter(induction.tests()));
    // If the latch only tests counters, one test shows both that the loop continues and that `count`
    // iterations remain.
    let tests_once =
        repeat && only_counts(induction) && tests.iter().all(|test| test.block == latch);

    let (front, header) = (preheader.split_front(), preheader.insert_before());
    let (builder, always) = (Builder::at_end(front), induction.module.context().int(1).all_ones());
    let are_aligned = streams
        .iter()
        .fold(always, |all, stream| builder.and_then(all, stream.is_aligned(&builder)));
    // Each copy of an access adds its stride to the previous address. LLVM would extend and scale each index anew.
    let jump = |access: Value| {
        let is_plain = loop_.dominates(access.block(), latch) && access.ordering().is_none();
        let address = access.operand(access.address_operand().filter(|_| is_plain)?);
        let is_shared = address.ty().address_space() == AddressSpace::SHARED;
        let step = Stride::of_access(induction, access)?;
        let stride = match step.as_constant() {
            Some(bytes) if is_shared || is_plain_global(access) => {
                induction.module.context().int(64).constant(bytes as u64)
            }
            _ => step.at_run_time(&builder).filter(|_| is_plain_global(access))?,
        };
        Some((access, stride))
    };
    let jumps = Vec::from_iter(loop_.instructions().filter_map(jump));
    // Builds a test of whether `count` more exit tests will pass, from an iteration whose phis have these
    // values.
    let all_continue = |builder: &Builder, values: &[Value], count: u64| {
        let value = |phi| values[phis.iter().position(|&own| own == phi).expect("it is carried")];
        let each = tests.iter().map(|test| test.continues(builder, value(test.counter.phi), count));
        each.reduce(|all, one| builder.and_then(all, one)).expect("the loop has a test")
    };
    let may_run = |builder: &Builder, values: &[Value]| {
        builder.and_then(are_aligned, all_continue(builder, values, count - 1))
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
        is_ready: &|value| loop_.is_invariant(value),
        load: &|_, _| None,
    };
    let first = |stream: &Stream| early.of(stream.access.operand(stream.access.address_operand()?));
    let firsts: Vec<_> = streams.iter().map(first).collect();

    let (mut values, mut last) = (carried.clone(), None::<(Value, _)>);
    let mut bodies: Vec<Copies> = Vec::new();
    for iteration in 0..count {
        let mut body = Copies::default();
        phis.iter().zip(&values).for_each(|(&phi, &value)| body.substitute(phi, value));
        for (condition, continues) in
            tests.iter().map(|test| test.condition).filter(|_| iteration + 1 < count)
        {
            body.substitute(condition, condition.ty().constant(continues.into()));
        }
        body.copy(&loop_.blocks, preheader);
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
            None if tests_once => builder.jump(body.block(loop_.header)),
            None => {
                builder.branch(may_run(&builder, &carried), body.block(loop_.header), preheader)
            }
            Some((branch, own_header)) => branch.retarget(own_header, body.block(loop_.header)),
        }
        values = nexts.iter().map(|&next| body.of(next)).collect();
        last = Some((body.block(latch).terminator(), body.block(loop_.header)));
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
        let unrolled_latch = rest.split_front();
        let builder = Builder::at_end(unrolled_latch);
        builder.branch(all_continue(&builder, &latest, count), header, rest);
        unrolled_latch.terminator().set_loop_property("llvm.loop.unroll.disable", None);
        carried
            .iter()
            .zip(&values)
            .for_each(|(phi, &value)| phi.add_incoming(value, unrolled_latch));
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

/// Hoists into the first copy of a body the loads that every copy makes, since ptxas moves no load past a
/// branch. All the copies must run once the first does, and the loop must not write what is loaded.
fn load_together(induction: &Induction, bodies: &[Copies]) {
    let Induction { loop_, latch, .. } = *induction;
    let leaves_early = loop_.blocks.iter().any(|&block| block != latch && loop_.leaves_from(block));
    if loop_.blocks.len() == 1 || leaves_early || !only_counts(induction) {
        return;
    }
    let writes_nothing = repeat::is_possible(induction);
    let first = bodies[0].block(loop_.header);
    let copies = bodies.iter().flat_map(|body| loop_.blocks.iter().map(|&block| body.block(block)));
    let later: Vec<_> = copies.filter(|&block| block != first).collect();
    let mut early = Speculation {
        builder: &Builder::before(first.terminator()),
        known: HashMap::new(),
        is_ready: &|value| !later.contains(&value.block()),
        load: &|_, _| None,
    };
    let can_move = |&load: &Value| {
        load.is(Opcode::LOAD)
            && is_plain_global(load)
            && loop_.dominates(load.block(), latch)
            && (writes_nothing || load.has_metadata("invariant.load"))
    };
    let loads = Vec::from_iter(loop_.instructions().filter(can_move));
    let copies = bodies.iter().flat_map(|body| loads.iter().map(|&load| body.of(load)));
    for load in copies.filter(|load| load.block() != first) {
        if let Some(address) = early.of(load.operand(0)) {
            load.set_operand(0, address);
            load.move_before(first.terminator());
        }
    }
}
