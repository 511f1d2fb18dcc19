//! Finds the checks in loops.
//!
//! A check is a branch to blocks that always panic. Several checks may have been merged into one branch, so each call
//! in those blocks that does not return counts as one, at its own line.

use warpweft_image::paths;

use super::{Body, CheckKind, CheckRuns, Cost, Finding, place};
use crate::analysis::checks::{DEFERRED, VERSIONED};
use crate::analysis::graph::closure;
use crate::llvm::{Block, Value};
use crate::path;

/// Parts of the paths of functions that panic, each with its kind of check. The first that matches counts.
const KINDS: [(&str, CheckKind); 8] = [
    ("panic_const_div_", CheckKind::Division),
    ("panic_const_rem_", CheckKind::Division),
    ("panic_const_", CheckKind::Overflow),
    ("overflow_panic", CheckKind::Overflow),
    (paths::PANIC_INDEX, CheckKind::Bounds),
    (paths::PANIC_RANGE, CheckKind::Bounds),
    ("core::slice::index", CheckKind::Bounds),
    ("core::ops::index::Index", CheckKind::Bounds),
];

/// Finds a function's checks. `is_repeated` says that the function is called from a loop, so all of it is in
/// one.
pub(super) fn find(body: &Body, is_repeated: bool) -> Vec<Finding> {
    let mut found = Vec::new();
    for block in body.live_blocks() {
        let around = body.innermost_loop(block);
        let has =
            |property| around.is_some_and(|loop_| loop_.properties().any(|name| name == property));
        let runs = match around {
            None if !is_repeated => continue,
            _ if has(DEFERRED) => CheckRuns::Deferred,
            _ if has(VERSIONED) => CheckRuns::InSlowCopy,
            _ => CheckRuns::Always,
        };
        let mut failures = block.successors();
        failures.retain(|next| body.panicking.contains(next));
        let panics = closure(&failures, Block::successors).into_iter().filter_map(panic_in);
        found.extend(panics.map(|panic| Finding {
            source: place::exactly_of(panic).or_else(|| place::of(block.terminator())),
            cost: Cost::Check(kind(panic), runs),
        }));
    }
    found
}

fn panic_in(block: Block) -> Option<Value> {
    block
        .instructions()
        .into_iter()
        .rfind(|call| call.is_call())
        .filter(|_| block.successors().is_empty())
}

fn kind(panic: Value) -> CheckKind {
    let inlined = panic.locations().into_iter().map(|location| location.function);
    let paths =
        Vec::from_iter(inlined.chain(panic.callee_name()).map(|symbol| path::path(&symbol)));
    let matching = KINDS.iter().find(|(part, _)| paths.iter().any(|path| path.contains(part)));
    matching.map_or(CheckKind::Other, |&(_, kind)| kind)
}
