//! Runs one thread of a [random kernel](super::random), before or after it is optimised.
//!
//! It computes what the machine would, and so knows nothing of poison. It stops at a load outside the slice, a
//! division by zero or a false assumption.

use std::collections::HashMap;

use warpweft_image::Step;

use crate::llvm::{Block, Module, Opcode, Value};

/// The addresses of `a` and of `out`. Any other object is at zero.
const SLICE: u64 = 1 << 40;
const OUT: u64 = 1 << 50;

/// One thread of a launch that has one block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Launch {
    /// The length of `a`.
    pub(crate) len: u64,
    pub(crate) arguments: [u64; 3],
    pub(crate) threads: u64,
    pub(crate) thread: u64,
}

impl Launch {
    /// The values of the entry's parameters.
    pub(crate) fn params(&self) -> [u64; 6] {
        let [n, m, s] = self.arguments;
        [SLICE, self.len, OUT, n, truncated(m, 32), truncated(s, 32)]
    }

    /// Returns the launch input that a precondition's step reads. A step counts `a` and its length as one parameter.
    pub(crate) fn input(&self, step: Step) -> u64 {
        match step {
            Step::Argument { param, .. } => self.params()[usize::from(param) + 1],
            Step::BlockSize(0) => self.threads,
            _ => 1,
        }
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum End {
    Returned,
    /// The site and the index.
    Panicked(u64, u64),
    Undefined(String),
    OutOfSteps,
    /// The interpreter met an instruction that it does not implement.
    Unknown(String),
}

pub(crate) struct Thread<'a> {
    module: &'a Module,
    launch: Launch,
    /// The latest value of each instruction. That of an overflow intrinsic has its flag in bit 64.
    values: HashMap<Value, u128>,
    pub(crate) stores: Vec<u64>,
    /// The shortest slice length that covers all the thread's loads so far.
    pub(crate) reach: u64,
}

fn bits(value: Value) -> u32 {
    value.ty().int_bits().unwrap_or(64)
}

fn truncated(number: u64, bits: u32) -> u64 {
    number << (64 - bits) >> (64 - bits)
}

impl<'a> Thread<'a> {
    pub(crate) fn new(module: &'a Module, launch: Launch) -> Self {
        Thread { module, launch, values: HashMap::new(), stores: Vec::new(), reach: 0 }
    }

    /// An integer's latest value, read as signed or as unsigned.
    pub(crate) fn read(&self, value: Value, is_signed: bool) -> i128 {
        let known = self.values.get(&value).map(|&known| known as i64);
        let number = value.as_int().or(known).unwrap_or(0) as u64;
        let spare = 64 - bits(value);
        if is_signed {
            ((number << spare) as i64 >> spare).into()
        } else {
            truncated(number, bits(value)).into()
        }
    }

    /// Runs about `steps` instructions at most. `watch` sees each block once its values have been computed.
    pub(crate) fn run(
        &mut self,
        function: Value,
        mut steps: usize,
        watch: &mut dyn FnMut(&Thread, Block),
    ) -> End {
        self.values.extend(function.params().into_iter().zip(self.launch.params().map(u128::from)));
        let (mut from, mut block) = (None, function.blocks()[0]);
        loop {
            let (instructions, phis) = (block.instructions(), block.phis());
            let Some(left) = steps.checked_sub(instructions.len()) else { return End::OutOfSteps };
            let incoming =
                |&phi: &Value| Some((phi, self.read(phi.incoming_from(from?)?, false) as u128));
            self.values.extend(Vec::from_iter(phis.iter().filter_map(incoming)));
            for &instruction in &instructions[phis.len()..instructions.len() - 1] {
                match self.execute(instruction) {
                    Ok(number) => self.values.insert(instruction, number as u128),
                    Err(end) => return end,
                };
            }
            watch(self, block);
            let last = block.terminator();
            let next = match (last.as_branch(), &block.successors()[..]) {
                (Some((condition, targets)), _) => {
                    targets[usize::from(self.read(condition, false) == 0)]
                }
                (None, &[next]) => next,
                (None, []) if last.is(Opcode::RET) => return End::Returned,
                (None, []) => return End::Undefined(last.to_string()),
                (None, [otherwise, cases @ ..]) if last.is(Opcode::SWITCH) => {
                    // A switch's text has a line for each case, whose number is not among its operands.
                    let case = format!(" {}, label", self.read(last.operand(0), true));
                    let place =
                        last.to_string().lines().skip(1).position(|line| line.contains(&case));
                    place.map_or(*otherwise, |place| cases[place])
                }
                _ => return End::Unknown(last.to_string()),
            };
            (from, block, steps) = (Some(block), next, left);
        }
    }

