//! The extensions of the host's processor that a device claims to have.
//!
//! Those are just the ones that the program is built for, which `cfg(target_feature)` has chosen code by. `cpuid` and
//! `getauxval` give zeros, so crates that choose their SIMD at run time find no others.

use std::collections::HashSet;

use crate::llvm::Value;

/// For each processor, the path under `support` of a marker function that is compiled with all the program's target features.
pub(crate) const BUILD_FEATURES: [&str; 2] = ["x86::build_features", "aarch64::build_features"];

/// The words in the name of a foreign function that show which extension it is for, each with LLVM's name.
const NAME_PARTS: [(&str, &str); 15] = [
    ("sse3", "sse3"),
    ("ssse3", "ssse3"),
    ("sse4", "sse4.1"),
    ("sse41", "sse4.1"),
    ("sse42", "sse4.2"),
    ("avx", "avx"),
    ("avx2", "avx2"),
    ("avx512", "avx512f"),
    ("adx", "adx"),
    ("bmi2", "bmi2"),
    ("aesni", "aes"),
    ("vaes", "vaes"),
    ("pclmul", "pclmul"),
    ("shani", "sha"),
    ("gfni", "gfni"),
];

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

    /// Whether a function of C or assembly is named for another extension, as `transform_avx2` is. A crate
    /// calls such a function only once it has detected that extension.
    pub(crate) fn exclude_foreign(&self, symbol: &str) -> bool {
        let feature = |word: &str| {
            let word = word.to_ascii_lowercase();
            let word = if word.starts_with("avx512") { "avx512" } else { &word };
            NAME_PARTS.iter().find(|(part, _)| *part == word).map(|&(_, feature)| feature)
        };
        symbol.split('_').filter_map(feature).any(|feature| !self.0.contains(feature))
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
    fn a_foreign_function_is_excluded_only_by_a_whole_word_for_a_missing_extension() {
        let extensions = super::Extensions(super::enabled("+sse2,+avx"));
        for name in ["sum_avx2", "crc_AVX512VL_update", "aesni_encrypt"] {
            assert!(extensions.exclude_foreign(name), "{name}");
        }
        for name in ["sum_sse2", "sum_avx", "loadx", "sum"] {
            assert!(!extensions.exclude_foreign(name), "{name}");
        }
    }

    #[test]
    fn the_last_mention_of_a_feature_counts() {
        assert_eq!(super::enabled("+avx,+fma,-fma,-sha,+sha"), ["avx".into(), "sha".into()].into());
        assert!(super::enabled("").is_empty());
    }
}
