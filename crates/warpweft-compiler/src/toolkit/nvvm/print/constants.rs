//! Prints operands: names and constants.

use super::{Printer, types};
use crate::Error;
use crate::llvm::{Opcode, Value};
use crate::toolkit::nvvm::unsupported;

/// Quotes `text` as an IR string.
pub(crate) fn quoted(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}

impl Printer {
    /// A global's name. An intrinsic's spells out the types of its pointers.
    pub(super) fn name(&self, global: Value) -> String {
        let name = global.name();
        if !global.is_intrinsic() {
            return format!("@{}", quoted(&name));
        }
        let is_pointer =
            |part: &str| part.strip_prefix('p').is_some_and(|space| space.parse::<u32>().is_ok());
        let part = |part: &str| {
            [part, if self.is_typed() && is_pointer(part) { "i8" } else { "" }].concat()
        };
        format!(
            "@{}",
            name.split('.')
                .filter(|&part| part != "inline")
                .map(part)
                .collect::<Vec<_>>()
                .join(".")
        )
    }

    /// An operand with its type.
    pub(super) fn typed(&self, value: Value) -> Result<String, Error> {
        Ok(format!("{} {}", self.ty(value.ty()), self.value(value)?))
    }

    /// Operands with their types, between commas.
    pub(super) fn list(&self, values: &[Value]) -> Result<String, Error> {
        Ok(values.iter().map(|&value| self.typed(value)).collect::<Result<Vec<_>, _>>()?.join(", "))
    }

    pub(super) fn value(&self, value: Value) -> Result<String, Error> {
        let ty = value.ty();
        Ok(if let Some(number) = self.values.get(&value) {
            format!("%v{number}")
        } else if value.is_global() && self.is_typed() {
            format!("bitcast ({} {} to {})", self.own_type(value), self.name(value), self.ty(ty))
        } else if value.is_global() {
            self.name(value)
        } else if value.is_undefined() {
            "undef".into()
        } else if value.is_zero() {
            "zeroinitializer".into()
        } else if let Some(opcode) = value.opcode() {
            self.expression(value, opcode)?
        } else if let Some(bits) = value.float_as_bits() {
            // LLVM 23 changed the syntax of floats. Every version folds this cast as it reads it.
            format!("bitcast ({} to {ty})", self.typed(bits)?)
        } else if ty.len() == 0
            || ty.is_array() && ty.element(0).int_bits() == Some(8) && value.operands().is_empty()
        {
            // Integers and strings have the same syntax in every version.
            value.to_string().split_off(ty.to_string().len() + 1)
        } else {
            let unknown = || unsupported(format!("the constant `{value}`"));
            let element = |index| self.typed(value.constant_element(index).ok_or_else(unknown)?);
            types::aggregate(ty, (0..ty.len()).map(element).collect::<Result<_, _>>()?)
        })
    }

    fn expression(&self, value: Value, opcode: Opcode) -> Result<String, Error> {
        let name = opcode.name().ok_or_else(|| unsupported(format!("the constant `{value}`")))?;
        let (operands, ty) = (value.operands(), self.ty(value.ty()));
        Ok(match operands[..] {
            [base, ref indices @ ..] if opcode == Opcode::GEP => {
                let stepped = self.ty(value.stepped_type());
                let (from, to) = (self.pointer_to(&stepped, base.ty()), self.gep_type(value));
                let (base, indices) = (self.typed(base)?, self.list(indices)?);
                let gep = format!(
                    "getelementptr ({stepped}, {from} bitcast ({base} to {from}), {indices})"
                );
                format!("bitcast ({to} {gep} to {ty})")
            }
            [operand] => format!("{name} ({} to {ty})", self.typed(operand)?),
            _ => format!("{name} ({})", self.list(&operands)?),
        })
    }

    /// Returns the result type of a `getelementptr`.
    pub(super) fn gep_type(&self, gep: Value) -> String {
        let indices = gep.operands().into_iter().skip(2);
        let pointee = indices
            .fold(gep.stepped_type(), |ty, index| ty.element(index.as_int().unwrap_or(0) as u64));
        self.pointer_to(&self.ty(pointee), gep.ty())
    }
}
