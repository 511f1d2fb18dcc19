//! A package in `OUT_DIR` that only depends on the kernel crate.
//!
//! Building the kernel crate itself would write a `Cargo.lock` into its source, with versions other
//! than those that the host code has. The stub starts from the outer build's lock file and patches.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use toml::de::{DeTable, DeValue};

use super::outer::{Features, Outer};
use crate::cargo::Package;
use crate::error::Result;
use crate::files;

/// Writes the stub, and returns its manifest.
pub(super) fn write(outer: &Outer, kernels: &Package, features: &Features) -> Result<PathBuf> {
    let dir = outer.out_dir.join(format!("{}-stub", kernels.name));
    files::create_dir(&dir)?;
    let mut manifest = format!(
        "[package]\nname = \"warpweft-stub\"\nedition = \"2024\"\n\n[lib]\npath = \"lib.rs\"\n\n\
         [workspace]\n\n[dependencies.{}]\npath = {}\ndefault-features = {}\nfeatures = {}\n",
        kernels.name,
        quoted(&kernels.manifest_path.with_file_name("").to_string_lossy()),
        features.default,
        Value::from_iter(features.named.iter().cloned()),
    );
    if let Some(lock) = outer.lock_file() {
        files::write(&dir.join("Cargo.lock"), &files::read(&lock)?)?;
        manifest += &patches(&lock.with_file_name("Cargo.toml")).unwrap_or_default();
    }
    files::write(&dir.join("lib.rs"), b"")?;
    files::write(&dir.join("Cargo.toml"), manifest.as_bytes())?;
    Ok(dir.join("Cargo.toml"))
}

/// The `[patch]` tables of `manifest`, with absolute paths.
fn patches(manifest: &Path) -> Option<String> {
    let text = fs::read_to_string(manifest).ok()?;
    let document = DeTable::parse(&text).ok()?;
    let mut tables = String::new();
    for (source, patches) in entries(document.get_ref().get("patch")?.get_ref()) {
        for (name, patch) in entries(patches) {
            tables += &format!("\n[patch.{}.{}]\n", quoted(source), quoted(name));
            for (key, value) in entries(patch).filter_map(|(key, it)| Some((key, it.as_str()?))) {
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

/// `text` as a string in TOML, which takes JSON's escapes.
pub fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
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
