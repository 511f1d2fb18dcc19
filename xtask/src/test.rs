//! `cargo xtask test`: every check that needs no GPU.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::fuzz::Mode;
use crate::project::{self, Project, VARIANTS};
use crate::toolchains::hosts::Host;
use crate::{cxx, ptx, python, twins};

const EVERYTHING: [&str; 3] = ["--workspace", "--all-features", "--locked"];

const COMPILER: &str = "warpweft-compiler";

/// For the tests that link a compiler of their own, and use it too little to repay optimising it.
const UNOPTIMISED_COMPILER: &str = "--config=profile.dev.package.warpweft-compiler.opt-level=0";

/// The workspace, and the packages that are outside it because of their dependencies.
const MANIFESTS: [&str; 4] = [
    "Cargo.toml",
    "benchmarks/carry-chains/Cargo.toml",
    "tests/crates/Cargo.toml",
    "fuzz/Cargo.toml",
];

/// The bundle compiles every algorithm. That takes minutes, so here these stand for them.
const WITH_CLOSURES: [&str; 2] = ["is_inlined_into_cub", "a_panic_in_a_closure"];

/// The integration tests that start no compiler.
const QUICK: [&str; 6] = ["layers", "kernels", "iterators", "runtime", "hardware", "conformance"];

/// The packages that drive cargo, LLVM and the toolkit.
const TOOLS: [&str; 3] = ["cargo-warpweft", "warpweft-build", COMPILER];

/// The command's tests of cargo's folders and settings, of both routes, and of each architecture.
const COMMANDS: [&str; 4] = ["toolchains::", "builder::", "host_settings::", "targets::"];

pub fn run(project: &Project) -> Result<()> {
    let mut steps = lint(project);
    // The build for the tests also makes the command, which saves building it with other features.
    let cli =
        steps.run("build and set up", || project.set_up(workspace_tests(project).arg("--no-run")));
    if let Some(cli) = cli {
        steps.run("clang", || cxx::install_clang(project, &cli));
        // The tests of the command take turns, which would leave a second core idle.
        let both = project
            .join(|project| on_the_cpu(project, &cli), |project| as_device_code(project, &cli))?;
        steps.outcomes.extend(both.into_iter().flatten());
    }
    steps.finish()
}

/// `cargo xtask test --quick`. It selects the same packages as the full run, so the two share their builds.
pub fn run_quick(project: &Project) -> Result<()> {
    let mut steps = lint(project);
    steps.run("unit tests, and kernels on the CPU", || {
        let targets = QUICK.map(|name| format!("--test={name}"));
        project::run(workspace_tests(project).args(["--lib", "--bins"]).args(targets))
    });
    test_compiler(&mut steps);
    steps.finish()
}

/// `cargo xtask test --toolchain`. It leaves out the lints, which change with each release, and what needs
/// nvcc or clang.
pub fn run_for_toolchain(project: &Project) -> Result<()> {
    let mut steps = Steps::new(project);
    steps.run("rustc's warnings", || {
        let mut check = project.cargo();
        check.args(["check", "--all-targets", "--message-format=json"]).args(EVERYTHING);
        let lines = project::stdout(&mut check)?;
        let messages = lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let warnings: String = messages
            .filter_map(|line| Some(line["message"]["rendered"].as_str()?.to_owned()))
            .collect();
        ensure!(warnings.is_empty(), "there are warnings:\n{warnings}");
        Ok(())
    });
    let test = || {
        let mut test = project.cargo();
        test.args(["test", "--locked", "--no-fail-fast"]).env("WARPWEFT_DEVICE", "cpu");
        test.args(TOOLS.map(|package| format!("--package={package}")));
        test
    };
    if let Some(cli) = steps.run("build and set up", || project.set_up(test().arg("--no-run"))) {
        steps.run("unit tests", || project::run(test().arg("--lib")));
        steps.run("the command", || project::run(test().args(["--test=cli", "--"]).args(COMMANDS)));
        on_replay(&mut steps, &cli);
    }
    steps.finish()
}

fn lint(project: &Project) -> Steps<'_> {
    let mut steps = Steps::new(project);
    steps.run("rustfmt", || {
        install_component(project, "fmt", "rustfmt")?;
        MANIFESTS.into_iter().try_for_each(|manifest| {
            project::run(project.cargo().args([
                "fmt",
                "--all",
                "--check",
                "--manifest-path",
                manifest,
            ]))
        })
    });
    steps.run("clippy", || {
        install_component(project, "clippy", "clippy")?;
        let options = ["--all-targets", "--keep-going", "--", "-Dwarnings"];
        project::run(project.cargo().arg("clippy").args(EVERYTHING).args(options))
    });
    steps
}

/// `cargo test` on the CPU, for every package but the compiler.
fn workspace_tests(project: &Project) -> Command {
    let mut test = project.cargo();
    test.args(["test", "--no-fail-fast", "--exclude", COMPILER]).args(EVERYTHING);
    test.env("WARPWEFT_DEVICE", "cpu");
    test
}

fn test_compiler(steps: &mut Steps) {
    let mut test = steps.project.cargo();
    test.args(["test", "--locked", "--package", COMPILER, "--tests", UNOPTIMISED_COMPILER]);
    steps.run("the compiler's unit tests", || project::run(&mut test));
}

