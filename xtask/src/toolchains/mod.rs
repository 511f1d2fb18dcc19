//! `cargo xtask toolchains`: runs the tests under other releases of Rust, LLVM and CUDA, and for other hosts.

mod debian;
pub mod hosts;
pub mod sources;
mod wine;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, iter};

use anyhow::{Context, Result, bail, ensure};
use warpweft_nvidia::toolkit::{PINNED_VERSION, pinned_dir};

use crate::project::{self, Project};
use hosts::Host;
use sources::Source;

/// The toolchains that run when none is named.
const USUAL: [Toolchain; 2] = [
    Toolchain { rust: "1.96.0", llvm: None, cuda: "12.9", has_new_layout: false },
    Toolchain { rust: "1.99.1", llvm: Some(23), cuda: "13.5.1", has_new_layout: true },
];

#[derive(Clone, Copy, Debug, PartialEq)]
struct Toolchain<'a> {
    /// A release or a channel, as rustup names it.
    rust: &'a str,
    /// The LLVM of the official build, where a distribution's build has an older one.
    llvm: Option<u32>,
    cuda: &'a str,
    /// Whether cargo is made to use the build folder of cargo 1.100.
    has_new_layout: bool,
}

pub struct Toolchains<'a> {
    chosen: Vec<Toolchain<'a>>,
    hosts: Vec<Host>,
    sources: Vec<Source>,
    /// What to run in place of the tests.
    command: &'a [&'a str],
}

impl<'a> Toolchains<'a> {
    pub fn parse(arguments: &'a [&'a str]) -> Result<Self> {
        let end = arguments.iter().position(|&word| word == "--").unwrap_or(arguments.len());
        let (mut chosen, mut hosts, mut sources) = (Vec::new(), Vec::new(), Source::ALL.to_vec());
        let mut words = arguments[..end].iter().copied();
        while let Some(word) = words.next() {
            match word {
                "--from" => {
                    let names = words.next().unwrap_or_default().split(',');
                    sources = names.map(Source::parse).collect::<Result<_>>()?;
                }
                _ if !word.starts_with(char::is_alphanumeric) || word.contains('/') => {
                    bail!("`{word}` is neither --from nor a release of Rust")
                }
                name => match Host::ALL.into_iter().find(|host| host.name() == name) {
                    Some(host) => hosts.push(host),
                    None => chosen.push(Toolchain::named(name)),
                },
            }
        }
        let command = arguments.get(end + 1..).unwrap_or_default();
        ensure!(hosts.is_empty() || command.is_empty(), "a command cannot be run for another host");
        if chosen.is_empty() && hosts.is_empty() {
            chosen.extend(USUAL);
            hosts.extend(Host::ALL.into_iter().filter(|_| command.is_empty()));
        }
        Ok(Toolchains { chosen, hosts, sources, command })
    }

    pub fn run(&self, project: &Project) -> Result<()> {
        let mut failed = Vec::new();
        for toolchain in &self.chosen {
            eprintln!("\n=== Rust {}, with CUDA {}", toolchain.rust, toolchain.cuda);
            if let Err(error) = self.run_under(project, toolchain) {
                eprintln!("error: {error:#}");
                failed.push(toolchain.rust);
            }
        }
        for host in &self.hosts {
            eprintln!("\n=== {}", host.name());
            if let Err(error) = host.test(project, &self.sources) {
                eprintln!("error: {error:#}");
                failed.push(host.name());
            }
        }
        ensure!(failed.is_empty(), "failed for {}", failed.join(" and "));
        Ok(())
    }

    fn run_under(&self, project: &Project, toolchain: &Toolchain) -> Result<()> {
        let dir = toolchain.dir(project)?;
        let sysroot = sources::fetch(project, &self.sources, toolchain, &dir)?;
        let command = |program: &Path| toolchain.command(project, program, &sysroot, &dir);

        let cargo = sysroot.join("bin/cargo");
        let mut setup = command(&cargo)?;
        setup.args(["run", "--locked", "--package", "cargo-warpweft", "--", "setup", "--cuda"]);
        setup.arg(toolchain.cuda).env("WARPWEFT_CACHE_DIR", &dir).env_remove("CUDA_HOME");
        project::run(&mut setup)?;

        match self.command {
            [] => project::run(command(&env::current_exe()?)?.args(["test", "--toolchain"])),
            [program, arguments @ ..] => project::run(command(program.as_ref())?.args(arguments)),
        }
    }
}

impl<'a> Toolchain<'a> {
    /// The usual toolchain that `rust` abbreviates, or else that Rust with the usual CUDA.
    fn named(rust: &'a str) -> Self {
        let is_meant = |usual: &Toolchain| {
            usual.rust == rust
                || usual.rust.rsplit_once('.').is_some_and(|(short, _)| short == rust)
        };
        let other = Toolchain { rust, llvm: None, cuda: PINNED_VERSION, has_new_layout: false };
        USUAL.into_iter().find(is_meant).unwrap_or(other)
    }

    /// Makes the folder of the toolchain and of what it builds.
    fn dir(&self, project: &Project) -> Result<PathBuf> {
        let dir = project.target_dir.join("toolchains").join(self.rust);
        Ok(fs::create_dir_all(&dir).map(|()| dir)?)
    }

    /// `program`, in an environment where this toolchain takes the place of the one that runs the task.
    fn command(
        &self,
        project: &Project,
        program: &Path,
        sysroot: &Path,
        dir: &Path,
    ) -> Result<Command> {
        let (bin, path) = (sysroot.join("bin"), env::var_os("PATH").unwrap_or_default());
        let path: Vec<PathBuf> = iter::once(bin.clone()).chain(env::split_paths(&path)).collect();
        let mut command = project.command(program);
        command.env("PATH", env::join_paths(path).context("the target folder's path has a `:`")?);
        command.env("CARGO", bin.join("cargo")).env("CARGO_TARGET_DIR", dir.join("target"));
        command.env("CUDA_HOME", pinned_dir(dir));
        for name in ["RUSTC", "RUSTDOC", "RUSTUP_TOOLCHAIN", "LD_LIBRARY_PATH"] {
            command.env_remove(name);
        }
        if self.has_new_layout {
            command.env("RUSTC_BOOTSTRAP", "1").env("CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT", "true");
        }
        Ok(command)
    }
}

#[test]
fn a_release_is_a_usual_toolchain_or_any_that_rustup_has() {
    let parsed = Toolchains::parse(&["1.99", "--from", "conda,debian", "beta", "--", "ls", "-l"]);
    let Toolchains { chosen, sources, command, .. } = parsed.unwrap();
    assert_eq!((chosen[0], chosen[1].rust), (USUAL[1], "beta"));
    assert_eq!((&sources[..], command), (&[Source::Conda, Source::Debian][..], &["ls", "-l"][..]));
    assert_eq!(Toolchains::parse(&[]).unwrap().chosen, USUAL);
    let windows = Toolchains::parse(&["windows"]).unwrap();
    assert_eq!((windows.chosen, windows.hosts), (vec![], vec![Host::Windows]));
    for wrong in
        [&["--from", "ftp"][..], &["--from"], &["--all"], &["../x"], &["macos", "--", "ls"]]
    {
        assert!(Toolchains::parse(wrong).is_err(), "{wrong:?}");
    }
}
