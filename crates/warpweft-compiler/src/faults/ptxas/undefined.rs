//! Gives a value to each register of which a path reads some bits without having written any.
//!
//! An enum's unused payload is undefined, and LLVM writes nothing to its register. ptxas takes the register's upper bits for zero if
//! every write leaves them so, and then drops the mask that keeps them out of a neighbouring field. So a phi that
//! may be masked or packed takes zero on such a path.

use crate::faults::lanes::lane_bits;
use crate::llvm::{Module, Opcode, Value};

pub(crate) fn rewrite(module: &Module) {
    for phi in module.instructions().filter(|value| value.is(Opcode::PHI)) {
        let undefined = Vec::from_iter(
            phi.operands().into_iter().enumerate().filter(|(_, value)| value.is_undefined()),
        );
        let is_narrow = matches!(lane_bits(phi.ty()), 2..32);
        if !undefined.is_empty() && (is_narrow || may_be_masked(phi, &mut Vec::new())) {
            undefined.into_iter().for_each(|(index, _)| phi.set_operand(index, phi.ty().zero()));
        }
    }
}

fn may_be_masked(value: Value, seen: &mut Vec<Value>) -> bool {
    if seen.contains(&value) {
        return false;
    }
    seen.push(value);
    value.users().into_iter().any(|user| match user.opcode().and_then(Opcode::name) {
        Some("phi" | "select" | "freeze") => may_be_masked(user, seen),
        name => matches!(name, Some("and" | "lshr" | "trunc" | "bitcast" | "extractvalue")),
    })
}
