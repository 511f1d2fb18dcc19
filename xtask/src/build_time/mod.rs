//! `cargo xtask build-time`: what device code adds to a build, beside nvcc and plain cargo.

mod scratch;
mod usage;

use std::fs::File;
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
    builds.rebuild(&Edit {
        label: "the quick-start",
        selection: "--package quickstart",
        file: "quickstart/src/main.rs",
        original: "examples/quickstart/main.rs",
        expression: "f(input[i])",
    })?;
    builds.rebuild(&Edit {
        label: "the suite",
        selection: SUITE,
        file: "benchmarks/src/kernels/saxpy.rs",
        original: "benchmarks/src/kernels/saxpy.rs",
        expression: "a * x[i]",
    })?;
    builds.ten_times_the_kernels()?;
    ensure!(format_ratio < FORMAT_LIMIT, "`format!` takes {FORMAT_LIMIT} times as long, or more");
    Ok(())
}

/// A change to one kernel: a number is added to its index `i` in `expression`.
struct Edit {
    label: &'static str,
    /// Cargo's arguments for the program.
    selection: &'static str,
    file: &'static str,
    original: &'static str,
    expression: &'static str,
}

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

    fn rebuild(&self, edit: &Edit) -> Result<()> {
        let original = self.project.root.join(edit.original);
        let time = |program: &Path| {
            Usage::median(|run| {
                let changed = edit.expression.replace("[i]", &format!("[i + {}]", run + 1));
                self.scratch.edit(edit.file, &original, edit.expression, &changed)?;
                Usage::of(&mut self.command(program, &format!("build {}", edit.selection)))
            })
        };
        let ours = time(&self.cli)?.seconds;
        let plain = time(self.project.cargo().get_program().as_ref())?.seconds;
        println!(
            "| Dev rebuild of {} after editing a kernel | {ours:.2} s | {plain:.2} s in plain cargo | 1.5 times {:+.2} s |",
            edit.label,
            ours - 1.5 * plain
        );
        Ok(())
    }

    fn ten_times_the_kernels(&self) -> Result<()> {
        let counts = [FEW_KERNELS, 10 * FEW_KERNELS];
        let [few, many] = counts.map(|count| {
            self.scratch.set_kernel_count(count)?;
            self.device_compiler("--package many")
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
                File::options().append(true).open(&file)?.set_modified(SystemTime::now())?;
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

    /// `program` with these space-separated arguments, in the scratch workspace.
    fn command(&self, program: &Path, line: &str) -> Command {
        let mut command = self.project.command(program);
        command.args(line.split(' ')).current_dir(&self.scratch.dir);
        command.env("CARGO_TARGET_DIR", self.scratch.dir.join("target"));
        // The figures are for the default settings.
        for (name, _) in std::env::vars_os() {
            let settings = ["WARPWEFT_DEVICE", "CARGO_INCREMENTAL", "CARGO_PROFILE_"];
            if settings.iter().any(|start| name.to_string_lossy().starts_with(start)) {
                command.env_remove(name);
            }
        }
        command
    }
}
