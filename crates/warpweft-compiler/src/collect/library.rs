//! Reads a program's bitcode lazily.
//!
//! A program has hundreds of units and its kernels use a few. So a unit is parsed only once its
//! string table shows a wanted name, a sysroot library once its archive's index does, and a function
//! once something reaches it.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use memmap2::Mmap;
use object::read::archive::{ArchiveFile, ArchiveOffset};
use object::{Object, ObjectSection};
use warpweft_image::record::WITNESS;

use super::Lines;
use crate::llvm::{DebugNode, Linkage, Module, Session, Value};
use crate::{Error, Job};

/// A global in one of the library's modules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Symbol {
    pub(super) module: usize,
    pub(super) value: Value,
}

/// A file of bitcode that has not been parsed.
struct Unread {
    krate: String,
    path: PathBuf,
    bytes: Mmap,
}

/// A library of the sysroot.
struct Archive {
    path: PathBuf,
    bytes: Mmap,
}

pub(super) struct Library {
    session: Rc<Session>,
    lines: Lines,
    pub(super) modules: Vec<Module>,
    /// The external definitions of the parsed modules.
    definitions: HashMap<String, Symbol>,
    read_in_full: HashSet<usize>,
    /// The type that each [witness](WITNESS) stands for.
    witnessed: HashMap<Value, DebugNode>,
    unread: Vec<Unread>,
    archives: Vec<Archive>,
    /// For each symbol of an unparsed member of an archive: the archive, and the member's offset.
    archived: HashMap<Vec<u8>, (usize, u64)>,
}

impl Library {
    pub(super) fn open(session: &Rc<Session>, job: &Job, lines: Lines) -> Result<Library, Error> {
        let units = job.units.iter().map(|unit| (unit.krate.as_str(), &unit.path));
        let unread = units.chain(job.libdevice.iter().map(|path| ("libdevice", path))).map(
            |(krate, path)| {
                Ok(Unread { krate: krate.into(), path: path.clone(), bytes: map(path)? })
            },
        );
        let mut library = Library {
            session: session.clone(),
            lines,
            modules: Vec::new(),
            definitions: HashMap::new(),
            read_in_full: HashSet::new(),
            witnessed: HashMap::new(),
            unread: unread.collect::<Result<_, Error>>()?,
            archives: Vec::new(),
            archived: HashMap::new(),
        };
        let folder = job.sysroot.join("lib/rustlib").join(&job.host).join("lib");
        let entries = folder.read_dir().map_err(|error| Error::input(&folder, error))?;
        let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        paths.sort();
        for path in
            paths.into_iter().filter(|path| path.extension().is_some_and(|ending| ending == "rlib"))
        {
            let bytes = map(&path)?;
            library.index(&bytes).map_err(|error| Error::input(&path, error))?;
            library.archives.push(Archive { path, bytes });
        }
        Ok(library)
    }

    fn index(&mut self, archive: &[u8]) -> object::Result<()> {
        for symbol in ArchiveFile::parse(archive)?.symbols()?.into_iter().flatten() {
            let symbol = symbol?;
            self.archived
                .entry(symbol.name().to_vec())
                .or_insert((self.archives.len(), symbol.offset().0));
        }
        Ok(())
    }

    /// Parses the units, of one crate or of all, in which some symbol's name contains `text`.
    pub(super) fn read_mentioning(&mut self, krate: Option<&str>, text: &str) -> Result<(), Error> {
        let wanted = |unit: &mut Unread| {
            krate.is_none_or(|krate| unit.krate == krate) && mentions(&unit.bytes, text)
        };
        for unit in self.unread.extract_if(.., wanted).collect::<Vec<_>>() {
            self.add(
                self.session
                    .read_lazily(&unit.bytes)
                    .map_err(|cause| Error::input(&unit.path, cause))?,
            );
        }
        Ok(())
    }

    fn add(&mut self, module: Module) {
        for witness in module.definitions().filter(|function| function.name().contains(WITNESS)) {
            module.read_body(witness);
            self.witnessed.extend(witness.type_argument().map(|ty| (witness, ty)));
        }
        if self.lines == Lines::Drop {
            module.strip_debug_info();
        }
        for value in module.globals() {
            if is_definition(value) && !value.linkage().is_local() {
                self.definitions
                    .entry(value.name())
                    .or_insert(Symbol { module: self.modules.len(), value });
            }
        }
        self.modules.push(module);
    }

