//! Replaces masked vector accesses with scalar ones. LLVM forms them from scalar accesses with gaps between
//! them.

use crate::llvm::{Place, Value};

pub(super) fn replacement(name: &str, call: Value) -> Option<String> {
    let is_load = name == "masked.load";
    let arguments = (is_load || name == "masked.store").then(|| call.arguments())?;
    let (place, mask, data) = if is_load { (0, 1, 2) } else { (1, 2, 0) };
    let (pointer, vector) = (arguments[place].ty(), arguments[data].ty());
    let (t, align) = (vector.element(0), call.attribute_value(Place::Param(place), "align")?);
    let size = u64::from(if t.is_pointer() { 64 } else { t.bits()? }) / 8;
    let [address, mut whole] = [place, data].map(|index| ["%a", "%b", "%c"][index].to_owned());
    let mut text = String::new();
    for lane in 0..vector.len() {
        if arguments[mask].constant_element(lane)?.as_int()? == 0 {
            continue;
        }
        let align = 1u64 << (align | (lane * size)).trailing_zeros();
        let at = format!("{pointer} %at{lane}, align {align}");
        text += &format!("%at{lane} = getelementptr {t}, {pointer} {address}, i64 {lane}\n");
        if is_load {
            text += &format!(
                "%x{lane} = load {t}, {at}
                 %v{lane} = insertelement {vector} {whole}, {t} %x{lane}, i64 {lane}\n"
            );
            whole = format!("%v{lane}");
        } else {
            text += &format!(
                "%x{lane} = extractelement {vector} {whole}, i64 {lane}
                 store {t} %x{lane}, {at}\n"
            );
        }
    }
    Some(if is_load { format!("{text}%r = bitcast {vector} {whole} to {vector}") } else { text })
}
