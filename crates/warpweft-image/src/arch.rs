//! GPU architectures.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A GPU architecture, written `sm_90`, or `sm_90a` for the variant with that chip's own features.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Arch {
    number: u32,
    specific: bool,
}

/// The compute capabilities, times ten, that Warpweft compiles for. Those from 90 on also have an `a`
/// variant.
const KNOWN: [u32; 11] = [75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121];

impl Arch {
    /// The oldest architecture that Warpweft compiles for.
    pub const OLDEST: Arch = Arch { number: 75, specific: false };

    /// Every architecture that Warpweft compiles for, oldest first.
    pub fn all() -> impl Iterator<Item = Arch> {
        KNOWN
            .into_iter()
            .flat_map(|number| [false, true].map(|specific| Arch { number, specific }))
            .filter(|arch| !arch.specific || arch.number >= 90)
    }

    /// The compute capability times ten: 90 for `sm_90` and `sm_90a`.
    pub fn number(self) -> u32 {
        self.number
    }

    /// Whether this is an `a` variant, whose code runs on no other chip.
    pub fn is_specific(self) -> bool {
        self.specific
    }

    /// Whether PTX for this architecture runs on a GPU whose compute capability times ten is `gpu`.
    pub fn ptx_runs_on(self, gpu: u32) -> bool {
        if self.specific { gpu == self.number } else { gpu >= self.number }
    }

    /// Whether a cubin for this architecture runs on a GPU whose compute capability times ten is `gpu`.
    pub fn cubin_runs_on(self, gpu: u32) -> bool {
        self.ptx_runs_on(gpu) && gpu / 10 == self.number / 10
    }

    /// Whether code that needs `other` can be compiled for this architecture.
    pub fn includes(self, other: Arch) -> bool {
        if other.specific { self == other } else { self.number >= other.number }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.number, if self.specific { "a" } else { "" })
    }
}

/// The text names no architecture that Warpweft compiles for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown architecture `{0}`; the known ones are {known}", known = known())]
pub struct UnknownArch(String);

fn known() -> String {
    Arch::all().map(String::from).collect::<Vec<_>>().join(", ")
}

impl FromStr for Arch {
    type Err = UnknownArch;

    fn from_str(text: &str) -> Result<Self, UnknownArch> {
        Arch::all().find(|arch| arch.to_string() == text).ok_or_else(|| UnknownArch(text.into()))
    }
}

impl TryFrom<String> for Arch {
    type Error = UnknownArch;

    fn try_from(text: String) -> Result<Self, UnknownArch> {
        text.parse()
    }
}

impl From<Arch> for String {
    fn from(arch: Arch) -> String {
        arch.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arch(text: &str) -> Arch {
        text.parse().unwrap()
    }

    #[test]
    fn an_unknown_name_lists_the_known_ones() {
        for text in ["sm_70", "sm_80a", "90", ""] {
            let message = text.parse::<Arch>().unwrap_err().to_string();
            assert!(message.contains(&format!("`{text}`")) && message.contains("sm_90a"));
        }
    }

    #[test]
    fn ptx_runs_forwards_and_cubins_within_a_family() {
        assert!(arch("sm_80").ptx_runs_on(120) && !arch("sm_80").ptx_runs_on(75));
        assert!(arch("sm_80").cubin_runs_on(89) && !arch("sm_80").cubin_runs_on(90));
        assert!(arch("sm_90a").ptx_runs_on(90) && !arch("sm_90a").ptx_runs_on(100));
    }
}
