//! A view of the file system in which some headers are saved another way.
//!
//! NVRTC reads headers itself, and stumbles on a byte-order mark. In the view, such a header is a plain
//! copy and everything else is a link, so each `#include` finds what it found before.

use std::collections::HashSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::Source;
use crate::error::{Context, Result};

pub(super) struct Mirror {
    root: PathBuf,
    mended: HashSet<PathBuf>,
}

impl Mirror {
    pub fn new(root: PathBuf) -> Mirror {
        Mirror { root, mended: HashSet::new() }
    }

    /// Gives the view a plain copy of `file` if it needs one, and tells whether it did.
    pub fn mend(&mut self, file: &str) -> Result<bool> {
        let spelled = PathBuf::from(self.real(file));
        let Ok(file) = spelled.canonicalize() else { return Ok(false) };
        let bytes =
            if file.is_file() { fs::read(&file).cannot("read", &file)? } else { Vec::new() };
        let is_marked =
            [&b"\xef\xbb\xbf"[..], b"\xff\xfe", b"\xfe\xff"].iter().any(|it| bytes.starts_with(it));
        if !is_marked || !self.mended.insert(spelled.clone()) {
            return Ok(false);
        }
        let copy = || {
            // A `..` after a link would lead out of the view, so each folder on the way is unfolded.
            let passed = spelled.ancestors().skip(1).filter_map(|dir| dir.canonicalize().ok());
            for dir in passed.chain(file.parent().map(Into::into)) {
                Vec::from_iter(dir.ancestors())
                    .into_iter()
                    .rev()
                    .try_for_each(|it| self.unfold(it))?;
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
            Ok(about) if about.is_dir() => return Ok(()),
            Ok(_) => fs::remove_file(&ours)?,
            Err(_) => {}
        }
        fs::create_dir(&ours)?;
        fs::read_dir(dir)?
            .flatten()
            .try_for_each(|it| symlink(it.path(), ours.join(it.file_name())))
    }

    fn inside(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The source, with its folders in the view once that differs.
    pub fn view(&self, source: &Source) -> Source {
        let mut source = source.clone();
        if !self.mended.is_empty() {
            // NVRTC also looks beside the source's name.
            if let Some((dir, name)) =
                source.folder.as_ref().zip(Path::new(&source.name).file_name())
            {
                let dir = dir.canonicalize().unwrap_or_else(|_| dir.clone());
                source.name = self.inside(&dir).join(name).to_string_lossy().into();
            }
            // An absolute path leads past the view, unless a header in memory has that very name.
            let named = source.header_names(&[]).into_iter();
            for name in named.chain(self.mended.iter().map(|it| it.to_string_lossy().into())) {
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
                *dir = dir.canonicalize().map_or_else(|_| dir.clone(), |it| self.inside(&it));
            }
        }
        source
    }

    /// A log with the files' own paths.
    pub fn real(&self, log: &str) -> String {
        log.replace(&*self.root.to_string_lossy(), "")
    }
}
