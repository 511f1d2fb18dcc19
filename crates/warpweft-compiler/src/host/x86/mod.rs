//! All that the compiler knows about x86 hosts. The stand-ins are in `warpweft::support::x86`.
//!
//! A device looks like an x86-64 processor with just the extensions that the program is built for,
//! which `cfg(target_feature)` has chosen code by. `cpuid` gives zeros, so crates that choose their
//! SIMD at run time find no others.

pub(crate) mod intrinsics;
mod translate;

use std::collections::HashSet;

pub(crate) use self::translate::Assembly;
use crate::llvm::Value;

/// The path under `support` of a marker function that is compiled with all the program's target features.
pub(crate) const BUILD_FEATURES: &str = "x86::build_features";

/// The extensions that a device claims to have, by LLVM's names.
pub(crate) struct Extensions(HashSet<String>);

impl Extensions {
    /// The extensions that any of these functions is compiled for.
    pub(crate) fn of(functions: impl IntoIterator<Item = Value>) -> Extensions {
        Extensions(functions.into_iter().flat_map(features).collect())
    }

    /// Whether a global needs no other extensions. A function with a further `#[target_feature]` does need
    /// others.
    pub(crate) fn suffice_for(&self, global: Value) -> bool {
        features(global).is_subset(&self.0)
    }
}

fn features(global: Value) -> HashSet<String> {
    let list = global.is_function().then(|| global.marked_with("target-features")).flatten();
    enabled(&list.unwrap_or_default())
}

/// The features that are on after a list such as `+avx,+fma,-fma`, ignoring the `+ptx` features of libdevice.
fn enabled(list: &str) -> HashSet<String> {
    let mut features = HashSet::new();
    for change in list.split(',') {
        match change.split_at_checked(1) {
            Some(("+", name)) if !name.starts_with("ptx") => features.insert(name.to_owned()),
            Some(("-", name)) => features.remove(name),
            _ => false,
        };
    }
    features
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_last_mention_of_a_feature_counts() {
        assert_eq!(super::enabled("+avx,+fma,-fma,-sha,+sha"), ["avx".into(), "sha".into()].into());
        assert!(super::enabled("").is_empty());
    }
}
