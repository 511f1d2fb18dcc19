//! ptxas turns branches on a 32-bit register's equality with several constants into jump tables. Where
//! two tables share a target, the lanes that come by one of them never rejoin their warp, and later
//! shuffles miss them. It makes no table of tests that compare a difference with zero.

use std::collections::HashMap;

use super::parts;

/// A `setp` of equality with a constant, on which the next instruction branches.
struct Test<'a> {
    opcode: &'a str,
    to: &'a str,
    from: &'a str,
    constant: i64,
}

impl<'a> Test<'a> {
    fn parse(line: &'a str, next: &str) -> Option<Test<'a>> {
        let (opcode, to, operands) = parts(line)?;
        let ty = opcode.strip_prefix("setp.eq.").or(opcode.strip_prefix("setp.ne."))?;
        let (from, constant) = operands.split_once(", ")?;
        let branches = next.split_whitespace().take(2).eq([&*format!("@{to}"), "bra"]);
        let test = Test { opcode, to, from, constant: constant.parse().ok()? };
        (branches && ty.ends_with("32")).then_some(test)
    }
}

/// What replaces each such test of a function, by its line.
pub(super) fn replacements(function: &[&str]) -> HashMap<usize, String> {
    let lines = function.iter().copied().enumerate();
    let lines: Vec<_> = lines.filter(|(_, it)| it.trim_end().ends_with(';')).collect();
    let test = |pair: &[(usize, _)]| Some((pair[0].0, Test::parse(pair[0].1, pair[1].1)?));
    let tests: Vec<_> = lines.windows(2).filter_map(test).collect();
    let mut constants: HashMap<&str, Vec<i64>> = HashMap::new();
    tests.iter().for_each(|(_, it)| constants.entry(it.from).or_default().push(it.constant));
    let is_case = |it: &Test| {
        it.constant != 0 && constants[it.from].iter().any(|&other| other != it.constant)
    };
    let replace = |(number, Test { opcode, to, from, constant })| {
        let difference = format!(".reg .b32 %apart;\n\txor.b32 %apart, {from}, {constant};");
        (number, format!("\t{{\n\t{difference}\n\t{opcode} {to}, %apart, 0;\n\t}}"))
    };
    tests.into_iter().filter(|(_, test)| is_case(test)).map(replace).collect()
}
