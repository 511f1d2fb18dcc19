//! Where a store takes only the low bytes of a register that a float instruction wrote, ptxas stores the
//! float converted to an integer. A mask between the two makes it store the bits.

use std::collections::HashSet;

use super::{parts, width};

/// The registers of a function that any instruction on floats names, without their `%`. A move hides the
/// type from ptxas.
pub(super) fn floats<'a>(function: &[&'a str]) -> HashSet<&'a str> {
    let on_floats = |it: &&str| ["f16", "f32", "f64"].iter().any(|ty| it.contains(ty));
    let names = function
        .iter()
        .flat_map(|it| it.split(';'))
        .filter(on_floats)
        .flat_map(|it| it.split('%').skip(1));
    names.filter_map(|it| it.split(|letter: char| !letter.is_ascii_alphanumeric()).next()).collect()
}

pub(super) fn masked(line: &str, floats: &HashSet<&str>) -> Option<String> {
    let (opcode, address, rest) = parts(line).filter(|it| it.0.starts_with("st."))?;
    let bits: u32 = opcode.rsplit('.').next()?.strip_prefix(['b', 'u', 's'])?.parse().ok()?;
    // A cache policy may follow the value, or the braces around a vector.
    let end = rest.find(if rest.starts_with('{') { '}' } else { ',' });
    let (values, rest) = rest.split_at(end.unwrap_or(rest.len()));
    let (mut masks, mut stored) = (String::new(), String::new());
    for (index, piece) in values.split_inclusive(',').enumerate() {
        let name = piece.trim_matches(['{', ',', ' ', '%']);
        match width(name) {
            Some(width) if width > bits && floats.contains(name) => {
                let (low, mask) = (format!("low{index}"), (1u64 << bits) - 1);
                masks += &format!("\t.reg .b{width} %{low};\n");
                masks += &format!("\tand.b{width} %{low}, %{name}, {mask};\n");
                stored += &piece.replace(name, &low);
            }
            _ => stored += piece,
        }
    }
    (!masks.is_empty()).then(|| format!("\t{{\n{masks}\t{opcode} {address}, {stored}{rest};\n\t}}"))
}
