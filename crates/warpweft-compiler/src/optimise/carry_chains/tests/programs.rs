//! Random programs of long arithmetic, in LLVM IR.
//!
//! A program strings together the usual idioms, and then spoils some: it takes a wrong operand, drops a carry, uses a
//! value twice or ends a block. Those are the cases in which a sum must not be merged.

use fastrand::Rng;

use super::super::read::ones;

#[derive(Clone)]
struct Int {
    name: String,
    bits: u32,
}

struct Program<'a> {
    random: &'a mut Rng,
    text: String,
    values: Vec<Int>,
    block: usize,
    /// The width of a limb.
    limb: u32,
    /// One in this many steps is spoilt.
    rarity: u32,
}

pub(super) fn program(random: &mut Rng) -> String {
    let (limb, rarity) = ([32, 64, 64][random.usize(..3)], [8, 40, 200, 2000][random.usize(..4)]);
    let mut program =
        Program { random, text: String::new(), values: Vec::new(), block: 0, limb, rarity };
    let len = program.random.usize(1..=4);
    let mut number = Vec::from_iter((0..len).map(|_| program.limb()));
    let most = if program.random.u32(..8) == 0 { 14 } else { 4 };
    for _ in 0..program.random.usize(1..=most) {
        number = program.round(number);
    }
    number.iter().for_each(|limb| program.output(limb));
    let intrinsics = [32, 64, 128].map(|bits| {
        let (ty, overflow) = (format!("i{bits}"), format!("with.overflow.i{bits}(i{bits}, i{bits})"));
        format!(
            "declare {{{ty}, i1}} @llvm.uadd.{overflow}\ndeclare {{{ty}, i1}} @llvm.usub.{overflow}\n\
             declare {ty} @llvm.fshl.{ty}({ty}, {ty}, {ty})\n"
        )
    });
    format!(
        "declare i128 @input(i32)\ndeclare void @output(i128)\n{}define void @test() {{\nb0:\n{}ret void\n}}",
        intrinsics.concat(),
        program.text
    )
}

fn constant(value: u128, bits: u32) -> Int {
    Int { name: (value & ones(bits)).to_string(), bits }
}

