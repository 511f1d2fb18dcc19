//! ptxas has three faults with a register that is written as a float and read as an integer, or the reverse.
//!
//! - Where a store takes only the low bytes of a register that a float instruction wrote, it stores the
//!   float converted to an integer. A mask between the two makes it store the bits.
//! - It converts such a register too where it is the amount of a 64-bit shift, unless that is hidden.
//! - It shortens a chain of conversions that starts from a 0 or a 1, and ignores a link that reads a
//!   float's bits as an integer, or the reverse. So the bits of `1.0` become 1, unless they are hidden.

use std::collections::HashSet;

use super::function::{Block, Function, width};
use super::ir;
use crate::faults::lanes::{lane_bits, lane_type};
use crate::formats::ptx::{Edits, Statement, names};
use crate::llvm::{Builder, Module, Opcode, Value};

fn is_float(ty: &str) -> bool {
    ty.starts_with('f') || ty.starts_with("bf")
}

/// Whether a float instruction writes or reads a register directly. A move hides the type from ptxas.
fn holds_float(function: &Function, register: &str) -> bool {
    let on_floats = |statement: &Statement| statement.opcode.split('.').skip(1).any(is_float);
    function.writers(register).chain(function.readers(register)).any(on_floats)
}

pub(super) fn hide_from_shifts(function: &Function) -> Edits {
    function.replace(|shift| {
        let ("shl" | "shr", &[to, from, amount]) = (shift.name(), &shift.operands[..]) else {
            return None;
        };
        (shift.ty().ends_with("64") && amount.starts_with('%') && holds_float(function, amount))
            .then(|| {
                let mut block = Block::default();
                let hidden = block.hidden(32, amount);
                block.then(shift.opcode, &[to, from, &hidden])
            })
    })
}

pub(super) fn mask_narrow_stores(function: &Function) -> Edits {
    function.replace(|store| {
        let bits: u32 = store.ty().strip_prefix(['b', 'u', 's'])?.parse().ok()?;
        let values = *store.sources().first().filter(|_| store.name() == "st")?;
        let is_cut = |value: &str| {
            width(value).is_some_and(|width| width > bits) && holds_float(function, value)
        };
        names(values).any(is_cut).then(|| {
            let (mut block, mask) = (Block::default(), ((1u64 << bits) - 1).to_string());
            let masked = |(index, lane): (usize, &str)| {
                let value = lane.trim_matches(['{', '}', ',', ' ']);
                let Some(width) = width(value).filter(|_| is_cut(value)) else {
                    return lane.into();
                };
                let low = block.register(&format!("low{index}"), width);
                block.push(&format!("and.b{width}"), &[&low, value, &mask]);
                lane.replace(value, &low)
            };
            let values: String = values.split_inclusive(',').enumerate().map(masked).collect();
            let mut operands = store.operands.clone();
            operands[1] = &values;
            block.then(store.opcode, &operands)
        })
    })
}

pub(super) fn hide_from_conversions(function: &Function) -> Edits {
    let converted = converted(function);
    function.replace(|link| {
        let ([_, reads_float], &[to, from]) = (link_types(link)?, &link.operands[..]) else {
            return None;
        };
        let bits = width(from).filter(|_| converted.contains(&(from, !reads_float)))?;
        let mut block = Block::default();
        let hidden = block.hidden(bits, from);
        Some(block.then(link.opcode, &[to, &hidden]))
    })
}

/// Whether a statement writes a float and whether it reads one, if ptxas treats it as part of a conversion
/// chain.
fn link_types(statement: &Statement) -> Option<[bool; 2]> {
    let written = match statement.name() {
        "abs" | "neg" => statement.ty(),
        "cvt" => statement.opcode.rsplit('.').nth(1)?,
        _ => return None,
    };
    Some([written, statement.ty()].map(is_float))
}

/// The registers that come from an integer's conversion to a float, each with whether it holds a float.
fn converted<'a>(function: &Function<'a>) -> HashSet<(&'a str, bool)> {
    let starts = function.statements.iter().filter(|link| link_types(link) == Some([true, false]));
    let mut pending = Vec::from_iter(starts.filter_map(|start| Some((start.result()?, true))));
    let mut found = HashSet::from_iter(pending.iter().copied());
    while let Some((register, holds_float)) = pending.pop() {
        let follow = |link: &Statement<'a>| match link.name() {
            "mov" => Some((link.result()?, holds_float)),
            _ => Some((link.result()?, link_types(link)?[0])),
        };
        let results = function.readers(register).filter_map(follow);
        pending.extend(results.filter(|&result| found.insert(result)));
    }
    found
}

/// Hides the integer side of every cast between floats and integers, and each float that a back end will
/// store in pieces because its address is not aligned.
pub(super) fn in_ir(module: &Module, function: Value) {
    for store in function.instructions().into_iter().filter(|store| store.is(Opcode::STORE)) {
        store.set_operand(
            0,
            with_floats_hidden(
                module,
                &Builder::before(store),
                store.operand(0),
                store.alignment(),
            ),
        );
    }
    let is_float = |value: Value| lane_type(value.ty()).float_bits().is_some();
    for cast in function.instructions().into_iter().filter(|cast| cast.is(Opcode::BIT_CAST)) {
        let source = cast.operand(0);
        if is_float(source) && lane_bits(cast.ty()) > 0 {
            ir::hide_result(cast);
        } else if is_float(cast) && lane_bits(source.ty()) > 0 {
            ir::hide_operand(cast, 0);
        }
    }
}

/// Hides the floats in a value that are larger than `align`.
fn with_floats_hidden(module: &Module, builder: &Builder, value: Value, align: u64) -> Value {
    let ty = value.ty();
    if (ty.is_struct() || ty.is_array()) && align < 8 && !value.is_constant() {
        let field = |index| with_floats_hidden(module, builder, builder.field(value, index), align);
        return builder.aggregate(ty, &Vec::from_iter((0..ty.len()).map(field)));
    }
    let is_split = lane_type(ty).float_bits().is_some() && align < module.size_of(lane_type(ty));
    if is_split { ir::hidden(builder, value) } else { value }
}
