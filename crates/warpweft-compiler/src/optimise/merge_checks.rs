//! Merges a run of checks into one branch, so that the loads between them overlap.
//!
//! All the conditions are computed where the run starts. If any would fail, a copy of the run takes
//! over, checks and stores in their order, and panics where the original would have.
//!
//! A run continues through conditionals. A check inside a short one fails only if its branch is taken too.
//! Without that check, ptxas can predicate what is left.
//!
//! In a gather a condition needs a load that the program makes only after earlier checks. Where that
//! load is from one of the kernel's read-only slices, it is made early, from a harmless address if
//! its own lies outside the slice.

use std::collections::{HashMap, HashSet};

use super::Passes;
use super::slices::Slices;
use super::speculate::Speculation;
use crate::Error;
use crate::analysis::checks::{Check, RARE, is_convergent};
use crate::analysis::conditionals::Conditional;
use crate::analysis::loops::reverse_postorder;
use crate::llvm::{Block, Builder, Copies, Module, Opcode, Value};

/// The most instructions in a run. The copy keeps those that lead to a store.
const MAX_LENGTH: usize = 400;

/// The most instructions in the arms of a conditional that has checks. Longer ones stay behind a branch, and
/// their conditions would often be computed for nothing.
const MAX_GUARDED_LENGTH: usize = 32;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let (mut done, mut changes) = (HashSet::new(), 0);
    for block in reverse_postorder(passes.function) {
        let is_rare = block.terminator().take_note(RARE).is_some();
        if !is_rare && !done.contains(&block) {
            let merged = merge(passes.module(), &passes.slices, block);
            changes += merged.len();
            done.extend(merged);
        }
    }
    passes.tidy(changes)
}

/// Returns the run of consecutive checks and conditionals that begins at the terminator of `start`, if the
/// first of them has a check.
fn run(start: Block) -> Vec<Conditional> {
    let (mut steps, mut size) = (Vec::<Conditional>::new(), 0);
    let instructions =
        |blocks: &[Block]| Vec::from_iter(blocks.iter().flat_map(|block| block.instructions()));
    while steps.last().is_none_or(Conditional::is_closed)
        && let Some(step) = Conditional::starting(steps.last().map_or(start, |last| last.join))
    {
        let passed = instructions(&step.blocks[usize::from(steps.is_empty())..]);
        size += passed.len();
        let is_fit = match step.checks().next() {
            Some(_) => instructions(&step.blocks[1..]).len() <= MAX_GUARDED_LENGTH,
            None => !steps.is_empty(),
        };
        let is_rare = step.checks().any(|check| check.branch.has_metadata(RARE));
        if !is_fit || is_rare || size > MAX_LENGTH || passed.into_iter().any(is_convergent) {
            break;
        }
        steps.push(step);
    }
    // The checks after the last load only save a branch each, which does not pay for a copy of long arithmetic.
    let loads = |step: &Conditional| has(&[&step.blocks[1..], &[step.join]].concat(), is_load);
    let last_load = steps.iter().rposition(loads).unwrap_or(0);
    let is_long = |index: &usize| instructions(&steps[*index].blocks).len() > MAX_GUARDED_LENGTH;
    let end = (last_load + 1..steps.len()).find(is_long);
    steps.truncate(end.unwrap_or(steps.len()));
    steps
}

