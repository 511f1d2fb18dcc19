//! `setup`: installs NVIDIA's toolkit, and NCCL, from their Python wheels into the user's cache.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{Arg, ArgAction, ArgMatches, Command};
use warpweft_compiler::log::OrLog;
use warpweft_nvidia::driver::Driver;
use warpweft_nvidia::nccl;
use warpweft_nvidia::toolkit::{self, Origin, Toolkit};

use crate::doctor::PARTS;
use crate::releases::{self, Release};
use crate::{help, pip, ui};

pub fn command() -> Command {
    Command::new("setup")
        .about("Install NVIDIA's CUDA toolkit into your cache, without root")
        .after_help(help::examples(&[
            "setup",
            "setup --force",
            "setup --cuda 12.9",
            "setup --nccl",
        ]))
        .arg(
            Arg::new("cuda")
                .long("cuda")
                .value_name("RELEASE")
                .value_parser(Release::parse)
                .help("The release to install [default: one that the driver can run]"),
        )
        .arg(
            Arg::new("nccl")
                .long("nccl")
                .action(ArgAction::SetTrue)
                .help("Also install NCCL, for programs on several GPUs"),
        )
        .arg(Arg::new("force").long("force").action(ArgAction::SetTrue).help("Install it again"))
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode> {
    let (cache, _lock) = lock_cache()?;
    let driver = Driver::get()
        .and_then(Driver::version)
        .or_log("the release of CUDA is chosen without knowing the driver's version");
    let release = matches.get_one("cuda").cloned().unwrap_or_else(|| Release::for_driver(driver));
    let dir = toolkit::release_dir(&cache, &release.name);
    let force = matches.get_flag("force");
    let name = format!("CUDA {}", release.name);
    let verb =
        provide(&dir, &name, &release.requirements(), force, |dir| missing_part(dir, &release))?;
    toolkit::pin(&cache, &release.name)
        .with_context(|| format!("cannot write in `{}`", cache.display()))?;
    ui::status(verb, format_args!("{name} in `{}`", dir.display()));
    if matches.get_flag("nccl") {
        provide_nccl(&cache, &release, force)?;
    }
    if let Some(mismatch) = driver.and_then(|driver| releases::mismatch(release.version, driver)) {
        ui::warning(mismatch);
    }
    if !matches!(Toolkit::find(), Ok(Some(found)) if found.origin() == Origin::Cache) {
        ui::warning("CUDA_HOME is set, and takes precedence; unset it to use this toolkit");
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns the user's cache, and a lock that keeps other installations out of it.
pub fn lock_cache() -> Result<(PathBuf, File)> {
    let cache = toolkit::cache_dir().context("there is no home folder; set WARPWEFT_CACHE_DIR")?;
    let lock = lock(&cache).with_context(|| {
        format!("cannot write in `{}`; set WARPWEFT_CACHE_DIR to another folder", cache.display())
    })?;
    Ok((cache, lock))
}

fn lock(cache: &Path) -> io::Result<File> {
    fs::create_dir_all(cache)?;
    let file = File::create(cache.join("setup.lock"))?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        ui::status("Blocking", "waiting for another `cargo warpweft setup`");
        file.lock()?;
    }
    Ok(file)
}

fn missing_part(dir: &Path, release: &Release) -> Option<&'static str> {
    let toolkit = Toolkit::at(dir, Origin::Cache);
    let mut parts = PARTS.iter().filter(|part| part.name != "nvcc" || release.has_nvcc());
    parts.find(|part| toolkit.as_ref().and_then(part.find).is_none()).map(|part| part.name)
}

/// Installs the wheel of NCCL that suits the release of CUDA.
fn provide_nccl(cache: &Path, release: &Release, force: bool) -> Result<()> {
    let (dir, major, version) =
        (nccl::setup_dir(cache), release.version.major, nccl::PINNED_VERSION);
    let missing = |dir: &Path| {
        let is_this_wheel = dir.join(format!("nvidia_nccl_cu{major}-{version}.dist-info")).is_dir();
        (!(is_this_wheel && nccl::in_packages(dir).is_file())).then_some("libnccl.so.2")
    };
    let name = format!("NCCL {version}");
    let verb =
        provide(&dir, &name, &[format!("nvidia-nccl-cu{major}=={version}")], force, missing)?;
    ui::status(verb, format_args!("{name} in `{}`", dir.display()));
    Ok(())
}

/// Installs some wheels into `dir`, unless `missing` finds that it lacks nothing, and returns the verb to report. It
/// installs beside `dir` and then renames, so that no program ever sees half of them.
fn provide(
    dir: &Path,
    name: &str,
    requirements: &[String],
    force: bool,
    missing: impl Fn(&Path) -> Option<&'static str>,
) -> Result<&'static str> {
    if !force && missing(dir).is_none() {
        return Ok("Fresh");
    }
    let (new, old) = (dir.with_file_name("setup.new"), dir.with_file_name("setup.old"));
    let clean = || {
        [&new, &old].into_iter().filter(|dir| dir.exists()).try_for_each(|dir| {
            fs::remove_dir_all(dir).with_context(|| format!("cannot remove `{}`", dir.display()))
        })
    };
    let replace = || {
        if dir.exists() {
            fs::rename(dir, &old)?;
        }
        fs::rename(&new, dir)
    };
    clean()?;
    let installed = download(&new, name, requirements, missing)
        .and_then(|()| replace().with_context(|| format!("cannot create `{}`", dir.display())));
    installed.and(clean()).map(|()| "Installed")
}

fn download(
    dir: &Path,
    name: &str,
    requirements: &[String],
    missing: impl Fn(&Path) -> Option<&'static str>,
) -> Result<()> {
    pip::install(name, requirements, dir, "set CUDA_HOME to a toolkit that you have")?;
    match missing(dir) {
        Some(part) => bail!("the wheels of {name} have no {part}"),
        None => Ok(()),
    }
}
