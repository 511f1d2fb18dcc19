//! `cargo xtask python`: lints the Python code, and tests wheels in a fresh environment.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::project::{self, Project};

/// The workspace's Python modules.
const PACKAGES: [&str; 2] = ["test-ops", "ml-ops"];

/// The module that `new --python` is tried with.
const NEW_PROJECT: &str = "new-ops";

/// The workspace's dev profile, so that the new project shares the builds of its dependencies.
const PROFILE: [&str; 2] = [
    "--config=profile.dev.debug='line-tables-only'",
    "--config=profile.dev.package.'*'.debug=false",
];

pub fn run_alone(project: &Project, arguments: &[&str]) -> Result<()> {
    let cli =
        project.set_up(project.cargo().args(["build", "--locked", "--package=cargo-warpweft"]))?;
    run(project, &cli, arguments)
}

/// `arguments` are added to each build of a wheel.
pub fn run(project: &Project, cli: &Path, arguments: &[&str]) -> Result<()> {
    let dir = project.target_dir.join("python");
    let (environment, wheels) = (dir.join("environment"), dir.join("wheels"));
    project::remove(&dir)?;
    project::run(project.command("python3").args(["-m", "venv"]).arg(&environment))?;
    let python = |words: &[&str]| {
        let mut command = project.command(environment.join("bin/python"));
        command.arg("-m").args(words).env("PYTHONDONTWRITEBYTECODE", "1");
        command.env("RUFF_CACHE_DIR", dir.join("ruff")).env("MYPY_CACHE_DIR", dir.join("mypy"));
        command
    };
    let install = || python(&["pip", "install", "--quiet", "--no-compile"]);
    project::run(install().arg("--requirement=tests/python/requirements.txt"))?;
    project::run(&mut python(&["ruff", "format", "--check"]))?;
    project::run(&mut python(&["ruff", "check"]))?;

    let wheel = || {
        let mut command = project.command(cli);
        command.arg("wheel").args(arguments).arg("--out-dir").arg(&wheels);
        command.arg("--target-dir").arg(&project.target_dir).env_remove("WARPWEFT_DEVICE");
        command
    };
    for package in PACKAGES {
        project::run(wheel().args(["--locked", "--package", package]))?;
    }
    let outside = tempfile::tempdir()?;
    project::run(project.command(cli).current_dir(&outside).args([
        "new",
        "--python",
        NEW_PROJECT,
    ]))?;
    let new_project = outside.path().join(NEW_PROJECT);
    fs::copy(project.root.join("Cargo.lock"), new_project.join("Cargo.lock"))?;
    project::run(wheel().args(PROFILE).current_dir(new_project))?;

    let built =
        fs::read_dir(&wheels)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    project::run(install().arg("--no-index").args(built))?;
    project::run(&mut python(&["mypy"]))?;
    project::run(&mut python(&["pytest", "--quiet", "-p", "no:cacheprovider", "tests/python"]))
}
