//! Leaves out the kernels whose closure a launch could mistake for another.
//!
//! Across compilations, a closure is identified only by the name of its enclosing function. The
//! compiler notices if the kernel crate launches two closures with the same name. It cannot see a
//! closure that the function returns for another crate to launch, because that launch has no bitcode
//! yet. So this module looks for returned closures in the function signatures of the crates' MIR.

use std::collections::{BTreeMap, BTreeSet};

use warpweft_compiler::log::OrLog;
use warpweft_image::Manifest;

use crate::cargo::Artifact;
use crate::files;

/// Removes the key of each ambiguous kernel, so that no launch finds it. Returns a warning for each.
pub(super) fn drop_ambiguous(manifest: &mut Manifest, artifacts: &[Artifact]) -> Vec<String> {
    // The wrapper asks for MIR only from the crates that could return such a closure.
    let dumps = artifacts
        .iter()
        .filter_map(|artifact| artifact.sibling("mir"))
        .filter(|file| file.exists());
    let crates = dumps
        .filter_map(|file| files::read_text(&file).or_log("a crate's closures are not checked"));
    let functions: BTreeSet<_> = crates.flat_map(|mir| ambiguous_functions(&mir)).collect();
    let mut warnings = Vec::new();
    let kernels = manifest.kernels.iter_mut().chain(&mut manifest.operators);
    for kernel in kernels.filter(|kernel| kernel.path.contains("{{closure}}")) {
        let is_named = |function: &&String| {
            ["::{{closure}}", "<"]
                .iter()
                .any(|next| kernel.path.contains(&format!("::{function}{next}")))
        };
        if let Some(function) = functions.iter().find(is_named) {
            kernel.key = None;
            warnings.push(format!(
                "`{}` is left out, because `{function}` has several closures and returns one; give each \
                 closure a function of its own, or build with `cargo warpweft`",
                kernel.path
            ));
        }
    }
    warnings
}

/// The path suffixes of the functions that have several closures, at least one of which is returned.
fn ambiguous_functions(mir: &str) -> Vec<String> {
    let signatures = mir.lines().filter_map(|line| line.strip_prefix("fn ")?.split_once(") -> "));
    let (heads, results): (Vec<_>, String) = signatures.unzip();
    let mut closures: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (path, params) in heads.iter().filter_map(|head| head.split_once("}(_1: ")) {
        // A closure's first parameter is itself, as in `&{closure@src/lib.rs:2:5: 2:8}`.
        let place = params.split_once('@').and_then(|(_, rest)| rest.split_inclusive('}').next());
        if let Some(((parent, _), place)) = path.rsplit_once("::{closure#").zip(place) {
            closures.entry(parent).or_default().push(place);
        }
    }
    closures
        .retain(|_, places| places.len() > 1 && places.iter().any(|place| results.contains(place)));
    let function = |parent: &str| Some(parent.rsplit(">::").next()?.split("::{").next()?.into());
    closures.into_keys().filter_map(function).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_returned_closure_with_a_neighbour_is_ambiguous() {
        let mir = "\
fn <impl at c.rs:3:15: 3:21>::both(_1: &S) -> (u8, {closure@c.rs:3:90: 3:93}) {
fn <impl at c.rs:3:15: 3:21>::both::{closure#0}(_1: &{closure@c.rs:3:76: 3:79}, _2: u32) -> u32 {
fn <impl at c.rs:3:15: 3:21>::both::{closure#1}(_1: &{closure@c.rs:3:90: 3:93}, _2: u32) -> u32 {
fn a::alone() -> {closure@c.rs:4:50: 4:53} {
fn a::alone::{closure#0}(_1: &{closure@c.rs:4:50: 4:53}, _2: u32) -> u32 {
fn kept::{closure#0}(_1: &{closure@c.rs:5:1: 5:4}) -> u32 {
fn kept::{closure#1}(_1: &{closure@c.rs:6:1: 6:4}) -> u32 {";
        assert_eq!(super::ambiguous_functions(mir), ["both"]);
    }
}
