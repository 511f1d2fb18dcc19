//! Joins the PTX of units that share statics into one module, without compiling any of it again.
//!
//! Each unit defines the statics that it uses, under the same symbols. The module keeps the first definition
//! of each. Private symbols end in `$` and a number, and get the unit's number too.

use std::collections::{HashMap, HashSet};

/// The last line of the header that LLVM writes.
const HEADER_END: &str = ".address_size 64\n";

/// Joins PTX that LLVM wrote for one architecture.
pub(crate) fn join(units: &[&str]) -> String {
    if let [only] = units {
        return only.to_string();
    }
    let (headers, bodies): (Vec<_>, Vec<_>) = units
        .iter()
        .map(|ptx| ptx.split_once(HEADER_END).expect("LLVM writes a header"))
        .enumerate()
        .map(|(unit, (header, body))| (header, numbered(body, unit)))
        .unzip();
    let version = |header: &&str| {
        let (major, minor) = warpweft_image::ptx::version(header.as_bytes())?.split_once('.')?;
        major.parse::<u32>().ok().zip(minor.parse::<u32>().ok())
    };
    let mut joined =
        [headers.into_iter().max_by_key(version).unwrap_or_default(), HEADER_END].concat();

    // LLVM may have raised a static's alignment in one unit, whose code then relies on that.
    let mut alignments = HashMap::new();
    for variable in bodies.iter().flat_map(|body| body.lines()).filter_map(Variable::declared_by) {
        let greatest = alignments.entry(variable.symbol).or_default();
        *greatest = variable.align.max(*greatest);
    }
    let mut defined = HashSet::new();
    for body in &bodies {
        let mut own = Vec::new();
        for line in body.split_inclusive('\n') {
            match Variable::declared_by(line) {
                None => joined += line,
                Some(Variable { symbol, .. }) if defined.contains(symbol) => {}
                Some(Variable { symbol, align }) => {
                    let [old, new] =
                        [align, alignments[symbol]].map(|align| format!(".align {align} "));
                    joined += &line.replacen(&old, &new, 1);
                    own.push(symbol);
                }
            }
        }
        defined.extend(own);
    }
    joined
}

/// Makes a unit's private symbols differ from those of all others.
fn numbered(body: &str, unit: usize) -> String {
    let (mut parts, mark) = (body.split('$'), format!("${unit}$"));
    let mut text = String::from(parts.next().unwrap_or_default());
    for part in parts {
        text += if part.starts_with(|first: char| first.is_ascii_digit()) { &mark } else { "$" };
        text += part;
    }
    text
}

/// A variable that is visible outside its unit.
struct Variable<'a> {
    symbol: &'a str,
    align: u64,
}

impl Variable<'_> {
    /// Reads a line such as `.visible .const .align 4 .b8 TAPS[132];`, or a forward declaration.
    fn declared_by(line: &str) -> Option<Variable<'_>> {
        let rest = line.strip_prefix(".visible ").or_else(|| line.strip_prefix(".extern "))?;
        let rest = rest.strip_prefix(".global ").or_else(|| rest.strip_prefix(".const "))?;
        let mut words = rest.split_once(".align ")?.1.split([' ', '[', ';']);
        Some(Variable { align: words.next()?.parse().ok()?, symbol: words.nth(1)? })
    }
}

#[cfg(test)]
mod tests {
    use crate::formats::ptx;
    use crate::testing;

    #[test]
    fn units_share_their_statics_and_keep_their_private_symbols_apart() {
        let unit = |kernel: &str, align: u32| {
            let ir = format!(
                "@own = internal global i32 7
                 @ring$static = global [2 x ptr] [ptr @ring$static, ptr @own], align {align}
                 define ptx_kernel void @{kernel}() {{ store ptr @own, ptr @ring$static  ret void }}"
            );
            let device = testing::device_module(&ir, "sm_75");
            crate::emit::names::rewrite(&device.module);
            crate::emit::ptx::ptx(&device).unwrap()
        };
        let newer = unit("second", 32).replace(".version 6.3", ".version 7.1");
        let joined = super::join(&[&unit("first", 8), &newer]);
        let read = ptx::read(&joined).unwrap();
        let names = Vec::from_iter(read.symbols.iter().map(|symbol| symbol.name.as_str()));
        assert_eq!(names, ["_own$0$0", "ring$static", "first", "_own$1$0", "second"]);
        assert_eq!(read.version, "7.1");
        assert_eq!(joined.matches(".global .align 32 .u64 ring$static[2]").count(), 2, "{joined}");
    }
}
