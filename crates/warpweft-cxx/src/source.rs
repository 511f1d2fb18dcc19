//! CUDA C++ text, together with the headers, macros and folders that decide what it includes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::cache::Key;
use crate::error::{Context, Result, ensure};

/// CUDA C++, with its in-memory headers, macros and include paths.
///
/// Text may have any line ending or a byte-order mark, be UTF-16, or have Latin-1 in its comments.
#[derive(Clone, Debug)]
#[must_use]
pub struct Source {
    pub(crate) name: String,
    pub(crate) text: Vec<u8>,
    /// Where `#include "..."` looks first, after the headers in memory.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) headers: BTreeMap<String, Vec<u8>>,
    pub(crate) macros: BTreeMap<String, String>,
    pub(crate) include_dirs: Vec<PathBuf>,
}

impl Source {
    /// Creates a source from text in memory. Diagnostics call it `name`.
    pub fn new(name: impl Into<String>, text: impl AsRef<[u8]>) -> Source {
        Source {
            name: name.into(),
            text: normalised(text.as_ref()),
            folder: None,
            headers: BTreeMap::new(),
            macros: BTreeMap::new(),
            include_dirs: Vec::new(),
        }
    }

    /// Reads a file, whose `#include "..."` lines also look beside it.
    pub fn read(path: impl AsRef<Path>) -> Result<Source> {
        let path = path.as_ref();
        let text = fs::read(path).cannot("read", path)?;
        let folder =
            path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(".".as_ref());
        Ok(Source { folder: Some(folder.into()), ..Source::new(path.to_string_lossy(), text) })
    }

    /// Adds a header that is found by `name`, such as `util/maths.cuh`, before any file.
    pub fn header(mut self, name: impl Into<String>, text: impl AsRef<[u8]>) -> Source {
        self.headers.insert(name.into(), normalised(text.as_ref()));
        self
    }

    /// Defines a macro, in place of any earlier one of that name. `name` may have parameters.
    pub fn define(mut self, name: impl Into<String>, value: impl ToString) -> Source {
        self.macros.insert(name.into(), value.to_string());
        self
    }

    /// Adds a folder of headers. The toolkit's are found without this.
    pub fn include_dir(mut self, dir: impl Into<PathBuf>) -> Source {
        self.include_dirs.push(dir.into());
        self
    }

    /// Rejects names and macros that a compiler would misread.
    pub(crate) fn check(&self) -> Result<()> {
        let is_line = |text: &str| !text.contains(['\n', '\r', '\0']);
        ensure!(is_line(&self.name), "the name of a source must be one line: {:?}", self.name);
        for (name, text) in [(&self.name, &self.text)].into_iter().chain(&self.headers) {
            ensure!(!text.contains(&0), "`{name}` is not text: it has a NUL byte");
        }
        for name in self.headers.keys() {
            let is_plain =
                Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
            ensure!(
                is_plain && is_line(name) && !name.is_empty(),
                "the name of a header must be a relative path without `.` or `..`: {name:?}"
            );
        }
        for (name, value) in &self.macros {
            let (word, params) = name.split_once('(').unwrap_or((name, ")"));
            let is_list = |params: &str| {
                params
                    .split(',')
                    .map(str::trim)
                    .all(|param| ["", "..."].contains(&param) || is_identifier(param))
            };
            ensure!(
                is_identifier(word)
                    && is_line(name)
                    && params.strip_suffix(')').is_some_and(is_list),
                "{name:?} is not the name of a macro"
            );
            ensure!(
                is_line(value) && !value.ends_with('\\'),
                "the value of the macro `{name}` must be one line: {value:?}"
            );
        }
        Ok(())
    }

    /// The `-D` and `-I` options. Each is a single argument, so that no value can be mistaken for an
    /// option.
    pub(crate) fn options(&self) -> Vec<OsString> {
        let macros = self.macros.iter().map(|(name, value)| format!("-D{name}={value}").into());
        macros.chain(self.include_dirs.iter().map(|dir| joined("-I", dir))).collect()
    }

    /// The [`header_names`] of its text, its headers in memory, its macros and these options.
    pub(crate) fn header_names(&self, flags: &[String]) -> BTreeSet<String> {
        let texts = self.headers.values().chain([&self.text]).flat_map(|text| header_names(text));
        texts.chain(self.macros.values().chain(flags).flat_map(|value| quoted(value))).collect()
    }

    /// Adds the text, headers and options to a cache key.
    pub(crate) fn hash(&self, key: Key) -> Key {
        let key = key
            .with(&self.name)
            .with(&self.text)
            .with_words(&self.folder)
            .with_words(self.options());
        self.headers.iter().fold(key, |key, (name, text)| key.with(name).with(text))
    }
}

/// Every string in the directives of `text` that may be a header's name. That includes the arguments of
/// `__has_include`, and names that macros define.
pub fn header_names(text: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(&normalised(text)).replace("\\\n", "");
    text.lines()
        .filter_map(|line| line.split_once('#'))
        .flat_map(|(_, rest)| quoted(rest))
        .collect()
}

/// Each `"name"` and `<name>` in a line.
fn quoted(line: &str) -> impl Iterator<Item = String> {
    line.match_indices(['"', '<']).filter_map(|(at, opening)| {
        let (name, _) = line[at + 1..].split_once(if opening == "<" { '>' } else { '"' })?;
        (!name.is_empty() && name.trim() == name).then(|| name.into())
    })
}

pub(crate) fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Joins an option and its path. A relative path gets `./`, because a leading `=` or `-` has a special
/// meaning.
pub(crate) fn joined(option: &str, path: &Path) -> OsString {
    let mut word = OsString::from(option);
    word.push(if path.starts_with(".") { path.into() } else { Path::new(".").join(path) });
    word
}

/// Converts line endings to `\n` and UTF-16 to UTF-8, and removes a byte-order mark. Other bytes stay
/// as they are.
fn normalised(bytes: &[u8]) -> Vec<u8> {
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect();
        String::from_utf16_lossy(&units).into_bytes()
    };
    let mut text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => rest.to_vec(),
    };
    let mut previous = 0;
    text.retain_mut(|byte| {
        let ends_pair = std::mem::replace(&mut previous, *byte) == b'\r' && *byte == b'\n';
        *byte = if *byte == b'\r' { b'\n' } else { *byte };
        !ends_pair
    });
    text
}
