//! `cargo xtask fuzz`: generated kernels in bulk, for a GPU machine or on the replay device.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::cxx;
use crate::project::{self, Project};

/// What a seed generates.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// A kernel with data structures, loops, calls and barriers.
    Kernels,
    /// A kernel of many short expressions.
    Expressions,
}

impl Mode {
    pub fn package(self) -> &'static str {
        match self {
            Mode::Kernels => "warpweft-fuzz",
            Mode::Expressions => "warpweft-fuzz-expressions",
        }
    }

    /// The number of kernels in one program.
    fn batch(self) -> u64 {
        match self {
            Mode::Kernels => 250,
            Mode::Expressions => 100,
        }
    }
}

/// Batches take turns at these, since each gives the device compiler the source in another shape.
const SETTINGS: [&[&str]; 3] =
    [&["opt-level=1"], &["opt-level=3"], &["opt-level=0", "overflow-checks=true"]];

/// Batches of expressions take turns at these too, since LLVM has more instructions for the second.
const ARCHS: [&str; 2] = ["sm_75", "sm_90"];

/// What the command line asks for.
pub struct Fuzz {
    mode: Mode,
    batches: Vec<Range<u64>>,
    on_replay: bool,
    /// Whether to check exported LLVM IR and LTO-IR too, as other compilers compile them.
    with_exports: bool,
}

impl Fuzz {
    pub fn parse(arguments: &[&str]) -> Result<Fuzz> {
        let (seeds, flags) = arguments.split_last().context("give a range, such as 0..1000")?;
        let (mut mode, mut on_replay, mut with_exports) = (Mode::Kernels, false, false);
        for &flag in flags {
            match flag {
                "--expressions" => mode = Mode::Expressions,
                "--replay" => on_replay = true,
                "--exports" => with_exports = true,
                _ => bail!("`{flag}` is not --expressions, --replay or --exports"),
            }
        }
        ensure!(
            !with_exports || mode == Mode::Expressions && !on_replay,
            "--exports needs --expressions, and a GPU"
        );
        Ok(Fuzz { mode, batches: batches(seeds, mode.batch())?, on_replay, with_exports })
    }

    pub fn run(&self, project: &Project) -> Result<()> {
        let cli = project.set_up(project.cargo().args([
            "build",
            "--release",
            "--package",
            "cargo-warpweft",
        ]))?;
        if self.with_exports {
            cxx::install_clang(project, &cli)?;
        }
        let batch = |seeds: &Range<u64>| Batch {
            project,
            cli: &cli,
            mode: self.mode,
            seeds: seeds.clone(),
        };
        let batches = self.batches.iter().map(batch);
        if self.on_replay {
            let failed = batches.filter(|batch| batch.replay().is_err()).map(|batch| batch.seeds);
            let failed = Vec::from_iter(failed);
            ensure!(failed.is_empty(), "there are failures among the seeds {failed:?}");
            return Ok(());
        }

        let dir = project.target_dir.join("fuzz");
        project::remove(&dir)?;
        fs::create_dir_all(&dir)?;
        fs::copy(project.root.join("xtask/fuzz/run-fuzz"), dir.join("run-fuzz"))?;
        for batch in batches {
            batch.pack(&dir, self.with_exports)?;
        }
        eprintln!("wrote {}", dir.display());
        Ok(())
    }
}

/// Splits `FIRST..END` at the multiples of `size`, so that a seed's settings are always the same.
fn batches(seeds: &str, size: u64) -> Result<Vec<Range<u64>>> {
    let ends = seeds.split_once("..").and_then(|(a, b)| Some((a.parse().ok()?, b.parse().ok()?)));
    let ends: Option<(u32, u32)> = ends.filter(|(first, end)| first < end);
    let (first, end) = ends.with_context(|| format!("`{seeds}` is no range, such as 0..1000"))?;
    let (first, end) = (u64::from(first), u64::from(end));
    let batch = |index: u64| (index * size).max(first)..((index + 1) * size).min(end);
    Ok((first / size..end.div_ceil(size)).map(batch).collect())
}

