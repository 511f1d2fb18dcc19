//! ptxas shortens a chain of conversions that starts from a 0 or a 1, and ignores a link that reads a
//! float's bits as an integer, or the reverse. So the bits of `1.0` become 1. It sees through moves and
//! masks, but not through two complements.

use std::collections::HashSet;

use super::{parts, width};

/// An instruction that ptxas follows along such a chain.
struct Link<'a> {
    opcode: &'a str,
    to: &'a str,
    from: &'a str,
    /// The types that it writes and reads. A move has none.
    types: Option<[&'a str; 2]>,
}

impl<'a> Link<'a> {
    fn parse(statement: &'a str) -> Option<Link<'a>> {
        let (opcode, to, from) = parts(statement).filter(|it| !it.2.contains(','))?;
        let mut last = opcode.rsplit('.');
        let read = last.next()?;
        let types = match opcode.split('.').next()? {
            "mov" => None,
            "abs" | "neg" => Some([read, read]),
            "cvt" => Some([last.next()?, read]),
            _ => return None,
        };
        Some(Link { opcode, to, from, types })
    }
}

fn is_float(ty: &str) -> bool {
    ty.starts_with('f') || ty.starts_with("bf")
}

/// Parts a text that ends in a statement into what comes before that, and the statement.
fn last_statement(text: &str) -> (&str, &str) {
    let line = text.rsplit('\n').next().unwrap_or(text);
    text.split_at(text.len() - line.trim_start_matches(['{', '}', ' ', '\t']).len())
}

/// The registers that come from an integer's conversion to a float, each with whether it holds a float.
fn converted<'a>(links: &[Link<'a>]) -> HashSet<(&'a str, bool)> {
    let mut found = HashSet::new();
    loop {
        let count = found.len();
        for Link { to, from, types, .. } in links {
            for holds_float in [false, true] {
                let follows = found.contains(&(*from, holds_float));
                match types.map(|types| types.map(is_float)) {
                    Some([true, false]) => found.insert((*to, true)),
                    Some([writes_float, _]) => follows && found.insert((*to, writes_float)),
                    None => follows && found.insert((*to, holds_float)),
                };
            }
        }
        if found.len() == count {
            return found;
        }
    }
}

pub(super) fn hide_bits(function: &str) -> String {
    let statements = Vec::from_iter(function.split_inclusive(';').map(last_statement));
    let converted =
        converted(&Vec::from_iter(statements.iter().filter_map(|it| Link::parse(it.1))));
    let hidden = |statement| {
        let Link { opcode, to, from, types } = Link::parse(statement)?;
        types.filter(|[_, read]| converted.contains(&(from, !is_float(read))))?;
        let bits = width(from)?;
        Some(format!(
            "{{\n\t.reg .b{bits} %bits;\n\tnot.b{bits} %bits, {from};\n\tnot.b{bits} %bits, %bits;\n\
             \t{opcode} {to}, %bits;\n\t}}"
        ))
    };
    let mended =
        |&(before, statement)| [before, hidden(statement).as_deref().unwrap_or(statement)].concat();
    statements.iter().map(mended).collect()
}
