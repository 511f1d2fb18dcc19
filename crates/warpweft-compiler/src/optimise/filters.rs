//! Flattens a `for` over a filtered iterator into one loop.
//!
//! `filter` looks for the next element in an inner loop, the *search*, so the `for` becomes two loops, and
//! neither has a trip count. But the back edges of both advance the iterator by one step. So this joins them,
//! and the body becomes an `if`, as it would be in a loop over indices.

use super::copies::opens_scope;
use super::{Passes, TIDY};
use crate::Error;
use crate::analysis::checks::conjuncts;
use crate::analysis::induction::comparison;
use crate::analysis::loops::{self, Loop};
use crate::llvm::{Block, Builder, Opcode, Predicate, Value};

/// The most instructions before the search that are then repeated for every element.
const MAX_REPEATED: usize = 8;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    // Each change invalidates the analysis of the other loops.
    let mut has_changed = false;
    while {
        let all = loops::find(passes.function);
        all.iter().any(|loop_| {
            join_first_search(loop_).is_some()
                || join_latches(loop_).is_some()
                || all.iter().any(|inner| {
                    join_headers(loop_, inner)
                        .or_else(|| join_inclusive_search(loop_, inner))
                        .is_some()
                })
        })
    } {
        has_changed = true;
    }
    // A search whose first element was peeled off has left two copies of its test.
    if has_changed { passes.run(&format!("simplifycfg,gvn-hoist,{TIDY}")) } else { Ok(()) }
}

/// Returns a header phi's incoming value on the back edges, if all of them give the same value.
fn next(loop_: &Loop, phi: Value) -> Option<Value> {
    let mut values = phi
        .incoming()
        .into_iter()
        .filter(|&(_, from)| loop_.contains(from))
        .map(|(value, _)| value);
    let first = resolved(values.next()?, loop_.header);
    values.all(|value| resolved(value, loop_.header) == first).then_some(first)
}

/// Looks through phis that have only one value.
fn resolved(value: Value, header: Block) -> Value {
    match value.is(Opcode::PHI) && value.block() != header {
        true if value
            .operands()
            .iter()
            .all(|&other| other == value.operand(0) && other != value) =>
        {
            resolved(value.operand(0), header)
        }
        _ => value,
    }
}

/// Redirects the search's back edges to the outer loop's header, if the outer loop already carries all its
/// state.
fn join_headers(outer: &Loop, inner: &Loop) -> Option<()> {
    let (header, (outer_phis, inner_phis)) =
        (outer.header, (outer.header.phis(), inner.header.phis()));
    let before = &header.instructions()[outer_phis.len()..];
    let is_pure = |step: &Value| {
        step.opcode().is_some_and(Opcode::is_total) || step.is(Opcode::BRANCH) || opens_scope(*step)
    };
    let is_first = header.successors() == [inner.header]
        && inner.header != header
        && before.len() <= MAX_REPEATED;
    let has_one_way_in =
        inner.header.predecessors().iter().all(|&from| from == header || inner.contains(from));
    // A phi cannot tell two edges from one block apart.
    let shares_latch = inner.latches.iter().any(|latch| outer.latches.contains(latch));
    (is_first
        && has_one_way_in
        && !shares_latch
        && before.iter().all(is_pure)
        && !inner_phis.is_empty()
        && !inner.has_hint())
    .then_some(())?;
    let carried = |&phi: &Value| {
        let start = phi
            .incoming_from(header)
            .filter(|start| outer_phis.contains(start) && start.users() == [phi])?;
        (next(outer, start)? == next(inner, phi)?).then_some(start)
    };
    let starts = inner_phis.iter().map(carried).collect::<Option<Vec<_>>>()?;
    for (_, latch) in inner_phis[0].incoming().into_iter().filter(|&(_, from)| from != header) {
        for &phi in &outer_phis {
            let own = starts
                .iter()
                .position(|&start| start == phi)
                .and_then(|place| inner_phis[place].incoming_from(latch));
            phi.add_incoming(own.unwrap_or(phi), latch);
        }
    }
    for latch in &inner.latches {
        latch.terminator().remove_metadata("llvm.loop");
        latch.terminator().retarget(inner.header, header);
    }
    inner_phis.into_iter().zip(starts).for_each(|(phi, start)| phi.replace(start));
    Some(())
}

