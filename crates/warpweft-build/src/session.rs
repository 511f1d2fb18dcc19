//! The configuration that `cargo warpweft` passes to the tools that cargo starts.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::process::Command;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::settings::Settings;

/// A value that a process passes to its descendants, as JSON in an environment variable.
pub(crate) trait Inherited: Serialize + DeserializeOwned {
    const VARIABLE: &str;

    fn pass_to(&self, command: &mut Command) {
        let json = serde_json::to_string(self).expect("cargo's paths are Unicode");
        command.env(Self::VARIABLE, json);
    }

    fn inherit() -> Result<Self> {
        let json = env::var(Self::VARIABLE).ok();
        json.and_then(|json| serde_json::from_str(&json).ok()).ok_or_else(|| Error::Setting {
            origin: Self::VARIABLE.into(),
            problem: "it is not set; this program is started by `cargo warpweft`".into(),
        })
    }
}

/// One run of cargo.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Session {
    /// The folder that this run builds in. A crate that is built elsewhere belongs to a nested cargo,
    /// which a test or a build script started.
    pub build_dir: PathBuf,
    /// Whether cargo was given `--target`. If so, a crate that is compiled without one is a build
    /// dependency.
    pub explicit_target: bool,
    /// The user's own rustc wrapper.
    pub wrapper: Option<PathBuf>,
    /// The real rustdoc.
    pub rustdoc: PathBuf,
    /// The device compiler, and the console for the tools' progress and log lines.
    pub backend: Backend,
    /// The settings of programs' device code, or `None` if they get none.
    pub embedding: Option<Embedding>,
}

impl Inherited for Session {
    const VARIABLE: &str = "__WARPWEFT_SESSION";
}

/// The settings for the device code of each package.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Embedding {
    pub workspace: Settings,
    /// The packages that have settings of their own, by folder.
    pub packages: BTreeMap<PathBuf, Settings>,
}

/// The variable that holds a hash of the [`Embedding`] and the compiler. Each program tells cargo that
/// it depends on this variable, so a change relinks programs and does not rebuild libraries.
pub(crate) const STAMP: &str = "__WARPWEFT_STAMP";

impl Embedding {
    /// The settings of the package that cargo started this process for.
    pub fn settings(&self) -> &Settings {
        env::var_os("CARGO_MANIFEST_DIR")
            .and_then(|dir| self.packages.get(&PathBuf::from(dir)))
            .unwrap_or(&self.workspace)
    }
}
