//! GPU architectures.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A GPU architecture, written `sm_100`, `sm_100f` or `sm_100a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Arch {
    number: u32,
    variant: Variant,
}

/// The subset of a chip's instructions that an architecture has. Each variant includes the previous variant's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Variant {
    /// The instructions that every later chip has too.
    Portable,
    /// Adds the instructions that later chips with the same major version have. The suffix is `f`.
    Family,
    /// Adds the instructions that only this chip has. The suffix is `a`.
    Specific,
}

impl Variant {
    /// The letter, if any, that ends an architecture's name.
    pub fn suffix(self) -> &'static str {
        match self {
            Variant::Portable => "",
            Variant::Family => "f",
            Variant::Specific => "a",
        }
    }

    /// Whether this variant of the compute capability `own` runs on the compute capability `gpu`.
    pub fn carries_over(self, own: u32, gpu: u32) -> bool {
        match self {
            Variant::Portable => gpu >= own,
            Variant::Family => gpu >= own && gpu / 10 == own / 10,
            Variant::Specific => gpu == own,
        }
    }
}

/// The compute capabilities that Warpweft compiles for. Each has the version of PTX that introduced its
/// portable, family and specific variants, or zero where there is no such variant. All are times ten.
const KNOWN: [(u32, [u32; 3]); 13] = [
    (75, [63, 0, 0]),
    (80, [70, 0, 0]),
    (86, [71, 0, 0]),
    (87, [74, 0, 0]),
    (88, [90, 0, 0]),
    (89, [78, 0, 0]),
    (90, [78, 0, 80]),
    (100, [86, 88, 86]),
    (103, [88, 88, 88]),
    (107, [94, 94, 94]),
    (110, [90, 90, 90]),
    (120, [87, 88, 87]),
    (121, [88, 88, 88]),
];

impl Arch {
    /// The oldest architecture that Warpweft compiles for.
    pub const OLDEST: Arch = Arch { number: 75, variant: Variant::Portable };

    /// Every architecture that Warpweft compiles for, oldest first.
    pub fn all() -> impl Iterator<Item = Arch> {
        let variants = [Variant::Portable, Variant::Family, Variant::Specific];
        KNOWN
            .into_iter()
            .flat_map(move |(number, _)| variants.map(|variant| Arch { number, variant }))
            .filter(|arch| arch.first_ptx_version() != 0)
    }

    /// The compute capability times ten: 90 for `sm_90` and `sm_90a`.
    pub fn number(self) -> u32 {
        self.number
    }

    /// Returns the variant that the architecture's suffix denotes.
    pub fn variant(self) -> Variant {
        self.variant
    }

    /// Whether this is an `a` variant, whose code runs on no other chip.
    pub fn is_specific(self) -> bool {
        self.variant == Variant::Specific
    }

    /// Whether it has no suffix, so that its PTX runs on every later chip.
    pub fn is_portable(self) -> bool {
        self.variant == Variant::Portable
    }

    /// The version of PTX that introduced it, times ten.
    pub fn first_ptx_version(self) -> u32 {
        let row = KNOWN.iter().find(|row| row.0 == self.number);
        row.map_or(0, |(_, versions)| versions[self.variant as usize])
    }

    /// Whether PTX for this architecture runs on a GPU whose compute capability times ten is `gpu`.
    pub fn ptx_runs_on(self, gpu: u32) -> bool {
        self.variant.carries_over(self.number, gpu)
    }

    /// Whether a cubin for this architecture runs on a GPU whose compute capability times ten is `gpu`.
    pub fn cubin_runs_on(self, gpu: u32) -> bool {
        self.ptx_runs_on(gpu) && gpu / 10 == self.number / 10
    }

    /// Whether code that needs `other` can be compiled for this architecture.
    pub fn includes(self, other: Arch) -> bool {
        self.variant >= other.variant && other.ptx_runs_on(self.number)
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.number, self.variant.suffix())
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
        for text in ["sm_70", "sm_80a", "sm_90f", "90", ""] {
            let message = text.parse::<Arch>().unwrap_err().to_string();
            assert!(message.contains(&format!("`{text}`")) && message.contains("sm_90a"));
        }
    }

    #[test]
    fn ptx_runs_forwards_and_cubins_within_a_family() {
        assert!(arch("sm_80").ptx_runs_on(120) && !arch("sm_80").ptx_runs_on(75));
        assert!(arch("sm_80").cubin_runs_on(89) && !arch("sm_80").cubin_runs_on(90));
        assert!(arch("sm_90a").ptx_runs_on(90) && !arch("sm_90a").ptx_runs_on(100));
        let family = [90, 100, 103, 107, 110, 120].map(|gpu| arch("sm_103f").ptx_runs_on(gpu));
        assert_eq!(family, [false, false, true, true, false, false]);
    }
}
