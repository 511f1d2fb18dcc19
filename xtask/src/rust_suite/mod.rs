//! `cargo xtask rust-suite`: the tests of Rust's own `core` and `alloc`, as kernels.
//!
//! The tests are read from `rust-src`, and are built in the target folder against the runner in `tests/rust-suite`.

mod package;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use self::package::Program;
use crate::project::{self, Project};

pub fn run(project: &Project, arguments: &[&str]) -> Result<()> {
    let on_replay = arguments.contains(&"--replay");
    let names = Vec::from_iter(arguments.iter().filter(|&&word| word != "--replay"));
    let dir = project.target_dir.join("rust-suite");
    let mut programs = package::create(project, &dir)?;
    if let Some(name) = names.iter().find(|&&&name| programs.iter().all(|known| known.name != name))
    {
        let known = Vec::from_iter(programs.iter().map(|program| program.name.as_str()));
        bail!("`{name}` is neither --replay nor one of {}", known.join(", "));
    }
    programs.retain(|program| names.is_empty() || names.contains(&&program.name.as_str()));

    let build = ["build", "--release", "--package", "cargo-warpweft"];
    let cli = project.set_up(project.cargo().args(build))?;
    let (built, out) = (dir.join("programs"), dir.join("gpu"));
    for folder in [&built, &out] {
        project::remove(folder)?;
        fs::create_dir(folder)?;
    }
    let (builder, mut failed) = (Builder { project, cli: &cli, dir: &dir, on_replay }, Vec::new());
    for program in &programs {
        match builder.build(program) {
            Ok(path) => project::run(
                project.command("strip").arg("-o").arg(built.join(&program.name)).arg(path),
            )?,
            Err(error) => {
                eprintln!("error: {error:#}");
                failed.push(program.name.as_str());
            }
        }
    }

    let mut tar = project.command("tar");
    tar.args(["--use-compress-program", project::COMPRESSOR, "-cf"]);
    project::run(tar.arg(out.join("programs.tar.xz")).arg("-C").arg(&built).arg("."))?;
    fs::copy(project.root.join("xtask/rust-suite/run-suite"), out.join("run-suite"))?;
    eprintln!("wrote {}", out.display());
    if on_replay {
        project::run(project.command(out.join("run-suite")).env("WARPWEFT_DEVICE", "replay"))?;
    }
    ensure!(failed.is_empty(), "these did not build: {}", failed.join(", "));
    Ok(())
}

struct Builder<'a> {
    project: &'a Project,
    cli: &'a Path,
    dir: &'a Path,
    on_replay: bool,
}

impl Builder<'_> {
    /// Builds a program, and again without the tests that the compiler refuses. Prints why it refuses each.
    fn build(&self, program: &Program) -> Result<PathBuf> {
        let mut refused = BTreeSet::new();
        loop {
            program.write(&refused)?;
            let lines = self.compile(&program.name)?;
            if let Some(path) = lines.iter().rev().find_map(|line| line["executable"].as_str()) {
                return Ok(path.into());
            }
            let messages = lines.iter().map(|line| &line["message"]);
            let count = refused.len();
            for error in messages.clone().filter(|message| message["level"] == "error") {
                if let Some(test) = refused_test(error, &program.name)
                    && is_expected(error["message"].as_str().unwrap_or_default())
                    && refused.insert(test.to_owned())
                {
                    eprintln!("refused {test}: {}", error["message"].as_str().unwrap_or_default());
                }
            }
            let text: String =
                messages.filter_map(|message| message["rendered"].as_str()).collect();
            ensure!(refused.len() > count, "`{}` does not build:\n{text}", program.name);
        }
    }

    /// Cargo's messages from one build, whether or not that succeeds.
    fn compile(&self, name: &str) -> Result<Vec<Value>> {
        let mut command = self.project.command(self.cli);
        command.args(["test", "--no-run", "--message-format=json", "--test", name]);
        command.current_dir(self.dir).env("CARGO_TARGET_DIR", self.dir.join("target"));
        // Rust's tests use its unstable features.
        command.env("RUSTC_BOOTSTRAP", "1");
        command.env("WARPWEFT_DEVICE", if self.on_replay { "replay" } else { "cuda" });
        let output = command.stderr(Stdio::inherit()).output().context("cannot run the command")?;
        let lines = String::from_utf8(output.stdout)?;
        Ok(lines.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
    }
}

/// Whether a refusal is for something that the manual says a kernel cannot use. Any other fails the build.
fn is_expected(message: &str) -> bool {
    const CAUSES: [&str; 3] = ["`std::thread::", "`std::panicking::", "128-bit floats"];
    CAUSES.iter().any(|cause| message.contains(cause))
}

/// The test that an error is about, which is the first of the program's functions in its call chain.
fn refused_test<'a>(error: &'a Value, program: &str) -> Option<&'a str> {
    let notes = error["children"].as_array()?.iter().filter_map(|note| note["message"].as_str());
    notes.flat_map(|note| note.split('`')).find(|path| path.starts_with(&format!("{program}::")))
}

#[test]
fn an_error_is_about_the_first_test_in_its_chain() {
    let chain =
        "the call chain is\n  `suite::run`\n  `core_io::reads` at a.rs:1\n  `core_io::open`";
    let error = serde_json::json!({ "children": [{ "message": chain }] });
    assert_eq!(refused_test(&error, "core_io"), Some("core_io::reads"));
    assert_eq!(refused_test(&error, "core_i"), None);
}
