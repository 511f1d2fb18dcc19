//! A package in `OUT_DIR` that only depends on the kernel crate and on its dependencies.
//!
//! Building the kernel crate directly would write a `Cargo.lock` into its source folder, and could
//! choose other versions and features than the host code has. The stub starts from the outer build's
//! lock file and patches, and requests each package exactly as that build has it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::Value;
use toml::de::{DeTable, DeValue};
use warpweft_compiler::log::OrLog;
use warpweft_plan::{PackageId, Profile, Side, Source};

use super::outer::{Requirement, base_profile};
use crate::error::Result;
use crate::files;

const HEAD: &str = "[package]\nname = \"warpweft-stub\"\nedition = \"2024\"\n\n\
                    [lib]\npath = \"lib.rs\"\n\n[workspace]\n";

pub(super) struct Stub {
    pub manifest: PathBuf,
    /// The arguments with which cargo builds it.
    pub args: Vec<OsString>,
}

/// Writes the stub under `out_dir`. The first requirement is the kernel crate's.
pub(super) fn write(
    out_dir: &Path,
    lock: Option<&Path>,
    requirements: &[Requirement],
) -> Result<Stub> {
    let dir = out_dir.join(format!("{}-stub", requirements[0].package.name));
    files::create_dir(&dir)?;
    let packages = BTreeSet::from_iter(requirements.iter().map(|required| &required.package));
    let mut text = HEAD.to_owned() + &dependencies(requirements, &packages);
    if let Some(lock) = lock {
        files::write(&dir.join("Cargo.lock"), &files::read(lock)?)?;
        text += &patches(&lock.with_file_name("Cargo.toml")).unwrap_or_default();
    }
    let (manifest, config, base) =
        (dir.join("Cargo.toml"), dir.join("profile.toml"), base_profile()?);
    files::write(&dir.join("lib.rs"), b"")?;
    files::write(&manifest, text.as_bytes())?;
    // As configuration on the command line, the profile overrides the user's files and variables.
    files::write(&config, profile(base, requirements, &packages).as_bytes())?;
    let options = ["--manifest-path", "--config", "--profile"].map(OsString::from);
    let values = [manifest.clone().into(), config.into(), base.into()];
    Ok(Stub { manifest, args: options.into_iter().zip(values).flat_map(<[_; 2]>::from).collect() })
}

fn dependencies(requirements: &[Requirement], packages: &BTreeSet<&PackageId>) -> String {
    let mut tables = String::new();
    for (index, &package) in packages.iter().enumerate() {
        let source = match &package.source {
            Source::Path(dir) => format!("path = {}", quoted(&dir.to_string_lossy())),
            Source::Registry(index) => format!("registry-index = {}", quoted(index)),
            Source::Git(url, None) => format!("git = {}", quoted(url)),
            Source::Git(url, Some((kind, name))) => {
                format!("git = {}\n{} = {}", quoted(url), quoted(kind), quoted(name))
            }
        };
        for (side, table) in [(Side::Program, "dependencies"), (Side::Build, "build-dependencies")]
        {
            let is_wanted =
                |required: &&Requirement| required.package == *package && required.side == side;
            let Some(required) = requirements.iter().find(is_wanted) else { continue };
            tables += &format!(
                "\n[{table}.dependency{index}]\npackage = {}\nversion = {}\n{source}\n\
                 default-features = {}\nfeatures = {}\n",
                quoted(&package.name),
                quoted(&format!("={}", package.version)),
                required.default_features,
                Value::from_iter(required.features.iter().cloned()),
            );
        }
    }
    tables
}

/// The tables that give each package its settings in the profile `base`.
fn profile(base: &str, requirements: &[Requirement], packages: &BTreeSet<&PackageId>) -> String {
    let kernels = &requirements[0].profile;
    let mut tables =
        format!("[profile.{base}]\npanic = {}\n{}", quoted(&kernels.panic), settings(kernels));
    let mut seen = BTreeSet::new();
    for Requirement { package, side, profile, .. } in requirements {
        if *side == Side::Program && seen.insert(package) {
            // Cargo refuses two keys for one package, and a user's is most likely the plain name.
            let PackageId { name, version, .. } = package;
            let is_unique = packages.iter().filter(|other| other.name == *name).count() == 1;
            let key = if is_unique { name.clone() } else { format!("{name}@{version}") };
            tables +=
                &format!("\n[profile.{base}.package.{}]\n{}", quoted(&key), settings(profile));
        }
    }
    tables
}

fn settings(profile: &Profile) -> String {
    let Profile { opt_level, debuginfo, debug_assertions, overflow_checks, .. } = profile;
    let level = if opt_level.parse::<u8>().is_ok() { opt_level.clone() } else { quoted(opt_level) };
    // A build script sees only whether there is debug information.
    let debug = if debuginfo.is_null() || debuginfo == 0 { "none" } else { "line-tables-only" };
    format!(
        "opt-level = {level}\ndebug = \"{debug}\"\ndebug-assertions = {debug_assertions}\n\
         overflow-checks = {overflow_checks}\nincremental = false\n"
    )
}

/// The `[patch]` tables of `manifest`, with absolute paths.
fn patches(manifest: &Path) -> Option<String> {
    const IGNORED: &str = "the workspace's patches are ignored";
    let text = files::read_text(manifest).or_log(IGNORED)?;
    let document = DeTable::parse(&text).or_log(IGNORED)?;
    let mut tables = String::new();
    for (source, patches) in entries(document.get_ref().get("patch")?.get_ref()) {
        for (name, patch) in entries(patches) {
            tables += &format!("\n[patch.{}.{}]\n", quoted(source), quoted(name));
            for (key, value) in
                entries(patch).filter_map(|(key, value)| Some((key, value.as_str()?)))
            {
                let path = manifest.with_file_name("").join(value);
                let value = if key == "path" { path.to_str()? } else { value };
                tables += &format!("{} = {}\n", quoted(key), quoted(value));
            }
        }
    }
    Some(tables)
}

fn entries<'a>(value: &'a DeValue) -> impl Iterator<Item = (&'a str, &'a DeValue<'a>)> {
    let entries = value.as_table().into_iter().flatten();
    entries.map(|(key, value)| (key.get_ref().as_ref(), value.get_ref()))
}

/// Quotes `text` as a TOML string. TOML accepts JSON's escapes.
pub fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn patches_are_copied_with_their_paths_anchored() {
        let dir = tempfile::tempdir().unwrap();
        let manifest = dir.path().join("Cargo.toml");
        fs::write(&manifest, "\u{feff}[patch.crates-io]\r\nfoo = { path = 'my foo' }\r\n").unwrap();
        let expected = format!("\"path\" = \"{}/my foo\"", dir.path().display());
        assert_eq!(
            patches(&manifest).unwrap(),
            format!("\n[patch.\"crates-io\".\"foo\"]\n{expected}\n")
        );
    }
}
