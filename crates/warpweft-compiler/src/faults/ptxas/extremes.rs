//! ptxas has these faults with minima and maxima on sm_90.
//!
//! - It fuses two signed 32-bit ones into one with three operands, and drops the negation of an operand. So
//!   an operand that may be a negation is hidden. A lone minimum counts too, since ptxas may unroll a loop
//!   around it.
//! - It fuses a 16-bit one with a test of whether its constant operand won. The instruction works on two
//!   halves, and the answer is that of the unused half. So a result that is compared is hidden.
//! - It does the same with a 32-bit one that it has fused with a maximum of zero, and tests the wrong
//!   operand.
//! - It can lose the comparison of an `f64` one whose high word is not used. That one becomes a test and a
//!   select.

use std::collections::HashSet;

use super::function::{Block, Function, width};
use super::ir;
use crate::analysis::graph::closure;
use crate::faults::lanes::{each_lane, lane_bits, lane_type};
use crate::formats::ptx::{Edits, Statement};
use crate::llvm::{Builder, Module, Opcode, Value};

pub(super) fn hide_compared_halves(function: &Function) -> Edits {
    function.replace(|statement| {
        let is_narrow = matches!(statement.opcode, "min.s16" | "min.u16" | "max.s16" | "max.u16");
        let result = statement.result().filter(|_| is_narrow)?;
        let copies = function.downstream([result], |next| next.is_copy() || next.name() == "cvt");
        let mut readers = copies.into_iter().flat_map(|copy| function.readers(copy));
        readers.any(|reader| reader.name() == "setp").then(|| Block::hiding_result(statement, 16))
    })
}

pub(super) fn hide_compared_rectifiers(function: &Function) -> Edits {
    let is_extreme = |statement: &Statement| matches!(statement.opcode, "min.s32" | "max.s32");
    function.replace(|outer| {
        let result = outer.result().filter(|_| is_extreme(outer))?;
        let inner = || {
            outer
                .sources()
                .iter()
                .flat_map(|source| function.writers(source))
                .filter(|writer| is_extreme(writer))
        };
        let mut operands = inner().chain([outer]).flat_map(Statement::sources);
        (inner().next().is_some()
            && operands.any(|operand| function.may_be("0", operand))
            && function.readers(result).any(|reader| reader.name() == "setp"))
        .then(|| Block::hiding_result(outer, 32))
    })
}

pub(super) fn choose_low_words(function: &Function) -> Edits {
    let takes_low_word = |reader: &Statement| match reader.name() {
        "cvt" => !reader.opcode.contains(".f") && reader.opcode.matches("64").count() == 1,
        "st" => !reader.ty().ends_with("64"),
        "and" => reader.operands[2].parse::<u32>().is_ok(),
        "shl" => reader.operands[2].parse::<u32>().is_ok_and(|shift| shift >= 32),
        _ => false,
    };
    function.replace(|extreme| {
        let ("min.f64" | "max.f64", &[to, left, right]) = (extreme.opcode, &extreme.operands[..])
        else {
            return None;
        };
        // Each bit of these results depends only on the same and lower bits of their operands.
        let is_move = |reader: &Statement| {
            let is_modular = matches!(reader.name(), "add" | "sub" | "mul" | "mad" | "shl")
                && !reader.ty().starts_with('f');
            let is_bitwise = matches!(
                reader.name(),
                "mov" | "selp" | "neg" | "abs" | "copysign" | "not" | "and" | "or" | "xor"
            );
            (is_bitwise || is_modular)
                && !takes_low_word(reader)
                && reader.result().and_then(width) == Some(64)
        };
        let mut readers = function
            .downstream([to], is_move)
            .into_iter()
            .flat_map(|register| function.readers(register));
        readers
            .all(|reader| is_move(reader) || takes_low_word(reader))
            .then(|| choose(Block::default(), extreme.name(), [to, left, right]))
    })
}

/// Appends an `f64` minimum or maximum as a test and a select. It may give either of two zeros.
fn choose(mut block: Block, name: &str, [to, left, right]: [&str; 3]) -> Block {
    let (is_left, order) = (&block.predicate("is_left"), if name == "min" { "lt" } else { "gt" });
    block.push("setp.nan.f64", &[is_left, right, right]);
    block.push(&format!("setp.{order}.or.f64"), &[is_left, left, right, is_left]);
    block.then("selp.f64", &[to, left, right, is_left])
}

/// Takes the low word of each `f64` minimum or maximum whose bits are read from a test and a select.
pub(super) fn low_words_in_ir(_: &Module, function: Value) {
    let moves = |value: Value| {
        let is_move = |user: &Value| {
            matches!(user.opcode().and_then(Opcode::name), Some("fneg"))
                || matches!(user.opcode(), Some(Opcode::PHI | Opcode::SELECT | Opcode::BIT_CAST))
                || ir::calls(*user, &["fabs", "copysign"])
                || user.callee().is_some_and(Value::is_assembly)
        };
        Vec::from_iter(value.users().into_iter().filter(is_move))
    };
    for extreme in function.instructions() {
        let name = match lane_type(extreme.ty()).float_bits() {
            Some(64) if ir::calls(extreme, &["minnum", "minimumnum"]) => "min",
            Some(64) if ir::calls(extreme, &["maxnum", "maximumnum"]) => "max",
            _ => continue,
        };
        if !closure(&[extreme], moves).iter().any(|value| value.is(Opcode::BIT_CAST)) {
            continue;
        }
        let mut block = Block::default();
        let [low, high, spare] = ["low", "high", "spare"].map(|name| block.register(name, 32));
        let whole = &block.register("whole", 64);
        let ptx = choose(block, name, [whole, "$1", "$2"])
            .then("mov.b64", &[&format!("{{{low}, {spare}}}"), whole])
            .then(&format!("{name}.f64"), &[whole, "$1", "$2"])
            .then("mov.b64", &[&format!("{{{spare}, {high}}}"), whole])
            .then("mov.b64", &["$0", &format!("{{{low}, {high}}}")])
            .text("");
        let (builder, ty) = (&Builder::before(extreme), lane_type(extreme.ty()));
        let signature = ty.function(&[ty, ty]);
        let ptx = signature.assembly(&ptx, "=d,d,d", false);
        let operands = [0, 1].map(|index| extreme.operand(index));
        let lane = |lanes: [Value; 2]| builder.call_as(signature, ptx, &lanes);
        extreme.replace(each_lane(builder, extreme.ty(), operands, lane));
    }
}

