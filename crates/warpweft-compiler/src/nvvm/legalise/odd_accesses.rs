//! Loads and stores of integers of odd sizes, as several of the usual sizes. libNVVM can crash on a load
//! of three bytes that is aligned for four.

use crate::llvm::{Opcode, Value};

pub(super) fn replacement(access: Value) -> Option<String> {
    let (is_load, pointer) =
        (access.is(Opcode::LOAD), access.operand(access.address_operand()?).ty());
    let t = if is_load {
        access.ty()
    } else {
        access.is(Opcode::STORE).then(|| access.operand(0).ty())?
    };
    let bits = t.int_bits().filter(|&bits| bits > 8 && !bits.is_power_of_two())?;
    let (size, whole) = (bits.div_ceil(8), bits.next_power_of_two());
    let (address, volatile) =
        (if is_load { "%a" } else { "%b" }, if access.is_volatile() { "volatile" } else { "" });
    let mut text = match is_load {
        true => format!("%upto0 = add i{whole} 0, 0\n"),
        false => format!("%whole = zext {t} %a to i{whole}\n"),
    };
    let mut at = 0;
    while at < size {
        // Halves at most, so that each part is narrower than the whole.
        let len = (1 << (size - at).ilog2()).min(whole / 16);
        let align = 1u64 << (access.alignment() | u64::from(at)).trailing_zeros();
        let (part, shift, end) = (format!("i{}", 8 * len), 8 * at, at + len);
        text += &format!("%at{at} = getelementptr i8, {pointer} {address}, i64 {at}\n");
        text += &match is_load {
            true => format!(
                "%part{at} = load {volatile} {part}, {pointer} %at{at}, align {align}
                 %low{at} = zext {part} %part{at} to i{whole}
                 %placed{at} = shl i{whole} %low{at}, {shift}
                 %upto{end} = or i{whole} %upto{at}, %placed{at}\n"
            ),
            false => format!(
                "%low{at} = lshr i{whole} %whole, {shift}
                 %part{at} = trunc i{whole} %low{at} to {part}
                 store {volatile} {part} %part{at}, {pointer} %at{at}, align {align}\n"
            ),
        };
        at = end;
    }
    text.extend(is_load.then(|| format!("%r = trunc i{whole} %upto{size} to {t}")));
    Some(text)
}
