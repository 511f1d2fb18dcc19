//! Runs a [random program](super::programs), with the meaning that the PTX ISA gives to each instruction of a chain.

use std::collections::HashMap;

use super::super::read::{ones, width};
use crate::llvm::{Opcode, Value};

/// Returns what the function outputs, unless it has an unknown instruction or breaks a promise of a cast or an `or`.
pub(super) fn run(function: Value, inputs: &[u128]) -> Option<Vec<u128>> {
    let (mut values, mut outputs) = (HashMap::<Value, Vec<u128>>::new(), Vec::new());
    // Each block jumps to the next.
    for instruction in function.instructions() {
        let read = |operand: Value| operand.as_u128().or_else(|| Some(values.get(&operand)?[0]));
        let operands = Vec::from_iter(instruction.operands().into_iter().map_while(read));
        let fields = match (instruction.opcode()?, instruction.callee()) {
            (Opcode::BRANCH | Opcode::RET, _) => continue,
            (Opcode::EXTRACT_VALUE, _) => {
                vec![values[&instruction.operand(0)][instruction.field_index() as usize]]
            }
            (_, Some(ptx)) if ptx.is_assembly() => chain(&ptx.assembly_text(), &operands),
            (_, Some(callee)) if callee.name() == "input" => vec![inputs[operands[0] as usize]],
            (_, Some(callee)) if callee.name() == "output" => {
                outputs.push(operands[0]);
                continue;
            }
            (_, Some(callee)) => {
                intrinsic(&callee.name(), width(instruction.operand(0))?, &operands)?
            }
            _ => vec![operation(instruction, &operands)? & ones(width(instruction)?)],
        };
        values.insert(instruction, fields);
    }
    Some(outputs)
}

fn operation(instruction: Value, operands: &[u128]) -> Option<u128> {
    let spare = 128 - width(instruction.operand(0))?;
    let signed = |number: u128| (number << spare) as i128 >> spare;
    Some(match (instruction.opcode()?.name()?, operands) {
        ("add", &[a, b]) => a.wrapping_add(b),
        ("sub", &[a, b]) => a.wrapping_sub(b),
        ("mul", &[a, b]) => a.wrapping_mul(b),
        ("and", &[a, b]) => a & b,
        ("or", &[a, b]) if a & b == 0 || !instruction.is_sum() => a | b,
        ("xor", &[a, b]) => a ^ b,
        ("shl", &[a, b]) => a << b,
        ("lshr", &[a, b]) => a >> b,
        ("ashr", &[a, b]) => (signed(a) >> b) as u128,
        ("trunc", &[a])
            if a <= ones(width(instruction)?) || !instruction.has_no_unsigned_wrap() =>
        {
            a
        }
        ("zext" | "phi" | "freeze", &[a]) => a,
        ("sext", &[a]) => signed(a) as u128,
        ("select", &[condition, a, b]) => [b, a][condition as usize],
        ("icmp", &[a, b]) => match instruction.predicate()?.unsigned() {
            (predicate, true) => predicate.accepts(signed(a).cmp(&signed(b))).into(),
            (predicate, false) => predicate.accepts(a.cmp(&b)).into(),
        },
        _ => return None,
    })
}

fn intrinsic(name: &str, bits: u32, operands: &[u128]) -> Option<Vec<u128>> {
    let wrap = |number: u128| number & ones(bits);
    Some(match (name.strip_prefix("llvm.")?.rsplit_once('.')?.0, operands) {
        ("uadd.with.overflow", &[a, b]) => vec![wrap(a.wrapping_add(b)), (b > wrap(!a)).into()],
        ("usub.with.overflow", &[a, b]) => vec![wrap(a.wrapping_sub(b)), (a < b).into()],
        ("fshl", &[a, b, by]) if by > 0 => vec![wrap(a << by | b >> (u128::from(bits) - by))],
        _ => return None,
    })
}

/// Runs inline PTX. The carry flag is undefined at its start, and only `.cc` writes it.
fn chain(text: &str, inputs: &[u128]) -> Vec<u128> {
    let (mut registers, mut flag) = ([&vec![0; text.lines().count()], inputs].concat(), None);
    for line in text.lines() {
        let (opcode, operands) = line.trim().trim_end_matches(';').split_once(' ').unwrap();
        let operands = Vec::from_iter(operands.split(", "));
        let register = |index: usize| operands[index].strip_prefix('$')?.parse::<usize>().ok();
        let read = |index| {
            register(index).map_or_else(|| operands[index].parse().unwrap(), |at| registers[at])
        };
        let carry = || flag.expect("an earlier instruction has written the flag");
        let sum = match opcode.trim_end_matches(".u32").trim_end_matches(".cc") {
            "add" => read(1) + read(2),
            "addc" => read(1) + read(2) + carry(),
            "mad.lo" => (read(1) * read(2)) % (1 << 32) + read(3),
            "madc.lo" => (read(1) * read(2)) % (1 << 32) + read(3) + carry(),
            "madc.hi" => ((read(1) * read(2)) >> 32) + read(3) + carry(),
            _ => panic!("`{line}` is unknown"),
        };
        flag = opcode.contains(".cc").then_some(sum >> 32).or(flag);
        registers[register(0).unwrap()] = sum % (1 << 32);
    }
    registers.truncate(text.lines().count());
    registers
}
