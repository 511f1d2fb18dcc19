//! Reads other processes' command lines and locks from Linux's `/proc`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io, iter};

/// A running process, as its folder in `/proc`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Process(PathBuf);

impl Process {
    /// This process, followed by its ancestors from the nearest.
    pub fn ancestors() -> impl Iterator<Item = Process> {
        iter::successors(Some(Process("/proc/self".into())), |process| {
            let status = fs::read_to_string(process.0.join("status")).ok()?;
            let id = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
            Some(Process(Path::new("/proc").join(id.trim())))
        })
    }

    pub fn all() -> impl Iterator<Item = Process> {
        entries(Path::new("/proc")).map(Process)
    }

    pub fn runs(&self, program: &Path) -> bool {
        self.0.join("exe").read_link().is_ok_and(|executable| executable == program)
    }

    pub fn working_dir(&self) -> io::Result<PathBuf> {
        self.0.join("cwd").read_link()
    }

    /// The arguments after the program's name.
    pub fn args(&self) -> io::Result<Vec<OsString>> {
        let line = fs::read(self.0.join("cmdline"))?;
        Ok(words(&line).skip(1).map(|word| OsStr::from_bytes(word).into()).collect())
    }

    /// The environment that the process was started with.
    pub fn env(&self) -> io::Result<Vec<(OsString, OsString)>> {
        let variable = |entry: &[u8]| {
            let mut parts = entry.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
            Some((parts.next()?.into(), parts.next()?.into()))
        };
        Ok(words(&fs::read(self.0.join("environ"))?).filter_map(variable).collect())
    }

    /// The deepest ancestor of `inner` that has a file which the process has locked.
    pub fn locked_dir(&self, inner: &Path) -> Option<PathBuf> {
        let dirs = entries(&self.0.join("fdinfo")).filter_map(|info| {
            let file = self.0.join("fd").join(info.file_name()?).read_link().ok()?;
            let is_held = fs::read_to_string(info).ok()?.contains("\nlock:");
            Some(file.parent().filter(|dir| is_held && inner.starts_with(dir))?.to_owned())
        });
        dirs.max()
    }
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Splits a list of NUL-terminated strings.
fn words(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.strip_suffix(b"\0").unwrap_or(list).split(|&byte| byte == 0)
}

#[test]
fn a_process_is_found_by_the_lock_that_it_holds_and_not_by_a_file_that_it_has_open() {
    let program = std::env::current_exe().unwrap();
    let (file, dir) = (fs::File::open(&program).unwrap(), program.parent().unwrap());
    let locked = || Process::ancestors().next().unwrap().locked_dir(&dir.join("out"));
    assert_eq!(locked(), None);
    file.lock_shared().unwrap();
    assert_eq!(locked().as_deref(), Some(dir));
}
