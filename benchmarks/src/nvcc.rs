//! Builds the CUDA C++.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

/// The cubin that nvcc makes for `sm_{sm}` of the source called `name`. A source is a name and a text.
pub fn build(sources: &[(&str, &str)], name: &str, sm: u32) -> Result<Vec<u8>> {
    let nvcc = find()?;
    let folder = tempfile::tempdir()?;
    for (name, text) in sources {
        fs::write(folder.path().join(name), text)?;
    }
    let (source, cubin) = (folder.path().join(name), folder.path().join("out.cubin"));
    let status = Command::new(&nvcc)
        .args(["-O3", &format!("-arch=sm_{sm}"), "-cubin", "-o"])
        .args([&cubin, &source])
        .status()
        .with_context(|| format!("cannot run {}", nvcc.display()))?;
    ensure!(status.success(), "{} could not build {name} ({status})", nvcc.display());
    Ok(fs::read(cubin)?)
}

pub fn find() -> Result<PathBuf> {
    let home = env::var_os("CUDA_HOME").map(|home| PathBuf::from(home).join("bin"));
    let path = env::var_os("PATH").unwrap_or_default();
    let folders =
        home.into_iter().chain(env::split_paths(&path)).chain(["/usr/local/cuda/bin".into()]);
    let found = folders.map(|folder| folder.join("nvcc")).find(|nvcc| nvcc.is_file());
    found.context("cannot find nvcc: put it on the PATH, or set CUDA_HOME")
}