pub(super) fn hide_negations(function: &Function) -> Edits {
    let is_extreme = |statement: &Statement| {
        matches!(statement.name(), "min" | "max") && statement.ty() == "s32"
    };
    if !function.statements.iter().any(is_extreme) {
        return Edits::new();
    }
    // A difference becomes a sum, since the value that it subtracts is often loop-invariant.
    let is_difference = |statement: &Statement| {
        let mut readers = statement.result().into_iter().flat_map(|own| function.readers(own));
        statement.opcode == "sub.s32"
            && statement.operands[1] != "0"
            && function.may_be("0", statement.operands[1])
            && readers.any(is_extreme)
    };
    let negations = negations(function, |statement| !is_difference(statement));
    function.replace(|statement| {
        let (mut block, is_negation) =
            (Block::default(), |source: &&str| negations.contains(source));
        if is_difference(statement) {
            let negated = block.register("negated", 32);
            block.push("neg.s32", &[&negated, statement.operands[2]]);
            let hidden = block.hidden(32, &negated);
            return Some(
                block.then("add.s32", &[statement.operands[0], statement.operands[1], &hidden]),
            );
        }
        (is_extreme(statement) && statement.sources().iter().any(is_negation)).then(|| {
            let operand =
                |(index, &operand): (usize, &&str)| match index > 0 && is_negation(&operand) {
                    true => block.hidden(32, operand),
                    false => operand.into(),
                };
            let operands = Vec::from_iter(statement.operands.iter().enumerate().map(operand));
            block.then(statement.opcode, &Vec::from_iter(operands.iter().map(String::as_str)))
        })
    })
}

/// The registers that ptxas may find to be the negation of another. Only subtractions that `stays` accepts
/// count.
fn negations<'a>(function: &Function<'a>, stays: impl Fn(&Statement) -> bool) -> HashSet<&'a str> {
    let may_be = |number: &str, operand: &str| function.may_be(number, operand);
    let negates = |statement: &&Statement| match (statement.name(), statement.sources()) {
        ("neg", _) => true,
        ("sub", [minuend, _]) => may_be("0", minuend) && stays(statement),
        ("mul" | "mad" | "div", [left, right, ..]) => may_be("-1", left) || may_be("-1", right),
        _ => false,
    };
    // A sum, a shift or a mask folds away if its other operand is known.
    let may_vanish = |statement: &Statement| {
        statement.is_copy()
            || matches!(statement.name(), "add" | "sub" | "and" | "or" | "xor" | "shl" | "shr")
                && statement.sources().iter().any(|source| may_be("0", source))
    };
    let results = function.statements.iter().filter(negates).filter_map(Statement::result);
    function.downstream(results, may_vanish)
}

/// Hides each difference, product and quotient that reaches a signed minimum or maximum, or a signed
/// comparison and select, which the next optimiser may turn into one. A back end makes comparisons of its
/// own, so every minimum or maximum that is narrow or has a constant operand is hidden too. An optimiser
/// may make one of the second kind narrow.
pub(super) fn in_ir(_: &Module, function: Value) {
    let is_extreme = |instruction: Value| ir::calls(instruction, &["smin", "smax"]);
    let may_negate = |value: Value| {
        matches!(value.opcode().and_then(Opcode::name), Some("sub" | "mul" | "sdiv"))
            && value.is_instruction()
            && lane_bits(value.ty()) >= 32
    };
    let passed_on = |value: Value| match value.opcode() {
        Some(Opcode::PHI | Opcode::SELECT | Opcode::TRUNC | Opcode::SEXT | Opcode::FREEZE) => {
            value.operands()
        }
        _ => Vec::new(),
    };
    let is_chosen_by = |test: Value| {
        test.predicate().is_some_and(|predicate| predicate.unsigned().1)
            && test.users().into_iter().any(|user| user.is(Opcode::SELECT))
    };
    let choices = function.instructions().into_iter();
    let choices = choices.filter(|&choice| is_extreme(choice) || is_chosen_by(choice));
    let operands = Vec::from_iter(choices.flat_map(Value::operands));
    let narrow = function.instructions().into_iter().filter(|&instruction| {
        ir::calls(instruction, &["smin", "smax", "umin", "umax"])
            && (lane_bits(instruction.ty()) <= 16
                || instruction.arguments().into_iter().any(Value::is_constant))
    });
    let narrow = Vec::from_iter(narrow);
    closure(&operands, passed_on)
        .into_iter()
        .filter(|&value| may_negate(value))
        .chain(narrow)
        .for_each(ir::hide_result);
}
