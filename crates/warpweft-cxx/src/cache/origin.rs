//! What an entry was made from beyond its key, and whether that is still so.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs};

use serde::{Deserialize, Serialize};

use super::{Shelf, hash};
use crate::source::header_names;
use crate::tools::{self, Tools};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The version of each tool.
    versions: BTreeMap<String, String>,
    clang: PathBuf,
    toolkit: PathBuf,
    /// The tools and the headers and libraries that came with them, each with its stamp and, unless it
    /// is a tool, its hash.
    provided: BTreeMap<String, (Stamp, Option<String>)>,
    /// The hash of each of the user's files.
    own: BTreeMap<String, String>,
    /// The user's folders that were searched.
    dirs: BTreeSet<PathBuf>,
    /// The names that the user's code may have looked for, whether or not there was such a file.
    #[serde(default)]
    sought: BTreeSet<String>,
    /// The files in those folders that have such a name, or that of one that was read.
    namesakes: BTreeSet<PathBuf>,
    /// The other folders that were searched, and the files in them that were sought.
    #[serde(default)]
    system_dirs: BTreeSet<PathBuf>,
    #[serde(default)]
    system_namesakes: BTreeSet<PathBuf>,
    /// The working folder, if the result has paths that were made absolute in it.
    #[serde(default)]
    working_dir: Option<String>,
    /// Whether a file changed or went while it was being read, so that nothing can vouch for the result.
    #[serde(skip)]
    pub is_doubtful: bool,
}

/// A file's size, and its time in seconds and nanoseconds.
type Stamp = (u64, i64, i64);

/// What one step read.
pub(crate) struct Reads<'a> {
    pub files: Vec<PathBuf>,
    pub dirs: Vec<PathBuf>,
    pub system_dirs: Vec<PathBuf>,
    /// The names that it may have looked for, beyond those in `files`' own text.
    pub sought: BTreeSet<String>,
    /// Those of the entries that it used.
    pub parts: Vec<&'a Origin>,
    /// Whether it put the working folder's path in its result.
    pub has_working_dir: bool,
    /// When it began.
    pub start: SystemTime,
}

impl Reads<'_> {
    /// Those of a step that begins now, and reads nothing.
    pub fn none() -> Self {
        Reads {
            files: Vec::new(),
            dirs: Vec::new(),
            system_dirs: Vec::new(),
            sought: BTreeSet::new(),
            parts: Vec::new(),
            has_working_dir: false,
            start: SystemTime::now(),
        }
    }
}

/// The tools that would be used here.
pub(crate) struct Setup {
    pub clang: PathBuf,
    pub toolkit: PathBuf,
    /// Those of [`tools::versions`]. The other tools are told by their files.
    pub versions: BTreeMap<String, String>,
}