/// Recognises a loop header that only tests a first-iteration flag. Returns the flag, its value in later
/// iterations, and the header's successor in those iterations.
fn later_iterations(loop_: &Loop) -> Option<(Value, Value, Block)> {
    let (flag, [if_true, if_false]) = loop_.header.terminator().as_branch()?;
    let phis = loop_.header.phis();
    (phis.contains(&flag) && loop_.header.instructions().len() == phis.len() + 1).then_some(())?;
    let later = next(loop_, flag)?;
    Some((flag, later, if later.as_int()? == 0 { if_false } else { if_true }))
}

/// The search of a `step_by` tries its first element separately, and then jumps into the code for later
/// iterations. This redirects that jump to the header, and does the same for the search's own back edges.
fn join_first_search(loop_: &Loop) -> Option<()> {
    let (header, (flag, later, mut search)) = (loop_.header, later_iterations(loop_)?);
    let mut before = header;
    while search.predecessors() == [before] && search.instructions().len() == 1 {
        (before, search) =
            (search, *search.successors().first().filter(|_| search.successors().len() == 1)?);
    }
    let (outer_phis, phis) = (header.phis(), search.phis());
    let is_later = |block: Block| loop_.dominates(search, block);
    let first = header
        .successors()
        .into_iter()
        .find(|&next| !loop_.dominates(next, before) && next != search)?;
    let is_first =
        |user: &Value| first.predecessors() == [header] && loop_.dominates(first, user.block());
    let start = |&phi: &Value| {
        let start = phi
            .incoming_from(before)
            .filter(|start| outer_phis.contains(start) && *start != flag)?;
        let mut others = start.users().into_iter().filter(|&user| user != phi);
        others.all(|user| is_first(&user)).then_some(start)
    };
    let starts = phis.iter().map(start).collect::<Option<Vec<_>>>()?;
    let is_distinct = |(place, start): (usize, &Value)| !starts[..place].contains(start);
    let mut ways_in = phis.first()?.incoming();
    ways_in.retain(|&(_, from)| from != before);
    let is_searching = |&(_, from): &(Value, Block)| is_later(from) || loop_.dominates(first, from);
    (loop_.contains(search) && search != header && !ways_in.is_empty()).then_some(())?;
    (flag.users().len() == 1
        && starts.iter().enumerate().all(is_distinct)
        && ways_in.iter().all(is_searching))
    .then_some(())?;
    // Decline if a later iteration of the search resets a phi to the value that the search started with.
    let restarts = |&(_, from): &(Value, Block)| {
        let mut both = phis.iter().zip(&starts);
        is_later(from) && both.any(|(phi, &start)| phi.incoming_from(from) == Some(start))
    };
    (!ways_in.iter().any(|way| restarts(way) || loop_.latches.contains(&way.1))).then_some(())?;
    for &(_, from) in &ways_in {
        for &phi in &outer_phis {
            let own = starts.iter().position(|&start| start == phi);
            let own = own.and_then(|place| phis[place].incoming_from(from));
            phi.add_incoming(if phi == flag { later } else { own.unwrap_or(phi) }, from);
        }
    }
    for (_, from) in ways_in {
        from.terminator().remove_metadata("llvm.loop");
        from.terminator().retarget(search, header);
    }
    phis.into_iter().zip(starts).for_each(|(phi, start)| phi.replace(start));
    Some(())
}

