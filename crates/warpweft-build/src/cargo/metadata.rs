//! What cargo says about a workspace, and about what it has built.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::{Cargo, CargoArgs};
use crate::error::{Context, Error, Result};
use crate::settings::Settings;
use crate::sidecar::Sidecar;
use crate::{files, process};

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
    /// `dev` or `build`.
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

    /// The settings in the workspace's manifest, and then in that of `package`.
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

/// What a build consists of, whether or not cargo had to make it again.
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
    /// Whether its package is in a folder of the user's, and not from a registry or from git.
    pub fn is_local(&self) -> bool {
        self.package_id.starts_with("path+")
    }

    /// For a library, the file with this ending that rustc writes beside it.
    pub fn sibling(&self, ending: &str) -> Option<PathBuf> {
        let file = self.filenames.first()?;
        let stem = file.file_stem()?.to_str()?.strip_prefix("lib")?;
        Some(file.with_file_name(format!("{stem}.{ending}")))
    }

    /// Its sidecar, if the user asked for this artifact rather than for one that depends on it.
    pub fn requested_sidecar(&self) -> Result<Option<Sidecar>> {
        if self.target.kind.iter().any(|kind| kind == "custom-build" || kind == "proc-macro") {
            return Ok(None);
        }
        // Cargo leaves a test where rustc wrote it, and gives what else was asked for a plain name.
        if let Some(sidecar) =
            self.executable.as_deref().and_then(Sidecar::of).filter(Sidecar::exists)
        {
            return Ok(Some(sidecar));
        }
        let is_lifted = |file: &&PathBuf| file.parent().is_some_and(|dir| !dir.ends_with("deps"));
        self.filenames.iter().find(is_lifted).map_or(Ok(None), |file| self.original_of(file))
    }

    /// The sidecar of the file that `lifted` is a link to, or a copy of.
    fn original_of(&self, lifted: &Path) -> Result<Option<Sidecar>> {
        let dir = lifted.parent().unwrap_or(lifted);
        let name = self.target.name.replace('-', "_");
        let size = |file: &Path| file.metadata().map(|it| it.len()).ok();
        for (file_name, file) in [files::list(&dir.join("deps"))?, files::list(dir)?].concat() {
            if file_name.contains(&name)
                && size(&file) == size(lifted)
                && let Some(sidecar) = Sidecar::of(&file).filter(Sidecar::exists)
                && files::read(&file)? == files::read(lifted)?
            {
                return Ok(Some(sidecar));
            }
        }
        Ok(None)
    }
}
