//! The files and variables that the device code was made from, for cargo to watch.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use warpweft_plan::{Plan, Profile, Source};

use super::outer::Outer;
use crate::cargo::{self, Artifact, Built, ScriptRun};
use crate::error::{Context, Result};
use crate::files::{self, prerequisites};
use crate::settings::SETTINGS;

/// What chooses the device, and the toolkit.
const VARIABLES: [&str; 3] = ["WARPWEFT_DEVICE", "WARPWEFT_CACHE_DIR", "CUDA_HOME"];

/// The settings of a profile that can change without cargo running a script again.
const PROFILE_SETTINGS: [&str; 2] = ["OVERFLOW_CHECKS", "PANIC"];

/// Where cargo keeps what a script printed, beside its `OUT_DIR`, in each of its layouts.
const SCRIPT_OUTPUTS: [&str; 2] = ["output", "run/stdout"];

pub(super) fn watch_file(file: &Path) {
    println!("cargo::rerun-if-changed={}", file.display());
}

#[derive(Default)]
pub(super) struct Inputs {
    pub files: BTreeSet<PathBuf>,
    variables: BTreeSet<String>,
    /// Whether there are others that cargo cannot watch, so that the script must run in every build.
    pub are_unknown: bool,
}

impl Inputs {
    /// Adds what decides each crate's features and profile.
    pub fn add_outer_build(&mut self, outer: &Outer, profile: &Profile) {
        // The next command may be one that has a plan.
        self.are_unknown |= outer.cargo.is_some() && outer.plan.is_none();
        for package in outer.plan.iter().flat_map(Plan::packages) {
            if let Source::Path(dir) = &package.source {
                self.files.insert(dir.join("Cargo.toml"));
            }
        }
        if let Some(cargo) = &outer.cargo {
            let named = outer.config().into_iter().map(|value| cargo.dir.join(value));
            self.files
                .extend(cargo::config_files(&cargo.dir).chain(named).filter(|file| file.is_file()));
        }
        let name = profile.name.to_uppercase().replace('-', "_");
        self.variables
            .extend(PROFILE_SETTINGS.map(|setting| format!("CARGO_PROFILE_{name}_{setting}")));
        self.variables.extend(VARIABLES.map(String::from));
        self.variables.extend(SETTINGS.iter().map(|setting| setting.variable()));
    }

    /// Adds whatever would make cargo build again some part of the package at `stub`.
    pub fn add_inner_build(&mut self, built: &Built, stub: &Path) -> Result<()> {
        for artifact in built.artifacts.iter().filter(|artifact| artifact.manifest_path != stub) {
            self.variables.extend(variables_read_for(artifact)?);
            // The files of a package from a registry or from git change only with the lock file.
            self.files.extend(artifact.is_local().then(|| artifact.manifest_path.clone()));
        }
        for run in &built.script_runs {
            let artifact =
                built.artifacts.iter().find(|artifact| artifact.package_id == run.package_id);
            artifact.into_iter().try_for_each(|artifact| self.add_script(run, artifact))?;
        }
        for artifact in built.artifacts.iter().filter(|artifact| artifact.manifest_path == stub) {
            // Cargo lists beside the stub's library the sources of every local package in it.
            let list = artifact.filenames[0].with_extension("d");
            self.files.extend(prerequisites(&fs::read_to_string(&list).cannot("read", &list)?));
            // What the build wrote is newer than this script's start, and would always look changed.
            let generated = [stub.parent(), list.parent()];
            self.files.retain(|file| !generated.iter().flatten().any(|dir| file.starts_with(dir)));
        }
        Ok(())
    }

    /// Adds what the build script of the package of `artifact` asked cargo to watch.
    fn add_script(&mut self, run: &ScriptRun, artifact: &Artifact) -> Result<()> {
        let mut outputs = SCRIPT_OUTPUTS.iter().map(|name| run.out_dir.with_file_name(name));
        let Some(output) = outputs.find_map(|file| fs::read(file).ok()) else {
            self.are_unknown = true;
            return Ok(());
        };
        let (dir, mut watches_any) = (artifact.manifest_path.with_file_name(""), false);
        for line in String::from_utf8_lossy(&output).lines() {
            let directive =
                line.trim().strip_prefix("cargo:").map(|rest| rest.trim_start_matches(':'));
            match directive.and_then(|directive| directive.split_once('=')) {
                Some(("rerun-if-env-changed", name)) if !is_set_by_cargo(name) => {
                    _ = self.variables.insert(name.into())
                }
                Some(("rerun-if-env-changed", _)) => {}
                Some(("rerun-if-changed", file)) => _ = self.files.insert(dir.join(file)),
                _ => continue,
            }
            watches_any = true;
        }
        if !watches_any && artifact.is_local() {
            self.add_package(&dir)?;
        }
        Ok(())
    }

    /// Adds a package's files, all of which cargo watches for a script that names none. A folder is
    /// watched whole, so that a new file is seen, unless a build may write inside it.
    fn add_package(&mut self, dir: &Path) -> Result<()> {
        for (name, path) in files::list(dir)? {
            let is_foreign =
                ["Cargo.toml", "CACHEDIR.TAG"].iter().any(|mark| path.join(mark).exists());
            if !name.starts_with('.') && name != "target" && !is_foreign && path.exists() {
                self.files.insert(path);
            }
        }
        Ok(())
    }

    /// Tells cargo when to run the script again.
    pub fn watch(&self, out_dir: &Path) {
        self.files.iter().for_each(|file| watch_file(file));
        self.variables.iter().for_each(|name| println!("cargo::rerun-if-env-changed={name}"));
        if self.are_unknown {
            // To cargo a missing file has always changed, and `cargo build -v` shows its name.
            watch_file(&out_dir.join("kernels-follow-each-cargo-command"));
        }
    }
}

/// Whether cargo gives a variable to each crate or script itself, whatever its own environment has.
fn is_set_by_cargo(name: &str) -> bool {
    let prefixes = ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_CRATE_", "CARGO_CFG_", "__WARPWEFT"];
    ["CARGO", "OUT_DIR"].contains(&name) || prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// The variables that `env!` and `option_env!` read in the crate of `artifact`.
fn variables_read_for(artifact: &Artifact) -> Result<Vec<String>> {
    let lists = match (artifact.sibling("d"), artifact.filenames.first()) {
        // A build script has a folder of its own, and another name there than rustc gave it.
        (None, Some(script)) => {
            files::list(&script.with_file_name(""))?.into_iter().map(|(_, path)| path).collect()
        }
        (list, _) => Vec::from_iter(list),
    };
    let lists = lists.iter().filter(|list| list.extension().is_some_and(|ending| ending == "d"));
    let text: String = lists.filter_map(|list| fs::read_to_string(list).ok()).collect();
    let names = text.lines().filter_map(|line| line.strip_prefix("# env-dep:")?.split('=').next());
    Ok(names.filter(|name| !is_set_by_cargo(name)).map(String::from).collect())
}
