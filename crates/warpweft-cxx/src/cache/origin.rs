//! Records the tools and files that an entry was built from, and checks whether they have changed.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs};

use serde::{Deserialize, Serialize};

use super::{EntryKind, hash};
use crate::source::header_names;
use crate::sys::{self, Stamp, stamp};
use crate::tools::{self, Tools};

/// The JSON keys are part of the stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The version of each tool.
    versions: BTreeMap<String, String>,
    clang: PathBuf,
    toolkit: PathBuf,
    /// The stamp of each tool, and the stamp and hash of each system or toolkit header and library that
    /// was read.
    #[serde(rename = "provided")]
    system_files: BTreeMap<String, (Stamp, Option<String>)>,
    /// The hash of each of the user's files.
    #[serde(rename = "own")]
    user_files: BTreeMap<String, String>,
    /// The user's folders that were searched.
    dirs: BTreeSet<PathBuf>,
    /// The file names that the user's code may have searched for, whether or not the files existed.
    #[serde(default, rename = "sought")]
    searched_names: BTreeSet<String>,
    /// The files in `dirs` that have one of those names, or the name of a file that was read. A new
    /// such file could shadow a header.
    #[serde(rename = "namesakes")]
    shadowing_files: BTreeSet<PathBuf>,
    /// The system folders that were searched, and the files in them that have one of the searched
    /// names.
    #[serde(default)]
    system_dirs: BTreeSet<PathBuf>,
    #[serde(default, rename = "system_namesakes")]
    system_shadowing_files: BTreeSet<PathBuf>,
    /// The working folder, if the result has paths that were made absolute in it.
    #[serde(default)]
    working_dir: Option<String>,
    /// Whether a file changed or was removed during the build. Such a result is not cached.
    #[serde(skip)]
    pub is_unreliable: bool,
}

/// The files, folders and cache entries that one build step used.
pub(crate) struct Reads<'a> {
    pub files: Vec<PathBuf>,
    pub dirs: Vec<PathBuf>,
    pub system_dirs: Vec<PathBuf>,
    /// The names that the step may have searched for, in addition to those that `files` include.
    pub searched_names: BTreeSet<String>,
    /// The origins of the cache entries that the step used.
    pub parts: Vec<&'a Origin>,
    /// Whether the result contains the working folder's path.
    pub has_working_dir: bool,
    /// When the step began.
    pub start: SystemTime,
}

impl Reads<'_> {
    /// The empty record for a step that begins now.
    pub fn none() -> Self {
        Reads {
            files: Vec::new(),
            dirs: Vec::new(),
            system_dirs: Vec::new(),
            searched_names: BTreeSet::new(),
            parts: Vec::new(),
            has_working_dir: false,
            start: SystemTime::now(),
        }
    }
}

/// The identity of the tools that a build on this machine would use.
pub(crate) struct ToolIdentity {
    pub clang: PathBuf,
    pub toolkit: PathBuf,
    /// The result of [`tools::versions`]. The other tools are identified by the stamps of their files.
    pub versions: BTreeMap<String, String>,
}

/// Whether an entry can be used on this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Validity {
    /// One of the user's files has changed.
    Stale,
    /// None of the user's files has changed, but some are missing, or the tools or the working folder
    /// differ. The entry is used only if this machine cannot build.
    Shipped,
    Fresh,
}

impl Origin {
    pub fn new(tools: &Tools, reads: Reads) -> Origin {
        let mut origin = Origin {
            versions: tools.versions.clone(),
            clang: tools.clang.clone(),
            toolkit: tools.toolkit.root().into(),
            dirs: reads.dirs.into_iter().collect(),
            system_dirs: reads.system_dirs.into_iter().collect(),
            searched_names: reads.searched_names,
            working_dir: reads.has_working_dir.then(working_dir),
            ..Origin::default()
        };
        for part in reads.parts {
            let differs =
                |(file, hash)| origin.user_files.get(file).is_some_and(|known| known != hash);
            origin.is_unreliable |= part.is_unreliable || part.user_files.iter().any(differs);
            origin.system_files.extend(part.system_files.clone());
            origin.user_files.extend(part.user_files.clone());
            origin.dirs.extend(part.dirs.iter().cloned());
            origin.system_dirs.extend(part.system_dirs.iter().cloned());
            origin.searched_names.extend(part.searched_names.iter().cloned());
            origin.working_dir = origin.working_dir.or_else(|| part.working_dir.clone());
        }
        for file in tools.files() {
            origin
                .system_files
                .extend(stamp(&file).map(|stamp| (file.to_string_lossy().into(), (stamp, None))));
        }
        for file in &reads.files {
            origin.is_unreliable |= origin.add(tools, file, reads.start).is_none();
        }
        // `#include "..."` also searches the folder of the including file.
        let beside = origin
            .user_files
            .keys()
            .filter_map(|file| Path::new(file).parent().map(Path::to_path_buf));
        origin.dirs.extend(Vec::from_iter(beside));
        origin.shadowing_files = origin.find_shadowing_files();
        origin.system_shadowing_files = origin.find_system_shadowing_files();
        origin
    }

