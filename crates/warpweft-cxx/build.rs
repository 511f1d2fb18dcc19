//! Hashes the source code that affects cached results, because it can change while the version stays
//! the same.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

/// The sources of the device pipeline in a checkout. From a registry they are absent, but this crate
/// pins their version.
const PIPELINE: [&str; 3] =
    ["../warpweft-compiler/src", "../warpweft-image/src", "../warpweft-nvidia/src"];

fn main() -> io::Result<()> {
    for (name, dirs) in [("CXX", &["src"][..]), ("PIPELINE", &PIPELINE)] {
        let mut hasher = DefaultHasher::new();
        for dir in dirs.iter().map(Path::new).filter(|dir| dir.is_dir()) {
            println!("cargo::rerun-if-changed={}", dir.display());
            add(dir, &mut hasher)?;
        }
        println!("cargo::rustc-env=WARPWEFT_{name}_HASH={:016x}", hasher.finish());
    }
    Ok(())
}

fn add(dir: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    let mut paths =
        fs::read_dir(dir)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        if path.is_dir() {
            add(&path, hasher)?;
        } else if path.is_file() {
            (&path, fs::read(&path)?).hash(hasher);
        }
    }
    Ok(())
}
