//! The choice of pipeline for the optimise stage.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// An optimisation pipeline for the merged module. LLVM's verifier and the symbol contract follow each pipeline.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Pipeline {
    /// Only the passes that the back end needs. Unused functions of the inputs are kept.
    None,
    /// Removes dead code and simplifies the rest, but inlines only what must be inlined.
    Cleanup,
    /// Full optimisation.
    #[default]
    Default,
    /// Full optimisation, then inlining of every function that allows it, then full optimisation again.
    Aggressive,
    /// These passes, written as `opt -passes` takes them.
    Custom(String),
}

impl Pipeline {
    const NAMED: [(&str, Pipeline); 4] = [
        ("none", Pipeline::None),
        ("cleanup", Pipeline::Cleanup),
        ("default", Pipeline::Default),
        ("aggressive", Pipeline::Aggressive),
    ];

    /// Whether the pipeline inlines as much as the check stage relies on.
    pub(crate) fn is_thorough(&self) -> bool {
        matches!(self, Pipeline::Default | Pipeline::Aggressive)
    }

    /// Whether it leaves code inlined and in LLVM's canonical form, as `-O1` and above do.
    pub(crate) fn is_optimising(&self) -> bool {
        let is_level = |pass: &str| pass.starts_with("default<O") && pass != "default<O0>";
        match self {
            Pipeline::Custom(passes) => passes.split(',').any(is_level),
            named => named.is_thorough(),
        }
    }
}

impl FromStr for Pipeline {
    type Err = String;

    fn from_str(text: &str) -> Result<Pipeline, String> {
        match Pipeline::NAMED.into_iter().find(|(name, _)| *name == text) {
            Some((_, named)) => Ok(named),
            None if text.trim().is_empty() => {
                Err("the pipeline is empty; `none` runs no passes".into())
            }
            None => Ok(Pipeline::Custom(text.into())),
        }
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Pipeline::Custom(passes) => f.write_str(passes),
            _ => Pipeline::NAMED
                .iter()
                .filter(|named| named.1 == *self)
                .try_for_each(|named| f.write_str(named.0)),
        }
    }
}
