//! The workspace, and running cargo in it.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs, io, thread};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The packages whose tests launch kernels on whichever device is chosen.
const SUITES: [&str; 2] = ["warpweft-tests", "warpweft-conformance"];

/// Compresses an archive of programs. Each has the same runtime, which only a large dictionary finds again.
pub const COMPRESSOR: &str = "xz --lzma2=preset=3,dict=64MiB --threads=0";

/// The package whose tests need an optimised build.
pub const VARIANTS: &str = "warpweft-variant-tests";

pub struct Project {
    pub root: PathBuf,
    pub target_dir: PathBuf,
    packages: Vec<String>,
    /// Takes what is printed, for work in the background.
    log: Option<File>,
}

/// An executable that cargo built.
pub struct Executable {
    /// The name of its target.
    pub name: String,
    /// `bin`, `example`, `test`, `bench` or `lib`.
    pub kind: String,
    /// Whether it was built to be run by `cargo test` or `cargo bench`.
    pub is_test: bool,
    /// The name of its package's folder.
    pub folder: String,
    pub path: PathBuf,
}

impl Project {
    pub fn find() -> Result<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask has no parent")?;
        let mut project = Project {
            root: root.into(),
            target_dir: PathBuf::new(),
            packages: Vec::new(),
            log: None,
        };
        let json = stdout(project.cargo().args(["metadata", "--format-version=1", "--no-deps"]))?;
        let metadata: Value = serde_json::from_str(&json)?;
        project.target_dir = text(&metadata["target_directory"]).into();
        let packages = metadata["packages"].as_array().into_iter().flatten();
        project.packages = packages.map(|package| text(&package["name"])).collect();
        Ok(project)
    }

    /// `program` in the workspace's root, without what `cargo run` told this process about itself.
    /// Build scripts watch some of that, and would run again.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
                command.env_remove(name);
            }
        }
        if let Some(log) = &self.log {
            let copy = || log.try_clone().map_or_else(|_| Stdio::inherit(), Stdio::from);
            command.stdout(copy()).stderr(copy()).env("CARGO_TARGET_DIR", &self.target_dir);
        }
        command.current_dir(&self.root);
        command
    }

    /// Prints a line where the commands print.
    pub fn say(&self, line: &str) {
        if self.log.as_ref().is_none_or(|mut log| writeln!(log, "{line}").is_err()) {
            eprintln!("{line}");
        }
    }

    /// Does two pieces of work at once. The second builds in `target/background/`, so that neither
    /// waits for the other's cargo, and what it prints follows the first's.
    ///
    /// The second also has a lower priority. So a first that can use only one core always has one, and does not go
    /// on alone at the end.
    pub fn join<T: Send>(
        &self,
        first: impl FnOnce(&Project) -> T,
        second: impl FnOnce(&Project) -> T + Send,
    ) -> Result<[T; 2]> {
        let target_dir = self.target_dir.join("background");
        fs::create_dir_all(&target_dir)?;
        let log = target_dir.join("log");
        let (root, packages) = (self.root.clone(), self.packages.clone());
        let background = Project { root, target_dir, packages, log: Some(File::create(&log)?) };
        let (first, second) = thread::scope(|scope| {
            let second = scope.spawn(|| {
                // SAFETY: it takes a number and touches no memory. On Linux it affects only this thread, and what
                // that starts.
                unsafe { libc::nice(5) };
                second(&background)
            });
            (first(self), second.join())
        });
        io::copy(&mut File::open(log)?, &mut io::stderr())?;
        Ok([first, second.ok().context("the work in the background panicked")?])
    }

    pub fn cargo(&self) -> Command {
        self.command(env::var_os("CARGO").unwrap_or("cargo".into()))
    }

    /// The arguments that select the test suites.
    pub fn suites(&self) -> Vec<&'static str> {
        let present =
            SUITES.into_iter().filter(|name| self.packages.iter().any(|package| package == name));
        present.flat_map(|name| ["--package", name]).collect()
    }

    /// Installs the toolkit, unless `CUDA_HOME` names one, with the command that `build` makes.
    /// Returns that command.
    pub fn set_up(&self, build: &mut Command) -> Result<PathBuf> {
        let is_cli = |program: &Executable| program.name == "cargo-warpweft" && !program.is_test;
        let cli =
            executables(build)?.into_iter().find(is_cli).context("no command was built")?.path;
        if env::var_os("CUDA_HOME").is_none_or(|home| home.is_empty()) {
            run(self.command(&cli).arg("setup"))?;
        }
        Ok(cli)
    }
}

/// Removes a folder, if it is there.
pub fn remove(dir: &Path) -> Result<()> {
    if dir.exists() {
        fs::remove_dir_all(dir).with_context(|| format!("cannot remove `{}`", dir.display()))?;
    }
    Ok(())
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn describe(command: &Command) -> String {
    let name = Path::new(command.get_program()).file_name();
    let words: Vec<_> =
        name.into_iter().chain(command.get_args()).map(|word| word.to_string_lossy()).collect();
    words.join(" ")
}

pub fn run(command: &mut Command) -> Result<()> {
    finish(command).map(drop)
}

/// Runs a command, and returns what it printed.
pub fn stdout(command: &mut Command) -> Result<String> {
    finish(command.stdout(Stdio::piped()))
}

fn finish(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).spawn().and_then(Child::wait_with_output);
    let output = output.with_context(|| format!("cannot run `{}`", describe(command)))?;
    ensure!(output.status.success(), "`{}` failed ({})", describe(command), output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// Runs a cargo command that builds, and returns the executables that it made.
pub fn executables(command: &mut Command) -> Result<Vec<Executable>> {
    let lines = stdout(command.arg("--message-format=json-render-diagnostics"))?;
    let executable = |message: Value| {
        let folder = Path::new(message["manifest_path"].as_str()?).parent()?.file_name()?;
        Some(Executable {
            path: message["executable"].as_str()?.into(),
            name: text(&message["target"]["name"]),
            kind: text(&message["target"]["kind"][0]),
            is_test: message["profile"]["test"] == true,
            folder: folder.to_string_lossy().into(),
        })
    };
    Ok(lines.lines().filter_map(|line| executable(serde_json::from_str(line).ok()?)).collect())
}