/// The seeds of one program.
struct Batch<'a> {
    project: &'a Project,
    cli: &'a Path,
    mode: Mode,
    seeds: Range<u64>,
}

impl Batch<'_> {
    fn replay(&self) -> Result<()> {
        let mut tests = self.command("test");
        tests.args(["--", "--include-ignored", "--quiet"]).env("WARPWEFT_DEVICE", "replay");
        ["off", "eager"]
            .into_iter()
            .try_for_each(|mode| project::run(tests.env("WARPWEFT_SPECIALISE", mode)))
    }

    /// Writes an archive to `dir`, with the kernels on both routes.
    fn pack(&self, dir: &Path, with_exports: bool) -> Result<()> {
        let folder = dir.join(format!("{}-{}", self.seeds.start, self.seeds.end));
        fs::create_dir(&folder)?;
        self.add_program(&folder, "llvm")?;
        match self.mode {
            Mode::Kernels => self.add_program(&folder, "nvvm-lto")?,
            // One program can load these, and so needs only one copy of the host's code.
            Mode::Expressions => self.add_exports(&folder, with_exports)?,
        }
        let mut tar = self.project.command("tar");
        tar.args(["--use-compress-program", "xz -3", "-cf"]).arg(folder.with_extension("tar.xz"));
        project::run(tar.arg("-C").arg(&folder).arg("."))?;
        project::remove(&folder)
    }

    fn add_program(&self, folder: &Path, route: &str) -> Result<()> {
        let mut tests = self.command("test");
        tests.args(["--no-run", "--embed=ptx", "--route", route]);
        project::executables(&mut tests)?.into_iter().try_for_each(|test| {
            let copy = folder.join(format!("program-{route}"));
            project::run(self.project.command("strip").arg("-o").arg(copy).arg(test.path))
        })
    }

    fn add_exports(&self, folder: &Path, with_ir: bool) -> Result<()> {
        let (mut export, out) =
            (self.command("export"), self.project.target_dir.join("fuzz-export"));
        export.args(["--route=nvvm-lto", "--emit", if with_ir { "ptx,ltoir,ll" } else { "ptx" }]);
        project::run(export.arg("--out-dir").arg(&out))?;
        let file = |kind| -> PathBuf {
            out.join(self.mode.package().replace('-', "_")).with_extension(kind)
        };
        fs::copy(file("ptx"), folder.join("nvvm-lto.ptx"))?;
        if with_ir {
            fs::copy(file("ltoir"), folder.join("exported.ltoir"))?;
            let mut clang = self.project.command("clang-22");
            clang.args(["--target=nvptx64-nvidia-cuda", "-O3", "-S", "-Wno-override-module"]);
            clang.args(["-Xclang", "-target-feature", "-Xclang", "+ptx88"]);
            clang.arg(format!("-march={}", self.arch())).arg(file("ll"));
            project::run(clang.arg("-o").arg(folder.join("clang.ptx")))?;
        }
        Ok(())
    }

    fn turn(&self) -> usize {
        (self.seeds.start / self.mode.batch()) as usize
    }

    fn arch(&self) -> &'static str {
        ARCHS[self.turn() % ARCHS.len()]
    }

    fn command(&self, subcommand: &str) -> Command {
        let (mut command, package) = (self.project.command(self.cli), self.mode.package());
        command.args([subcommand, "--release", "--specialise=on", "--package", package]);
        for setting in SETTINGS[self.turn() % SETTINGS.len()] {
            command.arg(format!("--config=profile.release.package.{package}.{setting}"));
        }
        if self.mode == Mode::Expressions {
            command.args(["--arch", self.arch()]);
        }
        command.env("WARPWEFT_FUZZ", format!("{:?}", self.seeds)).env_remove("WARPWEFT_DEVICE");
        command
    }
}

#[test]
fn seeds_split_at_whole_batches_and_bad_ranges_are_refused() {
    assert_eq!(batches("200..520", 250).unwrap(), [200..250, 250..500, 500..520]);
    assert!(["7", "5..5", "a..9", "-1..3"].into_iter().all(|text| batches(text, 250).is_err()));
}
