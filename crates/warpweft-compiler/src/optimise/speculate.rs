//! Speculation: computes a value earlier than the program does, where that can do no harm.

use std::collections::HashMap;

use crate::analysis::graph::closure;
use crate::llvm::{Builder, Opcode, Value};

/// The intrinsics that indices are computed with.
const PURE: [&str; 9] = ["umin", "umax", "smin", "smax", "abs", "uadd", "usub", "sadd", "ssub"];

/// Builds copies of instructions at one insertion point. A copy may be poison if the original would not have run.
pub(super) struct Speculation<'a> {
    pub(super) builder: &'a Builder,
    /// The copy of each value at the insertion point, or `None` if the value cannot be computed there.
    pub(super) known: HashMap<Value, Option<Value>>,
    /// Whether a value is already available at the insertion point.
    pub(super) is_ready: &'a dyn Fn(Value) -> bool,
    /// Makes a load early, from its early address, if that can be done safely.
    pub(super) load: &'a dyn Fn(Value, Value) -> Option<Value>,
}

impl Speculation<'_> {
    pub(super) fn of(&mut self, value: Value) -> Option<Value> {
        if let Some(&known) = self.known.get(&value) {
            return known;
        }
        let early = if !value.is_instruction() || (self.is_ready)(value) {
            Some(value)
        } else if value.is(Opcode::LOAD) {
            self.of(value.operand(0)).and_then(|address| (self.load)(value, address))
        } else if is_pure(value) {
            let operands = value
                .operands()
                .into_iter()
                .map(|operand| self.of(operand))
                .collect::<Option<Vec<_>>>();
            operands.map(|operands| self.copy(value, &operands))
        } else {
            None
        };
        self.known.insert(value, early);
        early
    }

    /// Copies an instruction. A call is rebuilt without its attributes, since `noundef` would make poison
    /// undefined.
    fn copy(&self, instruction: Value, operands: &[Value]) -> Value {
        match (instruction.is_call(), operands) {
            (true, [arguments @ .., callee]) => self.builder.call(*callee, arguments),
            _ => self.builder.copy(instruction, operands),
        }
    }
}

/// The instructions that must [drop their flags](Value::drop_flags) for `value` to be poison only when one of
/// `others` is. Returns `None` if that would not be enough.
pub(super) fn flagged_beyond(value: Value, others: &[Value]) -> Option<Vec<Value>> {
    let inputs = |step: Value| match step.opcode().filter(|_| step.is_instruction()) {
        Some(Opcode::SHL) if !step.operand(1).is_constant() => Vec::new(),
        Some(Opcode::ADD | Opcode::SUB | Opcode::MUL | Opcode::SHL)
        | Some(Opcode::ZEXT | Opcode::GEP | Opcode::ICMP) => step.operands(),
        Some(Opcode::CALL)
            if is_pure(step) && step.arguments().iter().all(|part| part.ty() == step.ty()) =>
        {
            step.arguments()
        }
        _ => Vec::new(),
    };
    let shared = closure(others, inputs);
    let mut own = closure(&[value], inputs);
    own.retain(|step| step.is_instruction() && !shared.contains(step));
    own.iter().all(|&step| !inputs(step).is_empty()).then_some(own)
}

/// Whether an instruction has no effect and cannot fault. A `freeze` is left out, since its copy
/// could choose another value.
pub(super) fn is_pure(instruction: Value) -> bool {
    let is_listed = |name: String| {
        name.strip_prefix("llvm.")
            .and_then(|rest| rest.split('.').next())
            .is_some_and(|base| PURE.contains(&base))
    };
    match instruction.opcode() {
        Some(Opcode::CALL) => instruction.callee_name().is_some_and(is_listed),
        Some(Opcode::UDIV | Opcode::UREM) => {
            instruction.operand(1).as_int().is_some_and(|divisor| divisor != 0)
        }
        opcode => opcode.is_some_and(Opcode::is_total),
    }
}
