//! `cargo xtask build-time`: what device code adds to a build, beside nvcc and plain cargo.

pub mod loading;
mod scratch;
mod usage;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use warpweft_nvidia::toolkit::Toolkit;

use self::scratch::Scratch;
use self::usage::Usage;
use crate::project::Project;

const ARCH: &str = "sm_90";
const SUITE: &str = "--package warpweft-benchmarks --bin warpweft-benchmarks --no-default-features";
const FEW_KERNELS: usize = 40;
/// How many times as long a kernel that formats may take to build as one that hashes.
const FORMAT_LIMIT: f64 = 3.0;

pub fn run(project: &Project) -> Result<()> {
    let build = ["build", "--release", "--package", "cargo-warpweft"];
    let cli = project.set_up(project.cargo().args(build))?;
    let builds = Builds { project, cli, scratch: Scratch::create(project)? };

    println!("| Measure, in CPU time | Warpweft | Baseline | Result |\n|---|--:|--:|--:|");
    let format_ratio = builds.format_beside_sha2()?;
    builds.suite_to_cubin()?;
    builds.cold_suite()?;
    for (label, edit) in [("the quick-start", &QUICKSTART), ("the suite", &SAXPY)] {
        let [ours, plain] = builds.rebuild(edit)?;
        println!(
            "| Dev rebuild of {label} after editing a kernel | {ours:.2} s | {plain:.2} s in plain cargo | 1.5 times {:+.2} s |",
            ours - 1.5 * plain
        );
    }
    builds.rebuild_among_many()?;
    builds.ten_times_the_kernels()?;
    ensure!(format_ratio < FORMAT_LIMIT, "`format!` takes {FORMAT_LIMIT} times as long, or more");
    Ok(())
}

/// A change to one kernel: a number is added to its index `i` in `expression`, and all lines of its file move.
struct Edit {
    /// Cargo's arguments for the program.
    selection: &'static str,
    file: &'static str,
    expression: &'static str,
}

const QUICKSTART: Edit = Edit {
    selection: "--package quickstart",
    file: "quickstart/src/main.rs",
    expression: "f(input[i])",
};
const SAXPY: Edit =
    Edit { selection: SUITE, file: "benchmarks/src/kernels/saxpy.rs", expression: "a * x[i]" };
const FIRST_OF_MANY: Edit =
    Edit { selection: "--package many", file: "many/src/lib.rs", expression: "(x[i] * N" };

struct Builds<'a> {
    project: &'a Project,
    cli: PathBuf,
    scratch: Scratch,
}

