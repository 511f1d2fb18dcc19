//! A mirror of the file system in which some headers are replaced by copies without a byte-order mark.
//!
//! NVRTC reads headers itself, and fails on a byte-order mark. In the mirror, such a header is a
//! cleaned copy and everything else is a symbolic link, so each `#include` resolves as it did before.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use warpweft_compiler::log;

use crate::Source;
use crate::error::{Context, Result};
use crate::sys::symlink;

pub(super) struct Mirror {
    root: PathBuf,
    replaced: HashSet<PathBuf>,
}

impl Mirror {
    pub fn new(root: PathBuf) -> Mirror {
        Mirror { root, replaced: HashSet::new() }
    }

    /// Adds a cleaned copy of `file` if it has a byte-order mark. Returns whether it added one.
    pub fn replace_if_marked(&mut self, file: &str) -> Result<bool> {
        let spelled = PathBuf::from(self.real(file));
        let Ok(file) = spelled.canonicalize() else { return Ok(false) };
        let bytes =
            if file.is_file() { fs::read(&file).cannot("read", &file)? } else { Vec::new() };
        let is_marked = [&b"\xef\xbb\xbf"[..], b"\xff\xfe", b"\xfe\xff"]
            .iter()
            .any(|mark| bytes.starts_with(mark));
        if !is_marked || !self.replaced.insert(spelled.clone()) {
            return Ok(false);
        }
        log!("`{}` has a byte-order mark, so NVRTC gets a copy", file.display());
        let copy = || {
            // A `..` after a link would lead out of the mirror, so each folder on the path becomes a
            // real folder.
            let passed = spelled.ancestors().skip(1).filter_map(|dir| dir.canonicalize().ok());
            for dir in passed.chain(file.parent().map(Into::into)) {
                Vec::from_iter(dir.ancestors())
                    .into_iter()
                    .rev()
                    .try_for_each(|ancestor| self.unfold(ancestor))?;
            }
            fs::remove_file(self.inside(&file))?;
            fs::write(self.inside(&file), Source::new("", &bytes).text)
        };
        copy().cannot("copy", &file).map(|()| true)
    }

    /// Turns the link to a folder into a folder of links, so that one of those can be replaced.
    fn unfold(&self, dir: &Path) -> io::Result<()> {
        let ours = self.inside(dir);
        match ours.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => return Ok(()),
            Ok(_) => fs::remove_file(&ours)?,
            Err(_) => {}
        }
        fs::create_dir(&ours)?;
        fs::read_dir(dir)?
            .flatten()
            .try_for_each(|entry| symlink(entry.path(), ours.join(entry.file_name())))
    }

    fn inside(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Returns the source with its folders redirected into the mirror, if any header has been replaced.
    pub fn view(&self, source: &Source) -> Source {
        let mut source = source.clone();
        if !self.replaced.is_empty() {
            // NVRTC also looks beside the source's name.
            if let Some((dir, name)) =
                source.folder.as_ref().zip(Path::new(&source.name).file_name())
            {
                let dir = dir.canonicalize().unwrap_or_else(|_| dir.clone());
                source.name = self.inside(&dir).join(name).to_string_lossy().into();
            }
            // An absolute path bypasses the mirror, unless an in-memory header with that exact name
            // redirects it.
            let named = source.header_names(&[]).into_iter();
            for name in named.chain(self.replaced.iter().map(|file| file.to_string_lossy().into()))
            {
                let file = Path::new(&name);
                let dir = file.parent().and_then(|dir| dir.canonicalize().ok());
                if let Some((dir, last)) =
                    dir.zip(file.file_name()).filter(|_| file.is_absolute() && file.is_file())
                {
                    let ours = self.inside(&dir).join(last).display().to_string();
                    let (open, close) = if ours.contains('"') { ('<', '>') } else { ('"', '"') };
                    source.headers.insert(name, format!("#include {open}{ours}{close}\n").into());
                }
            }
            for dir in source.folder.iter_mut().chain(&mut source.include_dirs) {
                *dir = dir.canonicalize().map_or_else(|_| dir.clone(), |real| self.inside(&real));
            }
        }
        source
    }

    /// Replaces the mirror's paths in a log with the real ones.
    pub fn real(&self, log: &str) -> String {
        log.replace(&*self.root.to_string_lossy(), "")
    }
}
