//! Closures that reach host memory.
//!
//! A closure's type cannot be asked what it captured, so a kernel takes any. This follows the bytes
//! of each one through the optimised code, and refuses an access or a call through a pointer that
//! came from them. A captured number that is only added to some other pointer is fine.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::receivers;
use super::trace::{Problem, Problems};
use crate::graph;
use crate::llvm::{Module, Opcode, Value};
use crate::plan::Kernel;

const EVERYWHERE: Range<i64> = i64::MIN / 2..i64::MAX / 2;

/// More ranges than this in one object mean that recursion is shifting them without end.
const MAX_RANGES: usize = 64;

pub(super) fn find(module: &Module, kernel: &Kernel, entry: Value, reach: &[Value]) -> Problems {
    let mut problems = Problems::new();
    for ((param, facts), mut values) in
        kernel.spec.params.iter().zip(&kernel.params).zip(kernel.values(entry))
    {
        let closure = values.pop();
        let Some(closure) = closure.filter(|_| facts.unchecked && param.size >= 8) else {
            continue;
        };
        let instructions: Vec<_> = graph::instructions(reach).collect();
        let receivers = receivers::find(module, &instructions);
        let holders = HashMap::from([(closure, vec![EVERYWHERE])]);
        let mut flow = Flow { module, captured: HashSet::new(), holders, changed: true };
        while std::mem::take(&mut flow.changed) {
            instructions.iter().for_each(|&instruction| flow.follow(instruction));
            receivers.iter().for_each(|&(pointer, param)| flow.pass(pointer, param));
        }
        let problem = Problem::new(
            format!(
                "the closure `{}` of kernel `{}` uses a pointer to host memory",
                param.name, kernel.spec.name
            ),
            "a GPU cannot follow a captured reference or function pointer: capture the value itself with `move`, \
             pass the data as a buffer, or name the static or function inside the closure",
        );
        let misuses = instructions.into_iter().filter(|&instruction| flow.misuses(instruction));
        problems.extend(misuses.map(|instruction| (instruction, problem.clone())));
    }
    problems
}

struct Flow<'a> {
    module: &'a Module,
    /// Values that are captured bytes, or addresses computed from them.
    captured: HashSet<Value>,
    /// The bytes of each object that are captured ones.
    holders: HashMap<Value, Vec<Range<i64>>>,
    changed: bool,
}

impl Flow<'_> {
    fn misuses(&self, instruction: Value) -> bool {
        let is_captured = |value: &Value| value.ty().is_pointer() && self.captured.contains(value);
        match instruction.callee() {
            Some(callee) if callee.is_function() && !callee.is_declaration() => false,
            Some(_) if instruction.is_indirect_call() || is_memory_intrinsic(instruction) => {
                instruction.operands().iter().any(is_captured)
            }
            _ => instruction
                .address_operand()
                .is_some_and(|index| is_captured(&instruction.operand(index))),
        }
    }

    fn follow(&mut self, instruction: Value) {
        let operands = instruction.operands();
        let is_captured = |value: &Value| self.captured.contains(value);
        match instruction.opcode() {
            Some(Opcode::LOAD) => {
                let size = self.module.size_of(instruction.ty()) as i64;
                if self.held(operands[0]).iter().any(|range| range.start < size && range.end > 0) {
                    self.capture(instruction);
                }
            }
            // Stored numbers are not followed: the slot may hold a real pointer at another time.
            Some(Opcode::STORE) if operands[0].ty().is_pointer() && is_captured(&operands[0]) => {
                self.hold(operands[1], Some(0..8));
            }
            Some(Opcode::CALL) => self.follow_call(instruction),
            Some(Opcode::RET) if operands.iter().any(is_captured) => {
                instruction.function().calls().into_iter().for_each(|call| self.capture(call));
            }
            Some(Opcode::GEP) if is_captured(&operands[0]) => self.capture(instruction),
            Some(opcode) if opcode.keeps_bits() => {
                let sources = &operands[usize::from(opcode == Opcode::SELECT)..];
                if sources.iter().any(is_captured) {
                    self.capture(instruction);
                }
                let is_all_captured = |&source: &Value| self.held(source).contains(&EVERYWHERE);
                if matches!(opcode, Opcode::PHI | Opcode::SELECT)
                    && sources.iter().any(is_all_captured)
                {
                    self.hold(instruction, Some(EVERYWHERE));
                }
            }
            _ => {}
        }
    }

    fn follow_call(&mut self, call: Value) {
        let arguments = call.arguments();
        if let (true, &[to, from, len, ..]) = (is_memory_intrinsic(call), &arguments[..]) {
            let len = len.as_int().unwrap_or(EVERYWHERE.end);
            self.hold(
                to,
                self.held(from).into_iter().map(|range| range.start.max(0)..range.end.min(len)),
            );
        } else if let Some(callee) =
            call.callee().filter(|it| it.is_function() && !it.is_declaration())
        {
            for (argument, param) in arguments.into_iter().zip(callee.params()) {
                self.pass(argument, param);
            }
        }
    }

    fn pass(&mut self, argument: Value, param: Value) {
        if self.captured.contains(&argument) {
            self.capture(param);
        }
        self.hold(param, self.held(argument));
    }

    fn capture(&mut self, value: Value) {
        self.changed |= self.captured.insert(value);
    }

    /// The captured bytes, counted from `address`.
    fn held(&self, address: Value) -> Vec<Range<i64>> {
        let (object, offset) = self.module.split_address(address);
        let ranges = self.holders.get(&object).into_iter().flatten();
        ranges.filter_map(|range| shift(range, offset.map(i64::wrapping_neg))).collect()
    }

    /// Notes that these bytes, counted from `address`, are captured ones.
    fn hold(&mut self, address: Value, ranges: impl IntoIterator<Item = Range<i64>>) {
        let (object, offset) = self.module.split_address(address);
        let size =
            object.is(Opcode::ALLOCA).then(|| self.module.size_of(object.allocated_type()) as i64);
        for range in
            ranges.into_iter().filter(|range| !range.is_empty()).filter_map(|it| shift(&it, offset))
        {
            let is_whole = size.is_some_and(|size| range.start <= 0 && range.end >= size);
            let range = if is_whole { EVERYWHERE } else { range };
            let known = self.holders.entry(object).or_default();
            if !known.contains(&range) && known.len() < MAX_RANGES {
                known.push(range);
                self.changed = true;
            }
        }
    }
}

/// Moves a range. At an unknown distance, only an object that is all captured still tells anything.
fn shift(range: &Range<i64>, by: Option<i64>) -> Option<Range<i64>> {
    if *range == EVERYWHERE {
        return Some(EVERYWHERE);
    }
    by.map(|by| range.start.saturating_add(by)..range.end.saturating_add(by))
}

fn is_memory_intrinsic(call: Value) -> bool {
    call.callee_name().is_some_and(|name| name.starts_with("llvm.mem"))
}
