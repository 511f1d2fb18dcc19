//! A sidecar is a folder beside a compiled crate that holds its unoptimised bitcode, one file for each
//! codegen unit.
//!
//! ```text
//! STEM.warpweft/
//!     index.json      the crate's units, and the sidecars of its dependencies
//!     launches        present if the crate is Warpweft, or depends on it
//!     units/*.bc
//!     incremental/    rustc's cache, which must match `units/`
//! ```
//!
//! An incremental build writes bitcode only for the units that changed, so `units/` is valid only if it
//! was updated after every change to rustc's cache. The index is the proof of that. It is removed while
//! rustc runs, and a sidecar without one is deleted, together with rustc's cache.

use std::collections::{BTreeSet, VecDeque};
use std::fmt::Display;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warpweft_compiler::log::OrLog;
use warpweft_compiler::{Unit, input_hash};
use warpweft_image::InputHash;

use crate::error::{Context, Error, Result};
use crate::files;
use crate::toolchain::Rustc;

/// The version of the layout, and of how the bitcode is made. A change rebuilds every crate.
pub(crate) const VERSION: u32 = 3;

const ENDING: &str = ".warpweft";

/// The folder of one compiled crate.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Sidecar(PathBuf);

/// The properties of a crate that are known before it is compiled.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Crate {
    pub name: String,
    pub rustc: Rustc,
    /// Whether it is unoptimised or has debug assertions.
    pub dev: bool,
    pub externs: Vec<Sidecar>,
}

