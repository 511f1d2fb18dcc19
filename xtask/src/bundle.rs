//! `cargo xtask bundle`: the tests and benchmarks, ready for a GPU machine that has no Rust.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use warpweft_nvidia::toolkit::Toolkit;

use crate::cxx;
use crate::project::{self, COMPRESSOR, Project, VARIANTS, remove};

const LIMIT: u64 = 56_000_000;

/// Code that is linked late has no PTX to fall back on, so it needs a cubin for each family of GPUs.
const LINKED_FOR: &str = "sm_75,sm_80,sm_90,sm_100,sm_110,sm_120";

pub fn run(project: &Project) -> Result<()> {
    let cli = project.set_up(project.cargo().args(["build", "--package", "cargo-warpweft"]))?;
    let warpweft = |subcommand: &str| {
        let mut command = project.command(&cli);
        command.arg(subcommand).env_remove("WARPWEFT_DEVICE");
        command
    };
    let bundle = Bundle::create(project)?;

    for profile in ["dev", "release"] {
        let mut tests = warpweft("test");
        tests.args(["--no-run", "--profile", profile]).args(project.suites());
        if profile == "release" {
            tests.args(["--package", VARIANTS]);
        }
        for test in project::executables(&mut tests)?.iter().filter(|program| program.is_test) {
            bundle.add_program(
                &test.path,
                &format!("tests/{profile}/{}-{}", test.folder, test.name),
            )?;
        }
    }
    let mut programs = warpweft("build");
    programs.args(["--release", "--bins", "--examples"]);
    for package in ["warpweft-quickstart", "warpweft-examples", "warpweft-benchmarks"] {
        programs.args(["--package", package]);
    }
    for program in project::executables(&mut programs)? {
        let folder = if program.kind == "example" { "examples" } else { "benchmarks" };
        bundle.add_program(&program.path, &format!("{folder}/{}", program.name))?;
    }

    let mut other_route = warpweft("test");
    other_route.args(["--no-run", "--release", "--route", "nvvm-lto", "--embed", "ptx"]);
    for test in project::executables(other_route.args(project.suites()))?
        .iter()
        .filter(|program| program.is_test)
    {
        bundle.add_program(&test.path, &format!("tests/nvvm-lto/{}-{}", test.folder, test.name))?;
    }
    let objects = ltoir(project)?;
    for route in ["llvm", "nvvm-lto"] {
        let mut linking = warpweft("build");
        linking.args(["--release", "--package", "warpweft-examples", "--example", "linking"]);
        linking.args(["--features", "linking", "--route", route]);
        objects.iter().for_each(|object| _ = linking.arg("--link").arg(object));
        for program in project::executables(linking.args(["--arch", LINKED_FOR]))? {
            bundle.add_program(&program.path, &format!("examples/linking-{route}"))?;
        }
    }

    cxx::install_clang(project, &cli)?;
    let cache = cxx::Cache::new(project)?;
    let (mut tests, mut benchmark) = (project.command(&cli), warpweft("build"));
    tests.args(cxx::DEVICE_TESTS).args(["--no-run", "--release"]).env_remove("WARPWEFT_DEVICE");
    benchmark.args(["--release", "--package", "warpweft-cub-benchmark"]);
    // NVRTC needs no cache, and its test needs a GPU.
    for (mut build, name, arguments) in [
        (tests, "tests/release/cxx-device", &["--include-ignored", "--skip", "nvrtc::"][..]),
        (benchmark, "benchmarks/cub", &[]),
    ] {
        for program in project::executables(&mut build)? {
            for arch in cxx::archs() {
                cache.warm(project.command(&program.path).args(arguments), &arch)?;
            }
            bundle.add_program(&program.path, name)?;
        }
    }
    bundle.add(&cache.0.join("op.ltoir"), "cache/op.ltoir")?;
    for file in fs::read_dir(cache.artifacts())? {
        let file = file?;
        bundle.add(&file.path(), &format!("cache/cxx/artifacts/{}", file.file_name().display()))?;
    }

    let mut export = warpweft("export");
    export.args(["--release", "--package", "warpweft-cupy-example", "--out-dir"]);
    project::run(export.arg(bundle.dir.join("cupy")))?;
    bundle.add(&project.root.join("examples/cupy/run.py"), "cupy/run.py")?;
    bundle.finish()
}

/// Compiles the CUDA C++ of the linking example.
fn ltoir(project: &Project) -> Result<Vec<PathBuf>> {
    let nvcc = Toolkit::find()?.and_then(|toolkit| toolkit.program("nvcc"));
    let nvcc = nvcc.context("the CUDA toolkit has no nvcc")?;
    let compile = |name: &str| {
        let object = project.target_dir.join(format!("{name}.ltoir"));
        let mut command = project.command(&nvcc);
        command.args([
            "-dlto",
            "-rdc=true",
            "--ltoir",
            &format!("examples/linking/{name}.cu"),
            "-o",
        ]);
        project::run(command.arg(&object)).map(|()| object)
    };
    ["reduce", "particles"].into_iter().map(compile).collect()
}

/// The files of a bundle in the making.
struct Bundle<'a> {
    project: &'a Project,
    dir: PathBuf,
}

impl<'a> Bundle<'a> {
    fn create(project: &'a Project) -> Result<Self> {
        let dir = project.target_dir.join("bundle.new");
        remove(&dir).map(|()| Bundle { project, dir })
    }

    fn add(&self, file: &Path, name: &str) -> Result<PathBuf> {
        let copy = self.dir.join(name);
        fs::create_dir_all(copy.parent().unwrap_or(&self.dir))?;
        fs::copy(file, &copy).with_context(|| format!("cannot copy `{}`", file.display()))?;
        Ok(copy)
    }

    fn add_program(&self, file: &Path, name: &str) -> Result<()> {
        project::run(self.project.command("strip").arg(self.add(file, name)?))
    }

    /// Packs what was added, and puts the scripts beside it.
    fn finish(self) -> Result<()> {
        let (packed, dir) = (self.dir.with_extension("tar.xz"), self.dir.with_file_name("bundle"));
        let mut tar = self.project.command("tar");
        tar.args(["--use-compress-program", COMPRESSOR, "-cf"]).arg(&packed);
        project::run(tar.arg("-C").arg(&self.dir).arg("."))?;
        let size = packed.metadata()?.len();
        let megabytes = size as f64 / 1e6;
        ensure!(size < LIMIT, "`{}` has {megabytes:.1} MB, over the limit", packed.display());

        remove(&dir)?;
        fs::create_dir(&dir)?;
        fs::rename(&packed, dir.join("programs.tar.xz"))?;
        for script in fs::read_dir(self.project.root.join("xtask/bundle"))? {
            let script = script?;
            fs::copy(script.path(), dir.join(script.file_name()))?;
        }
        eprintln!("wrote {} ({megabytes:.1} MB)", dir.display());
        remove(&self.dir)
    }
}
