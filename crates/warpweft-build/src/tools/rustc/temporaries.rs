//! The files that `-Csave-temps` leaves beside rustc's outputs.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warpweft_compiler::log::OrLog;

use crate::error::{Context, Result};
use crate::files;
use crate::sidecar::Emitted;

/// One compilation's files, each named `<stem>.<unit>.rcgu.<kind>`. In an incremental build, a
/// random part follows the unit's name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Temporaries {
    dir: PathBuf,
    prefix: String,
    incremental: bool,
}

struct Temporary {
    unit: String,
    kind: String,
    path: PathBuf,
}

impl Temporaries {
    pub fn new(dir: &Path, stem: &str, incremental: bool) -> Self {
        Temporaries { dir: dir.into(), prefix: format!("{stem}."), incremental }
    }

    /// The files of every compilation in `dir`, none of which may be incremental.
    pub fn everything_in(dir: &Path) -> Self {
        Temporaries { dir: dir.into(), prefix: String::new(), incremental: false }
    }

    fn list(&self) -> Result<Vec<Temporary>> {
        let parse = |(name, path): (String, PathBuf)| {
            let (unit, kind) = name.strip_prefix(&self.prefix)?.rsplit_once(".rcgu.")?;
            let random = unit.rsplit_once('.').filter(|_| self.incremental);
            let unit = random.map_or(unit, |(unit, _)| unit);
            Some(Temporary { unit: unit.into(), kind: kind.into(), path })
        };
        Ok(files::list(&self.dir)?.into_iter().filter_map(parse).collect())
    }

    /// The compilation's codegen units, sorted by name. A unit from rustc's cache has an object but no
    /// bitcode.
    pub fn units(&self) -> Result<Vec<Emitted>> {
        let mut units = BTreeMap::new();
        for Temporary { unit, kind, path } in self.list()? {
            match kind.as_str() {
                "no-opt.bc" => *units.entry(unit).or_default() = Some(path),
                "o" => drop(units.entry(unit).or_default()),
                _ => {}
            }
        }
        Ok(units.into_iter().map(|(name, bitcode)| Emitted { name, bitcode }).collect())
    }

    /// Removes the objects and bitcode, but not split debug information or files that `--emit` asked
    /// for.
    pub fn remove(&self) -> Result<()> {
        let unwanted = |file: &Temporary| file.kind == "o" || file.kind.ends_with("bc");
        self.list()?.into_iter().filter(unwanted).try_for_each(|file| files::remove(&file.path))
    }
}

/// A shared lock on an output folder that concurrent runs of rustc use.
///
/// With `-Csave-temps`, each run leaves randomly named folders there, which cannot be traced to a run.
/// So the last run to finish removes them all.
pub(super) struct SharedDir {
    dir: PathBuf,
    lock: File,
    locked: bool,
}

impl SharedDir {
    pub fn enter(dir: &Path) -> Result<Self> {
        let lock = File::open(dir).cannot("open", dir)?;
        let locked = lock.lock_shared().or_log("rustc's temporary folders will stay").is_some();
        Ok(SharedDir { dir: dir.into(), lock, locked })
    }

    pub fn leave(self) -> Result<()> {
        if !(self.locked && self.lock.unlock().is_ok() && self.lock.try_lock().is_ok()) {
            return Ok(());
        }
        for (name, path) in files::list(&self.dir)? {
            let random = name.strip_prefix("rustc").or(name.strip_prefix("rmeta"));
            let archive = name.ends_with(".temp-archive");
            if (archive || random.is_some_and(|suffix| suffix.len() == 6)) && path.is_dir() {
                files::remove(&path)?;
            }
        }
        Ok(())
    }
}
