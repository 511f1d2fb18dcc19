//! `cargo xtask install-check`: installs the last commit as a user would, and uses it.
//!
//! The user has a cargo home of their own and no CUDA toolkit. A folder of crates stands in for
//! crates.io: the dependencies, and what `cargo package` makes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::project::{self, Project};

const REGISTRY: &str = r#"
[source.crates-io]
replace-with = "folder"

[source.folder]
directory = "registry"
"#;

/// The toolchain that a build is switched to, and back from.
const OTHER_TOOLCHAIN: &str = "nightly";

pub fn run(project: &Project) -> Result<()> {
    let dir = tempfile::Builder::new().prefix("warpweft-install-").tempdir()?;
    let user = User { project, dir: dir.path().into() };
    let summary = user.check().with_context(|| format!("see `{}`", dir.path().display()));
    if summary.is_err() {
        _ = dir.keep();
    }
    eprintln!("\n{}", summary?);
    Ok(())
}

struct User<'a> {
    project: &'a Project,
    dir: PathBuf,
}

impl User<'_> {
    fn check(&self) -> Result<String> {
        let checkout = self.dir.join("checkout");
        let mut clone = self.project.command("git");
        project::run(clone.args(["clone", "--quiet", "."]).arg(&checkout))?;
        self.fill_registry(&checkout)?;

        let url = format!("file://{}", checkout.display());
        self.install(&["--git", &url])?;
        self.use_new_package("from-git", &format!("git = \"{url}\", rev = "))?;
        fs::remove_dir_all(&checkout)?;

        self.install(&[])?;
        self.use_new_package("from-crates", "warpweft = \"")?;
        let switch = self.switch_toolchain("from-crates")?;
        Ok(format!("     ok installed from git\n     ok installed from packaged crates\n{switch}"))
    }

    fn fill_registry(&self, checkout: &Path) -> Result<()> {
        let (registry, target) = (self.dir.join("registry"), self.dir.join("target"));
        let cargo = || {
            let mut cargo = self.project.cargo();
            cargo.current_dir(checkout).env("CARGO_TARGET_DIR", &target);
            cargo
        };
        let vendor =
            ["vendor", "--quiet", "--locked", "--versioned-dirs", "--respect-source-config"];
        project::run(cargo().args(vendor).arg(&registry))?;
        // Installing the command builds every package.
        let mut package = cargo();
        package.args(["package", "--no-verify", "--locked"]);
        for entry in fs::read_dir(checkout.join("crates"))? {
            package.arg("--package").arg(entry?.file_name());
        }
        project::run(&mut package)?;

        for entry in fs::read_dir(target.join("package"))? {
            let file = entry?.path();
            let Some(name) =
                file.file_name().and_then(|name| name.to_str()?.strip_suffix(".crate"))
            else {
                continue;
            };
            project::run(Command::new("tar").arg("-xf").arg(&file).current_dir(&registry))?;
            // Without `--zero`, an odd character in the path would put a backslash before the sum.
            let sum = project::stdout(Command::new("sha256sum").arg("--zero").arg(&file))?;
            let sums = serde_json::json!({ "files": {}, "package": sum.split(' ').next() });
            fs::write(registry.join(name).join(".cargo-checksum.json"), sums.to_string())?;
        }
        fs::create_dir(self.dir.join("home"))?;
        Ok(fs::write(self.dir.join("home/config.toml"), REGISTRY)?)
    }

    /// `cargo`, as the user's shell finds it, in one of their folders.
    fn cargo(&self, folder: &str, line: &str) -> Command {
        let mut command = self.project.command("cargo");
        command.args(line.split(' ')).current_dir(self.dir.join(folder));
        command.env("CARGO_HOME", self.dir.join("home"));
        command.env("CARGO_TARGET_DIR", self.dir.join("target"));
        command.env("WARPWEFT_CACHE_DIR", self.dir.join("cache")).env_remove("CUDA_HOME");
        // This device works only if the program has its device code.
        command.env("WARPWEFT_DEVICE", "replay").env_remove("CARGO");
        command
    }

    fn install(&self, source: &[&str]) -> Result<()> {
        project::run(self.cargo("", "install --locked --debug --force cargo-warpweft").args(source))
    }

    /// Makes a package, whose manifest must have `dependency`, and runs it and its test.
    fn use_new_package(&self, name: &str, dependency: &str) -> Result<()> {
        project::run(&mut self.cargo("", &format!("warpweft new {name}")))?;
        let manifest = fs::read_to_string(self.dir.join(name).join("Cargo.toml"))?;
        ensure!(manifest.contains(dependency), "there is no `{dependency}` in:\n{manifest}");
        expect(&mut self.cargo(name, "warpweft run"), "[12.0, 24.0, 36.0]")?;
        expect(&mut self.cargo(name, "warpweft test"), "1 passed")
    }

    /// Builds an edited package with another toolchain, and then with the first, in one folder.
    fn switch_toolchain(&self, name: &str) -> Result<String> {
        let list = Command::new("rustup").args(["toolchain", "list"]).output();
        let list = String::from_utf8(list.map(|output| output.stdout).unwrap_or_default())?;
        let mut names = list.split_whitespace();
        let Some(other) = names.find(|name| name.starts_with(OTHER_TOOLCHAIN)) else {
            return Ok(format!(
                "skipped a switch of toolchain: {OTHER_TOOLCHAIN} is not installed"
            ));
        };
        let main = self.dir.join(name).join("src/main.rs");
        fs::write(&main, fs::read_to_string(&main)?.replace("*y += a", "*y -= a"))?;
        expect(&mut self.cargo(name, &format!("+{other} warpweft run")), "[8.0, 16.0, 24.0]")?;
        expect(&mut self.cargo(name, "warpweft run"), "[8.0, 16.0, 24.0]")?;
        Ok(format!("     ok a switch to {other} and back"))
    }
}

fn expect(command: &mut Command, text: &str) -> Result<()> {
    let printed = project::stdout(command)?;
    ensure!(printed.contains(text), "{command:?} printed no `{text}`, but:\n{printed}");
    Ok(())
}