    fn add(&mut self, tools: &Tools, file: &Path, start: SystemTime) -> Option<()> {
        let name = file.to_str()?.to_owned();
        if self.system_files.contains_key(&name) || self.user_files.contains_key(&name) {
            return Some(());
        }
        let bytes = fs::read(file).ok()?;
        let (hash, changed) = (hash(&bytes), sys::change_time(file)?);
        if tools.provides(file) {
            self.system_files.insert(name, (stamp(file)?, Some(hash)));
        } else {
            self.user_files.insert(name, hash);
            // A file with a NUL byte is a library, which includes no headers.
            if !bytes.contains(&0) {
                self.searched_names.extend(header_names(&bytes));
            }
        }
        (changed < start).then_some(())
    }

    /// Whether a file with this name, which may have folders, was read.
    pub fn has_read(&self, name: &str) -> bool {
        self.system_files
            .keys()
            .chain(self.user_files.keys())
            .any(|file| Path::new(file).ends_with(name))
    }

    /// Finds the files that could shadow a header, or satisfy a search that failed. A new one
    /// invalidates the entry even though no file that was read has changed.
    fn find_shadowing_files(&self) -> BTreeSet<PathBuf> {
        let ends = self.system_files.keys().chain(self.user_files.keys()).flat_map(|file| {
            file.match_indices('/').map(|(at, _)| &file[at + 1..]).chain([file.as_str()])
        });
        let ends = ends.filter(|end| !is_unlisted(first_part(end)));
        find(&self.dirs, ends.chain(self.searched_names.iter().map(String::as_str)))
    }

    fn find_system_shadowing_files(&self) -> BTreeSet<PathBuf> {
        find(&self.system_dirs, self.searched_names.iter().map(String::as_str))
    }

    fn was_made_by(&self, identity: &ToolIdentity, kind: EntryKind) -> bool {
        let matters = |name: &str| kind == EntryKind::Artifacts || name != tools::PIPELINE;
        let mut versions = identity.versions.iter().filter(|(name, _)| matters(name));
        (&self.clang, &self.toolkit) == (&identity.clang, &identity.toolkit)
            && versions.all(|(name, version)| self.versions.get(name) == Some(version))
    }

    /// Checks the entry against this machine. `identity` is `None` if a tool is missing.
    pub fn validity(&self, identity: Option<&ToolIdentity>, kind: EntryKind) -> Validity {
        let is_same =
            |file: &str, known: &String| fs::read(file).ok().map(|now| hash(&now) == *known);
        let own: Vec<_> = self.user_files.iter().map(|(file, hash)| is_same(file, hash)).collect();
        if own.contains(&Some(false))
            || !self.find_shadowing_files().is_subset(&self.shadowing_files)
        {
            return Validity::Stale;
        }
        let is_unchanged = |(file, (known, hash)): (&String, &(Stamp, Option<String>))| {
            stamp(file.as_ref()) == Some(*known)
                || hash.as_ref().and_then(|hash| is_same(file, hash)) == Some(true)
        };
        let is_here = identity.is_some_and(|identity| self.was_made_by(identity, kind))
            && self.working_dir.as_ref().is_none_or(|dir| *dir == working_dir())
            && !own.contains(&None)
            && self.system_files.iter().all(is_unchanged)
            && self.find_system_shadowing_files() == self.system_shadowing_files;
        if is_here { Validity::Fresh } else { Validity::Shipped }
    }
}

/// The files that have one of these names in one of these folders.
fn find<'a>(
    dirs: &BTreeSet<PathBuf>,
    names: impl Iterator<Item = &'a str> + Clone,
) -> BTreeSet<PathBuf> {
    let mut found = BTreeSet::new();
    for dir in dirs {
        let entries = fs::read_dir(Path::new(".").join(dir)).into_iter().flatten().flatten();
        let listed: HashSet<_> =
            entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        let may_be_here = |first| listed.contains(first) || is_unlisted(first);
        let names = names.clone().filter(|name| may_be_here(first_part(name)));
        found.extend(names.map(|name| dir.join(name)).filter(|file| file.is_file()));
    }
    found
}

fn first_part(name: &str) -> &str {
    name.split('/').next().unwrap_or(name)
}

/// Whether a path's first component is valid in every folder without appearing in its listing.
fn is_unlisted(first: &str) -> bool {
    ["", ".", ".."].contains(&first)
}

fn working_dir() -> String {
    env::current_dir().unwrap_or_default().to_string_lossy().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_another_warpweft_made_is_used_only_where_nothing_can_be_built() {
        let json = r#"{"versions": {"pipeline": "1", "warpweft-cxx": "1"}, "clang": "c", "toolkit": "t",
            "provided": {}, "own": {}, "dirs": [], "namesakes": []}"#;
        let origin: Origin = warpweft_image::json::from_slice(json.as_bytes()).unwrap();
        let with = |name: &str, version: &str| {
            let versions = [(name.into(), version.into())].into();
            let identity = ToolIdentity { clang: "c".into(), toolkit: "t".into(), versions };
            [EntryKind::Artifacts, EntryKind::Headers]
                .map(|kind| origin.validity(Some(&identity), kind))
        };
        assert_eq!(with(tools::PIPELINE, "1"), [Validity::Fresh; 2]);
        assert_eq!(with(tools::PIPELINE, "2"), [Validity::Shipped, Validity::Fresh]);
        assert_eq!(with("warpweft-cxx", "2"), [Validity::Shipped; 2]);
        assert_eq!(origin.validity(None, EntryKind::Artifacts), Validity::Shipped);
    }
}