impl Crate {
    /// Whether it depends on Warpweft, directly or not.
    pub fn can_launch(&self) -> bool {
        self.externs.iter().any(|sidecar| sidecar.launches_file().exists())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Index {
    pub krate: Crate,
    /// The names of the crate's codegen units, or the reason why their bitcode could not be saved.
    pub units: Result<Vec<String>, String>,
}

/// One codegen unit that a run of rustc produced.
pub(crate) struct Emitted {
    pub name: String,
    /// Its bitcode, unless rustc took the unit from its cache.
    pub bitcode: Option<PathBuf>,
}

impl Sidecar {
    /// The sidecar of the crate whose files in `dir` are named after `stem`.
    pub fn new(dir: &Path, stem: &str) -> Self {
        Sidecar(dir.join(format!("{stem}{ENDING}")))
    }

    /// The sidecar of a file that rustc wrote, such as `libfoo-1a2b.rlib` or `foo-1a2b`.
    pub fn of(file: &Path) -> Option<Self> {
        let stem = file.file_stem()?.to_str()?;
        let stem = if file.extension().is_some() { stem.strip_prefix("lib")? } else { stem };
        Some(Sidecar::new(file.parent()?, stem))
    }

    /// The output of this crate that is of the same kind as `file`, which has another stem.
    pub fn output_like(&self, file: &Path) -> PathBuf {
        let stem = self.0.file_stem().unwrap_or_default().display();
        self.0.with_file_name(match file.extension() {
            Some(ending) => format!("lib{stem}.{}", ending.display()),
            None => stem.to_string(),
        })
    }

    pub fn exists(&self) -> bool {
        self.0.is_dir()
    }

    pub fn incremental_dir(&self) -> PathBuf {
        self.0.join("incremental")
    }

    /// A folder for files that last only as long as one compilation.
    pub fn scratch_dir(&self) -> PathBuf {
        self.0.join("scratch")
    }

    fn index_file(&self) -> PathBuf {
        self.0.join("index.json")
    }

    fn launches_file(&self) -> PathBuf {
        self.0.join("launches")
    }

    /// Records whether the crates that depend on this one can launch kernels. The index would come too late for
    /// that, since cargo starts them as soon as rustc has written this crate's metadata.
    pub fn mark_launches(&self, launches: bool) -> Result<()> {
        let file = self.launches_file();
        if launches { files::write(&file, b"") } else { files::remove(&file) }
    }

    fn unit_file(&self, name: &str) -> PathBuf {
        self.0.join("units").join(format!("{name}.bc"))
    }

    /// Reads the index, and checks that no unit is missing or empty. A system crash can leave empty
    /// files.
    pub fn index(&self) -> Result<Index> {
        let missing = |why: &dyn Display| {
            Error::Unsupported(format!(
                "a crate's saved bitcode is missing ({why}); build again, after `cargo clean` \
                 unless another build was running"
            ))
        };
        let index: Index = files::read_json(&self.index_file()).map_err(|why| missing(&why))?;
        let mut units = index.units.iter().flatten().map(|name| self.unit_file(name));
        match units.find(|file| !file.metadata().is_ok_and(|metadata| metadata.len() > 0)) {
            Some(file) => Err(missing(&format_args!("`{}`", file.display()))),
            None => Ok(index),
        }
    }

    /// Whether the sidecar has been committed since the last [`begin`](Self::begin).
    pub fn is_committed(&self) -> bool {
        self.index_file().exists()
    }

    /// Waits for an exclusive lock on this crate's sidecar, which is held until the file is dropped.
    ///
    /// Cargo's own lock is not enough, because rustc keeps running when cargo is killed.
    pub fn lock(&self) -> Result<File> {
        let path = self.0.with_extension("lock");
        let file = File::create(&path).cannot("create", &path)?;
        // Like cargo, carry on without the lock on a file system that has no locks.
        file.lock().or_log(format_args!("building without the lock `{}`", path.display()));
        Ok(file)
    }

    /// Removes the index before a compilation. An incremental build keeps the existing units if they
    /// are valid, and this then returns their index.
    pub fn begin(&self, incremental: bool) -> Result<Option<Index>> {
        let previous = (incremental && self.exists())
            .then(|| self.index().or_log("rustc's incremental cache is discarded"))
            .flatten()
            .filter(|index| index.units.is_ok());
        files::remove(&self.index_file())?;
        if previous.is_none() {
            files::remove(&self.0)?;
        }
        files::remove(&self.scratch_dir())?;
        files::create_dir(&self.0.join("units"))?;
        Ok(previous)
    }

    /// Stores the units of a finished compilation, deletes all others, and writes the index.
    pub fn commit(&self, krate: Crate, emitted: Vec<Emitted>) -> Result<()> {
        let mut units = Vec::new();
        for Emitted { name, bitcode } in emitted {
            let file = self.unit_file(&name);
            if let Some(bitcode) = bitcode {
                // rustc may still need its file, so link or copy it instead of moving it.
                files::remove(&file)?;
                if fs::hard_link(&bitcode, &file).or_log("bitcode is copied, not linked").is_none()
                {
                    fs::copy(&bitcode, &file).cannot("write", &file)?;
                }
            }
            // The allocator's shim is a unit with no bitcode.
            if file.exists() {
                units.push(name);
            }
        }
        let live: BTreeSet<_> = units.iter().map(|name| self.unit_file(name)).collect();
        for (_, file) in files::list(&self.0.join("units"))? {
            if !live.contains(&file) {
                files::remove(&file)?;
            }
        }
        self.write(&Index { krate, units: Ok(units) })
    }

    pub fn write(&self, index: &Index) -> Result<()> {
        files::write_json(&self.index_file(), index)
    }

    /// Reads the indices of this crate and all its dependencies, in breadth-first order.
    pub fn crate_graph(&self) -> Result<CrateGraph> {
        let mut seen = BTreeSet::from([self.clone()]);
        let mut queue = VecDeque::from([self.clone()]);
        let mut crates = Vec::new();
        while let Some(sidecar) = queue.pop_front() {
            let index = sidecar.index()?;
            queue.extend(
                index
                    .krate
                    .externs
                    .iter()
                    .filter(|&dependency| seen.insert(dependency.clone()))
                    .cloned(),
            );
            crates.push((sidecar, index));
        }
        Ok(CrateGraph(crates))
    }

    /// The source files in the crate's dependency file. Relative paths are resolved from `root`.
    fn sources(&self, root: &Path) -> Option<Vec<PathBuf>> {
        let rules = files::read_text(&self.0.with_extension("d"))
            .or_log("a crate's sources are unknown")?;
        Some(files::prerequisites(&rules).into_iter().map(|file| root.join(file)).collect())
    }
}

/// A crate and all its transitive dependencies.
pub(crate) struct CrateGraph(Vec<(Sidecar, Index)>);

impl CrateGraph {
    pub fn root(&self) -> &Crate {
        &self.0[0].1.krate
    }

    /// Whether any crate is `warpweft_image`, which defines the records that describe kernels.
    pub fn can_have_kernels(&self) -> bool {
        self.0.iter().any(|(_, index)| index.krate.name == "warpweft_image")
    }

    /// The source files of all the crates. Relative paths are resolved from `root`.
    pub fn sources(&self, root: &Path) -> Vec<PathBuf> {
        self.0.iter().filter_map(|(sidecar, _)| sidecar.sources(root)).flatten().collect()
    }

    /// For each crate, a hash of the hashes of its source files. Relative paths are resolved from
    /// `root`.
    pub fn hashes(&self, root: &Path) -> Vec<InputHash> {
        let hash = |(sidecar, index): &(Sidecar, Index)| {
            let read = |file: PathBuf| files::read(&file).or_log("a source file is not hashed");
            let sources = sidecar.sources(root)?.into_iter().filter_map(read);
            let hashes: BTreeSet<_> = sources.map(|bytes| input_hash("", &bytes).sha256).collect();
            Some(input_hash(&index.krate.name, String::from_iter(hashes).as_bytes()))
        };
        let mut hashes: Vec<_> = self.0.iter().filter_map(hash).collect();
        hashes.sort_by(|a, b| (&a.name, &a.sha256).cmp(&(&b.name, &b.sha256)));
        hashes
    }

    pub fn units(&self) -> Result<Vec<Unit>> {
        let mut units = Vec::new();
        for (sidecar, Index { krate, units: names }) in &self.0 {
            let names = names.as_ref().map_err(|why| Error::Unsupported(why.clone()))?;
            units.extend(
                names.iter().map(|name| Unit::new(krate.name.clone(), sidecar.unit_file(name))),
            );
        }
        Ok(units)
    }
}
