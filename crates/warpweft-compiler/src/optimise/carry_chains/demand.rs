//! Finds how many of a value's low bits matter to a user.
//!
//! LLVM turns `a as u64 ^ b as u64` into `(a ^ b) as u64`. The high halves of `a` and `b` would then seem to be used, and
//! could not be merged into the sums that take them as carries.

use super::read::width;
use crate::llvm::{Opcode, Value};

/// How many instructions are followed from the value.
const DEPTH: usize = 5;

/// The bits above these can be cleared, and neither change what `user` leads to nor make it poison.
pub(super) fn bits(value: Value, user: Value) -> u32 {
    within(value, user, DEPTH)
}

fn within(value: Value, user: Value, depth: usize) -> u32 {
    let all = width(value).unwrap_or(u32::MAX);
    let onwards = || match depth {
        0 => all,
        _ => user.users().into_iter().map(|next| within(user, next, depth - 1)).max().unwrap_or(0),
    };
    let amount = || u32::try_from(user.operand(1).as_u128()?).ok();
    let bits = match user.opcode() {
        Some(Opcode::TRUNC) if !user.has_no_unsigned_wrap() && !user.has_no_signed_wrap() => {
            width(user)
        }
        Some(Opcode::AND) => {
            let length = user.operand(1).as_u128().map_or(all, |mask| 128 - mask.leading_zeros());
            Some(onwards().min(length))
        }
        Some(Opcode::XOR | Opcode::OR) if !user.is_sum() => Some(onwards()),
        Some(Opcode::SELECT) if all > 1 => Some(onwards()),
        Some(Opcode::LSHR) => amount().map(|amount| onwards().saturating_add(amount)),
        _ => None,
    };
    bits.map_or(all, |bits| bits.min(all))
}
