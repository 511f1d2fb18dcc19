//! The cache's folder: who may use it, its locks, and its size.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use super::{Entry, Key, Origin, Shelf};
use crate::error::{Context, Result, ensure};
use crate::session::{self, Session};

/// A session locks its folder just after it makes it. One that is older than this has done so.
const SETTLED: Duration = Duration::from_secs(10);

pub(crate) struct Folder {
    dir: PathBuf,
    limit: u64,
}

impl Folder {
    pub(super) fn open(dir: &Path, limit: u64) -> Result<Folder> {
        let dir = std::path::absolute(dir).cannot("find", dir)?;
        create(&dir).cannot("create the cache, which `WARPWEFT_CACHE_DIR` can move, in", &dir)?;
        let folder = Folder { dir, limit };
        // A shipped cache may be read-only, and have only some of its parts.
        for name in Shelf::ALL.map(Shelf::name).into_iter().chain(["locks", ""]) {
            let part = folder.dir.join(name);
            if create(&part).is_ok() {
                require_private(&part)?;
            }
        }
        Ok(folder)
    }

    /// A session whose files are beside the entries, if the folder can be written.
    pub fn session(&self, limit: Duration) -> Result<Session> {
        Session::new(&self.dir, limit).or_else(|_| Session::new(&env::temp_dir(), limit))
    }

    /// A folder that holds one empty file with this name, at a path that stays the same if it can.
    pub fn holding_empty(&self, name: &str, session: &Session) -> Result<PathBuf> {
        let make = |parent: &Path| {
            let dir = parent.join("include");
            create(&dir)?;
            if !dir.join(name).is_file() {
                File::create(dir.join(name))?;
            }
            io::Result::Ok(dir)
        };
        make(&self.dir).or_else(|_| make(session.dir())).cannot("write in", session.dir())
    }

    pub fn get(
        &self,
        shelf: Shelf,
        key: &Key,
        is_wanted: impl FnOnce(&Origin) -> bool,
    ) -> Option<Entry> {
        Entry::read(&self.dir.join(shelf.name()), key, is_wanted)
    }

    /// Keeps an entry if it can. A cache that is full or read-only only costs time.
    pub fn put(&self, shelf: Shelf, key: &Key, entry: &mut Entry, session: &Session) {
        _ = entry.write(&self.dir.join(shelf.name()), key, session.dir());
        self.trim();
    }

    /// Waits until no one else is making this entry. Nothing depends on that but the time saved.
    pub fn lock(&self, shelf: Shelf, key: &Key, session: &Session) -> Result<Option<File>> {
        let path = self.dir.join("locks").join(format!("{}-{}", shelf.name(), &key.hex()[..2]));
        let Ok(file) = File::create(path) else { return Ok(None) };
        let is_busy = || matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        session.wait("the wait for another compilation", || Ok((!is_busy()).then_some(())))?;
        Ok(Some(file))
    }

    /// Removes what killed processes left, and then the files that were used longest ago.
    fn trim(&self) {
        let list = |dir: PathBuf| {
            let entries = fs::read_dir(dir).into_iter().flatten().flatten();
            entries.filter_map(|it| Some((it.metadata().ok()?, it.path())))
        };
        for (about, dir) in list(self.dir.clone()) {
            let is_session =
                dir.file_name().is_some_and(|it| it.to_string_lossy().starts_with(session::PREFIX));
            let is_settled =
                about.modified().is_ok_and(|it| it.elapsed().is_ok_and(|age| age > SETTLED));
            if is_session && is_settled && File::open(&dir).is_ok_and(|it| it.try_lock().is_ok()) {
                _ = fs::remove_dir_all(dir);
            }
        }
        let is_ours =
            |path: &Path| path.extension().is_some_and(|it| it == "entry" || it == "data");
        let files = Shelf::ALL.into_iter().flat_map(|shelf| list(self.dir.join(shelf.name())));
        let mut files: Vec<_> = files.filter(|(_, path)| is_ours(path)).collect();
        files.sort_by_key(|(about, _)| std::cmp::Reverse(about.modified().ok()));
        let mut size = 0;
        for (about, path) in files {
            if size + about.len() > self.limit {
                _ = fs::remove_file(path);
            } else {
                size += about.len();
            }
        }
    }
}

fn create(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Code is loaded from the cache, so no one else may be able to write there. Nor need they read it.
fn require_private(dir: &Path) -> Result<()> {
    let about = fs::metadata(dir).cannot("read", dir)?;
    // SAFETY: this call has no preconditions.
    let user = unsafe { libc::geteuid() };
    ensure!(
        [user, 0].contains(&about.uid()) && about.mode() & 0o022 == 0,
        "the cache `{}` belongs to another user, or others can write to it; run `chmod -R go-w` on it, \
         or set WARPWEFT_CACHE_DIR to a folder of your own",
        dir.display()
    );
    if about.uid() == user && about.mode() & 0o077 != 0 {
        _ = fs::set_permissions(dir, Permissions::from_mode(about.mode() & 0o700));
    }
    Ok(())
}
