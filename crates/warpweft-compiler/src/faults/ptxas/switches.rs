//! ptxas turns branches on a 32-bit register's equality with several constants into jump tables. Where
//! two tables share a target, the lanes that come by one of them never rejoin their warp, and later
//! shuffles miss them. It makes no table of tests that compare a difference with zero.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use super::function::{Block, Function};
use super::ir;
use crate::formats::ptx::{Edits, Statement};
use crate::llvm::{Builder, Module, Opcode, Value};

pub(super) fn in_ptx(function: &Function) -> Edits {
    let test = |statement: &Statement| {
        let ty = statement
            .opcode
            .strip_prefix("setp.eq.")
            .or(statement.opcode.strip_prefix("setp.ne."))?;
        let &[predicate, from, constant] = &statement.operands[..] else { return None };
        let branches = function.guards_branch(predicate);
        (ty.ends_with("32") && branches).then_some((from.to_owned(), constant.parse().ok()?))
    };
    let cases = Cases::new(function.statements.iter().filter_map(test));
    function.replace(|statement| {
        test(statement).filter(|test| cases.has(test))?;
        let mut block = Block::default();
        let apart = &block.register("apart", 32);
        block.push("xor.b32", &[&[apart.as_str()], statement.sources()].concat());
        Some(block.then(statement.opcode, &[statement.result()?, apart, "0"]))
    })
}

/// The workaround for a function whose `switch`es have been lowered to branches. The difference is hidden, or
/// the next optimiser would make a `switch` again.
pub(super) fn in_ir(_: &Module, function: Value) {
    let test = |block: crate::llvm::Block| {
        let (condition, _) = block.terminator().as_branch()?;
        (condition.is(Opcode::ICMP) && matches!(condition.predicate_name(), "eq" | "ne"))
            .then_some(())?;
        Some((condition, (condition.operand(0), condition.operand(1).as_int()?)))
    };
    let cases = Cases::new(function.blocks().into_iter().filter_map(|block| Some(test(block)?.1)));
    for block in function.blocks() {
        let Some((condition, _)) = test(block).filter(|(_, test)| cases.has(test)) else {
            continue;
        };
        let builder = Builder::before(condition);
        let apart = builder.binary(Opcode::XOR, condition.operand(0), condition.operand(1));
        condition.set_operand(0, ir::hidden(&builder, apart));
        condition.set_operand(1, apart.ty().zero());
    }
}

/// The constants that a function's branches compare each value with.
struct Cases<T>(HashMap<T, HashSet<i64>>);

impl<T: Eq + Hash> Cases<T> {
    fn new(tests: impl Iterator<Item = (T, i64)>) -> Cases<T> {
        let mut constants: HashMap<T, HashSet<i64>> = HashMap::new();
        tests
            .for_each(|(value, constant)| _ = constants.entry(value).or_default().insert(constant));
        Cases(constants)
    }

    /// Whether a test is one of several on its value, and is not yet a comparison with zero.
    fn has(&self, (value, constant): &(T, i64)) -> bool {
        *constant != 0 && self.0.get(value).is_some_and(|constants| constants.len() > 1)
    }
}
