//! The build that is running the build script, which the kernel crate's must match.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::cargo::Workspace;
use crate::error::{Error, Result};
use crate::session::{Inherited, Session};

pub(super) struct Outer {
    pub package_dir: PathBuf,
    pub out_dir: PathBuf,
    pub target: String,
    host: String,
    opt_level: String,
    debug_assertions: bool,
    /// The package's features that are on.
    features: BTreeSet<String>,
}

/// The features to turn on in the kernel crate.
pub(super) struct Features {
    pub default: bool,
    pub named: BTreeSet<String>,
}

impl Outer {
    pub fn from_env() -> Result<Self> {
        let variable = |name: &str| {
            env::var(name).map_err(|_| Error::Setting {
                origin: name.into(),
                problem: "it is not set; `Builder` works only in a build script".into(),
            })
        };
        let features = env::var("CARGO_CFG_FEATURE").unwrap_or_default();
        Ok(Outer {
            out_dir: variable("OUT_DIR")?.into(),
            package_dir: variable("CARGO_MANIFEST_DIR")?.into(),
            target: variable("TARGET")?,
            host: variable("HOST")?,
            opt_level: variable("OPT_LEVEL")?,
            debug_assertions: env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_some(),
            features: features.split_terminator(',').map(String::from).collect(),
        })
    }

    /// Whether this build keeps bitcode itself: that of `cargo warpweft`, or of another `Builder`.
    pub fn is_warpweft(&self) -> bool {
        Session::inherit().is_ok_and(|session| self.out_dir.starts_with(session.build_dir))
    }

    /// Cargo does not tell a build script whose workspace it is in. The target folder is usually
    /// inside it, and failing that the package is.
    pub fn lock_file(&self) -> Option<PathBuf> {
        let dirs = self.package_dir.ancestors();
        let own = dirs.map(|dir| dir.join("Cargo.lock")).find(|file| file.exists());
        let names_package = |file: &PathBuf| {
            let line = format!("name = \"{}\"", env::var("CARGO_PKG_NAME").unwrap_or_default());
            std::fs::read_to_string(file).is_ok_and(|text| text.lines().any(|it| it == line))
        };
        self.out_dir.ancestors().map(|dir| dir.join("Cargo.lock")).find(names_package).or(own)
    }

    /// The features that this package turns on in the one in `dir`.
    pub fn features_of(&self, dir: &Path) -> Result<Features> {
        let is_kernels = |path: &Path| path.canonicalize().is_ok_and(|path| path == dir);
        if is_kernels(&self.package_dir) {
            return Ok(Features { default: false, named: self.features.clone() });
        }
        let manifest = self.package_dir.join("Cargo.toml");
        let workspace = Workspace::of(&manifest)?;
        let package = workspace.package(&manifest);
        let dependencies: Vec<_> = (package.iter().flat_map(|package| &package.dependencies))
            .filter(|it| it.kind.is_none() && it.path.as_deref().is_some_and(is_kernels))
            .collect();
        let implied = (package.iter().flat_map(|package| &package.features))
            .filter(|(feature, _)| self.features.contains(*feature))
            .flat_map(|(_, implied)| implied)
            .filter_map(|implied| implied.split_once('/'));
        let forwarded = implied.filter_map(|(name, feature)| {
            let name = name.trim_end_matches('?');
            let mut names = dependencies.iter().map(|it| it.rename.as_ref().unwrap_or(&it.name));
            names.any(|it| it == name).then(|| feature.to_owned())
        });
        let declared = dependencies.iter().flat_map(|dependency| dependency.features.clone());
        Ok(Features {
            default: dependencies.is_empty()
                || dependencies.iter().any(|it| it.uses_default_features),
            named: declared.chain(forwarded).collect(),
        })
    }

    /// The arguments that build `manifest` as this build would.
    pub fn cargo_args(&self, manifest: &Path, target_dir: &Path) -> Vec<OsString> {
        let mut args = vec![
            "--manifest-path".into(),
            manifest.into(),
            "--target-dir".into(),
            target_dir.into(),
        ];
        if self.target != self.host {
            args.push(format!("--target={}", self.target).into());
        }
        let level = match self.opt_level.as_str() {
            size @ ("s" | "z") => format!("\"{size}\""),
            number => number.into(),
        };
        let profile = [
            format!("opt-level={level}"),
            format!("debug-assertions={}", self.debug_assertions),
            format!("overflow-checks={}", self.debug_assertions),
            "debug=false".into(),
            "incremental=false".into(),
        ];
        args.extend(profile.map(|setting| format!("--config=profile.dev.{setting}").into()));
        args
    }
}
