//! The variables that set the checks and the order of threads.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use crate::error::{Result, error};

/// How closely the CPU device watches a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Checks {
    Off,
    /// For what is wrong in any kernel.
    On,
    /// Also for what is allowed, or cannot be told from what is, but is often a mistake.
    Strict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Settings {
    pub checks: Checks,
    /// What shuffles the threads. Without one, they take turns in order.
    pub seed: Option<u64>,
}

impl Settings {
    /// Those of the process, which reads its environment once.
    pub fn get() -> Result<Settings> {
        static SETTINGS: LazyLock<Result<Settings>> = LazyLock::new(|| {
            let text = |name| std::env::var_os(name).unwrap_or_default().display().to_string();
            let (checks, seed) = (text("WARPWEFT_CHECK"), text("WARPWEFT_SEED"));
            Ok(Settings { checks: parse_checks(&checks)?, seed: parse_seed(&seed)? })
        });
        SETTINGS.clone()
    }
}

fn parse_checks(text: &str) -> Result<Checks> {
    match (text, cfg!(debug_assertions)) {
        ("off", _) | ("", false) => Ok(Checks::Off),
        ("" | "on", true) => Ok(Checks::On),
        ("strict", true) => Ok(Checks::Strict),
        ("on" | "strict", false) => Err(error!(
            Unsupported,
            "WARPWEFT_CHECK is {text:?}, and the checks are only in builds with debug assertions; \
             set `debug-assertions = true` in this profile"
        )),
        _ => Err(error!(InvalidInput, "WARPWEFT_CHECK is {text:?}; it can be on, off or strict")),
    }
}

fn parse_seed(text: &str) -> Result<Option<u64>> {
    match text {
        "" => Ok(None),
        "random" => Ok(Some(RandomState::new().hash_one(()) >> 32)),
        _ => text.parse().map(Some).map_err(|_| {
            error!(InvalidInput, "WARPWEFT_SEED is {text:?}; it can be a whole number, or random")
        }),
    }
}
