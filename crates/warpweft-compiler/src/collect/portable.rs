//! Computes the keys of a library's kernels and variables, which a separately compiled program must also be
//! able to compute.

use std::collections::HashMap;

use warpweft_image::portable::Identity;
use warpweft_image::{Key, Source};

use super::records::Found;
use crate::Diagnostic;
use crate::model::{Kernel, Variable};

pub(super) fn kernel_key(kernel: &Kernel, instance: &str, fingerprint: u64) -> Key {
    let Source { line, column, .. } = kernel.spec.source;
    let layouts: &Vec<_> = &kernel.params.iter().map(|param| param.layout).collect();
    Identity { path: &kernel.spec.path, line, column, instance, fingerprint, layouts }.key()
}

pub(super) fn variable_key(Variable { spec, .. }: &Variable, layout: u64) -> Key {
    let Source { line, column, .. } = spec.source;
    let layouts = &[layout];
    Identity { path: &spec.path, line, column, instance: "", fingerprint: 0, layouts }.key()
}

/// Drops the items that share a key, as two closures in one function do, because the runtime could not tell
/// them apart.
pub(super) fn drop_ambiguous(
    kernels: &mut Found<Kernel>,
    variables: &mut Found<Variable>,
) -> Vec<Diagnostic> {
    let mut warnings =
        drop_shared(kernels, |kernel| (kernel.key, &kernel.spec.path, &kernel.spec.source));
    warnings.extend(drop_shared(variables, |variable| {
        (variable.key, &variable.spec.path, &variable.spec.source)
    }));
    warnings
}

fn drop_shared<T>(
    found: &mut Found<T>,
    describe: fn(&T) -> (Key, &String, &Source),
) -> Vec<Diagnostic> {
    let mut counts = HashMap::new();
    let mut warnings = Vec::new();
    for (key, path, source) in found.iter().map(|(item, _)| describe(item)) {
        if *counts.entry(key).and_modify(|count| *count += 1).or_insert(1) == 2 {
            warnings.push(Diagnostic {
                message: format!("`{path}` is left out, because it names more than one thing"),
                source: Some(source.clone()),
                help: Some(
                    "give each closure a function of its own, or build with `cargo warpweft`"
                        .into(),
                ),
                ..Diagnostic::default()
            });
        }
    }
    found.retain(|(item, _)| counts[&describe(item).0] == 1);
    warnings
}
