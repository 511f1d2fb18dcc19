//! What the command tells the tools that cargo starts.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::process::Command;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::settings::Settings;

/// A value that a process hands down to its descendants, in the environment.
pub(crate) trait Inherited: Serialize + DeserializeOwned {
    const VARIABLE: &str;

    fn hand_to(&self, command: &mut Command) {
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
    /// Crates that are built elsewhere belong to some other cargo, which a test or a script started.
    pub build_dir: PathBuf,
    /// Whether cargo was given a target, so that a crate without one only runs during the build.
    pub explicit_target: bool,
    /// The user's own rustc wrapper.
    pub wrapper: Option<PathBuf>,
    /// The real rustdoc.
    pub rustdoc: PathBuf,
    /// How programs get their device code, or `None` if they get none.
    pub embedding: Option<Embedding>,
}

impl Inherited for Session {
    const VARIABLE: &str = "__WARPWEFT_SESSION";
}

/// Everything that device code depends on, besides the program.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Embedding {
    pub backend: Backend,
    pub workspace: Settings,
    /// The packages that have settings of their own, by folder.
    pub packages: BTreeMap<PathBuf, Settings>,
}

/// Holds a hash of the [`Embedding`] and the compiler. Each program tells cargo that it depends on
/// this variable, so a change links programs again and leaves libraries alone.
pub(crate) const STAMP: &str = "__WARPWEFT_STAMP";

impl Embedding {
    /// The settings of the package that cargo started this process for.
    pub fn settings(&self) -> &Settings {
        env::var_os("CARGO_MANIFEST_DIR")
            .and_then(|dir| self.packages.get(&PathBuf::from(dir)))
            .unwrap_or(&self.workspace)
    }
}