impl Program<'_> {
    fn spoils(&mut self) -> bool {
        self.random.u32(..self.rarity) == 0
    }

    fn define(&mut self, bits: u32, instruction: String) -> Int {
        let value = Int { name: format!("%v{}", self.text.len()), bits };
        self.text += &format!("{} = {instruction}\n", value.name);
        self.values.push(value.clone());
        value
    }

    fn end_block(&mut self) {
        self.block += 1;
        self.text += &format!("br label %b{0}\nb{0}:\n", self.block);
    }

    fn output(&mut self, value: &Int) {
        let wide = self.cast("zext", value, 128);
        self.text += &format!("call void @output(i128 {})\n", wide.name);
    }

    fn cast(&mut self, extension: &str, value: &Int, bits: u32) -> Int {
        let opcode = if bits < value.bits { "trunc" } else { extension };
        match value.bits == bits {
            true => value.clone(),
            false => {
                self.define(bits, format!("{opcode} i{} {} to i{bits}", value.bits, value.name))
            }
        }
    }

    fn binary(&mut self, opcode: &str, a: &Int, b: &Int) -> Int {
        let bits = if opcode.starts_with("icmp") { 1 } else { a.bits };
        self.define(bits, format!("{opcode} i{} {}, {}", a.bits, a.name, b.name))
    }

    fn with(&mut self, opcode: &str, a: &Int, number: u128) -> Int {
        self.binary(opcode, a, &constant(number, a.bits))
    }

    /// A recent value, as an integer of this width.
    fn any(&mut self, bits: u32) -> Int {
        let recent = self.values.len().saturating_sub(12)..self.values.len();
        let value = self.values[self.random.usize(recent)].clone();
        let extension = ["zext", "zext", "sext"][self.random.usize(..3)];
        self.cast(extension, &value, bits)
    }

    /// Usually returns the value as it is.
    fn spoil(&mut self, value: Int) -> Int {
        if self.values.is_empty() || !self.spoils() {
            return value;
        }
        let (bits, ty) = (value.bits, format!("i{}", value.bits));
        let other = self.any(bits);
        let mut pick = |names: &[&'static str]| names[self.random.usize(..names.len())];
        let (binary, shift) =
            (pick(&["add", "sub", "mul", "and", "or", "xor"]), pick(&["shl", "lshr", "ashr"]));
        let order = pick(&["ult", "ule", "ugt", "uge", "slt", "sgt", "eq", "ne"]);
        let amount = [32, 64, 96, bits - 1, self.random.u32(..bits)][self.random.usize(..5)] % bits;
        let edge = [0, 1, u128::MAX, ones(32), ones(64), 1 << 64][self.random.usize(..6)];
        match self.random.u32(..10) {
            0 => other,
            1 => self.binary(binary, &value, &other),
            2 => self.with(binary, &value, edge),
            3 => self.with(shift, &value, amount.into()),
            4 => {
                let limit = if self.random.bool() { other } else { constant(edge, bits) };
                let flag = self.binary(&format!("icmp {order}"), &value, &limit);
                self.cast("zext", &flag, bits)
            }
            5 if bits > 1 && amount > 0 => {
                let operands = format!("{ty} {}, {ty} {}, {ty} {amount}", value.name, other.name);
                self.define(bits, format!("call {ty} @llvm.fshl.{ty}({operands})"))
            }
            6 => {
                self.end_block();
                self.define(bits, format!("phi {ty} [{}, %b{}]", value.name, self.block - 1))
            }
            7 => {
                let mixed = self.binary(binary, &value, &other);
                let low = self.cast("zext", &mixed, bits.div_ceil(2));
                self.output(&low);
                value
            }
            _ => {
                self.output(&other);
                value
            }
        }
    }

    fn limb(&mut self) -> Int {
        let index = self.random.u32(..64);
        let edges = [0, 1, u128::MAX, u128::MAX << 32, self.random.u128(..), self.random.u128(..)];
        if self.random.u32(..5) == 0 {
            return constant(edges[index as usize % 6], self.limb);
        }
        let input = self.define(128, format!("call i128 @input(i32 {index})"));
        let limb = self.cast("zext", &input, self.limb);
        if self.random.u32(..8) == 0 { self.with("lshr", &limb, (index % 32).into()) } else { limb }
    }

    /// Returns the low and the high limb of a value of two.
    fn halves(&mut self, wide: Int) -> (Int, Int) {
        let wide = self.spoil(wide);
        let high = self.with("lshr", &wide, self.limb.into());
        let [low, high] = [wide, high].map(|half| self.cast("zext", &half, self.limb));
        (self.spoil(low), self.spoil(high))
    }

    fn multiply_add(&mut self, terms: [&Int; 4]) -> (Int, Int) {
        let [a, b, c, d] = terms.map(|term| self.cast("zext", term, 2 * self.limb));
        let flag = if self.random.bool() { " nuw" } else { "" };
        let product = self.binary(&format!("mul{flag}"), &a, &b);
        let sum =
            [c, d].iter().fold(product, |sum, term| self.binary(&format!("add{flag}"), &sum, term));
        self.halves(sum)
    }

    fn overflowing(&mut self, opcode: &str, a: &Int, b: &Int) -> (Int, Int) {
        let ty = format!("i{}", a.bits);
        if self.random.u32(..4) == 0 {
            let call =
                format!("@llvm.u{opcode}.with.overflow.{ty}({ty} {}, {ty} {})", a.name, b.name);
            let pair = self.define(0, format!("call {{{ty}, i1}} {call}")).name;
            self.values.pop();
            let field = |index| format!("extractvalue {{{ty}, i1}} {pair}, {index}");
            return (self.define(a.bits, field(0)), self.define(1, field(1)));
        }
        let result = self.binary(opcode, a, b);
        let (less, greater) =
            if opcode == "add" { (&result, [a, b][self.random.usize(..2)]) } else { (a, b) };
        let greater = self.spoil(greater.clone());
        let flag = match self.random.bool() {
            true => self.binary("icmp ult", less, &greater),
            false => self.binary("icmp ugt", &greater, less),
        };
        // LLVM sinks a result that only a later block uses.
        let result = if self.spoils() {
            self.end_block();
            self.binary(opcode, a, b)
        } else {
            result
        };
        (self.spoil(result), self.spoil(flag))
    }

    /// Adds or subtracts a limb and a carry, in one of several styles. The carry is a limb.
    fn carrying(&mut self, opcode: &str, style: u32, [a, b, carry]: [&Int; 3]) -> (Int, Int) {
        if style == 0 {
            let [a, b, carry] = [a, b, carry].map(|term| self.cast("zext", term, 2 * self.limb));
            let partial = self.binary(opcode, &a, &b);
            let wide = self.binary(opcode, &partial, &carry);
            let (low, high) = self.halves(wide);
            return (
                low,
                if opcode == "add" {
                    high
                } else {
                    self.with("lshr", &high, (self.limb - 1).into())
                },
            );
        }
        let (partial, first) = if style == 1 {
            self.overflowing("add", b, carry)
        } else {
            self.overflowing(opcode, a, b)
        };
        let (result, second) = if style == 1 {
            self.overflowing(opcode, a, &partial)
        } else {
            self.overflowing(opcode, &partial, carry)
        };
        let carry = match self.random.u32(..4) {
            0 => self.binary("or", &first, &second),
            1 => self.define(1, format!("select i1 {}, i1 true, i1 {}", first.name, second.name)),
            2 => {
                let [first, second] = [first, second].map(|flag| self.with("xor", &flag, 1));
                let neither = self.binary("and", &first, &second);
                self.with("xor", &neither, 1)
            }
            _ => {
                let [first, second] =
                    [first, second].map(|flag| self.cast("zext", &flag, self.limb));
                self.binary("add", &first, &second)
            }
        };
        let carry = self.cast("zext", &carry, self.limb);
        (result, self.spoil(carry))
    }

    /// Applies one long operation to a number.
    fn round(&mut self, mut number: Vec<Int>) -> Vec<Int> {
        let mut other = Vec::from_iter((0..number.len()).map(|_| self.limb()));
        let (zero, kind, style) =
            (constant(0, self.limb), self.random.u32(..6), self.random.u32(..4));
        let factor =
            if kind == 0 { self.with("mul", &number[0], 0x1234_5677) } else { self.limb() };
        if self.random.u32(..4) == 0 {
            std::mem::swap(&mut number, &mut other);
        }
        let mut carry = zero.clone();
        for (limb, other) in number.iter_mut().zip(&other) {
            (*limb, carry) = match kind {
                0..=2 => self.multiply_add([other, &factor, limb, &carry]),
                3 => self.carrying("add", style, [limb, other, &carry]),
                4 => self.carrying("sub", style, [limb, other, &carry]),
                // This is a product whose halves are added one at a time.
                _ => {
                    let (low, high) = self.multiply_add([other, &factor, &zero, &zero]);
                    let (low, first) = self.overflowing("add", &low, &carry);
                    let (low, second) = self.overflowing("add", &low, limb);
                    let [first, second] =
                        [first, second].map(|flag| self.cast("zext", &flag, self.limb));
                    let high = self.binary("add", &high, &first);
                    (low, self.binary("add", &high, &second))
                }
            };
        }
        match self.random.u32(..5) {
            0 => {}
            1 => self.output(&carry),
            _ => number.push(carry),
        }
        if number.len() > 1 && self.random.u32(..3) == 0 {
            let lowest = number.remove(0);
            self.random.bool().then(|| self.output(&lowest));
        }
        number
    }
}
