//! The cache's folder: its permissions, its locks and its size limit.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use warpweft_compiler::log;
use warpweft_compiler::log::OrLog;

use super::{Entry, EntryKind, Key, Origin};
use crate::error::{Context, Result, ensure};
use crate::session::{self, Session};
use crate::sys::{self, create_private_dir};

/// A session locks its folder just after creating it. An unlocked folder that is older than this is
/// abandoned.
const LOCKED_WITHIN: Duration = Duration::from_secs(10);

pub(crate) struct Folder {
    dir: PathBuf,
    limit: u64,
}

impl Folder {
    pub(super) fn open(dir: &Path, limit: u64) -> Result<Folder> {
        let dir = std::path::absolute(dir).cannot("find", dir)?;
        create_private_dir(&dir)
            .cannot("create the cache, which `WARPWEFT_CACHE_DIR` can move, in", &dir)?;
        let folder = Folder { dir, limit };
        // A shipped cache may be read-only, and may lack some subfolders.
        for name in EntryKind::ALL.map(EntryKind::name).into_iter().chain(["locks", ""]) {
            let part = folder.dir.join(name);
            if create_private_dir(&part).or_log(format_args!("the cache lacks `{name}`")).is_some()
            {
                require_private(&part)?;
            }
        }
        Ok(folder)
    }

    /// Starts a session in the cache's folder, or in the temporary folder if the cache cannot be
    /// written.
    pub fn session(&self, limit: Duration) -> Result<Session> {
        let session = Session::new(&self.dir, limit).or_log("the temporary folder is used");
        session.map_or_else(|| Session::new(&env::temp_dir(), limit), Ok)
    }

    /// A folder that holds one empty file with this name. It is in the cache if possible, so that its
    /// path is stable.
    pub fn dir_with_empty_file(&self, name: &str, session: &Session) -> Result<PathBuf> {
        let make = |parent: &Path| {
            let dir = parent.join("include");
            create_private_dir(&dir)?;
            if !dir.join(name).is_file() {
                File::create(dir.join(name))?;
            }
            io::Result::Ok(dir)
        };
        let cached = make(&self.dir).or_log(format_args!("`{name}` cannot be in the cache"));
        cached.map_or_else(|| make(session.dir()), Ok).cannot("write in", session.dir())
    }

    pub fn get(
        &self,
        kind: EntryKind,
        key: &Key,
        is_wanted: impl FnOnce(&Origin) -> bool,
    ) -> Option<Entry> {
        Entry::read(&self.dir.join(kind.name()), key, is_wanted)
    }

    /// Stores an entry if possible. A cache that is full or read-only is not an error.
    pub fn put(&self, kind: EntryKind, key: &Key, entry: &mut Entry, session: &Session) {
        entry
            .write(&self.dir.join(kind.name()), key, session.dir())
            .or_log("a result is not cached");
        self.trim();
    }

    /// Waits until no other thread or process is building this entry. The lock only avoids duplicate
    /// work, so it is optional.
    pub fn lock(&self, kind: EntryKind, key: &Key, session: &Session) -> Result<Option<File>> {
        let path = self.dir.join("locks").join(format!("{}-{}", kind.name(), &key.hex()[..2]));
        let Some(file) = File::create(path).or_log("building without the cache's lock") else {
            return Ok(None);
        };
        let is_busy = || matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        session.wait("the wait for another compilation", || Ok((!is_busy()).then_some(())))?;
        Ok(Some(file))
    }

    /// Removes the session folders of killed processes, and evicts the least recently used files that
    /// exceed the limit.
    fn trim(&self) {
        let list = |dir: PathBuf| {
            let entries =
                fs::read_dir(&dir).or_log(format_args!("`{}` is not trimmed", dir.display()));
            let entries = entries.into_iter().flatten().flatten();
            entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.path())))
        };
        for (metadata, dir) in list(self.dir.clone()) {
            let is_session = dir
                .file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with(session::PREFIX));
            let is_old = metadata
                .modified()
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LOCKED_WITHIN));
            if is_session && is_old && File::open(&dir).is_ok_and(|lock| lock.try_lock().is_ok()) {
                fs::remove_dir_all(dir).or_log("an abandoned folder stays in the cache");
            }
        }
        let is_ours = |path: &Path| {
            path.extension().is_some_and(|ending| ending == "entry" || ending == "data")
        };
        let files = EntryKind::ALL.into_iter().flat_map(|kind| list(self.dir.join(kind.name())));
        let mut files: Vec<_> = files.filter(|(_, path)| is_ours(path)).collect();
        files.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
        let mut size = 0;
        for (metadata, path) in files {
            if size + metadata.len() > self.limit {
                log!("evicting `{}`", path.display());
                fs::remove_file(path).or_log("the cache stays over its limit");
            } else {
                size += metadata.len();
            }
        }
    }
}

/// Fails if other users can write to `dir`, because code is loaded from the cache. Also removes their
/// read access.
fn require_private(dir: &Path) -> Result<()> {
    let metadata = fs::metadata(dir).cannot("read", dir)?;
    ensure!(
        sys::keep_private(dir, &metadata),
        "the cache `{}` belongs to another user, or others can write to it; run `chmod -R go-w` on it, \
         or set WARPWEFT_CACHE_DIR to a folder of your own",
        dir.display()
    );
    Ok(())
}
