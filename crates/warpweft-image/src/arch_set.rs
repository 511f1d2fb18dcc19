//! The sets of architectures that instructions need.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Arch, UnknownArch};

/// The architectures that have some instructions.
///
/// It is written as a list of its [least](Self::least) members, such as `sm_100f,sm_110f`, and holds each
/// architecture that [includes](Arch::includes) one of those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ArchSet {
    /// A bit for each architecture, in the order of [`Arch::all`].
    bits: u64,
}

impl ArchSet {
    /// Its members, oldest first.
    pub fn iter(self) -> impl Iterator<Item = Arch> {
        Arch::all().zip(0..).filter(move |(_, bit)| self.bits >> bit & 1 == 1).map(|(arch, _)| arch)
    }

    /// Whether `arch` has the instructions.
    pub fn contains(self, arch: Arch) -> bool {
        self.iter().any(|member| member == arch)
    }

    /// The members that include no other. Between them, their code runs on every GPU that has the
    /// instructions.
    pub fn least(self) -> impl Iterator<Item = Arch> {
        self.iter()
            .filter(move |&arch| !self.iter().any(|less| less != arch && arch.includes(less)))
    }

    /// Whether a GPU whose compute capability times ten is `gpu` has the instructions.
    pub fn runs_on(self, gpu: u32) -> bool {
        self.iter().any(|arch| arch.ptx_runs_on(gpu))
    }

    /// The architectures that are in both sets, if there are any.
    pub fn intersection(self, other: ArchSet) -> Option<ArchSet> {
        Some(ArchSet { bits: self.bits & other.bits }).filter(|both| both.bits != 0)
    }

    /// The architectures that are in either set.
    #[must_use]
    pub fn union(self, other: ArchSet) -> ArchSet {
        ArchSet { bits: self.bits | other.bits }
    }
}

impl From<Arch> for ArchSet {
    /// The architectures that include `least`.
    fn from(least: Arch) -> ArchSet {
        let members = Arch::all().zip(0..).filter(|(arch, _)| arch.includes(least));
        ArchSet { bits: members.map(|(_, bit)| 1 << bit).sum() }
    }
}

/// Lists the least members for a sentence, as in `sm_100f or sm_110f`.
impl fmt::Display for ArchSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.least().map(String::from)).join(" or "))
    }
}

impl FromStr for ArchSet {
    type Err = UnknownArch;

    fn from_str(list: &str) -> Result<Self, UnknownArch> {
        list.split(',').try_fold(ArchSet { bits: 0 }, |set, name| {
            Ok(set.union(name.trim().parse::<Arch>()?.into()))
        })
    }
}

impl TryFrom<String> for ArchSet {
    type Error = UnknownArch;

    fn try_from(list: String) -> Result<Self, UnknownArch> {
        list.parse()
    }
}

impl From<ArchSet> for String {
    fn from(set: ArchSet) -> String {
        Vec::from_iter(set.least().map(String::from)).join(",")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(list: &str) -> ArchSet {
        list.parse().unwrap()
    }

    #[test]
    fn a_family_holds_its_later_chips_and_their_specific_variants() {
        let members = Vec::from_iter(set("sm_103f, sm_90a").iter().map(String::from));
        assert_eq!(members, ["sm_90a", "sm_103f", "sm_103a", "sm_107f", "sm_107a"]);
        assert_eq!(
            [90, 100, 107].map(|gpu| set("sm_103f,sm_90a").runs_on(gpu)),
            [true, false, true]
        );
    }

    #[test]
    fn two_instructions_need_the_architectures_that_have_both() {
        let both = |first, second| set(first).intersection(set(second)).map(String::from);
        assert_eq!(both("sm_80", "sm_90").unwrap(), "sm_90");
        assert_eq!(both("sm_90a,sm_100f,sm_120f", "sm_103").unwrap(), "sm_103f,sm_120f");
        assert_eq!(both("sm_90a", "sm_100f,sm_110f"), None);
    }

    #[test]
    fn one_architecture_is_stored_as_its_name() {
        for arch in Arch::all() {
            assert_eq!(String::from(ArchSet::from(arch)), arch.to_string());
        }
        assert!("sm_90a,".parse::<ArchSet>().is_err());
    }
}
