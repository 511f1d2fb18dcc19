//! Rewrites the PTX that ptxas compiles wrongly, whichever route wrote it.
//!
//! - It takes the result of `neg.s16` and `abs.s16` to fit 16 bits, so that of -32768 compares as
//!   positive. They become 32-bit operations.
//! - It takes no result of a wider `abs` to be negative, though that of the least value is. Each becomes
//!   the greater of a value and its negation.
//! - In a loop, it folds two multiplications by constants into one even where the second takes only the
//!   high word of the first, if a `mov.b64` split that off. The split becomes a shift.
//! - It drops a branch on the same comparison of the same 32-bit registers as an earlier one, though one
//!   compares them as signed, unsigned or float and the other does not. It overlooks a comparison that is
//!   joined with a constant truth.
//! - It lets a `.noreturn` function overwrite uniform registers, which belong to the whole warp. The
//!   lanes that did not panic then go on with wrong addresses. The `exit` after each call says as much.
//!   In a kernel with `setmaxnreg`, such a function can also crash it.
//!
//! Those that depend on the rest of a function have a file each.

mod conversions;
mod narrow_stores;
mod switches;

pub(super) fn avoid(ptx: &str) -> String {
    let mut mended = String::with_capacity(ptx.len());
    // Inline PTX can close a block at the start of a line, so only the next head ends a function.
    let is_head =
        |line: &str| [".func", ".entry", ".visible", ".weak"].iter().any(|it| line.starts_with(it));
    for function in Vec::from_iter(ptx.lines()).chunk_by(|_, next| !is_head(next)) {
        let floats = narrow_stores::floats(function);
        let mut tests = switches::replacements(function);
        let mut text = String::new();
        for (number, line) in function.iter().enumerate() {
            let rewritten = (tests.remove(&number))
                .or_else(|| narrow_stores::masked(line, &floats))
                .or_else(|| [widened, without_abs, shifted, joined].iter().find_map(|it| it(line)));
            text += rewritten.as_deref().or(line.strip_prefix(".noreturn")).unwrap_or(line);
            text.push('\n');
        }
        mended += &conversions::hide_bits(&text);
    }
    mended
}

/// Puts that `exit` into NVVM's PTX, where a call that never returns would otherwise seem to run on into
/// whatever code is next.
pub(super) fn end_calls(ptx: &str) -> String {
    const CALL: &str = "call.uni";
    let first_word =
        |text: &str| text.trim_start().split(['(', ',', '\n']).next().map(String::from);
    let declared = |(at, _): (usize, _)| first_word(ptx[..at].rsplit_once(".func")?.1);
    let names: Vec<_> = ptx.match_indices("\n.noreturn").filter_map(declared).collect();
    let ended = |call: &str| match first_word(call).is_some_and(|name| names.contains(&name)) {
        true => call.replacen(';', "; exit;", 1),
        false => call.to_owned(),
    };
    Vec::from_iter(ptx.split(CALL).map(ended)).join(CALL)
}

/// The opcode of a line that is one instruction, its first operand, and the rest.
fn parts(line: &str) -> Option<(&str, &str, &str)> {
    let text = line.trim().strip_suffix(';').filter(|it| !it.contains(';'))?;
    let (opcode, operands) = text.split_once(char::is_whitespace)?;
    let (first, rest) = operands.split_once(',')?;
    Some((opcode, first.trim(), rest.trim()))
}

/// The bits of a register, if it is named as the back ends and [`shifted`] name theirs.
fn width(register: &str) -> Option<u32> {
    match register.trim_start_matches('%').trim_end_matches(|it: char| it.is_ascii_digit()) {
        "rs" => Some(16),
        "r" | "f" => Some(32),
        "rd" | "fd" | "words" => Some(64),
        _ => None,
    }
}

fn joined(line: &str) -> Option<String> {
    let (opcode, to, operands) = parts(line)?;
    let (test, ty) = opcode.strip_prefix("setp.")?.split_once('.')?;
    let (is_order, is_equality) =
        (["lt", "le", "gt", "ge"].contains(&test), ["eq", "ne"].contains(&test));
    (ty == "s32" && is_order || ty == "f32" && (is_order || is_equality))
        .then(|| format!("\tsetp.{test}.and.{ty} \t{to}, {operands}, 1;"))
}

fn widened(line: &str) -> Option<String> {
    let (opcode, to, from) = parts(line)?;
    let operation = opcode.strip_suffix(".s16").filter(|it| ["neg", "abs"].contains(it))?;
    Some(format!(
        "\t{{\n\t.reg .s32 %wide;\n\tcvt.s32.s16 %wide, {from};\n\t{operation}.s32 %wide, %wide;\n\
         \tcvt.u16.u32 {to}, %wide;\n\t}}"
    ))
}

fn without_abs(line: &str) -> Option<String> {
    let (opcode, to, from) = parts(line)?;
    let ty = opcode.strip_prefix("abs.").filter(|it| ["s32", "s64"].contains(it))?;
    Some(format!(
        "\t{{\n\t.reg .{ty} %negated;\n\tneg.{ty} %negated, {from};\n\
         \tmax.{ty} {to}, {from}, %negated;\n\t}}"
    ))
}

fn shifted(line: &str) -> Option<String> {
    let (before, rest) = line.split_once("mov.b64")?;
    let (words, rest) = rest.trim_start().strip_prefix('{')?.split_once('}')?;
    let (from, after) = rest.trim_start().strip_prefix(',')?.split_once(';')?;
    let (low, high) = words.split_once(',').filter(|(_, high)| !high.contains(','))?;
    // A predicate would not cover several instructions.
    (!before.contains('@')).then_some(())?;
    // Either word may go to a float's register, or nowhere.
    let [low, high] = [low, high].map(|word| match word.trim() {
        "_" => String::new(),
        word => format!("\tcvt.u32.u64 %word, %words;\n\tmov.b32 {word}, %word;\n"),
    });
    let (from, after) = (from.trim(), shifted(after).unwrap_or(after.into()));
    Some(format!(
        "{before}{{\n\t.reg .b64 %words;\n\t.reg .b32 %word;\n\tmov.b64 %words, {from};\n{low}\
         \tshr.u64 %words, %words, 32;\n{high}\t}}{after}"
    ))
}
