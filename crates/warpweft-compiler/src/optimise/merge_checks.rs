//! Merges a run of checks into one branch, so that the loads between them overlap.
//!
//! All the conditions are computed at the first check. If any would fail, a copy of the run takes
//! over, checks and stores in their order, and panics where the original would have.
//!
//! In a gather a condition needs a load that the program makes only after earlier checks. Where that
//! load is from one of the kernel's read-only slices, it is made early, from a harmless address if
//! its own lies outside the slice.

use std::collections::{HashMap, HashSet};

use super::Passes;
use super::slices::{INSIDE, Slice, Slices};
use super::speculate::Speculation;
use crate::Error;
use crate::analysis::checks::{Check, RARE, is_convergent};
use crate::analysis::loops::reverse_postorder;
use crate::llvm::{AddressSpace, Block, Builder, Copies, Module, Opcode, Predicate, Value};

/// The most instructions in a run. The copy keeps those that lead to a store.
const MAX_LENGTH: usize = 400;

/// The size of the dummy variable that an early load reads when its own address is out of range.
const SPARE: u64 = 16;

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let (mut done, mut changes) = (HashSet::new(), 0);
    for block in reverse_postorder(passes.function) {
        let is_rare = block.terminator().take_note(RARE).is_some();
        if let Some(first) = Check::ending(block).filter(|_| !is_rare && !done.contains(&block)) {
            let merged = merge(passes.module(), &passes.slices, first);
            changes += merged.len();
            done.extend(merged);
        }
    }
    passes.tidy(changes)
}

/// The checks that follow `first` with no other branch between, itself included.
fn run(first: Check) -> Vec<Check> {
    let (mut checks, mut size) = (vec![first], 0);
    loop {
        let next = checks[checks.len() - 1].next;
        let instructions = next.instructions();
        size += instructions.len();
        let is_plain = next.predecessors().len() == 1
            && next.phis().is_empty()
            && !instructions.into_iter().any(is_convergent);
        match Check::ending(next) {
            Some(check) if is_plain && size <= MAX_LENGTH => checks.push(check),
            _ => return checks,
        }
    }
}

/// Merges as much of a run as can be computed early. Returns the blocks whose checks were removed.
fn merge(module: &Module, slices: &Slices, first: Check) -> Vec<Block> {
    let mut checks = run(first);
    let later: HashSet<_> = checks[1..].iter().map(|check| check.branch.block()).collect();
    let builder = Builder::before(checks[0].branch);
    let mut early = Speculation {
        builder: &builder,
        known: HashMap::new(),
        is_ready: &|value| !later.contains(&value.block()),
        load: &|load, address| load_early(module, slices, &builder, load, address),
    };
    let passing = |check: &Check| {
        early
            .of(check.condition)
            .map(|condition| if check.passes { condition } else { builder.not(condition) })
    };
    let conditions: Vec<_> = checks.iter().map_while(passing).collect();
    checks.truncate(conditions.len());
    // The copy keeps values alive, which is worthwhile only if a check delays a load.
    let loads = |check: &Check| {
        check.next.instructions().into_iter().any(|instruction| instruction.is(Opcode::LOAD))
    };
    if checks.len() < 2 || !checks[..checks.len() - 1].iter().any(loads) {
        return Vec::new();
    }
    let all_pass = conditions
        .into_iter()
        .reduce(|all, one| builder.and_then(all, one))
        .expect("there are several");

    // The first check gets a block of its own, so that the copy can start with it.
    let (start, last) = (checks[0].branch.block(), &checks[checks.len() - 1]);
    let front = start.split_front();
    let mut blocks: Vec<_> = checks.iter().map(|check| check.branch.block()).collect();
    let merged = blocks.clone();
    for block in checks.iter().flat_map(|check| &check.failure) {
        if !blocks.contains(block) {
            blocks.push(*block);
        }
    }
    // The copy always fails by its last check, so its exit is unreachable.
    let nowhere = start.function().append_block();
    Builder::at_end(nowhere).unreachable();
    last.branch.retarget(last.next, nowhere);
    let mut checked = Copies::default();
    checked.copy(&blocks, nowhere);
    last.branch.retarget(nowhere, last.next);
    Builder::at_end(front).branch(all_pass, start, checked.block(start));

    checks.iter().for_each(Check::remove);
    // The early values now serve the fast path too.
    for value in merged[1..].iter().flat_map(|block| block.instructions()) {
        if let Some(&Some(early)) = early.known.get(&value) {
            value.replace_uses(early);
        }
    }
    merged
}

fn load_early(
    module: &Module,
    slices: &Slices,
    builder: &Builder,
    load: Value,
    address: Value,
) -> Option<Value> {
    let ((base, slice), size) = (slices.holding(module, address)?, module.size_of(load.ty()));
    let is_plain = load.ordering().is_none() && !load.is_volatile();
    if size > SPARE.min(slice.element) || slice.align > SPARE || !is_plain {
        return None;
    }
    // A check that is being bypassed may be what proved the address to be aligned.
    let align = load.alignment().min(slice.align);
    let address = match load.has_metadata(INSIDE) {
        true => address,
        false => {
            let is_inside = is_inside(module, builder, (base, slice), address, (size, align));
            let spare = spare(module).const_cast(address.ty());
            builder.select(builder.freeze(is_inside), builder.freeze(address), spare)
        }
    };
    let early = builder.load(load.ty(), address);
    early.set_alignment(align);
    early.mark_invariant();
    Some(early)
}

/// Builds a test of whether an access with this size and alignment at an address lies inside a slice.
fn is_inside(
    module: &Module,
    builder: &Builder,
    (base, slice): (Value, Slice),
    address: Value,
    (size, align): (u64, u64),
) -> Value {
    let len = slice.len(builder);
    if let Some(index) = slice.index(module, base, address) {
        return builder.compare(Predicate::BELOW, index, len);
    }
    let bytes = builder.mul(len, len.ty().constant(slice.element));
    let offset = builder.sub(builder.number(address), builder.number(base));
    let starts = builder.saturating_sub(bytes, len.ty().constant(size - 1));
    builder.and_then(
        builder.compare(Predicate::BELOW, offset, starts),
        builder.is_aligned(address, align),
    )
}

fn spare(module: &Module) -> Value {
    module.get("spare.word").unwrap_or_else(|| {
        let zeros = module.context().bytes(SPARE).zero();
        let spare = module.define("spare.word", zeros, AddressSpace::GLOBAL, SPARE);
        // Otherwise LLVM would fold the select of addresses into a branch around the load.
        spare.set_externally_initialised(true);
        spare
    })
}
