//! Keeps compiled code between builds, in a folder with a file for each entry.
//!
//! An entry is named by a hash of everything that it was made from, so it is never out of date. It is renamed
//! into place once it is whole, so builds can share the folder and can be killed. It starts with a checksum, so
//! one that was damaged later is ignored. A cache that cannot be read or written only costs time.

use std::fmt::Debug;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use hmac_sha256::Hash;
use serde::Serialize;
use serde::de::DeserializeOwned;
use warpweft_image::json;

use super::input_hash;
use crate::log;
use crate::log::OrLog;

/// The most bytes that the folder holds, unless a single build needs more.
const CAPACITY: u64 = 256 << 20;

pub(super) struct Cache {
    folder: Option<PathBuf>,
    /// Describes the compiler and its settings. It is a part of every key.
    context: String,
    capacity: u64,
    opened: SystemTime,
    has_grown: AtomicBool,
}

/// A cache entry: serialisable metadata, and the pieces of code that it describes.
#[derive(Debug, PartialEq)]
pub(super) struct Entry<T> {
    pub(super) facts: T,
    pub(super) code: Vec<Vec<u8>>,
}

/// Returns a file's size and modification time.
pub(super) fn stamp(file: &Path) -> Option<(u64, SystemTime)> {
    let metadata = file.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

impl Cache {
    /// With no folder, the cache holds nothing.
    pub(super) fn new(folder: Option<PathBuf>, context: impl Debug) -> Cache {
        let (context, opened) = (format!("{context:?}"), SystemTime::now());
        Cache { folder, context, capacity: CAPACITY, opened, has_grown: AtomicBool::new(false) }
    }

    /// The name of the entry that is made from `inputs`.
    pub(super) fn key(&self, inputs: impl Debug) -> String {
        input_hash("", format!("{}{inputs:?}", self.context).as_bytes()).sha256
    }

    pub(super) fn get<T: DeserializeOwned>(&self, key: &str) -> Option<Entry<T>> {
        let path = self.folder.as_ref()?.join(key);
        let bytes = unless_missing(fs::read(&path), "read", &path)?;
        let entry = decode(key, &bytes);
        match entry {
            // The time of a file is that of its last use.
            Some(_) => {
                let touched =
                    File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
                unless_missing(touched, "record the use of", &path);
            }
            None => log!("`{}` is damaged", path.display()),
        }
        entry
    }

    pub(super) fn put<T: Serialize>(&self, key: &str, entry: &Entry<T>) {
        let Some(folder) = &self.folder else { return };
        let write = || -> io::Result<()> {
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&encode(key, entry)?)?;
            file.persist(folder.join(key))?.set_modified(SystemTime::now())
        };
        self.has_grown.store(true, Relaxed);
        if let Err(why) = write() {
            log!("cannot write to `{}`: {why}", folder.display());
        }
    }

    /// Removes the files that have gone unused the longest, until the rest fit. Those of this build stay.
    pub(super) fn trim(&self) {
        let Some(folder) = self.folder.as_ref().filter(|_| self.has_grown.load(Relaxed)) else {
            return;
        };
        let Some(listing) = unless_missing(folder.read_dir(), "list", folder) else { return };
        let paths = listing.filter_map(|file| Some(unless_missing(file, "list", folder)?.path()));
        let mut files = Vec::from_iter(paths.filter_map(|path| Some((stamp(&path)?, path))));
        files.sort_by_key(|&((_, used), _)| std::cmp::Reverse(used));
        let mut total = 0;
        for ((size, used), path) in files {
            total += size;
            if total > self.capacity && used < self.opened {
                unless_missing(fs::remove_file(&path), "remove", &path);
            }
        }
    }
}

/// Like [`Result::ok`], but logs a failure to do `action` to `path`. A missing file is not logged, since the entry
/// may never have been written, or another build may have removed it.
fn unless_missing<T>(result: io::Result<T>, action: &str, path: &Path) -> Option<T> {
    match result {
        Err(why) if why.kind() == io::ErrorKind::NotFound => None,
        result => result.or_log(format_args!("cannot {action} `{}`", path.display())),
    }
}

/// A checksum, a line of JSON with the facts and the length of each piece of code, and then the code.
fn encode<T: Serialize>(key: &str, Entry { facts, code }: &Entry<T>) -> io::Result<Vec<u8>> {
    let mut body = json::to_vec(&(facts, Vec::from_iter(code.iter().map(Vec::len))))?;
    body.push(b'\n');
    code.iter().for_each(|piece| body.extend_from_slice(piece));
    Ok([&checksum(key, &body)[..], &body].concat())
}

fn decode<T: DeserializeOwned>(key: &str, bytes: &[u8]) -> Option<Entry<T>> {
    let (_, body) = bytes.split_first_chunk().filter(|&(&sum, body)| sum == checksum(key, body))?;
    let (line, mut rest) = body.split_at(body.iter().position(|&byte| byte == b'\n')? + 1);
    let (facts, lengths): (T, Vec<usize>) = json::from_slice(line).ok()?;
    let code = lengths.into_iter().map(|len| rest.split_off(..len).map(<[u8]>::to_vec));
    Some(Entry { facts, code: code.collect::<Option<_>>()? })
}

fn checksum(key: &str, body: &[u8]) -> [u8; 32] {
    let mut hash = Hash::new();
    hash.update(key);
    hash.update(body);
    hash.finalize()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(number: u8) -> Entry<u8> {
        Entry { facts: number, code: vec![vec![number; 1000], Vec::new(), b"\n".into()] }
    }

    #[test]
    fn an_entry_is_found_only_whole_and_under_its_own_key() {
        let folder = tempfile::tempdir().unwrap();
        let open = |context| Cache::new(Some(folder.path().join("new")), context);
        let (cache, key) = (open("old"), open("old").key(1));
        assert!(key != cache.key(2) && key != open("new").key(1));
        cache.put(&key, &entry(7));
        assert_eq!(open("old").get(&key), Some(entry(7)));

        let whole = encode(&key, &entry(7)).unwrap();
        let mut changed = whole.clone();
        changed[500] ^= 1;
        for bytes in
            [&[], &whole[..20], &whole[..500], &changed, &encode("other", &entry(7)).unwrap()]
        {
            fs::write(folder.path().join("new").join(&key), bytes).unwrap();
            assert_eq!(cache.get::<u8>(&key), None);
        }
    }

    #[test]
    fn builds_that_share_the_folder_never_see_part_of_an_entry() {
        let folder = tempfile::tempdir().unwrap();
        let build = || {
            let cache = Cache::new(Some(folder.path().into()), ());
            for _ in 0..50 {
                cache.put("key", &entry(1));
                assert_eq!(cache.get("key"), Some(entry(1)));
            }
        };
        std::thread::scope(|scope| _ = [scope.spawn(build), scope.spawn(build)]);
    }

    #[test]
    fn trimming_keeps_what_was_used_last_and_all_of_this_build() {
        let folder = tempfile::tempdir().unwrap();
        let open = |capacity| Cache { capacity, ..Cache::new(Some(folder.path().into()), ()) };
        let held = || ["a", "b", "c", "d"].map(|key| folder.path().join(key).exists());
        ["a", "b", "c"].into_iter().for_each(|key| open(0).put(key, &entry(1)));
        for (capacity, expected) in
            [(3500, [true, false, true, true]), (0, [true, false, false, true])]
        {
            let cache = open(capacity);
            cache.get::<u8>("a").unwrap();
            cache.put("d", &entry(1));
            cache.trim();
            assert_eq!(held(), expected);
        }
    }
}