impl Builds<'_> {
    fn suite_to_cubin(&self) -> Result<()> {
        let compiler = self.device_compiler(SUITE)?.seconds;
        let ptxas = self.to_cubin("ptxas", "out/warpweft-benchmarks.ptx")?;
        let nvcc = self.to_cubin("nvcc", "-cubin benchmarks/more_twins.cu")?;
        println!(
            "| The suite, bitcode to cubin | {compiler:.2} s, and {ptxas:.2} s in ptxas | {nvcc:.2} s in nvcc | {:.2} times |",
            (compiler + ptxas) / nvcc
        );
        Ok(())
    }

    /// A release build of the suite's program with an empty cache, whose dependencies are built.
    fn cold_suite(&self) -> Result<()> {
        let file = self.scratch.dir.join(SAXPY.file);
        let time = |is_cold: bool| {
            Usage::median(|_| {
                is_cold.then(|| self.scratch.clear_cache()).transpose()?;
                touch(&file)?;
                Usage::of(&mut self.command(&self.cli, &format!("build --release {SUITE}")))
            })
        };
        let (cold, warm) = (time(true)?.elapsed, time(false)?.elapsed);
        println!(
            "| Release build of the suite with an empty cache, on the clock | {cold:.2} s | {warm:.2} s with a full one | {:+.2} s |",
            cold - warm
        );
        Ok(())
    }

    /// The seconds that a dev build takes after an edit, with Warpweft and with plain cargo.
    fn rebuild(&self, edit: &Edit) -> Result<[f64; 2]> {
        let time = |program: &Path| self.after_edits(edit, program, Usage::of);
        self.scratch.clear_cache()?;
        Ok([time(&self.cli)?, time(self.project.cargo().get_program().as_ref())?])
    }

    /// The median of the seconds that `measure` finds for a dev build, each after another edit.
    fn after_edits(
        &self,
        edit: &Edit,
        program: &Path,
        measure: impl Fn(&mut Command) -> Result<Usage>,
    ) -> Result<f64> {
        let original = fs::read_to_string(self.scratch.dir.join(edit.file))?;
        ensure!(original.contains(edit.expression), "`{}` has no `{}`", edit.file, edit.expression);
        let usage = Usage::median(|run| {
            let changed = edit.expression.replace("[i]", &format!("[i + {}]", run + 1));
            let text = "\n".repeat(run) + &original.replacen(edit.expression, &changed, 1);
            self.scratch.write(edit.file, text)?;
            measure(&mut self.command(program, &format!("build {}", edit.selection)))
        });
        self.scratch.write(edit.file, original)?;
        Ok(usage?.seconds)
    }

    fn rebuild_among_many(&self) -> Result<()> {
        let [few, many] = [10, 100].map(|count| {
            self.scratch.set_kernel_count(count)?;
            let [ours, plain] = self.rebuild(&FIRST_OF_MANY)?;
            self.scratch.clear_cache()?;
            let own =
                self.after_edits(&FIRST_OF_MANY, &self.cli, |build| device_stages(build, count))?;
            anyhow::Ok([ours - plain, own])
        });
        let labels = ["beyond plain cargo", "in the device compiler"];
        for (label, (few, many)) in labels.into_iter().zip(few?.into_iter().zip(many?)) {
            println!(
                "| The same among 100 kernels, {label} | {many:.2} s | {few:.2} s among 10 | {:.1} times |",
                many / few
            );
        }
        Ok(())
    }

    fn ten_times_the_kernels(&self) -> Result<()> {
        let counts = [FEW_KERNELS, 10 * FEW_KERNELS];
        let [few, many] = counts.map(|count| {
            self.scratch.set_kernel_count(count)?;
            self.device_compiler("--package many --lib")
        });
        let (few, many) = (few?, many?);
        let describe = |usage: Usage| format!("{:.2} s, {:.0} MB", usage.seconds, usage.megabytes);
        println!(
            "| {} kernels, bitcode to PTX | {} | {} for {FEW_KERNELS} | {:.1} times, {:.1} times |",
            counts[1],
            describe(many),
            describe(few),
            many.seconds / few.seconds,
            many.megabytes / few.megabytes
        );
        Ok(())
    }

    /// Returns how many times as long the kernel with `format!` takes.
    fn format_beside_sha2(&self) -> Result<f64> {
        let [format, sha2] = ["format", "sha2"].map(|name| {
            let file = self.scratch.dir.join(format!("benchmarks/build-time/{name}.rs"));
            let program = format!("--package warpweft-build-time --bin with-{name}");
            let line = format!("build --release --embed cubin --arch {ARCH} {program}");
            Usage::median(|_| {
                touch(&file)?;
                self.scratch.clear_cache()?;
                Usage::of(&mut self.command(&self.cli, &line))
            })
        });
        let (format, sha2) = (format?.seconds, sha2?.seconds);
        let ratio = format / sha2;
        println!(
            "| A kernel with `format!`, edit to cubin | {format:.2} s | {sha2:.2} s with sha2 | {ratio:.2} times |"
        );
        Ok(ratio)
    }

    /// The seconds that one of the toolkit's programs takes to make a cubin.
    fn to_cubin(&self, tool: &str, input: &str) -> Result<f64> {
        let toolkit = Toolkit::find()?.context("there is no CUDA toolkit")?;
        let tool = toolkit.program(tool).with_context(|| format!("the toolkit has no {tool}"))?;
        let line = format!("-O3 -arch={ARCH} -o out/timed.cubin {input}");
        Ok(Usage::median(|_| Usage::of(&mut self.command(&tool, &line)))?.seconds)
    }

    /// What an export of a program that is already built costs, beyond finding that it is.
    fn device_compiler(&self, selection: &str) -> Result<Usage> {
        let time = |subcommand: &str| {
            let line = format!("{subcommand} --release {selection}");
            Usage::median(|_| Usage::of(&mut self.command(&self.cli, &line)))
        };
        let nothing = time("build")?;
        let export = time(&format!("export --emit ptx --arch {ARCH} --out-dir out"))?;
        Ok(Usage { seconds: export.seconds - nothing.seconds, ..export })
    }

    fn command(&self, program: &Path, line: &str) -> Command {
        self.scratch.command(self.project, program, line)
    }
}

/// Runs a build of `count` kernels, and returns the sum of its device compiler's stages.
fn device_stages(build: &mut Command, count: usize) -> Result<Usage> {
    let printed = String::from_utf8(build.env("WARPWEFT_TIMINGS", "true").output()?.stderr)?;
    ensure!(
        printed.contains(&format!("of {count} units")),
        "the kernels were not compiled:\n{printed}"
    );
    let total = printed.lines().find_map(|line| line.strip_suffix(" ms  total"));
    let milliseconds: f64 = total.context("the build printed no total")?.trim().parse()?;
    Ok(Usage { seconds: milliseconds / 1e3, ..Usage::default() })
}

fn touch(file: &Path) -> Result<()> {
    Ok(File::options().append(true).open(file)?.set_modified(SystemTime::now())?)
}