/// How well an entry suits this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fitness {
    /// One of the user's files has changed.
    Stale,
    /// None has, but some are not here, or the tools or the working folder are others. It will do
    /// where nothing can be built.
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
            sought: reads.sought,
            working_dir: reads.has_working_dir.then(working_dir),
            ..Origin::default()
        };
        for part in reads.parts {
            let differs = |(file, hash)| origin.own.get(file).is_some_and(|known| known != hash);
            origin.is_doubtful |= part.is_doubtful || part.own.iter().any(differs);
            origin.provided.extend(part.provided.clone());
            origin.own.extend(part.own.clone());
            origin.dirs.extend(part.dirs.iter().cloned());
            origin.system_dirs.extend(part.system_dirs.iter().cloned());
            origin.sought.extend(part.sought.iter().cloned());
            origin.working_dir = origin.working_dir.or_else(|| part.working_dir.clone());
        }
        for file in tools.files() {
            origin
                .provided
                .extend(stamp(&file).map(|it| (file.to_string_lossy().into(), (it, None))));
        }
        for file in &reads.files {
            origin.is_doubtful |= origin.add(tools, file, reads.start).is_none();
        }
        // `#include "..."` looks beside the file that has it.
        let beside =
            origin.own.keys().filter_map(|file| Path::new(file).parent().map(Path::to_path_buf));
        origin.dirs.extend(Vec::from_iter(beside));
        origin.namesakes = origin.find_namesakes();
        origin.system_namesakes = origin.find_system_namesakes();
        origin
    }

    fn add(&mut self, tools: &Tools, file: &Path, start: SystemTime) -> Option<()> {
        let name = file.to_str()?.to_owned();
        if self.provided.contains_key(&name) || self.own.contains_key(&name) {
            return Some(());
        }
        let bytes = fs::read(file).ok()?;
        let (hash, about) = (hash(&bytes), fs::metadata(file).ok()?);
        let changed = SystemTime::UNIX_EPOCH
            + Duration::new(about.ctime().try_into().ok()?, about.ctime_nsec() as u32);
        if tools.provides(file) {
            self.provided.insert(name, (stamp(file)?, Some(hash)));
        } else {
            self.own.insert(name, hash);
            // A library is not text.
            if !bytes.contains(&0) {
                self.sought.extend(header_names(&bytes));
            }
        }
        (changed < start).then_some(())
    }

    /// Whether a file with this name, which may have folders, was read.
    pub fn has_read(&self, name: &str) -> bool {
        self.provided.keys().chain(self.own.keys()).any(|file| Path::new(file).ends_with(name))
    }

    /// A new file can hide one that is later in the search, or be one that was missed, without any file
    /// that was read changing.
    fn find_namesakes(&self) -> BTreeSet<PathBuf> {
        let ends = self.provided.keys().chain(self.own.keys()).flat_map(|file| {
            file.match_indices('/').map(|(at, _)| &file[at + 1..]).chain([file.as_str()])
        });
        let ends = ends.filter(|end| !is_unlisted(first_part(end)));
        find(&self.dirs, ends.chain(self.sought.iter().map(String::as_str)))
    }

    fn find_system_namesakes(&self) -> BTreeSet<PathBuf> {
        find(&self.system_dirs, self.sought.iter().map(String::as_str))
    }

    fn was_made_by(&self, setup: &Setup, shelf: Shelf) -> bool {
        let matters = |name: &str| shelf == Shelf::Artifacts || name != tools::PIPELINE;
        let mut versions = setup.versions.iter().filter(|(name, _)| matters(name));
        (&self.clang, &self.toolkit) == (&setup.clang, &setup.toolkit)
            && versions.all(|(name, version)| self.versions.get(name) == Some(version))
    }

    /// There is no `setup` where a tool is missing.
    pub fn fitness(&self, setup: Option<&Setup>, shelf: Shelf) -> Fitness {
        let is_same =
            |file: &str, known: &String| fs::read(file).ok().map(|now| hash(&now) == *known);
        let own: Vec<_> = self.own.iter().map(|(file, hash)| is_same(file, hash)).collect();
        if own.contains(&Some(false)) || !self.find_namesakes().is_subset(&self.namesakes) {
            return Fitness::Stale;
        }
        let is_unchanged = |(file, (known, hash)): (&String, &(Stamp, Option<String>))| {
            stamp(file.as_ref()) == Some(*known)
                || hash.as_ref().and_then(|it| is_same(file, it)) == Some(true)
        };
        let is_here = setup.is_some_and(|it| self.was_made_by(it, shelf))
            && self.working_dir.as_ref().is_none_or(|it| *it == working_dir())
            && !own.contains(&None)
            && self.provided.iter().all(is_unchanged)
            && self.find_system_namesakes() == self.system_namesakes;
        if is_here { Fitness::Fresh } else { Fitness::Shipped }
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
            entries.filter_map(|it| it.file_name().into_string().ok()).collect();
        let may_be_here = |first| listed.contains(first) || is_unlisted(first);
        let names = names.clone().filter(|name| may_be_here(first_part(name)));
        found.extend(names.map(|name| dir.join(name)).filter(|it| it.is_file()));
    }
    found
}

fn first_part(name: &str) -> &str {
    name.split('/').next().unwrap_or(name)
}

/// Whether a path that starts so can be followed from a folder that lists no such entry.
fn is_unlisted(first: &str) -> bool {
    ["", ".", ".."].contains(&first)
}

fn working_dir() -> String {
    env::current_dir().unwrap_or_default().to_string_lossy().into()
}

fn stamp(file: &Path) -> Option<Stamp> {
    fs::metadata(file).ok().map(|it| (it.len(), it.mtime(), it.mtime_nsec()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_another_warpweft_made_is_used_only_where_nothing_can_be_built() {
        let json = r#"{"versions": {"pipeline": "1", "warpweft-cxx": "1"}, "clang": "c", "toolkit": "t",
            "provided": {}, "own": {}, "dirs": [], "namesakes": []}"#;
        let origin: Origin = serde_json::from_str(json).unwrap();
        let with = |name: &str, version: &str| {
            let versions = [(name.into(), version.into())].into();
            let setup = Setup { clang: "c".into(), toolkit: "t".into(), versions };
            [Shelf::Artifacts, Shelf::Headers].map(|shelf| origin.fitness(Some(&setup), shelf))
        };
        assert_eq!(with(tools::PIPELINE, "1"), [Fitness::Fresh; 2]);
        assert_eq!(with(tools::PIPELINE, "2"), [Fitness::Shipped, Fitness::Fresh]);
        assert_eq!(with("warpweft-cxx", "2"), [Fitness::Shipped; 2]);
        assert_eq!(origin.fitness(None, Shelf::Artifacts), Fitness::Shipped);
    }
}
