//! File operations whose errors name the file.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::error::{Context, Error, Result};
use crate::sys;

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).cannot("read", path)
}

pub(crate) fn read_text(path: &Path) -> Result<String> {
    fs::read_to_string(path).cannot("read", path)
}

pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    fs::write(path, bytes).cannot("write", path)
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&read(path)?).cannot("read", path)
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_atomically([(path, serde_json::to_vec(value).cannot("write", path)?)])
}

pub(crate) fn create_dir(path: &Path) -> Result<()> {
    fs::create_dir_all(path).cannot("create", path)
}

/// Makes `link` point at `target`, unless there is such a link already.
pub(crate) fn symlink(target: &Path, link: &Path) -> Result<()> {
    match sys::symlink(target, link) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        result => result.cannot("create", link),
    }
}

/// Removes a file or a folder, if it exists.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.cannot("remove", path),
    }
}

/// The names and paths in a folder, sorted. A folder that does not exist is empty.
pub(crate) fn list(dir: &Path) -> Result<Vec<(String, PathBuf)>> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.cannot("read", dir)?,
    };
    let mut found = entries
        .map(|entry| entry.map(|entry| (entry.file_name().to_string_lossy().into(), entry.path())))
        .collect::<io::Result<Vec<_>>>()
        .cannot("read", dir)?;
    found.sort();
    Ok(found)
}

/// A hash of `value` that can be a file's name.
pub(crate) fn name_for(value: &impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// The prerequisites of the first rule in a Makefile-style dependency file.
pub(crate) fn prerequisites(rules: &str) -> Vec<PathBuf> {
    let list = rules.lines().next().and_then(|rule| rule.split_once(": ")).unwrap_or_default().1;
    let list = list.replace("\\ ", "\0");
    list.split_terminator(' ').map(|file| file.replace('\0', " ").into()).collect()
}

/// Fails if `output` is the same file as one of `inputs`, even through another name or a link.
pub fn protect_inputs(
    output: &Path,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let Some(written) = sys::file_identity(output) else { return Ok(()) };
    match inputs.into_iter().find(|input| sys::file_identity(input.as_ref()) == Some(written)) {
        Some(input) => Err(Error::Unsupported(format!(
            "the output `{}` would replace the input `{}`; write it somewhere else",
            output.display(),
            input.as_ref().display()
        ))),
        None => Ok(()),
    }
}

/// Writes every file in full before replacing any, so that a failure leaves the old ones.
pub fn write_atomically(
    outputs: impl IntoIterator<Item = (impl AsRef<Path>, impl AsRef<[u8]>)>,
) -> Result<()> {
    let mut staged = Vec::new();
    for (path, bytes) in outputs {
        // A device or a pipe is written to, never replaced.
        if path.as_ref().metadata().is_ok_and(|file| !file.is_file() && !file.is_dir()) {
            write(path.as_ref(), bytes.as_ref())?;
            continue;
        }
        let file = stage(path.as_ref(), bytes.as_ref()).cannot("write", &path)?;
        staged.push((file, path));
    }
    staged
        .into_iter()
        .try_for_each(|(file, path)| file.persist(&path).map(drop).cannot("write", path))
}

fn stage(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    let mut file = tempfile::Builder::new()
        .permissions(sys::ordinary_permissions())
        .tempfile_in(path.parent().unwrap_or(path))?;
    file.as_file_mut().write_all(bytes)?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_failed_output_leaves_all_the_old_ones() {
        let dir = tempfile::tempdir().unwrap();
        let (good, bad) = (dir.path().join("good"), dir.path().join("bad"));
        fs::write(&good, "old").unwrap();
        fs::create_dir(&bad).unwrap();

        let message = write_atomically([(&good, "new"), (&bad, "new")]).unwrap_err().to_string();
        assert!(message.contains(bad.to_str().unwrap()), "{message}");
        assert_eq!(fs::read_to_string(&good).unwrap(), "old");
        assert_eq!(list(dir.path()).unwrap().len(), 2);
    }
}
