//! Computes minima and maxima of bytes and of 16-bit integers in 32 bits, as C++ does.
//!
//! A GPU has no narrow registers, so ptxas extends the operands again for nearly every instruction. Here each
//! is extended once, and stays wide through selects and phis.

use std::collections::HashMap;

use crate::analysis::values::{intrinsic, width};
use crate::llvm::{Builder, Module, Opcode, Value};

pub(crate) fn widen(module: &Module) {
    for (function, is_signed) in
        module.definitions().flat_map(|function| [(function, false), (function, true)])
    {
        let mut widener = Widener { module, is_signed, wide: HashMap::new(), remade: Vec::new() };
        let instructions = function.instructions();
        let extremes =
            Vec::from_iter(instructions.iter().filter(|&&call| widener.extreme(call).is_some()));
        extremes.into_iter().for_each(|&extreme| _ = widener.of(extreme, extreme));
        for test in instructions.into_iter().filter(|test| test.is(Opcode::ICMP)) {
            widener.compare(test);
        }
        for narrow in std::mem::take(&mut widener.remade) {
            narrow.replace(Builder::after(narrow).resize(widener.wide[&narrow], narrow.ty()));
        }
    }
}

/// Computes the absolute difference of two narrow integers with one `sad`. The back end would use a narrow
/// minimum and maximum.
pub(super) fn use_absolute_differences(module: &Module) {
    let rewrite = |call: Value| {
        intrinsic(call).filter(|name| name == "abs" && width(call) == Some(32))?;
        let operands = Some(call.operand(0)).filter(|gap| gap.is(Opcode::SUB))?.operands();
        let is_narrow = |operand: &Value| {
            (operand.is(Opcode::ZEXT) || operand.is(Opcode::SEXT))
                && width(operand.operand(0)) <= Some(16)
        };
        operands.iter().all(is_narrow).then_some(())?;
        let word = call.ty();
        let function = module.declare("llvm.nvvm.sad.i", word.function(&[word; 3]));
        call.replace(
            Builder::before(call).call(function, &[operands[0], operands[1], word.zero()]),
        );
        Some(())
    };
    Vec::from_iter(module.instructions()).into_iter().for_each(|call| _ = rewrite(call));
}

struct Widener<'a> {
    module: &'a Module,
    is_signed: bool,
    /// Each value, extended to 32 bits.
    wide: HashMap<Value, Value>,
    /// The narrow values whose wide forms are computed without them, and which can be replaced by a
    /// truncation.
    remade: Vec<Value>,
}

impl Widener<'_> {
    /// The intrinsic's name, if the call is a narrow minimum or maximum of the current signedness.
    fn extreme(&self, call: Value) -> Option<String> {
        let names = if self.is_signed { ["smin", "smax"] } else { ["umin", "umax"] };
        intrinsic(call)
            .filter(|name| names.contains(&name.as_str()) && matches!(width(call), Some(8 | 16)))
    }

    /// The wide form of a value that `user` reads.
    fn of(&mut self, value: Value, user: Value) -> Value {
        if let Some(&known) = self.wide.get(&value) {
            return known;
        }
        let (word, extension) = (
            self.module.context().int(32),
            if self.is_signed { Opcode::SEXT } else { Opcode::ZEXT },
        );
        let wide = if !value.is_instruction() {
            // Cache the extension unless it folds to a constant, because a phi must have one value for a
            // block that it lists twice.
            match Builder::at_start(user.function()).cast(extension, value, word) {
                wide if wide.is_constant() => return wide,
                wide => wide,
            }
        } else if let Some(name) = self.extreme(value) {
            let function =
                self.module.declare(&format!("llvm.{name}.i32"), word.function(&[word; 2]));
            let operands = [0, 1].map(|index| self.of(value.operand(index), value));
            self.remake(value, |builder| builder.call(function, &operands))
        } else if value.is(Opcode::SELECT) {
            let [then, otherwise] = [1, 2].map(|index| self.of(value.operand(index), value));
            self.remake(value, |builder| builder.select(value.operand(0), then, otherwise))
        } else if value.is(Opcode::PHI) {
            let phi = self.remake(value, |builder| builder.phi(word));
            value
                .incoming()
                .into_iter()
                .for_each(|(arm, from)| phi.add_incoming(self.of(arm, value), from));
            phi
        } else {
            Builder::after(value).cast(extension, value, word)
        };
        *self.wide.entry(value).or_insert(wide)
    }

    /// Builds a value's wide form, unless a cycle through a phi has already built it.
    fn remake(&mut self, value: Value, make: impl FnOnce(Builder) -> Value) -> Value {
        *self.wide.entry(value).or_insert_with(|| {
            self.remade.push(value);
            make(Builder::before(value))
        })
    }

    fn compare(&mut self, test: Value) -> Option<()> {
        let predicate = test.predicate()?;
        let has_sign = predicate.is_equality() || predicate.unsigned().1 == self.is_signed;
        (has_sign && test.operands().iter().any(|operand| self.wide.contains_key(operand)))
            .then_some(())?;
        let [left, right] = [0, 1].map(|index| self.of(test.operand(index), test));
        test.replace(Builder::before(test).compare(predicate, left, right));
        Some(())
    }
}