    fn execute(&mut self, instruction: Value) -> Result<i128, End> {
        let unknown = || End::Unknown(instruction.to_string());
        let name = instruction
            .opcode()
            .and_then(Opcode::name)
            .filter(|_| bits(instruction) <= 64)
            .ok_or_else(unknown)?;
        let [unsigned, signed] = [false, true].map(|is_signed| {
            let thread = &*self;
            move |index| thread.read(instruction.operand(index), is_signed)
        });
        let undefined = || End::Undefined(instruction.to_string());
        let amount = || unsigned(1) as u32 % bits(instruction);
        Ok(match name {
            "add" => signed(0) + signed(1),
            "sub" => signed(0) - signed(1),
            "mul" => signed(0) * signed(1),
            "udiv" => unsigned(0).checked_div(unsigned(1)).ok_or_else(undefined)?,
            "sdiv" => signed(0).checked_div(signed(1)).ok_or_else(undefined)?,
            "urem" => unsigned(0).checked_rem(unsigned(1)).ok_or_else(undefined)?,
            "srem" => signed(0).checked_rem(signed(1)).ok_or_else(undefined)?,
            "and" => unsigned(0) & unsigned(1),
            "or" => unsigned(0) | unsigned(1),
            "xor" => unsigned(0) ^ unsigned(1),
            "shl" => unsigned(0) << amount(),
            "lshr" => unsigned(0) >> amount(),
            "ashr" => signed(0) >> amount(),
            "freeze" if instruction.ty().is_struct() => {
                self.values[&instruction.operand(0)] as i128
            }
            "zext" | "trunc" | "freeze" | "ptrtoint" => unsigned(0),
            "sext" => signed(0),
            "select" => unsigned(if unsigned(0) == 1 { 1 } else { 2 }),
            "icmp" => {
                let (predicate, is_signed) =
                    instruction.predicate().ok_or_else(unknown)?.unsigned();
                let read = if is_signed { signed } else { unsigned };
                predicate.accepts(read(0).cmp(&read(1))).into()
            }
            "extractvalue" => {
                (self.values[&instruction.operand(0)] >> (64 * instruction.field_index())) as i128
            }
            "getelementptr" if instruction.operands().len() == 2 => {
                unsigned(0)
                    + signed(1) * i128::from(self.module.size_of(instruction.stepped_type()))
            }
            "load" => return self.load(unsigned(0) as u64).ok_or_else(undefined),
            "store" => {
                self.stores.push(unsigned(0) as u64);
                0
            }
            "call" => return self.call(instruction),
            _ => return Err(unknown()),
        })
    }

    /// The slice holds small numbers. An early load that would be outside it reads another object.
    fn load(&mut self, address: u64) -> Option<i128> {
        let index = address.wrapping_sub(SLICE) / 4;
        if address != 0 {
            self.reach = self.reach.max(Some(index).filter(|&index| index < self.launch.len)? + 1);
        }
        Some(i128::from(index % 1009 * 7 + 3) % 13)
    }

    fn call(&self, call: Value) -> Result<i128, End> {
        let callee = call.callee_name().unwrap_or_default();
        let name = callee.trim_start_matches("llvm.").split(".i").next().unwrap_or_default();
        let is_signed = name.starts_with('s') || name == "abs";
        let read = |index| self.read(call.operand(index), is_signed);
        let exact = || match &name[1..4] {
            "add" => read(0) + read(1),
            "sub" => read(0) - read(1),
            _ => read(0).checked_mul(read(1)).unwrap_or(read(0).wrapping_mul(read(1)) | i128::MIN),
        };
        let clamped = |number: i128| {
            let size = 1 << bits(call.operand(0));
            if is_signed {
                number.clamp(-size / 2, size / 2 - 1)
            } else {
                number.clamp(0, size - 1)
            }
        };
        Ok(match name {
            "panic" => return Err(End::Panicked(read(0) as u64, read(1) as u64)),
            "assume" if read(0) == 0 => return Err(End::Undefined(call.to_string())),
            "assume" => 0,
            "nvvm.read.ptx.sreg.tid.x" => self.launch.thread.into(),
            "umin" | "smin" => read(0).min(read(1)),
            "umax" | "smax" => read(0).max(read(1)),
            "abs" => read(0).abs(),
            "ucmp" | "scmp" => read(0).cmp(&read(1)) as i128,
            _ if name.ends_with(".sat") => clamped(exact()),
            _ if name.ends_with(".with.overflow") => {
                i128::from(exact() as u64) | i128::from(clamped(exact()) != exact()) << 64
            }
            _ => return Err(End::Unknown(callee)),
        })
    }
}

/// The same launch with slice lengths at and just below the shortest that it needs, unless it runs too long.
pub(crate) fn with_tight_lengths(
    module: &Module,
    function: Value,
    launch: Launch,
    steps: usize,
) -> Vec<Launch> {
    let mut thread = Thread::new(module, launch);
    let ends = thread.run(function, steps, &mut |_, _| {}) != End::OutOfSteps;
    let lens = [launch.len, thread.reach, thread.reach.saturating_sub(1)];
    lens.into_iter().filter(|_| ends).map(|len| Launch { len, ..launch }).collect()
}