fn on_the_cpu(project: &Project, cli: &Path) -> Vec<Outcome> {
    let mut steps = Steps::new(project);
    steps.run("tests on the CPU", || project::run(&mut workspace_tests(project)));
    test_compiler(&mut steps);
    // Selecting only the compiler would give its dependencies other features, and build them again.
    steps.run("the compiler's documentation tests", || {
        project::run(
            project.cargo().args(["test", "--doc"]).args(EVERYTHING).args(["--", COMPILER]),
        )
    });
    // Together with this machine, these two have every system's code and every processor's.
    steps.run("the library for Windows and macOS", || {
        [Host::Windows, Host::MacOs].into_iter().try_for_each(|host| host.check(project))
    });
    steps.run("ruff, mypy and the wheels", || python::run(project, cli, &[]));
    steps.outcomes
}

fn on_replay(steps: &mut Steps, cli: &Path) {
    let project = steps.project;
    // Every step selects the suites, so that the dependencies get the same features and are built once.
    let replay = || {
        let mut command = project.command(cli);
        command.arg("test").args(project.suites()).env("WARPWEFT_DEVICE", "replay");
        command
    };
    steps.run("tests on the replay device", || project::run(replay().arg("--no-fail-fast")));
    steps.run("optimised kernels on the replay device", || {
        project::run(replay().args(as_in_release("warpweft-tests")).args(["--test", "kernels"]))
    });
    steps.run("generated kernels on the replay device", || {
        let mut command = replay();
        for package in [Mode::Kernels, Mode::Expressions].map(Mode::package) {
            command.args(["--package", package]).args(as_in_release(package));
        }
        command.args([
            "--test",
            "fuzz",
            "--test",
            "expressions",
            "--specialise=on",
            "--",
            "--include-ignored",
        ]);
        // The flag decides the build, and the variable what the program does with it.
        ["off", "eager"]
            .into_iter()
            .try_for_each(|mode| project::run(command.env("WARPWEFT_SPECIALISE", mode)))
    });
    steps.run("variants on the replay device", || {
        let variants = || {
            let mut command = replay();
            command
                .args(["--package", VARIANTS, "--test", "variants"])
                .args(as_in_release(VARIANTS));
            command
        };
        project::run(variants().args(["--", "--include-ignored"]))?;
        ptx::assemble(project, &project::executables(variants().arg("--no-run"))?)
    });
    steps.run("ptxas", || ptx::assemble(project, &project::executables(replay().arg("--no-run"))?));
}

fn as_device_code(project: &Project, cli: &Path) -> Vec<Outcome> {
    let mut steps = Steps::new(project);
    on_replay(&mut steps, cli);
    steps.run("Rust closures compiled into CUB", || {
        let (cache, mut tests) = (cxx::Cache::new(project)?, project.command(cli));
        tests
            .args(cxx::DEVICE_TESTS)
            .args(["--no-run", "--locked", UNOPTIMISED_COMPILER])
            .env("WARPWEFT_DEVICE", "cpu");
        project::executables(&mut tests)?.iter().try_for_each(|test| {
            cache.warm(
                project.command(&test.path).arg("--include-ignored").args(WITH_CLOSURES),
                "sm_90",
            )
        })
    });
    steps.run("benchmark kernels beside their twins", || twins::compare(project, cli));
    steps.outcomes
}

/// Compiles a package, but not its dependencies, as a release build does. Without overflow checks, and
/// after rustc's own inlining, loops reach the device optimiser in other shapes.
fn as_in_release(package: &str) -> [String; 4] {
    ["opt-level=2", "overflow-checks=false", "debug-assertions=false", "incremental=false"]
        .map(|setting| format!("--config=profile.dev.package.{package}.{setting}"))
}

fn install_component(project: &Project, subcommand: &str, component: &str) -> Result<()> {
    if project.cargo().args([subcommand, "--version"]).output()?.status.success() {
        return Ok(());
    }
    project::run(project.command("rustup").args(["component", "add", component]))
}

/// Runs each step even after a failure, and sums them up.
struct Steps<'a> {
    project: &'a Project,
    start: Instant,
    outcomes: Vec<Outcome>,
}

struct Outcome {
    name: &'static str,
    is_ok: bool,
    time: Duration,
}

impl<'a> Steps<'a> {
    fn new(project: &'a Project) -> Self {
        Steps { project, start: Instant::now(), outcomes: Vec::new() }
    }

    fn run<T>(&mut self, name: &'static str, step: impl FnOnce() -> Result<T>) -> Option<T> {
        self.project.say(&format!("\n=== {name}"));
        let start = Instant::now();
        let result = step();
        if let Err(error) = &result {
            self.project.say(&format!("error: {error:#}"));
        }
        self.outcomes.push(Outcome { name, is_ok: result.is_ok(), time: start.elapsed() });
        result.ok()
    }

    fn finish(self) -> Result<()> {
        eprintln!();
        for Outcome { name, is_ok, time } in &self.outcomes {
            let verdict = if *is_ok { "ok" } else { "FAILED" };
            eprintln!("{verdict:>6} {:4} s  {name}", time.as_secs());
        }
        eprintln!("{:11} s  from start to end", self.start.elapsed().as_secs());
        let failed =
            Vec::from_iter(self.outcomes.iter().filter(|step| !step.is_ok).map(|step| step.name));
        ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
        Ok(())
    }
}
