//! The cache of precompiled headers, passes and finished artifacts.
//!
//! An entry is two files. `KEY.entry` has a checksum followed by JSON, which gives the result's origin
//! and hash. `HASH.data` is the result. Each file is written under a temporary name and renamed, and is
//! verified when it is read, so damage causes only a cache miss.

mod folder;
mod origin;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, io};

use serde::{Deserialize, Serialize};
use warpweft_compiler::log;
use warpweft_compiler::log::OrLog;
use warpweft_image::json;

pub(crate) use self::folder::Folder;
pub(crate) use self::origin::{Origin, Reads, ToolIdentity, Validity};
use crate::error::{Error, Result};

/// The version of the entries and of their keys.
const VERSION: u32 = 1;

/// The release that introduced that version. Keys contain it instead of the current release, so that a
/// shipped cache still opens after an update. An entry's origin records which release made it.
const SINCE: &str = "0.1.0";

const DEFAULT_LIMIT: u64 = 2 << 30;

/// The cache of a [`Jit`](crate::Jit)'s results. Any number of threads and processes can share one.
///
/// Its `artifacts` folder is all that another machine needs to use the results without clang.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Cache {
    dir: Option<PathBuf>,
    limit: Option<u64>,
}

impl Cache {
    /// The cache in `dir`. The default is the folder `cxx` in `WARPWEFT_CACHE_DIR`, or in Warpweft's
    /// folder of the user's cache.
    pub fn at(dir: impl Into<PathBuf>) -> Cache {
        Cache { dir: Some(dir.into()), limit: None }
    }

    /// Sets the size limit in bytes, beyond which the least recently used entries are removed. The
    /// default is `WARPWEFT_CACHE_MIB` mebibytes, or 2 GiB.
    pub fn limit(mut self, bytes: u64) -> Cache {
        self.limit = Some(bytes);
        self
    }

    pub(crate) fn open(&self) -> Result<Folder> {
        let users = || Some(warpweft_nvidia::toolkit::cache_dir()?.join("cxx"));
        let dir = self.dir.clone().or_else(users);
        let dir = dir.ok_or_else(|| {
            Error::Invalid("there is no home folder for the cache; set WARPWEFT_CACHE_DIR".into())
        })?;
        let limit =
            match (self.limit, env::var_os("WARPWEFT_CACHE_MIB").filter(|value| !value.is_empty()))
            {
                (Some(bytes), _) => bytes,
                (None, None) => DEFAULT_LIMIT,
                (None, Some(text)) => text
                    .to_str()
                    .and_then(|text| text.parse::<u64>().ok()?.checked_mul(1 << 20))
                    .ok_or_else(|| {
                        Error::Invalid(format!("WARPWEFT_CACHE_MIB is {text:?}, and not a number"))
                    })?,
            };
        Folder::open(&dir, limit)
    }
}

/// The kinds of entry, each of which has its own subfolder. Building an entry may need only kinds that
/// are listed later, so their locks cannot deadlock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EntryKind {
    Artifacts,
    Passes,
    Headers,
}

impl EntryKind {
    const ALL: [EntryKind; 3] = [EntryKind::Artifacts, EntryKind::Passes, EntryKind::Headers];

    fn name(self) -> &'static str {
        match self {
            EntryKind::Artifacts => "artifacts",
            EntryKind::Passes => "passes",
            EntryKind::Headers => "headers",
        }
    }
}

/// The hash of a request: its source, operators and options.
#[derive(Clone)]
pub(crate) struct Key(blake3::Hasher);

impl Key {
    pub fn new(what: &str) -> Key {
        let key = Key(blake3::Hasher::new()).with(VERSION.to_le_bytes());
        key.with(SINCE).with(env::consts::ARCH).with(what)
    }

    pub fn with(mut self, bytes: impl AsRef<[u8]>) -> Key {
        self.0.update(&(bytes.as_ref().len() as u64).to_le_bytes()).update(bytes.as_ref());
        self
    }

    pub fn with_words(self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Key {
        let words: Vec<_> = words.into_iter().collect();
        let key = self.with((words.len() as u64).to_le_bytes());
        words.iter().fold(key, |key, word| key.with(word.as_ref().as_encoded_bytes()))
    }

    pub fn hex(&self) -> String {
        self.0.finalize().to_hex()[..32].into()
    }
}

fn hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..32].into()
}

/// A cached result and its origin.
pub(crate) struct Entry {
    pub bytes: Vec<u8>,
    /// The warnings from building it.
    pub log: String,
    pub origin: Origin,
    /// The cache file with the same bytes, which may be evicted at any time.
    pub file: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Record<O> {
    version: u32,
    data: String,
    log: String,
    origin: O,
}

impl Entry {
    /// Reads the entry from `dir`, if it is undamaged and `is_wanted` accepts its origin.
    fn read(dir: &Path, key: &Key, is_wanted: impl FnOnce(&Origin) -> bool) -> Option<Entry> {
        let path = dir.join(key.hex() + ".entry");
        let bytes = fs::read(&path).or_log(format_args!("`{}` is not cached", path.display()))?;
        let damaged = || log!("`{}` is damaged, and is ignored", path.display());
        let record = bytes.split_at_checked(32).and_then(|(checksum, json)| {
            let is_whole = checksum == key.clone().with(json).hex().as_bytes();
            json::from_slice::<Record<Origin>>(json).ok().filter(|_| is_whole)
        });
        let Some(record) = record else {
            damaged();
            return None;
        };
        if record.version != VERSION || !is_wanted(&record.origin) {
            return None;
        }
        let file = dir.join(record.data.clone() + ".data");
        let bytes = fs::read(&file).or_log("the data of a cache entry is gone")?;
        if hash(&bytes) != record.data {
            damaged();
            return None;
        }
        for used in [&path, &file] {
            let touched = File::open(used).and_then(|file| file.set_modified(SystemTime::now()));
            touched.or_log("the use of a cache entry is not recorded");
        }
        Some(Entry { bytes, log: record.log, origin: record.origin, file: Some(file) })
    }

    /// Writes the entry to `dir` atomically, through temporary files in `staging`.
    fn write(&mut self, dir: &Path, key: &Key, staging: &Path) -> io::Result<()> {
        let put = |path: &Path, bytes: &[u8]| {
            let mut file = tempfile::NamedTempFile::new_in(staging)?;
            io::Write::write_all(&mut file, bytes)?;
            file.persist(path).map(drop).map_err(io::Error::from)
        };
        let record = Record {
            version: VERSION,
            data: hash(&self.bytes),
            log: self.log.clone(),
            origin: &self.origin,
        };
        let (file, json) = (dir.join(record.data.clone() + ".data"), json::to_vec(&record)?);
        put(&file, &self.bytes)?;
        self.file = Some(file);
        let checksum = key.clone().with(&json).hex();
        put(&dir.join(key.hex() + ".entry"), &[checksum.as_bytes(), &json].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_stay_the_same_from_release_to_release() {
        let first = Key(blake3::Hasher::new()).with([1, 0, 0, 0]).with("0.1.0");
        assert_eq!(Key::new("library").hex(), first.with(env::consts::ARCH).with("library").hex());
    }
}
