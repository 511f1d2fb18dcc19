//! Chooses the symbols that kernels and variables have in device code.

use std::collections::{HashMap, HashSet};

use crate::formats::ptx::{self, identifier};
use crate::model::Plan;

/// The prefixes of the numbered names that LLVM gives to a function's locals, which shadow any global symbol.
const NUMBERED: [&str; 5] = ["param", "retval", "func_retval", "prototype_", "__local_depot"];

/// Whether PTX, the driver or LLVM has already given this name a meaning.
fn is_reserved(name: &str) -> bool {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    ptx::KEYWORDS.contains(&name)
        || ptx::DRIVER_FUNCTIONS.contains(&name)
        || stem != name && NUMBERED.contains(&stem)
}

/// Gives each item its plain name where that is unique, and sorts the items by symbol.
///
/// An instance of a generic kernel adds its arguments, or their hash if they are long. Items that
/// share a name use their paths, and those that share a path are numbered in the source's order.
pub(super) fn assign(plan: &mut Plan) {
    plan.kernels
        .sort_by_cached_key(|kernel| (kernel.spec.path.clone(), kernel.spec.source.clone()));
    plan.variables
        .sort_by_cached_key(|variable| (variable.spec.path.clone(), variable.spec.source.clone()));
    let kernels = plan.kernels.iter().map(|kernel| &kernel.spec.path);
    let paths: Vec<_> =
        kernels.chain(plan.variables.iter().map(|variable| &variable.spec.path)).cloned().collect();
    let kernels = plan.kernels.iter_mut().map(|kernel| &mut kernel.spec.symbol);
    let slots = kernels.chain(plan.variables.iter_mut().map(|variable| &mut variable.spec.symbol));
    slots.zip(symbols(&paths)).for_each(|(slot, symbol)| *slot = symbol);
    plan.kernels.sort_by(|a, b| a.spec.symbol.cmp(&b.spec.symbol));
    plan.variables.sort_by(|a, b| a.spec.symbol.cmp(&b.spec.symbol));
}

fn symbols(paths: &[String]) -> Vec<String> {
    let forms: Vec<_> = paths.iter().map(|path| short_and_long(path)).collect();
    let mut counts: HashMap<&str, usize> = HashMap::new();
    forms.iter().for_each(|(short, _)| *counts.entry(short).or_default() += 1);
    let mut taken: HashSet<String> = counts.keys().map(|&name| name.to_owned()).collect();
    let is_parameter = |name: &str| {
        let is_owner = |owner| forms.iter().any(|(short, long)| short == owner || long == owner);
        parameter_owner(name).is_some_and(is_owner)
    };
    let symbol = |(short, long): &(String, String)| {
        if counts[short.as_str()] == 1 && !is_reserved(short) && !is_parameter(short) {
            return short.clone();
        }
        let mut numbered =
            std::iter::once(long.clone()).chain((2..).map(|n| format!("{long}_{n}")));
        numbered
            .find(|symbol| {
                !is_reserved(symbol) && !is_parameter(symbol) && taken.insert(symbol.clone())
            })
            .expect("the numbers do not run out")
    };
    forms.iter().map(symbol).collect()
}

/// The kernel whose parameter would have this name in PTX, if the name has that form.
fn parameter_owner(name: &str) -> Option<&str> {
    let (kernel, index) = name.rsplit_once("_param_")?;
    index.bytes().all(|digit| digit.is_ascii_digit()).then_some(kernel)
}

fn short_and_long(path: &str) -> (String, String) {
    let (item, arguments) = path.split_at(path.find('<').unwrap_or(path.len()));
    let suffix = match identifier(arguments) {
        _ if arguments.is_empty() => String::new(),
        words if words.len() <= 24 => format!("_{words}"),
        _ => format!("_{:08x}", fnv(arguments)),
    };
    let name = item.rsplit("::").next().unwrap_or(item);
    (identifier(name.trim_start_matches("r#")) + &suffix, identifier(item) + &suffix)
}

/// FNV-1a, which unlike the standard library's hashers will never change.
fn fnv(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

#[cfg(test)]
mod tests {
    fn symbols<const N: usize>(paths: [&str; N]) -> Vec<String> {
        super::symbols(&paths.map(String::from))
    }

    #[test]
    fn unique_names_stay_plain() {
        let found = symbols(["a::saxpy", "a::scale<f32, 4>", "a::größe", "a::r#loop"]);
        assert_eq!(found, ["saxpy", "scale_f32_4", "gru00f6u00dfe", "loop"]);
    }

    #[test]
    fn clashing_and_reserved_names_use_their_paths() {
        let found = symbols(["a::k", "b::k", "b::k", "c::a_k", "a::free"]);
        assert_eq!(found, ["a_k_2", "b_k", "b_k_2", "a_k", "a_free"]);
        let found =
            symbols(["a::inlined_at", "a::A7", "a::param0", "a::k", "a::k_param_1", "a::param"]);
        assert_eq!(found, ["a_inlined_at", "a_A7", "a_param0", "k", "a_k_param_1_2", "param"]);
        assert_eq!(symbols(["inlined::at", "b::at"]), ["inlined_at_2", "b_at"]);
    }
}
