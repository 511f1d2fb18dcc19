//! The files and variables that the device code was made from, for cargo to watch.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::cargo::Artifact;
use crate::error::{Context, Result};
use crate::files::prerequisites;
use crate::settings::SETTINGS;

/// What chooses the device, and the toolkit.
const VARIABLES: [&str; 3] = ["WARPWEFT_DEVICE", "WARPWEFT_CACHE_DIR", "CUDA_HOME"];

pub(super) fn watch_file(file: &Path) {
    println!("cargo::rerun-if-changed={}", file.display());
}

/// Watches what `artifacts`, the build of the package at `stub`, were made from, and `others`.
pub(super) fn watch(
    artifacts: &[Artifact],
    stub: &Path,
    others: impl Iterator<Item = PathBuf>,
) -> Result<()> {
    let mut files: BTreeSet<_> = others.collect();
    let mut variables: BTreeSet<_> = VARIABLES.into_iter().map(String::from).collect();
    variables.extend(SETTINGS.iter().map(|setting| setting.variable()));

    // A package from a registry or from git changes only with the lock file.
    for artifact in artifacts.iter().filter(|artifact| artifact.package_id.starts_with("path+")) {
        if artifact.manifest_path == stub {
            // Cargo lists beside the stub's library the sources of every local package in it.
            let list = artifact.filenames[0].with_extension("d");
            files.extend(prerequisites(&fs::read_to_string(&list).cannot("read", &list)?));
        } else {
            files.insert(artifact.manifest_path.clone());
            variables.extend(artifact.filenames.iter().flat_map(|file| variables_read_for(file)));
        }
    }
    // What the build wrote itself is newer than the script's start, and would always look changed.
    let generated = [stub.parent(), artifacts.last().and_then(|it| it.filenames[0].parent())];
    files.retain(|file| !generated.iter().flatten().any(|dir| file.starts_with(dir)));

    files.iter().for_each(|file| watch_file(file));
    variables.iter().for_each(|name| println!("cargo::rerun-if-env-changed={name}"));
    Ok(())
}

/// The variables that `env!` read in the crate of `library`, less those that cargo sets itself.
fn variables_read_for(library: &Path) -> Vec<String> {
    let stem = library.file_stem().unwrap_or_default().to_string_lossy();
    let list = library.with_file_name(format!("{}.d", stem.strip_prefix("lib").unwrap_or(&stem)));
    let text = fs::read_to_string(list).unwrap_or_default();
    let names = text.lines().filter_map(|line| line.strip_prefix("# env-dep:")?.split('=').next());
    let is_cargos = |name: &str| name.starts_with("CARGO") || name == "OUT_DIR";
    names
        .filter(|name| !is_cargos(name) && !name.starts_with("__WARPWEFT"))
        .map(String::from)
        .collect()
}
