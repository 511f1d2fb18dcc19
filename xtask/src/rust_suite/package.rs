//! Makes a package of the tests in `rust-src`, with a program for each of their top-level modules.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::project::{self, Project};
use crate::toolchains::sources::conda;

const LIBRARIES: [&str; 2] = ["core", "alloc"];

/// The module of helpers that the other modules use.
const HELPERS: &str = "testing";

/// These leave out the benchmarks, empty the environment, and correct the one test that expects its crate's name.
const EDITS: [(&str, &str); 3] = [
    ("#[bench]", "#[cfg(false)]"),
    (" env::var(", " warpweft_rust_suite::no_variable("),
    ("dyn coretests::any", "dyn core_any::any"),
];

const MANIFEST: &str = r#"
[package]
name = "rust-suite"
edition = "2024"
autotests = false

[package.metadata.warpweft]
panic-messages = "brief"

[workspace]

[profile.dev]
debug = false
debug-assertions = false
overflow-checks = false
incremental = false

[dependencies]
rand = { version = "0.9", default-features = false, features = ["alloc"] }
rand_xorshift = { version = "0.4", default-features = false }
"#;

/// Rust's tests take smaller inputs under `cfg(miri)`, and so suit one thread of a GPU.
const BUILD_SCRIPT: &str =
    r#"fn main() { println!("cargo::rustc-cfg=miri\ncargo::rerun-if-changed=build.rs") }"#;

/// The tests of one top-level module.
pub struct Program {
    /// Its library and its module, as in `core_iter`.
    pub name: String,
    root: PathBuf,
    source: String,
}

impl Program {
    /// Writes the crate's root. The tests of these paths do not become kernels.
    pub fn write(&self, refused: &BTreeSet<String>) -> Result<()> {
        let refused = Vec::from_iter(refused);
        write(&self.root, &format!("{}\nconst REFUSED: &[&str] = &{refused:?};\n", self.source))
    }
}

/// Writes the package to `dir`, all but its programs' roots.
pub fn create(project: &Project, dir: &Path) -> Result<Vec<Program>> {
    let (library, mut programs) = (library(project, dir)?, Vec::new());
    for name in LIBRARIES {
        copy(&library.join(format!("{name}tests")), &dir.join(name))?;
        let tests = dir.join(name).join("tests");
        let root = fs::read_to_string(tests.join("lib.rs"))?;
        for module in root.lines().filter_map(declared_module).filter(|&module| module != HELPERS) {
            let name = format!("{name}_{module}");
            let (root, source) = (tests.join(format!("{name}.main.rs")), only(&root, module));
            programs.push(Program { name, root, source });
        }
    }
    let target = |Program { name, root, .. }: &Program| {
        let path = root.strip_prefix(dir).unwrap_or(root);
        format!("\n[[test]]\nname = {name:?}\npath = {path:?}\n")
    };
    let targets: String = programs.iter().map(target).collect();
    let harness =
        format!("warpweft-rust-suite.path = {:?}\n", project.root.join("tests/rust-suite"));
    write(&dir.join("Cargo.toml"), &format!("{MANIFEST}{harness}{targets}"))?;
    write(&dir.join("build.rs"), BUILD_SCRIPT)?;
    if !dir.join("Cargo.lock").exists() {
        fs::copy(project.root.join("Cargo.lock"), dir.join("Cargo.lock"))?;
    }
    Ok(programs)
}

/// The `library` folder of the toolchain's `rust-src`, or else of conda-forge's for the same release.
fn library(project: &Project, dir: &Path) -> Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let rustc = |argument| project::stdout(project.command("rustc").arg(argument));
    let (sysroot, fetched) =
        (PathBuf::from(rustc("--print=sysroot")?.trim()), dir.join("rust-src"));
    if sysroot.join(LIBRARY).exists() {
        return Ok(sysroot.join(LIBRARY));
    }
    if !fetched.join(LIBRARY).exists() {
        let version = rustc("--version")?;
        let release = version.split(' ').nth(1).context("rustc does not say its release")?;
        conda(project, &fetched, &["--no-deps", &format!("rust-src={release}")]).context(
            "cannot fetch Rust's source; install it with `rustup component add rust-src`",
        )?;
    }
    Ok(fetched.join(LIBRARY))
}

fn declared_module(line: &str) -> Option<&str> {
    line.strip_prefix("mod ")?.strip_suffix(';')
}

/// A crate's root with only one of its modules, in which `#[test]` makes a kernel. Its own tests are left out.
fn only(root: &str, module: &str) -> String {
    let mut source = String::from(
        "#![feature(custom_test_frameworks)]\n#![test_runner(warpweft_rust_suite::main)]\n#![allow(warnings)]\n",
    );
    for line in root.lines() {
        match declared_module(line) {
            Some(other) if other != module && other != HELPERS => {}
            _ => source.extend([if line == "#[test]" { "" } else { line }, "\n"]),
        }
    }
    source + "#[macro_use(test)]\nextern crate warpweft_rust_suite;\n"
}

/// Copies a folder's Rust files, with the [`EDITS`].
fn copy(from: &Path, to: &Path) -> Result<()> {
    if from.is_dir() {
        return fs::read_dir(from)?.try_for_each(|entry| {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(&name))
        });
    }
    if from.extension().is_none_or(|ending| ending != "rs") {
        return Ok(());
    }
    let edit = |text: String, (old, new): &(&str, &str)| text.replace(old, new);
    write(to, &EDITS.iter().fold(fs::read_to_string(from)?, edit))
}

/// Leaves a file that has this text as it is, so that cargo does not build it again.
fn write(file: &Path, text: &str) -> Result<()> {
    if fs::read(file).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    fs::create_dir_all(file.parent().context("a file has no folder")?)?;
    fs::write(file, text).with_context(|| format!("cannot write `{}`", file.display()))
}

#[test]
fn a_root_keeps_one_module_and_the_helpers() {
    let source = only("#![feature(x)]\nmod a;\nmod b;\nmod testing;\n#[test]\nfn t() {}\n", "b");
    assert!(source.contains("#![feature(x)]\nmod b;\nmod testing;\n\nfn t() {}\n"), "{source}");
}
