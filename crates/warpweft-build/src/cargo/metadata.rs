//! The output of `cargo metadata`, and the JSON messages of `cargo build`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::{Cargo, CargoArgs};
use crate::catalogue::Catalogue;
use crate::error::{Context, Error, Result};
use crate::process;
use crate::settings::Settings;
use crate::sidecar::Sidecar;

/// The output of `cargo metadata`, for the workspace's own packages.
#[derive(Debug, Deserialize)]
pub(crate) struct Workspace {
    #[serde(rename = "workspace_root")]
    pub root: PathBuf,
    pub target_directory: PathBuf,
    pub build_directory: Option<PathBuf>,
    pub packages: Vec<Package>,
    #[serde(default)]
    metadata: Value,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Package {
    pub name: String,
    pub version: String,
    pub manifest_path: PathBuf,
    pub dependencies: Vec<Dependency>,
    pub features: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    metadata: Value,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Dependency {
    pub name: String,
    pub rename: Option<String>,
    /// `dev` or `build`, or `None` for a normal dependency.
    pub kind: Option<String>,
    pub path: Option<PathBuf>,
    pub uses_default_features: bool,
    pub features: Vec<String>,
}

impl Workspace {
    /// The workspace of the package with this manifest.
    pub fn of(manifest: &Path) -> Result<Self> {
        Workspace::load(&CargoArgs::new(vec!["--manifest-path".into(), manifest.into()]))
    }

    pub fn load(args: &CargoArgs) -> Result<Self> {
        let mut cargo = Cargo::plain();
        cargo.args(["metadata", "--format-version=1", "--no-deps"]);
        for name in ["manifest-path", "config"] {
            for value in args.values(name) {
                cargo.arg(format!("--{name}")).arg(value);
            }
        }
        let json = process::stdout(&mut cargo).map_err(|error| match error {
            Error::Program { output, .. } => {
                Error::Unsupported(output.strip_prefix("error: ").unwrap_or(&output).into())
            }
            other => other,
        })?;
        serde_json::from_str(&json).cannot("understand", "cargo metadata")
    }

    pub fn package(&self, manifest: &Path) -> Option<&Package> {
        self.packages.iter().find(|package| package.manifest_path == manifest)
    }

    /// The settings in the workspace's manifest, overridden by those in the manifest `package`.
    pub fn settings(&self, package: Option<&Path>) -> Result<Settings> {
        let mut settings = Settings::default();
        settings.read(&self.metadata, "workspace", &self.root.join("Cargo.toml"))?;
        if let Some(package) = package.and_then(|manifest| self.package(manifest)) {
            settings.read(&package.metadata, "package", &package.manifest_path)?;
        }
        Ok(settings)
    }
}

/// A `compiler-artifact` message.
#[derive(Debug, Deserialize)]
pub(crate) struct Artifact {
    pub package_id: String,
    pub manifest_path: PathBuf,
    pub target: Target,
    pub filenames: Vec<PathBuf>,
    pub executable: Option<PathBuf>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Target {
    pub name: String,
    pub kind: Vec<String>,
}

/// A `build-script-executed` message.
#[derive(Debug, Deserialize)]
pub(crate) struct ScriptRun {
    pub package_id: String,
    pub out_dir: PathBuf,
}

/// All the artifacts and build script runs of a build, including those that were fresh.
pub(crate) struct Built {
    pub artifacts: Vec<Artifact>,
    pub script_runs: Vec<ScriptRun>,
}

impl Built {
    /// Reads cargo's messages.
    pub fn parse(json: &[u8]) -> Built {
        let lines = || json.split(|&byte| byte == b'\n');
        Built {
            artifacts: lines().filter_map(|line| serde_json::from_slice(line).ok()).collect(),
            script_runs: lines().filter_map(|line| serde_json::from_slice(line).ok()).collect(),
        }
    }
}

impl Artifact {
    /// Whether the package is a path dependency, and not from a registry or from git.
    pub fn is_local(&self) -> bool {
        self.package_id.starts_with("path+")
    }

    /// For a library, the file with this extension that rustc writes beside it.
    pub fn sibling(&self, ending: &str) -> Option<PathBuf> {
        let file = self.filenames.first()?;
        let stem = file.file_stem()?.to_str()?.strip_prefix("lib")?;
        Some(file.with_file_name(format!("{stem}.{ending}")))
    }

    /// The artifact's sidecar, if it is one of the selected targets and not just a dependency.
    pub(super) fn requested_sidecar(&self, catalogue: &Catalogue) -> Result<Option<Sidecar>> {
        if self.target.kind.iter().any(|kind| kind == "custom-build" || kind == "proc-macro") {
            return Ok(None);
        }
        // Cargo leaves a test or a dependency where rustc wrote it, beside its sidecar. It uplifts any
        // other target.
        let beside = |file: &PathBuf| Sidecar::of(file).filter(Sidecar::exists);
        if let Some(sidecar) = self.executable.as_ref().and_then(beside) {
            return Ok(Some(sidecar));
        }
        let name = self.target.name.replace('-', "_");
        let uplifted =
            self.filenames.iter().filter(|file| file.is_file() && beside(file).is_none());
        uplifted
            .map(|file| catalogue.original_of(&name, file))
            .find_map(Result::transpose)
            .transpose()
    }
}
