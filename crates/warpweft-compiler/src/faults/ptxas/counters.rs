//! ptxas unrolls a loop with a constant step as if neither its counter nor the distance to its bound could
//! wrap. A loop `i != end` that passes 2<sup>31</sup> runs on, and one from `i32::MIN` stops early.
//!
//! Two tests are compiled correctly: an unsigned ordering with a step of 1, and a signed equality with a
//! small step. So an equality is made signed, and any other test of a counter is combined with a constant
//! true predicate, after which ptxas leaves its loop as it is.

use std::collections::HashMap;

use super::comparisons::combined_with_true;
use super::function::{Block, Function};
use crate::analysis::loops;
use crate::formats::ptx::Edits;
use crate::llvm::{Module, Value};
use crate::model::markers::STAYS_ROLLED;

/// The greatest step that ptxas can multiply by its unroll count without overflow, with room to spare.
const SMALL_STEP: u64 = 1 << 20;

const ANY_STEP: i64 = 1 << 40;

pub(super) fn in_ptx(function: &Function) -> Edits {
    function.replace(|statement| {
        let (test, ty) = statement.opcode.strip_prefix("setp.")?.split_once('.')?;
        let (kind, bits) = ty.split_at_checked(1)?;
        let is_integer = matches!(kind, "b" | "u" | "s") && matches!(bits, "32" | "64");
        (is_integer && function.guards_branch(statement.result()?)).then_some(())?;
        let steps =
            Vec::from_iter(statement.sources().iter().flat_map(|source| steps(function, source)));
        let is_equality = matches!(test, "eq" | "ne");
        if steps.is_empty() || !is_equality && kind == "u" && steps.iter().all(|&step| step == 1) {
            None
        } else if is_equality && steps.iter().all(|step| step.unsigned_abs() <= SMALL_STEP) {
            Some(Block::default().then(&format!("setp.{test}.s{bits}"), &statement.operands))
        } else {
            Some(combined_with_true(statement, test, ty))
        }
    })
}

/// Returns a register's constant steps: the amounts by which it can change in one iteration of a loop.
fn steps<'a>(function: &Function<'a>, register: &'a str) -> Vec<i64> {
    let number = |operand: &str| {
        let written = function.writers(operand).find(|writer| writer.name() == "mov");
        written.map_or(operand, |copy| copy.sources()[0]).parse::<i64>().ok()
    };
    // Maps each register that this register is computed from to the constant difference between the two.
    let (mut behind, mut steps) = (HashMap::from([(register, 0i64)]), Vec::new());
    let mut pending = vec![register];
    // A step that the runtime may bind counts as a large one, since it can be any.
    let number =
        |operand: &str| number(operand).or(function.may_be_bound(operand).then_some(ANY_STEP));
    while let Some(register) = pending.pop() {
        for writer in function.writers(register) {
            let changes = match (writer.name(), writer.sources()) {
                ("mov", &[source]) => vec![(source, Some(0))],
                ("add", &[source, step]) if !step.starts_with('%') => vec![(source, number(step))],
                ("add", &[first, second]) => vec![
                    (first, number(second)),
                    (second, function.may_be_bound(first).then_some(ANY_STEP)),
                ],
                ("sub", &[source, step]) => vec![(source, number(step).map(i64::wrapping_neg))],
                _ => continue,
            };
            for (source, change) in changes {
                let Some(change) = change.filter(|_| source.starts_with('%')) else { continue };
                let distance = behind[register].wrapping_add(change);
                match behind.get(source) {
                    Some(&known) if known != distance => steps.push(distance.wrapping_sub(known)),
                    Some(_) => {}
                    None => {
                        behind.insert(source, distance);
                        pending.push(source);
                    }
                }
            }
        }
    }
    steps
}

/// The workaround's form for exported IR. The downstream compiler chooses each loop's exit test anew, so this
/// tells ptxas not to unroll any loop that Warpweft has optimised. A loop in unoptimised code has no phi yet,
/// and its arrays may still need it unrolled.
pub(super) fn in_ir(_: &Module, function: Value) {
    for loop_ in loops::find(function) {
        if loop_.header.phis().is_empty() {
            continue;
        }
        if !loop_.has_hint() {
            loop_.hint("disable", None);
        }
        loop_.add_property(STAYS_ROLLED);
    }
}
