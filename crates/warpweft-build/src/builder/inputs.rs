//! The files and variables that the device code was made from, for cargo to watch.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use warpweft_compiler::log;
use warpweft_compiler::log::OrLog;
use warpweft_plan::{Plan, Profile, Source};

use super::outer::OuterBuild;
use crate::cargo::{self, Artifact, Built, ScriptRun};
use crate::error::Result;
use crate::files::{self, prerequisites};
use crate::settings::SETTINGS;

/// The variables that choose the device and the toolkit.
const VARIABLES: [&str; 3] = ["WARPWEFT_DEVICE", "WARPWEFT_CACHE_DIR", "CUDA_HOME"];

/// The settings of a profile that can change without cargo running a script again.
const PROFILE_SETTINGS: [&str; 2] = ["OVERFLOW_CHECKS", "PANIC"];

/// Where cargo saves a build script's output, relative to the parent of its `OUT_DIR`, in the old and
/// new target folder layouts.
const SCRIPT_OUTPUTS: [&str; 2] = ["output", "run/stdout"];

pub(super) fn watch_file(file: &Path) {
    println!("cargo::rerun-if-changed={}", file.display());
}

#[derive(Default)]
pub(super) struct Inputs {
    pub files: BTreeSet<PathBuf>,
    variables: BTreeSet<String>,
    /// Whether there are inputs that cargo cannot watch, so that the script must run in every build.
    pub has_unwatchable: bool,
}

impl Inputs {
    /// Adds the files and variables that decide each crate's features and profile.
    pub fn add_outer_build(&mut self, outer: &OuterBuild, profile: &Profile) {
        // This command gave no unit graph, so run again in case the next command gives one.
        self.has_unwatchable |= outer.cargo.is_some() && outer.plan.is_none();
        for package in outer.plan.iter().flat_map(Plan::packages) {
            if let Source::Path(dir) = &package.source {
                self.files.insert(dir.join("Cargo.toml"));
            }
        }
        if let Some(cargo) = &outer.cargo {
            self.files.extend(cargo::config_files(&cargo.dir, &outer.config()));
        }
        let name = profile.name.to_uppercase().replace('-', "_");
        self.variables
            .extend(PROFILE_SETTINGS.map(|setting| format!("CARGO_PROFILE_{name}_{setting}")));
        self.variables.extend(VARIABLES.map(String::from));
        self.variables.extend(SETTINGS.iter().map(|setting| setting.variable()));
    }

    /// Adds every input that would make cargo rebuild the package at `stub` or one of its dependencies.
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
            // The dependency file beside the stub's library lists the sources of every local package.
            let list = artifact.filenames[0].with_extension("d");
            self.files.extend(prerequisites(&files::read_text(&list)?));
            // Files that the inner build generated are newer than this script's start, so they would
            // always look changed.
            let generated = [stub.parent(), list.parent()];
            self.files.retain(|file| !generated.iter().flatten().any(|dir| file.starts_with(dir)));
        }
        Ok(())
    }

    /// Adds the files and variables that the build script of `artifact`'s package asked cargo to watch.
    fn add_script(&mut self, run: &ScriptRun, artifact: &Artifact) -> Result<()> {
        let mut outputs = SCRIPT_OUTPUTS.iter().map(|name| run.out_dir.with_file_name(name));
        let Some(output) = outputs.find_map(|file| fs::read(file).ok()) else {
            log!("the output of the build script of {} was not found", run.package_id);
            self.has_unwatchable = true;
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

    /// Adds all of a package's files, as cargo does for a build script that names none. Subfolders are
    /// watched as a whole, so that new files are noticed, except for those that a build may write to.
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
        if self.has_unwatchable {
            log!("some inputs cannot be watched, so this script will run in every build");
            // Cargo treats a missing file as always changed, and `cargo build -v` shows its name.
            watch_file(&out_dir.join("kernels-follow-each-cargo-command"));
        }
    }
}

/// Whether cargo sets this variable itself for each crate or script, regardless of its own environment.
fn is_set_by_cargo(name: &str) -> bool {
    let prefixes = ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_CRATE_", "CARGO_CFG_", "__WARPWEFT"];
    ["CARGO", "OUT_DIR"].contains(&name) || prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// The variables that `env!` and `option_env!` read in the crate of `artifact`.
fn variables_read_for(artifact: &Artifact) -> Result<Vec<String>> {
    let lists = match (artifact.sibling("d"), artifact.filenames.first()) {
        // Cargo renames a build script's executable, so search its folder for the dependency file.
        (None, Some(script)) => {
            files::list(&script.with_file_name(""))?.into_iter().map(|(_, path)| path).collect()
        }
        (list, _) => Vec::from_iter(list),
    };
    let lists = lists.iter().filter(|list| list.extension().is_some_and(|ending| ending == "d"));
    let read = |list: &PathBuf| files::read_text(list).or_log("a crate's `env!` is not watched");
    let text: String = lists.filter_map(read).collect();
    let names = text.lines().filter_map(|line| line.strip_prefix("# env-dep:")?.split('=').next());
    Ok(names.filter(|name| !is_set_by_cargo(name)).map(String::from).collect())
}
