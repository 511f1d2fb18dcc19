//! Fingerprints a kernel's source and build settings.
//!
//! A build script compiles device code separately from the host's. The runtime compares the fingerprints
//! of the two, so that it never launches a kernel that was built from other source or with other
//! settings.

use std::collections::BTreeSet;
use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use proc_macro2::TokenStream;
use warpweft_plan::{Invocation, ONE_COMPILATION};

/// A hash of the kernel's text.
pub fn of(options: &TokenStream, item: &TokenStream) -> u64 {
    let mut hasher = DefaultHasher::new();
    (options.to_string(), item.to_string()).hash(&mut hasher);
    hasher.finish()
}

/// The settings that affect the code of this crate and of its dependencies, as lines of the form
/// `package: setting`. It is empty where no build script can have compiled the crate, and for Warpweft's
/// own kernels, which no setting changes.
pub static BUILD_SETTINGS: LazyLock<String> = LazyLock::new(|| {
    // A macro runs inside rustc, whose arguments are the only place that has the crate's own settings.
    let args = RustcArgs(env::args_os().filter_map(|arg| arg.into_string().ok()).collect());
    // A library's unit tests have no crate type.
    let mut kinds = args.values("--crate-type").peekable();
    let is_library = kinds.peek().is_none() || kinds.any(|kind| kind.ends_with("lib"));
    let makes_code = args.values("--emit").any(|kinds| kinds.contains("link"));
    let [name, version] =
        ["CARGO_PKG_NAME", "CARGO_PKG_VERSION"].map(|name| env::var(name).unwrap_or_default());
    if !is_library || !makes_code || name == "warpweft" || env::var_os(ONE_COMPILATION).is_some() {
        return String::new();
    }
    let own = args.settings().chain([format!("version={version}")]);
    let mut lines: BTreeSet<_> = own.map(|setting| format!("{name}: {setting}")).collect();
    if args.values("--extern").any(|spec| !spec.starts_with("warpweft="))
        && let Some(out_dir) = args.values("--out-dir").last()
        && let Ok(plan) = Invocation::running(out_dir.as_ref()).and_then(|cargo| cargo.plan())
        && let Some(library) = plan.library(&name, &version)
    {
        lines.extend(plan.dependency_settings(library));
    }
    Vec::from_iter(lines).join("\n")
});

struct RustcArgs(Vec<String>);

impl RustcArgs {
    /// The values of an option, whether or not they are joined to it.
    fn values(&self, option: &str) -> impl Iterator<Item = &str> {
        self.0.iter().enumerate().filter_map(move |(index, word)| {
            match word.strip_prefix(option)? {
                "" => self.0.get(index + 1).map(String::as_str),
                joined if option.starts_with("--") => joined.strip_prefix('='),
                joined => Some(joined),
            }
        })
    }

    /// The values of a `-C` option, each of which is empty if it has none.
    fn codegen(&self, key: &str) -> impl Iterator<Item = &str> {
        self.values("-C").filter_map(move |setting| {
            let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
            (name.replace('_', "-") == key).then_some(value)
        })
    }

    /// The options that change what the source means.
    fn settings(&self) -> impl Iterator<Item = String> {
        let is_on = |key| {
            self.codegen(key).last().map(|value| !["0", "n", "no", "off", "false"].contains(&value))
        };
        let asserts = is_on("debug-assertions").unwrap_or(is_on("opt-level") != Some(true));
        let checks = [
            ("debug-assertions", asserts),
            ("overflow-checks", is_on("overflow-checks").unwrap_or(asserts)),
        ];
        let checks = checks.into_iter().filter_map(|(check, is_on)| is_on.then_some(check));
        let processor = ["target-cpu", "target-feature"]
            .into_iter()
            .flat_map(|key| self.codegen(key).map(move |value| format!("{key}={value}")));
        self.values("--cfg").chain(checks).map(String::from).chain(processor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checks_have_rustcs_defaults_in_every_spelling() {
        for (line, expected) in [
            ("--cfg a --cfg=b", "a b debug-assertions overflow-checks"),
            ("-C opt-level=3 -Ctarget_cpu=native", "target-cpu=native"),
            ("-Copt-level=s -C overflow-checks", "overflow-checks"),
            ("-C overflow-checks=on -Coverflow-checks=off", "debug-assertions"),
        ] {
            let args = RustcArgs(line.split(' ').map(String::from).collect());
            assert_eq!(Vec::from_iter(args.settings()).join(" "), expected);
        }
    }
}
