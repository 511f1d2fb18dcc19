//! Runs x86 inline assembly as a call for each instruction, to `warpweft::support::x86::assembly`.
//!
//! Each operand gets a slot on the stack, and each call takes the slots that its instruction names.
//! So operands may come in any order, and instructions in any sequence that has no jump.

use crate::host::{assembly, support};
use crate::llvm::{Builder, Module, Value};

/// The registers at the start of the emulated `Machine`. The flags follow them.
const NAMED: [&str; 4] = ["ax", "bx", "cx", "dx"];
/// The other general registers that assembly may name. No instruction uses them implicitly, so their slots are like an
/// operand's.
const OTHERS: [&str; 10] = ["si", "di", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"];
const SLOT: u64 = 64;
const FIRST_OTHER: u64 = NAMED.len() as u64 + 1;
const FIRST_OPERAND: u64 = FIRST_OTHER + OTHERS.len() as u64;

#[derive(Debug, PartialEq)]
enum Operand {
    Register {
        slot: u64,
        bits: u32,
    },
    Immediate(i64),
    /// The memory at the address in this slot.
    Memory(u64),
}

struct Instruction {
    /// The stand-in's path under `support`.
    path: String,
    operands: Vec<Operand>,
}

/// A piece of assembly, with the slot of each result and each argument of its call.
pub(crate) struct Assembly {
    instructions: Vec<Instruction>,
    outputs: Vec<u64>,
    inputs: Vec<u64>,
}

impl Assembly {
    /// The assembly that an instruction calls, if it has no operand of an unknown kind.
    pub(crate) fn called_by(call: Value) -> Option<Assembly> {
        let callee =
            call.callee().filter(|callee| callee.is_assembly() && callee.has_intel_syntax())?;
        Assembly::parse(&callee.assembly_text(), &callee.assembly_constraints())
    }

    fn parse(text: &str, constraints: &str) -> Option<Assembly> {
        let (mut slots, mut outputs, mut inputs) = (Vec::new(), Vec::new(), Vec::new());
        for constraint in
            constraints.split_terminator(',').filter(|constraint| !constraint.starts_with('~'))
        {
            let class = constraint.trim_start_matches(['=', '&']);
            let slot = match class.parse::<usize>() {
                Ok(tied) => *slots.get(tied)?,
                Err(_) if ["r", "q", "Q", "x", "v"].contains(&class) => {
                    FIRST_OPERAND + slots.len() as u64
                }
                Err(_) => named(class.strip_prefix('{')?.strip_suffix('}')?)?,
            };
            slots.push(slot);
            if constraint.starts_with('=') { &mut outputs } else { &mut inputs }.push(slot);
        }
        let lines = assembly::instructions(text);
        let instructions = lines.iter().map(|line| Instruction::parse(line, &slots));
        Some(Assembly { instructions: instructions.collect::<Option<_>>()?, outputs, inputs })
    }

    /// The paths under `support` of the stand-ins that it needs.
    pub(crate) fn stand_ins(&self) -> impl Iterator<Item = &str> {
        self.instructions.iter().map(|instruction| instruction.path.as_str())
    }

    /// Builds the replacement for `call`, unless one of the instructions has no stand-in.
    pub(crate) fn build(&self, module: &Module, builder: &Builder, call: Value) -> Option<Value> {
        let stand_in = |instruction: &Instruction| {
            support::find(module, &instruction.path)
                .filter(|found| found.params().len() == 2 + instruction.operands.len())
        };
        let stand_ins = self.instructions.iter().map(stand_in).collect::<Option<Vec<_>>>()?;

        let context = module.context();
        let zeroed = |slots: u64| {
            let start = Builder::at_start(call.function()).alloca(slots * SLOT, SLOT);
            (0..slots).for_each(|slot| {
                builder.store(context.int(128).zero(), builder.offset(start, slot * SLOT))
            });
            start
        };
        let machine = zeroed(FIRST_OPERAND + (self.outputs.len() + self.inputs.len()) as u64);
        let address = |slot: u64| builder.offset(machine, slot * SLOT);
        for (&slot, argument) in self.inputs.iter().zip(call.arguments()) {
            builder.store(argument, address(slot));
        }
        let mut last = None;
        for (instruction, stand_in) in self.instructions.iter().zip(stand_ins) {
            let operands = instruction.operands.iter().map(|operand| match *operand {
                Operand::Register { slot, .. } => address(slot),
                Operand::Memory(slot) => builder.load(context.pointer(), address(slot)),
                Operand::Immediate(value) => {
                    let slot = zeroed(1);
                    builder.store(context.int(64).constant(value as u64), slot);
                    slot
                }
            });
            let width = context.int(32).constant(instruction.width().unwrap_or(0).into());
            let arguments: Vec<_> = [machine, width].into_iter().chain(operands).collect();
            stand_in.always_inline();
            last = Some(builder.call(stand_in, &arguments));
        }

        let ty = call.ty();
        match self.outputs[..] {
            [] => last,
            [slot] => Some(builder.load(ty, address(slot))),
            _ => {
                let field = |(&slot, index)| builder.load(ty.element(index), address(slot));
                let fields: Vec<_> = self.outputs.iter().zip(0..).map(field).collect();
                Some(builder.aggregate(ty, &fields))
            }
        }
    }
}

impl Instruction {
    fn parse(line: &str, slots: &[u64]) -> Option<Instruction> {
        let (mnemonic, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let operands = rest.split_terminator(',').map(|text| Operand::parse(text.trim(), slots));
        let operands = operands.collect::<Option<Vec<_>>>()?;
        let is_wide = |operand: &Operand| matches!(operand, Operand::Register { bits: 129.., .. });
        let form = match operands.iter().rposition(|operand| matches!(operand, Operand::Memory(_)))
        {
            // The stand-ins compute on no more than 128 bits.
            None if operands.iter().any(is_wide) => return None,
            None => "",
            Some(0) => "_to_memory",
            Some(_) => "_from_memory",
        };
        let path = format!("x86::assembly::{}{form}", mnemonic.to_lowercase());
        Some(Instruction { path, operands })
    }

    fn width(&self) -> Option<u32> {
        self.operands.iter().find_map(|operand| match operand {
            Operand::Register { bits, .. } => Some(*bits),
            _ => None,
        })
    }
}

impl Operand {
    fn parse(text: &str, slots: &[u64]) -> Option<Operand> {
        // The size of a memory operand can only repeat that of the instruction's register.
        let text = text.split_once(" ptr ").map_or(text, |(_, address)| address.trim_start());
        let within = |open, close| text.strip_prefix(open)?.strip_suffix(close);
        if let Some(address) = within("[", "]") {
            let Operand::Register { slot, bits: 64 } = Operand::parse(address, slots)? else {
                return None;
            };
            return Some(Operand::Memory(slot));
        }
        if let Some(operand) = within("${", "}") {
            // rustc gives every register a modifier, except those of one byte.
            let (index, modifier) = operand.split_once(':').unwrap_or((operand, "b"));
            let bits = 8
                << ["b", "w", "k", "q", "x", "t", "g"]
                    .iter()
                    .position(|known| *known == modifier)?;
            return Some(Operand::Register {
                slot: *slots.get(index.parse::<usize>().ok()?)?,
                bits,
            });
        }
        let forms = match text.as_bytes() {
            [b'r', b'0'..=b'9', ..] => {
                &[("", "", 64), ("", "d", 32), ("", "w", 16), ("", "b", 8)][..]
            }
            _ => &[("r", "", 64), ("e", "", 32), ("", "", 16)],
        };
        for &(prefix, suffix, bits) in forms {
            if let Some(slot) = within(prefix, suffix).and_then(named) {
                return Some(Operand::Register { slot, bits });
            }
        }
        let number = match text.strip_prefix("0x") {
            Some(digits) => i128::from_str_radix(digits, 16).ok()?,
            // A leading zero means octal.
            None if text != "0" && text.trim_start_matches('-').starts_with('0') => return None,
            None => text.parse().ok()?,
        };
        Some(Operand::Immediate(number as i64))
    }
}

fn named(register: &str) -> Option<u64> {
    let mut slots = NAMED.iter().zip(0..).chain(OTHERS.iter().zip(FIRST_OTHER..));
    slots.find(|(name, _)| **name == register).map(|(_, slot)| slot)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tied_and_named_operands_share_their_slots() {
        let assembly = Assembly::parse("div ${2:k}", "=&{dx},=&{ax},r,0,{ax},~{flags}").unwrap();
        assert_eq!((assembly.outputs, assembly.inputs), (vec![3, 0], vec![17, 3, 0]));
        assert_eq!(assembly.instructions[0].operands, [Operand::Register { slot: 17, bits: 32 }]);
    }

    #[test]
    fn an_operand_that_is_not_understood_is_not_guessed_at() {
        for operand in ["[${1:k}]", "[${1:q} + 8]", "${1:h}", "${2:q}", "r16", "${1:t}", "010", "x"]
        {
            assert!(Assembly::parse(&format!("mov ${{0:q}}, {operand}"), "=r,r").is_none());
        }
        assert!(Assembly::parse("nop", "={bp}").is_none());
    }
}
