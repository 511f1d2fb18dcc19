//! Fetches a Rust toolchain into a folder, with a package manager whose own settings choose the mirror.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use super::{Toolchain, debian};
use crate::project::{self, Project};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Rustup,
    Conda,
    Debian,
}

impl Source {
    /// In the order in which they are tried.
    pub const ALL: [Source; 3] = [Source::Rustup, Source::Conda, Source::Debian];

    fn name(self) -> &'static str {
        ["rustup", "conda", "debian"][self as usize]
    }

    pub fn parse(name: &str) -> Result<Source> {
        let found = Source::ALL.into_iter().find(|source| source.name() == name);
        found.with_context(|| format!("`{name}` is not rustup, conda or debian"))
    }

    /// Installs the toolchain in `dir`, and returns its sysroot.
    fn install(self, project: &Project, toolchain: &Toolchain, dir: &Path) -> Result<PathBuf> {
        let rust = toolchain.rust;
        let sysroot = match self {
            Source::Rustup => return rustup(project, rust, dir, &[]),
            Source::Conda => {
                let library = format!("rust-std-{}-unknown-linux-gnu={rust}", env::consts::ARCH);
                // Its dependencies are a C toolchain, which would replace the system's.
                conda(project, dir, &["--no-deps", &format!("rust={rust}"), &library])?;
                dir.into()
            }
            Source::Debian => debian::install(project, rust, dir)?,
        };
        if let Some(major) = toolchain.llvm {
            add_llvm(project, major, &sysroot, &dir.join("llvm"))?;
        }
        Ok(sysroot)
    }
}

/// Returns the sysroot of the toolchain in `dir`. If there is none yet, the first source that can installs it.
pub(super) fn fetch(
    project: &Project,
    sources: &[Source],
    toolchain: &Toolchain,
    dir: &Path,
) -> Result<PathBuf> {
    // The link is made last, so an interrupted installation starts again.
    let (link, files) = (dir.join("sysroot"), dir.join("rust"));
    if let Ok(sysroot) = link.canonicalize() {
        return Ok(sysroot);
    }
    let mut causes = String::new();
    for source in sources {
        project::remove(&files)?;
        match source.install(project, toolchain, &files) {
            Ok(sysroot) => {
                _ = fs::remove_file(&link);
                std::os::unix::fs::symlink(&sysroot, &link)?;
                return Ok(sysroot);
            }
            Err(error) => causes += &format!("\n  {}: {error:#}", source.name()),
        }
    }
    bail!("cannot fetch Rust {}:{causes}", toolchain.rust)
}

/// Gives the toolchain in `dir` the standard library for `target`, from the first source that has it.
pub(super) fn add_target(
    project: &Project,
    sources: &[Source],
    rust: &str,
    target: &str,
    sysroot: &Path,
    dir: &Path,
) -> Result<()> {
    let within = |sysroot: &Path| sysroot.join("lib/rustlib").join(target);
    if within(sysroot).exists() {
        return Ok(());
    }
    let (files, mut causes) = (dir.join(target), String::new());
    // A distribution builds Rust itself, and its libraries fit only its own compiler.
    let is_debians = sysroot.ends_with("usr");
    for source in sources.iter().filter(|&&source| (source == Source::Debian) == is_debians) {
        project::remove(&files)?;
        let fetched = match source {
            Source::Rustup => rustup(project, rust, &files, &["--target", target]),
            Source::Conda => {
                conda(project, &files, &["--no-deps", &format!("rust-std-{target}={rust}")])
                    .map(|()| files.clone())
            }
            Source::Debian => debian::install_for_arm(project, rust, &files),
        };
        match fetched {
            Ok(other) => {
                return Ok(std::os::unix::fs::symlink(
                    within(&other).canonicalize()?,
                    within(sysroot),
                )?);
            }
            Err(error) => causes += &format!("\n  {}: {error:#}", source.name()),
        }
    }
    bail!("cannot fetch Rust {rust}'s library for {target}:{causes}")
}

fn rustup(project: &Project, rust: &str, dir: &Path, options: &[&str]) -> Result<PathBuf> {
    let rustup = |arguments: &[&str]| {
        project::stdout(project.command("rustup").args(arguments).env("RUSTUP_HOME", dir))
    };
    rustup(
        &[&["toolchain", "install", "--no-self-update", "--profile=minimal", rust], options]
            .concat(),
    )?;
    Ok(rustup(&["run", rust, "rustc", "--print=sysroot"])?.trim().into())
}

/// Makes an environment of packages from conda-forge.
pub fn conda(project: &Project, dir: &Path, arguments: &[&str]) -> Result<()> {
    let works = |name: &&str| project.command(name).arg("--version").output().is_ok();
    let program = ["micromamba", "mamba", "conda"].into_iter().find(works);
    let mut command = project.command(program.context("there is no micromamba, mamba or conda")?);
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
    project::run(command.arg("--prefix").arg(dir).args(arguments))
}

/// Puts a newer LLVM where Warpweft looks first. rustc keeps its own, whose bitcode the newer one reads.
fn add_llvm(project: &Project, major: u32, sysroot: &Path, dir: &Path) -> Result<()> {
    conda(project, dir, &[&format!("libllvm{major}")])?;
    let name = format!("libLLVM.so.{major}.1");
    let library = dir.join("lib").join(&name);
    ensure!(library.exists(), "conda-forge's LLVM {major} has no `{name}`");
    let link = sysroot.join("lib").join(name);
    if !link.exists() {
        std::os::unix::fs::symlink(library, link)?;
    }
    Ok(())
}
