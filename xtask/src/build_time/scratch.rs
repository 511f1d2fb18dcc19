//! A workspace of programs to edit and build: the benchmark, the quick-start, and generated kernels.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::project::{self, Project};

pub struct Scratch {
    pub dir: PathBuf,
}

impl Scratch {
    /// It has the project's own dependencies and profiles. Its target folder lasts between runs.
    pub fn create(project: &Project) -> Result<Self> {
        let scratch = Scratch { dir: project.target_dir.join("build-time") };
        let read = |file: &str| fs::read_to_string(project.root.join(file));
        let manifest = read("Cargo.toml")?;
        let (_, rest) =
            manifest.split_once("[workspace.package]").context("no [workspace.package]")?;
        let members =
            r#"members = ["benchmarks", "benchmarks/build-time", "quickstart", "many", "loading"]"#;
        let manifest =
            format!("[workspace]\nresolver = \"3\"\n{members}\n\n[workspace.package]{rest}");
        scratch.write("Cargo.toml", manifest)?;
        scratch.write("Cargo.lock", read("Cargo.lock")?)?;
        let crates = scratch.dir.join("crates");
        _ = fs::remove_file(&crates);
        std::os::unix::fs::symlink(project.root.join("crates"), crates)?;
        copy(&project.root.join("benchmarks"), &scratch.dir.join("benchmarks"))?;
        scratch.add_package("quickstart", "main.rs", &read("examples/quickstart/main.rs")?)?;
        scratch.set_kernel_count(0)?;
        scratch.add_package("loading", "lib.rs", "")?;
        Ok(scratch)
    }

    fn add_package(&self, name: &str, file: &str, source: &str) -> Result<()> {
        let manifest = format!(
            "[package]\nname = \"{name}\"\nedition.workspace = true\n\n\
             [dependencies]\nwarpweft.workspace = true\n"
        );
        self.write(&format!("{name}/Cargo.toml"), manifest)?;
        self.write(&format!("{name}/src/{file}"), source)
    }

    /// Fills the package `many` with kernels of a few kinds, no two of them the same. Its program launches each, since a
    /// build compiles only the kernels that are launched.
    pub fn set_kernel_count(&self, count: usize) -> Result<()> {
        const BODIES: [&str; 4] = [
            "*y = (x[i] * N as f32).exp() / x[i + N].sqrt();",
            "*y = (0..n).map(|k| x[i * n + k] * x[k * n + N]).sum();",
            "*y = std::array::from_fn::<_, 8, _>(|k| x[i + k * N]).into_iter().fold(0.0, f32::max);",
            "let tile = shared!([f32; 256]); tile[i % 256].set(x[i]); block::sync(); \
             *y = warp::shuffle_xor(tile[(i + N) % 256].get(), 1);",
        ];
        let kernel = |(number, body): (usize, &str)| {
            format!(
                "#[kernel]\npub fn kernel_{number}(n: usize, x: &[f32], y: Out<f32>) {{\n    \
                 const N: usize = {number};\n    for (i, y) in y {{ {body} }}\n}}\n"
            )
        };
        let kernels: String = (1..=count).zip(BODIES.into_iter().cycle()).map(kernel).collect();
        let launch = |number| {
            format!("    kernel_{number}(4, &x, &mut y).launch(&device, Grid::auto())?;\n")
        };
        let launches: String = (1..=count).map(launch).collect();
        let source = format!(
            "#![allow(unused)]\nuse warpweft::prelude::*;\n{kernels}\
             pub fn run() -> warpweft::Result<()> {{\n    let device = Device::best()?;\n    \
             let (x, mut y) = (device.zeroed::<f32>(4096)?, device.zeroed::<f32>(4)?);\n\
             {launches}    device.synchronize()\n}}\n"
        );
        self.write(
            "many/src/main.rs",
            "fn main() -> warpweft::Result<()> {\n    many::run()\n}\n",
        )?;
        self.add_package("many", "lib.rs", &source)
    }

    /// Empties the cache of compiled kernels.
    pub fn clear_cache(&self) -> Result<()> {
        project::remove(&self.dir.join("target/warpweft/kernel-cache"))
    }

    /// `program` with these space-separated arguments, in this workspace.
    pub fn command(&self, project: &Project, program: &Path, line: &str) -> Command {
        let mut command = project.command(program);
        command.args(line.split(' ')).current_dir(&self.dir);
        command.env("CARGO_TARGET_DIR", self.dir.join("target"));
        // The figures are for the default settings.
        for (name, _) in std::env::vars_os() {
            let settings = ["WARPWEFT_DEVICE", "CARGO_INCREMENTAL", "CARGO_PROFILE_"];
            if settings.iter().any(|start| name.to_string_lossy().starts_with(start)) {
                command.env_remove(name);
            }
        }
        command
    }

    pub fn write(&self, file: &str, text: impl AsRef<[u8]>) -> Result<()> {
        let file = self.dir.join(file);
        fs::create_dir_all(file.parent().unwrap_or(&self.dir))?;
        fs::write(&file, text).with_context(|| format!("cannot write `{}`", file.display()))
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    if from.is_file() {
        return Ok(fs::copy(from, to).map(drop)?);
    }
    fs::create_dir_all(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let name = entry?.file_name();
        copy(&from.join(&name), &to.join(&name))
    })
}