/// The search of `a..=b` loops while `i < b`, and then tries `b` separately. This redirects both to the outer
/// header, which ends the loop once a flag says that `b` has been reached.
fn join_inclusive_search(outer: &Loop, inner: &Loop) -> Option<()> {
    let (header, search, phis) = (outer.header, inner.header, outer.header.phis());
    let (&[index], &[latch]) = (&search.phis()[..], &inner.latches[..]) else { return None };
    let (start, step) = (index.incoming_from(header)?, index.incoming_from(latch)?);
    let (condition, targets) = header.terminator().as_branch()?;
    let exit = targets.into_iter().find(|&exit| !outer.contains(exit))?;
    let [(flag, false), (within, truth)] = conjuncts(condition, targets[0] == search)[..] else {
        return None;
    };
    let (is_last, [last, more]) = search.terminator().as_branch()?;
    let (order, end) = match (comparison(within, truth)?, comparison(is_last, false)?) {
        ((at_most, first, end), (below, own, limit)) if at_most == below.swapped().inverse() => {
            ([first, own, limit] == [start, index, end]).then_some((below.unsigned().0, end))?
        }
        _ => return None,
    };
    let is_test = |step: Value| {
        phis.contains(&step) || [condition, within, header.terminator()].contains(&step)
    };
    let is_private = |value: Value| {
        value
            .users()
            .into_iter()
            .all(|user| is_test(user) && !phis.contains(&user) || user == index)
    };
    let is_in =
        |arm: Block, block: Block| arm.predecessors() == [search] && outer.dominates(arm, block);
    let joined =
        next(outer, start).filter(|joined| joined.is(Opcode::PHI) && joined.block() != header)?;
    let is_range = order == Predicate::BELOW
        && outer.is_invariant(end)
        && step.is(Opcode::ADD)
        && step.operand(0) == index
        && step.operand(1).as_int() == Some(1)
        && [start, flag].into_iter().all(|phi| phis.contains(&phi) && is_private(phi))
        && [condition, within].into_iter().all(is_private)
        && next(outer, flag) == Some(is_last)
        && is_in(more, latch)
        && joined.incoming().into_iter().all(|(value, from)| value == step || is_in(last, from));
    (is_range
        && search.predecessors().len() == 2
        && !outer.latches.contains(&latch)
        && header.instructions().into_iter().all(is_test))
    .then_some(())?;

    let is_way_out = |&from: &Block| {
        let mut results = exit.phis().into_iter();
        outer.contains(from)
            && !outer.latches.contains(&from)
            && is_in(last, from)
            && results.all(|result| result.incoming_from(from) == result.incoming_from(header))
    };
    let ways_out = Vec::from_iter(exit.predecessors().into_iter().filter(is_way_out));
    // The index is at most `b`, so a test that it equals `b` here is redundant, and only keeps the two paths
    // apart.
    if let Some((test, _)) = last.terminator().as_branch()
        && is_in(last, last)
        && comparison(test, true) == Some((Predicate::EQUAL, index, end))
    {
        last.terminator().set_condition(test.ty().all_ones());
    }
    // Once `b` has been reached, nothing reads the next index.
    let step = Builder::before(search.terminator()).add(index, step.operand(1));
    let from_latches =
        start.incoming().into_iter().enumerate().filter(|(_, (_, from))| outer.contains(*from));
    from_latches.for_each(|(place, _)| start.set_operand(place, step));
    for (from, to) in ways_out.iter().map(|&from| (from, exit)).chain([(latch, search)]) {
        // A switch may have several edges to one block, and a phi lists each.
        let edges = from.successors().into_iter().filter(|&next| next == to);
        for &phi in edges.flat_map(|_| &phis) {
            phi.add_incoming(
                if phi == start {
                    step
                } else if phi == flag {
                    is_last
                } else {
                    phi
                },
                from,
            );
        }
        from.terminator().remove_metadata("llvm.loop");
        from.terminator().retarget(to, header);
    }
    for from in ways_out {
        exit.phis().into_iter().for_each(|result| result.replace_incoming(from, None));
    }
    index.replace(start);
    Some(())
}

/// Gives a loop a single latch if some phi advances equally on all its back edges. LLVM would otherwise split
/// it into nested loops.
fn join_latches(loop_: &Loop) -> Option<()> {
    let phis = loop_.header.phis();
    let advances =
        |&phi: &Value| next(loop_, phi).is_some_and(|next| next != phi && next.is_instruction());
    let is_one_loop = phis.iter().any(advances) || later_iterations(loop_).is_some();
    (loop_.latches.len() > 1 && is_one_loop).then_some(())?;
    let latch = loop_.header.insert_before();
    let builder = Builder::at_end(latch);
    for old in phis {
        let (within, at_header) = (builder.phi(old.ty()), Builder::before(old).phi(old.ty()));
        for (value, from) in old.incoming() {
            if loop_.contains(from) { within } else { at_header }.add_incoming(value, from);
        }
        at_header.add_incoming(within, latch);
        old.replace(at_header);
    }
    builder.jump(loop_.header);
    for old in loop_.latches.iter().map(|old| old.terminator()) {
        old.retarget(loop_.header, latch);
        old.move_metadata("llvm.loop", latch.terminator());
    }
    Some(())
}
