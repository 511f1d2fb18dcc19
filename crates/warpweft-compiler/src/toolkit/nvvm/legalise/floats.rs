//! Keeps floating-point arithmetic exact.
//!
//! libNVVM ignores an instruction's flags: whether it fuses or approximates is an option of the whole
//! link, which other people's LTO-IR shares. So each exact operation names its rounding, and no
//! option changes it. libNVVM also compiles `llvm.round` to round halves to even.

use crate::llvm::{FastMath, Value};

pub(super) fn replacement(name: &str, instruction: Value) -> Option<String> {
    let t = instruction.operands().first()?.ty();
    let bits = t.float_bits()?;
    let (letter, suffix) = if bits == 32 { ('f', "f32") } else { ('d', "f64") };
    let nvvm =
        |name: &str, arguments: &str| format!("call {t} @llvm.nvvm.{name}.{letter}({arguments})");
    let both = format!("{t} %a, {t} %b");
    let extreme = |name: &str| {
        format!(
            "call {t} asm \"{name}.{suffix} $0, $1, $2;\", \"={letter},{letter},{letter}\"({both}) memory(none)"
        )
    };
    let is_approximate = || bits == 32 && instruction.allows(FastMath::APPROXIMATE);
    Some(match name {
        "fadd" | "fsub" | "fmul" if instruction.allows(FastMath::CONTRACT) => return None,
        "fadd" => format!("%r = {}", nvvm("add.rn", &both)),
        "fmul" => format!("%r = {}", nvvm("mul.rn", &both)),
        "fsub" => format!("%n = fneg {t} %b\n%r = {}", nvvm("add.rn", &format!("{t} %a, {t} %n"))),
        "fdiv" => {
            format!("%r = {}", nvvm(if is_approximate() { "div.approx" } else { "div.rn" }, &both))
        }
        "sqrt" => {
            format!(
                "%r = {}",
                nvvm(if is_approximate() { "sqrt.approx" } else { "sqrt.rn" }, &format!("{t} %a"))
            )
        }
        "fmuladd" => format!("%r = call {t} @llvm.fma.{suffix}({both}, {t} %c)"),
        "roundeven" | "nearbyint" => format!("%r = call {t} @llvm.rint.{suffix}({t} %a)"),
        "canonicalize" => format!("%r = {}", nvvm("mul.rn", &format!("{t} %a, {t} 1.0"))),
        "round" => {
            let under_half =
                if bits == 32 { 0.5f32.next_down().into() } else { 0.5f64.next_down() };
            format!(
                "%half = call {t} @llvm.copysign.{suffix}({t} {}, {t} %a)
                 %sum = {}
                 %r = call {t} @llvm.trunc.{suffix}({t} %sum)",
                literal(under_half),
                nvvm("add.rn", &format!("{t} %a, {t} %half"))
            )
        }
        "minnum" | "maxnum" | "minimumnum" | "maximumnum" => {
            format!("%r = {}", extreme(&name[..3]))
        }
        "minimum" | "maximum" => format!(
            "%number = {}
             %is_nan = fcmp uno {t} %a, %b
             %r = select i1 %is_nan, {t} {}, {t} %number",
            extreme(&name[..3]),
            literal(f64::NAN)
        ),
        "fptosi.sat" | "fptoui.sat" => saturating(name, instruction)?,
        "is.fpclass" => class_test(instruction, bits)?,
        _ => return None,
    })
}

/// IR spells every float as the bits of a double.
fn literal(value: f64) -> String {
    format!("0x{:016X}", value.to_bits())
}

fn saturating(name: &str, instruction: Value) -> Option<String> {
    let (t, u) = (instruction.operand(0).ty(), instruction.ty());
    let bits = u.int_bits().filter(|&bits| bits <= 64)?;
    let (least, end) = match name {
        "fptosi.sat" => (-1i128 << (bits - 1), 1i128 << (bits - 1)),
        _ => (0, 1 << bits),
    };
    // Both limits are powers of two, so any float holds them exactly.
    Some(format!(
        "%plain = {} {t} %a to {u}
         %is_low = fcmp olt {t} %a, {}
         %is_high = fcmp oge {t} %a, {}
         %is_nan = fcmp uno {t} %a, %a
         %raised = select i1 %is_low, {u} {least}, {u} %plain
         %lowered = select i1 %is_high, {u} {}, {u} %raised
         %r = select i1 %is_nan, {u} 0, {u} %lowered",
        &name[..6],
        literal(least as f64),
        literal(end as f64),
        end - 1
    ))
}

/// Expands `llvm.is.fpclass`. Each class is one range of bit patterns, or two for the NaNs, which have either
/// sign.
fn class_test(instruction: Value, bits: u32) -> Option<String> {
    let (t, mask) = (instruction.operand(0).ty(), instruction.operand(1).as_int()?);
    let (sign, normal) = (1u64 << (bits - 1), 1u64 << if bits == 32 { 23 } else { 52 });
    let (infinity, quiet) = (sign - normal, sign - normal / 2);
    // Each range of magnitudes, with its class's bit in the mask for a positive and for a negative value.
    let classes = [
        (0..1, 6, 5),
        (1..normal, 7, 4),
        (normal..infinity, 8, 3),
        (infinity..infinity + 1, 9, 2),
        (infinity + 1..quiet, 0, 0),
        (quiet..sign, 1, 1),
    ];
    let signed = classes.into_iter().flat_map(|(range, positive, negative)| {
        let len = range.end - range.start;
        [(range.start, len, positive), (range.start + sign, len, negative)]
    });
    let mut text = format!("%bits = bitcast {t} %a to i{bits}\n%any0 = or i1 false, false\n");
    let mut count = 0;
    for (start, len, _) in signed.filter(|&(_, _, bit)| mask >> bit & 1 == 1) {
        text += &format!(
            "%from{count} = sub i{bits} %bits, {start}
             %in{count} = icmp ult i{bits} %from{count}, {len}
             %any{} = or i1 %any{count}, %in{count}\n",
            count + 1
        );
        count += 1;
    }
    Some(text + &format!("%r = or i1 %any{count}, false"))
}
