//! Unpacks Debian's backport of a Rust release into a folder. It needs no root, and installs nothing.
//!
//! The backport is for a Debian that may be newer than this machine's. So its libraries are unpacked too, and
//! its programs are pointed at them.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::project::{self, Project};

const SUITE: &str = "trixie";

/// Where in its folder apt puts what it downloads.
const ARCHIVES: &str = "cache/archives";

/// Returns the sysroot.
pub fn install(project: &Project, rust: &str, dir: &Path) -> Result<PathBuf> {
    ensure!(project.command("patchelf").arg("--version").output().is_ok(), "there is no patchelf");
    let (apt, root) = (dir.join("apt"), dir.join("root"));
    for package in download(project, rust, &apt)? {
        project::run(project.command("dpkg-deb").arg("--extract").arg(package).arg(&root))?;
    }
    project::remove(&apt)?;

    let (sysroot, arch) = (root.join("usr"), env::consts::ARCH);
    let libraries = sysroot.join(format!("lib/{arch}-linux-gnu"));
    let loader =
        files(&libraries, "ld-linux")?.pop().context("Debian's C library has no loader")?;
    for program in ["rustc", "cargo", "rustdoc"] {
        let mut patchelf = project.command("patchelf");
        patchelf.arg("--set-interpreter").arg(&loader).args(["--force-rpath", "--set-rpath"]);
        project::run(patchelf.arg(&libraries).arg(sysroot.join("bin").join(program)))?;
    }
    // A library's own search path would hide the program's.
    for llvm in files(&libraries, "libLLVM.so")? {
        project::run(project.command("patchelf").arg("--remove-rpath").arg(llvm))?;
    }

    // Debian packages `rust-lld` with the whole of LLVM, so the running toolchain lends its own.
    let lld = format!("lib/rustlib/{arch}-unknown-linux-gnu/bin/rust-lld");
    let running = project::stdout(project.command("rustc").arg("--print=sysroot"))?;
    fs::create_dir_all(sysroot.join(&lld).with_file_name(""))?;
    symlink(Path::new(running.trim()).join(&lld), sysroot.join(&lld))?;
    Ok(sysroot)
}

/// Unpacks the standard library for aarch64 Linux, and returns its sysroot.
pub fn install_for_arm(project: &Project, rust: &str, dir: &Path) -> Result<PathBuf> {
    let (state, root) = (dir.join("apt"), dir.join("root"));
    let apt = private_apt(project, &state, "arm64")?;
    project::run(apt("apt-get").args(["download", &format!("libstd-rust-dev={rust}*")]))?;
    for package in files(&state.join(ARCHIVES), "libstd")? {
        project::run(project.command("dpkg-deb").arg("--extract").arg(package).arg(&root))?;
    }
    project::remove(&state)?;
    Ok(root.join("usr"))
}

/// Makes commands of an apt that keeps its state in `dir`, and that downloads packages for this architecture of Debian's.
fn private_apt(
    project: &Project,
    dir: &Path,
    architecture: &str,
) -> Result<impl Fn(&str) -> Command> {
    let archives = dir.join(ARCHIVES);
    for folder in [dir.join("lists/partial"), archives.join("partial"), dir.join("empty")] {
        fs::create_dir_all(folder)?;
    }
    let mirror = mirror(project)?;
    let list = format!("deb {mirror} {SUITE} main\ndeb {mirror} {SUITE}-backports main\n");
    fs::write(dir.join("sources.list"), list)?;
    fs::write(dir.join("status"), "")?;
    let apt = move |program: &str| {
        let mut command = project.command(program);
        for (key, name) in [
            ("Etc::sourcelist", "sources.list"),
            ("Etc::sourceparts", "empty"),
            ("State::lists", "lists"),
            ("State::status", "status"),
            ("Cache", "cache"),
        ] {
            command.arg(format!("-oDir::{key}={}", dir.join(name).display()));
        }
        command.args(
            ["Architecture=", "Architectures::="].map(|key| format!("-oAPT::{key}{architecture}")),
        );
        command.arg("-qq").current_dir(&archives);
        command
    };
    project::run(apt("apt-get").arg("update"))?;
    Ok(apt)
}

/// Downloads the toolchain and the libraries that it loads, with an apt that keeps its state in `dir`.
fn download(project: &Project, rust: &str, dir: &Path) -> Result<Vec<PathBuf>> {
    let architecture = project::stdout(project.command("dpkg").arg("--print-architecture"))?;
    let (apt, archives) = (private_apt(project, dir, architecture.trim())?, dir.join(ARCHIVES));
    let minor = Vec::from_iter(rust.split('.').take(2)).join(".");
    let names = ["rustc", "cargo", "libstd-rust-dev", &format!("libstd-rust-{minor}")];
    let packages = names.map(|name| format!("{name}={rust}*"));
    project::run(apt("apt-get").arg("download").args(&packages))?;
    // Installing them would also fetch a C toolchain, so only their shared libraries are asked for.
    let mut libraries = Vec::new();
    for package in files(&archives, "")? {
        let field = project::stdout(
            project.command("dpkg-deb").arg("--field").arg(package).arg("Depends"),
        )?;
        let needed = field.split(',').filter_map(|entry| entry.split_whitespace().next());
        let is_library = |name: &&str| {
            name.contains("lib") && !name.ends_with("-dev") && !name.starts_with("libstd-rust")
        };
        libraries.extend(needed.filter(is_library).map(String::from));
    }
    let options = ["install", "--download-only", "--yes", "--no-install-recommends"];
    project::run(apt("apt-get").args(options).arg(format!("-t{SUITE}-backports")).args(libraries))?;
    let mut packages = files(&archives, "")?;
    packages.retain(|file| file.extension().is_some_and(|ending| ending == "deb"));
    Ok(packages)
}

/// `DEBIAN_MIRROR`, or else the mirror of Debian that this machine's apt uses.
fn mirror(project: &Project) -> Result<String> {
    if let Some(mirror) = env::var("DEBIAN_MIRROR").ok().filter(|mirror| !mirror.is_empty()) {
        return Ok(mirror);
    }
    let indices = project::stdout(project.command("apt-get").args(["update", "--print-uris"]))?;
    let mirror =
        indices.lines().find_map(|line| line.strip_prefix('\'')?.split_once("/debian/dists/"));
    Ok(format!("{}/debian", mirror.context("apt has no mirror of Debian; set DEBIAN_MIRROR")?.0))
}

/// The files in `dir` whose names start with `prefix`.
fn files(dir: &Path, prefix: &str) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir).with_context(|| format!("cannot read `{}`", dir.display()))? {
        let entry = entry?;
        if entry.file_type()?.is_file() && entry.file_name().to_string_lossy().starts_with(prefix) {
            found.push(entry.path());
        }
    }
    Ok(found)
}