/// Merges as much of a run as can be computed early. Returns the blocks of that part.
fn merge(module: &Module, slices: &Slices, start: Block) -> Vec<Block> {
    let mut steps = run(start);
    let later = HashSet::<_>::from_iter(steps.iter().flat_map(|step| step.blocks.clone()).skip(1));
    let certain = HashSet::<_>::from_iter(steps.iter().map(|step| step.blocks[0]));
    let builder = Builder::before(start.terminator());
    let mut early = Speculation {
        builder: &builder,
        known: HashMap::new(),
        is_ready: &|value| !later.contains(&value.block()),
        // A load that the program may skip would add traffic, unless its neighbour has been read.
        load: &|load, address| {
            let is_free = slices.is_in_read_element(module, load, address, start);
            (is_free || certain.contains(&load.block()))
                .then(|| slices.load_early(module, &builder, load, address, is_free))?
        },
    };
    let mut conditions = Vec::from_iter(steps.iter().map_while(|step| passing(step, &mut early)));
    while conditions.last().is_some_and(Vec::is_empty) {
        conditions.pop();
    }
    steps.truncate(conditions.len());
    if !is_worthwhile(&steps) {
        return Vec::new();
    }
    let all_pass = conditions
        .into_iter()
        .flatten()
        .reduce(|all, one| builder.and_then(all, one))
        .expect("the first step has a check");

    let checks = Vec::from_iter(steps.iter().flat_map(Conditional::checks));
    let merged = Vec::from_iter(steps.iter().flat_map(|step| step.blocks.clone()));
    let mut blocks = merged.clone();
    for block in checks.iter().flat_map(|check| &check.failure) {
        if !blocks.contains(block) {
            blocks.push(*block);
        }
    }
    // The first branch gets a block of its own, so that the copy can start with it.
    let (front, last) = (start.split_front(), &steps[steps.len() - 1]);
    let join = if last.join == start { front } else { last.join };
    // The copy always fails by its last check, so its exit is unreachable.
    let nowhere = start.function().append_block();
    Builder::at_end(nowhere).unreachable();
    let retarget =
        |from, to| last.blocks.iter().for_each(|block| block.terminator().retarget(from, to));
    retarget(join, nowhere);
    let mut checked = Copies::default();
    checked.copy(&blocks, nowhere);
    retarget(nowhere, join);
    Builder::at_end(front).branch(all_pass, start, checked.block(start));

    // The early values now serve the fast path too.
    checks.iter().for_each(Check::remove);
    for value in merged[1..].iter().flat_map(|block| block.instructions()) {
        if let Some(&Some(early)) = early.known.get(&value) {
            value.replace_uses(early);
        }
    }
    merged
}

/// For each check of a conditional, builds a test of whether it passes or is skipped. A test may be poison if an
/// earlier one is false.
fn passing(step: &Conditional, early: &mut Speculation) -> Option<Vec<Value>> {
    let checks = Vec::from_iter(step.checks());
    let Some(last) = checks.last() else { return Some(Vec::new()) };
    let (builder, always) = (early.builder, last.condition.ty().all_ones());
    let (mut reached, mut tests) = (HashMap::from([(step.blocks[0], always)]), Vec::new());
    for &block in &step.blocks {
        let is_reached = reached[&block];
        let mut taken = |condition: Value, truth: bool| {
            let condition = early.of(condition)?;
            Some(
                builder
                    .and_then(is_reached, if truth { condition } else { builder.not(condition) }),
            )
        };
        let ways = match (Check::ending(block), block.terminator().as_branch()) {
            (Some(check), _) => {
                tests.push(builder.not(taken(check.condition, !check.passes)?));
                vec![(check.next, is_reached)]
            }
            (None, Some((condition, [then, otherwise]))) => {
                vec![(then, taken(condition, true)?), (otherwise, taken(condition, false)?)]
            }
            (None, None) => {
                let [next] = block.successors()[..] else { return None };
                vec![(next, is_reached)]
            }
        };
        if tests.len() == checks.len() {
            break;
        }
        for (next, is_taken) in ways {
            let either = |other: &mut Value| *other = builder.binary(Opcode::OR, *other, is_taken);
            reached.entry(next).and_modify(either).or_insert(is_taken);
        }
    }
    Some(tests)
}

/// Whether a run is worth merging. The copy keeps values alive, which pays only if a check delays a load, or
/// keeps an access behind a branch.
fn is_worthwhile(steps: &[Conditional]) -> bool {
    let is_access = |instruction: Value| instruction.address_operand().is_some();
    steps.iter().skip(1).any(|step| has(&step.blocks, is_load))
        || steps
            .iter()
            .any(|step| step.checks().next().is_some() && has(&step.blocks[1..], is_access))
}

fn has(blocks: &[Block], test: fn(Value) -> bool) -> bool {
    blocks.iter().flat_map(|block| block.instructions()).any(test)
}

fn is_load(instruction: Value) -> bool {
    instruction.is(Opcode::LOAD)
}