    /// The type that a [witness](WITNESS) stands for, if its crate has the debug information for that.
    pub(super) fn witnessed(&mut self, witness: Symbol) -> Result<Option<DebugNode>, Error> {
        Ok(self.resolve(witness)?.and_then(|found| self.witnessed.get(&found.value).cloned()))
    }

    /// Parses every function of a module, so that each global there knows all its users.
    pub(super) fn read_bodies(&mut self, index: usize) {
        if self.read_in_full.insert(index) {
            let module = &self.modules[index];
            module.definitions().for_each(|function| module.read_body(function));
        }
    }

    /// The external definitions of the parsed modules.
    pub(super) fn definitions(&self) -> impl Iterator<Item = (&String, Symbol)> {
        self.definitions.iter().map(|(name, &symbol)| (name, symbol))
    }

    /// The definition of an external symbol.
    pub(super) fn find(&mut self, name: &str) -> Result<Option<Symbol>, Error> {
        if !self.definitions.contains_key(name) {
            match self.archived.get(name.as_bytes()) {
                Some(&member) => self.read_member(member)?,
                None => self.read_mentioning(None, name)?,
            }
        }
        Ok(self.definitions.get(name).copied())
    }

    /// The definition that a global resolves to, if there is one.
    pub(super) fn resolve(&mut self, symbol: Symbol) -> Result<Option<Symbol>, Error> {
        let found = if symbol.value.linkage().is_local() {
            Some(symbol)
        } else {
            self.find(&symbol.value.name())?
        };
        match found {
            Some(Symbol { module, value }) if value.is_alias() && value.aliasee().is_global() => {
                self.resolve(Symbol { module, value: value.aliasee() })
            }
            found => Ok(found),
        }
    }

    /// Parses the bitcode that rustc embeds in an object file. Those compiled from C have none.
    fn read_member(&mut self, member: (usize, u64)) -> Result<(), Error> {
        self.archived.retain(|_, other| *other != member);
        let Archive { path, bytes } = &self.archives[member.0];
        let embedded = || {
            let object =
                ArchiveFile::parse(&**bytes)?.member(ArchiveOffset(member.1))?.data(&**bytes)?;
            object::File::parse(object)?
                .section_by_name(".llvmbc")
                .map(|section| section.data())
                .transpose()
        };
        if let Some(bitcode) =
            embedded().map_err(|error: object::Error| Error::input(path, error))?
        {
            self.add(self.session.read_lazily(bitcode).map_err(|cause| Error::input(path, cause))?);
        }
        Ok(())
    }
}

fn is_definition(global: Value) -> bool {
    !global.is_declaration() && global.linkage() != Linkage::AVAILABLE_EXTERNALLY
}

pub(super) fn map(path: &Path) -> Result<Mmap, Error> {
    // SAFETY: these files are replaced, never changed in place, and cargo locks their folder.
    File::open(path)
        .and_then(|file| unsafe { Mmap::map(&file) })
        .map_err(|error| Error::input(path, error))
}

/// Whether the name of one of the symbols in some bitcode may contain `text`.
pub(super) fn mentions(bitcode: &[u8], text: &str) -> bool {
    // Old bitcode, such as libdevice, has no string table, and could mention anything.
    let names = string_table(bitcode).and_then(|range| bitcode.get(range));
    // This runs for every symbol and unit. The C library's search is fast in a dev build too.
    names.is_none_or(|names| {
        // SAFETY: each pointer comes with its slice's length.
        !unsafe {
            libc::memmem(names.as_ptr().cast(), names.len(), text.as_ptr().cast(), text.len())
        }
        .is_null()
    })
}

/// Finds the string table. After the magic, bitcode is a sequence of blocks, each of which has a word for its
/// kind, a word for its length in words, and its contents.
fn string_table(bitcode: &[u8]) -> Option<Range<usize>> {
    const STRING_TABLE: usize = 23;
    let word = |at: usize| Some(u32::from_le_bytes(*bitcode.get(at..)?.first_chunk()?) as usize);
    let mut at = 4;
    loop {
        let contents = at + 8..at + 8 + 4 * word(at + 4)?;
        if word(at)? >> 2 & 0xff == STRING_TABLE {
            return Some(contents);
        }
        at = contents.end;
    }
}
