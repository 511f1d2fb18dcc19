//! Rewrites the PTX that ptxas compiles wrongly, whichever route wrote it.
//!
//! - It takes the result of `neg.s16` and `abs.s16` to fit 16 bits, so that of -32768 compares as
//!   positive. They become 32-bit operations.
//! - It lets a `.noreturn` function overwrite uniform registers, which belong to the whole warp. The
//!   lanes that did not panic then go on with wrong addresses. The `exit` after each call says as much.

pub(super) fn avoid(ptx: &str) -> String {
    let mut mended = String::with_capacity(ptx.len());
    for line in ptx.lines() {
        match (line.strip_prefix(".noreturn"), widened(line)) {
            (Some(rest), _) => mended += rest,
            (_, Some(widened)) => mended += &widened,
            _ => mended += line,
        }
        mended.push('\n');
    }
    mended
}

fn widened(line: &str) -> Option<String> {
    let (operation, operands) = line.trim().split_once(".s16")?;
    ["neg", "abs"].contains(&operation).then_some(())?;
    let (to, from) = operands.strip_suffix(';').filter(|it| !it.contains(';'))?.split_once(',')?;
    let (to, from) = (to.trim(), from.trim());
    Some(format!(
        "\t{{\n\t.reg .s32 %wide;\n\tcvt.s32.s16 %wide, {from};\n\t{operation}.s32 %wide, %wide;\n\
         \tcvt.u16.u32 {to}, %wide;\n\t}}"
    ))
}
