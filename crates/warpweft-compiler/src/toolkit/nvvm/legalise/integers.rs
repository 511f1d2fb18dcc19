//! Replaces the integer intrinsics that are newer than LLVM 7, and the operations that it gets wrong.

use crate::llvm::{Opcode, Value};

pub(super) fn replacement(name: &str, instruction: Value) -> Option<String> {
    let first = instruction.operands().first()?.ty();
    if name == "ptrmask" {
        let (pointer, t) = (first, instruction.operand(1).ty());
        return Some(format!(
            "%old = ptrtoint {pointer} %a to {t}
             %new = and {t} %old, %b
             %step = sub {t} %new, %old
             %r = getelementptr i8, {pointer} %a, {t} %step"
        ));
    }
    let (t, bits) = (first, first.int_bits()?);
    let (sign, operation) = name.split_at_checked(1)?;
    let extend = if sign == "s" { "sext" } else { "zext" };
    let widened = |wide: u32, operation: &str| {
        format!(
            "%x = {extend} {t} %a to i{wide}
             %y = {extend} {t} %b to i{wide}
             %wide = {operation} i{wide} %x, %y
             %low = trunc i{wide} %wide to {t}\n"
        )
    };
    Some(match (sign, operation) {
        ("s", "ext") if bits > 1 => {
            hidden(&format!("sext {t} %a to {}", instruction.ty()), instruction)?
        }
        ("a", "shr") if instruction.operand(0).is(Opcode::SHL) => {
            hidden(&format!("ashr {t} %a, %b"), instruction)?
        }
        ("a", "bs") => format!(
            "%negative = icmp slt {t} %a, 0
             %negated = sub {t} 0, %a
             %r = select i1 %negative, {t} %negated, {t} %a"
        ),
        ("f", "shl" | "shr") if !bits.is_power_of_two() => {
            let (up, down, still) =
                if operation == "shl" { ("%by", "%rest", "%a") } else { ("%rest", "%by", "%b") };
            format!(
                "%by = urem {t} %c, {bits}
                 %rest = sub {t} {bits}, %by
                 %high = shl {t} %a, {up}
                 %low = lshr {t} %b, {down}
                 %both = or {t} %high, %low
                 %is_still = icmp eq {t} %by, 0
                 %r = select i1 %is_still, {t} {still}, {t} %both"
            )
        }
        // libNVVM rotates by the whole count, and would drop a mask that it could see.
        ("f", "shl" | "shr") if bits == 64 && instruction.operand(2).as_int().is_none() => format!(
            "%by = call i64 asm \"and.b64 $0, $1, 63;\", \"=l,l\"(i64 %c) memory(none)
             %r = call i64 @llvm.{name}.i64(i64 %a, i64 %b, i64 %by)"
        ),
        ("s" | "u", "min" | "max") => format!(
            "%first = icmp {sign}{} {t} %a, %b
             %r = select i1 %first, {t} %a, {t} %b",
            if operation == "min" { "lt" } else { "gt" }
        ),
        ("s" | "u", "cmp") => format!(
            "%less = icmp {sign}lt {t} %a, %b
             %more = icmp {sign}gt {t} %a, %b
             %rest = zext i1 %more to {u}
             %r = select i1 %less, {u} -1, {u} %rest",
            u = instruction.ty()
        ),
        ("s" | "u", "add.sat" | "sub.sat") => {
            let limit = match (sign, &operation[..3]) {
                ("u", "add") => format!("%limit = add {t} 0, -1"),
                ("u", _) => format!("%limit = add {t} 0, 0"),
                // The result has wrapped, so its sign is the opposite of the limit's.
                _ => format!(
                    "%signs = ashr {t} %wrapped, {last}
                     %least = shl {t} 1, {last}
                     %limit = xor {t} %signs, %least",
                    last = bits - 1
                ),
            };
            format!(
                "%pair = call {{{t}, i1}} @llvm.{sign}{}.with.overflow.{t}({t} %a, {t} %b)
                 %wrapped = extractvalue {{{t}, i1}} %pair, 0
                 %overflow = extractvalue {{{t}, i1}} %pair, 1
                 {limit}
                 %r = select i1 %overflow, {t} %limit, {t} %wrapped",
                &operation[..3]
            )
        }
        // The product is built from halves, because LLVM 7 would turn a wider unsigned one back into the
        // intrinsic.
        ("u", "mul.with.overflow") if bits == 128 => format!(
            "%ah = lshr i128 %a, 64
             %bh = lshr i128 %b, 64
             %al = and i128 %a, {low}
             %bl = and i128 %b, {low}
             %lows = mul i128 %al, %bl
             %carry = lshr i128 %lows, 64
             %first = mul i128 %ah, %bl
             %second = mul i128 %al, %bh
             %crossed = add i128 %first, %second
             %middle = add i128 %crossed, %carry
             %above = lshr i128 %middle, 64
             %highs = mul i128 %ah, %bh
             %lost = or i128 %above, %highs
             %overflow = icmp ne i128 %lost, 0
             %product = mul i128 %a, %b
             %half = insertvalue {{i128, i1}} undef, i128 %product, 0
             %r = insertvalue {{i128, i1}} %half, i1 %overflow, 1",
            low = u64::MAX
        ),
        ("s" | "u", "mul.with.overflow") if bits > 64 => format!(
            "{}%back = {extend} {t} %low to i{wide}
             %overflow = icmp ne i{wide} %back, %wide
             %half = insertvalue {{{t}, i1}} undef, {t} %low, 0
             %r = insertvalue {{{t}, i1}} %half, i1 %overflow, 1",
            widened(2 * bits, "mul"),
            wide = 2 * bits
        ),
        ("s" | "u", "div" | "rem") if (65..128).contains(&bits) => {
            widened(128, name) + &format!("%r = add {t} %low, 0")
        }
        _ => return None,
    })
}

/// Hides a sign extension's result from libNVVM, which treats the addresses `p[x as i32]` and `p[(x + 1) as
/// i32]` as adjacent, as if the sum could never wrap.
fn hidden(extension: &str, instruction: Value) -> Option<String> {
    let (t, bits) = (instruction.ty(), instruction.ty().int_bits()?);
    let (_, c) = [(16, 'h'), (32, 'r'), (64, 'l')].into_iter().find(|class| class.0 == bits)?;
    Some(format!(
        "%extended = {extension}
         %r = call {t} asm \"mov.b{bits} $0, $1;\", \"={c},{c}\"({t} %extended) memory(none)"
    ))
}
