//! Finding the CUDA toolkit: installed by NVIDIA's packages, a distribution, conda or wheels.

use std::env;
use std::ffi::OsString;
use std::fmt;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::driver::Version;
use crate::sys::{self, conda_target};

/// The toolkit release that `cargo warpweft setup` installs, unless the driver is too old for it.
pub const PINNED_VERSION: &str = "13.0.2";

/// CUDA 12's wheels each have a folder of their own. Those of the disassemblers are of CUDA 13.
const WHEEL_FOLDERS: [&str; 7] =
    ["cuda_runtime", "cuda_nvcc", "cuda_nvrtc", "cuda_cccl", "nvjitlink", "nvfatbin", "cu13"];

/// The file in the cache that names the release which `setup` chose last.
const CHOICE: &str = "cuda-release";

/// A CUDA toolkit, which may have only some of its parts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Toolkit {
    root: PathBuf,
    /// The folders with `bin`, `include` and the rest: the root, or one in it for each wheel.
    prefixes: Vec<PathBuf>,
    origin: Origin,
}

/// How a toolkit was found, in the order of the search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// `CUDA_HOME` names it.
    CudaHome,
    /// `cargo warpweft setup` installed it.
    Cache,
    /// The toolkit is in the active conda or Python environment.
    Environment,
    /// Its `ptxas` is on `PATH`.
    Path,
    /// The toolkit is in one of the usual places.
    System,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Origin::CudaHome => "named by CUDA_HOME",
            Origin::Cache => "installed by `cargo warpweft setup`",
            Origin::Environment => "in the active environment",
            Origin::Path => "on PATH",
            Origin::System => "installed on the system",
        })
    }
}

/// `CUDA_HOME` is set to something other than a toolkit.
#[derive(Debug, thiserror::Error)]
#[error(
    "CUDA_HOME is `{}`, which {}; set it to a toolkit's folder, or unset it and run \
     `cargo warpweft setup`",
    .0.display(),
    if .0.is_dir() { "holds no CUDA toolkit" } else { "is not a folder" }
)]
pub struct WrongCudaHome(PathBuf);

type Variables<'a> = &'a dyn Fn(&str) -> Option<OsString>;

pub(crate) fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// Warpweft's cache: `WARPWEFT_CACHE_DIR`, or a folder in the user's cache.
pub fn cache_dir() -> Option<PathBuf> {
    cache_dir_in(&variable)
}

fn cache_dir_in(variable: Variables) -> Option<PathBuf> {
    let path = |name| variable(name).map(PathBuf::from);
    let dir =
        path("WARPWEFT_CACHE_DIR").or_else(|| Some(sys::user_cache(path)?.join("warpweft")))?;
    std::path::absolute(dir).ok()
}

/// Returns the folder in `cache` for a release, such as `13.0.2`.
pub fn release_dir(cache: &Path, release: &str) -> PathBuf {
    cache.join(format!("cuda-{release}"))
}

/// Makes [`Toolkit::find`] choose `release` among the releases in `cache`.
pub fn pin(cache: &Path, release: &str) -> io::Result<()> {
    let new = cache.join(CHOICE).with_extension("new");
    fs::write(&new, release).and_then(|()| fs::rename(&new, cache.join(CHOICE)))
}

/// Returns the folder in `cache` of the pinned toolkit.
pub fn pinned_dir(cache: &Path) -> PathBuf {
    release_dir(cache, fs::read_to_string(cache.join(CHOICE)).as_deref().unwrap_or(PINNED_VERSION))
}

impl Toolkit {
    /// The first toolkit, in the order of [`Origin`], that can compile PTX, or else the first of any kind.
    pub fn find() -> Result<Option<Toolkit>, WrongCudaHome> {
        Toolkit::find_in(&variable)
    }

    fn find_in(variable: Variables) -> Result<Option<Toolkit>, WrongCudaHome> {
        if let Some(home) = variable("CUDA_HOME").map(PathBuf::from) {
            return Toolkit::at(&home, Origin::CudaHome).map(Some).ok_or(WrongCudaHome(home));
        }
        let cache = cache_dir_in(variable).map(|cache| (pinned_dir(&cache), Origin::Cache));
        let environments = ["CONDA_PREFIX", "VIRTUAL_ENV"]
            .into_iter()
            .filter_map(|name| Some((variable(name)?.into(), Origin::Environment)));
        let path = variable("PATH").unwrap_or_default();
        let on_path = env::split_paths(&path).filter_map(|dir| {
            Some((dir.join("ptxas").canonicalize().ok()?.ancestors().nth(2)?.into(), Origin::Path))
        });
        let system = sys::SYSTEM_TOOLKITS.map(|dir| (dir.into(), Origin::System));
        let places = cache.into_iter().chain(environments).chain(on_path).chain(system);
        let mut partial = None;
        for toolkit in places.filter_map(|(dir, origin)| Toolkit::at(&dir, origin)) {
            // An environment often has NVRTC alone, as a dependency of PyTorch.
            if toolkit.program("ptxas").is_some() {
                return Ok(Some(toolkit));
            }
            partial.get_or_insert(toolkit);
        }
        Ok(partial)
    }

    /// The toolkit in `dir`, or in the wheels that were installed there.
    pub fn at(dir: &Path, origin: Origin) -> Option<Toolkit> {
        let dir = std::path::absolute(dir).ok()?;
        let pythons = children(&dir.join("lib"), "python").into_iter();
        let packages = pythons.map(|python| python.join("site-packages/nvidia"));
        let wheels = [dir.join("nvidia"), dir.clone()].into_iter().chain(packages);
        let whole = |root: PathBuf| Toolkit { prefixes: vec![root.clone()], root, origin };
        let wheels = wheels.flat_map(|root| {
            let joined = children(&root, "cu1").into_iter().rev().map(whole);
            let prefixes = WHEEL_FOLDERS.map(|wheel| root.join(wheel)).into();
            joined.chain([Toolkit { root, prefixes, origin }])
        });
        [whole(dir.clone())].into_iter().chain(wheels).find(|toolkit| {
            toolkit.libdevice().is_some()
                || toolkit.program("ptxas").is_some()
                || toolkit.library("nvrtc").is_some()
        })
    }

    /// Its version of CUDA, from its headers or else from `ptxas`.
    pub fn version(&self) -> Option<Version> {
        let of_headers = || {
            let header = fs::read(self.include_dir()?.join("cuda.h")).ok()?;
            let header = String::from_utf8_lossy(&header);
            let number = header.lines().find_map(|line| line.strip_prefix("#define CUDA_VERSION "));
            number?.trim().parse().ok().map(Version::from_number)
        };
        of_headers().or_else(|| ptxas_version(&self.program("ptxas")?))
    }

    /// The folder that holds all its parts.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// How the toolkit was found.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// The bitcode of NVIDIA's maths library.
    pub fn libdevice(&self) -> Option<PathBuf> {
        self.first(["nvvm/libdevice", "lib/nvidia-cuda-toolkit/libdevice"], "libdevice.10.bc")
    }

    /// A program, such as `ptxas`.
    pub fn program(&self, name: &str) -> Option<PathBuf> {
        self.first(["bin"], name)
    }

    /// The folder of headers.
    pub fn include_dir(&self) -> Option<PathBuf> {
        let header = self.first(["include", &format!("{}/include", conda_target())], "cuda.h")?;
        header.parent().map(Path::to_path_buf)
    }

    /// Every folder of headers, with those for CUB, Thrust and libcu++.
    pub fn include_dirs(&self) -> Vec<PathBuf> {
        let Some(main) = self.include_dir() else { return Vec::new() };
        let others = self.prefixes.iter().filter(|prefix| !main.starts_with(prefix));
        let others = others.map(|prefix| prefix.join("include"));
        let dirs = [main.join("cccl"), main.clone()].into_iter().chain(others);
        dirs.filter(|dir| dir.is_dir()).collect()
    }

    /// A shared library, such as `nvJitLink`. Wheels have only names with a version.
    pub fn library(&self, name: &str) -> Option<PathBuf> {
        let file = libloading::library_filename(name);
        self.within(sys::library_dirs())
            .find_map(|dir| children(&dir, &file.to_string_lossy()).into_iter().next())
    }

    fn first<const N: usize>(&self, dirs: [&str; N], name: &str) -> Option<PathBuf> {
        self.within(dirs).map(|dir| dir.join(name)).find(|file| file.is_file())
    }

    /// Returns the path of each of `dirs` within each prefix.
    fn within<const N: usize>(&self, dirs: [impl AsRef<Path>; N]) -> impl Iterator<Item = PathBuf> {
        self.prefixes.iter().flat_map(move |prefix| dirs.each_ref().map(|dir| prefix.join(dir)))
    }
}

/// Runs the ptxas at `program`, and returns the release of CUDA that it belongs to.
pub fn ptxas_version(program: &Path) -> Option<Version> {
    let said = Command::new(program).arg("--version").output().ok()?.stdout;
    Version::parse(str::from_utf8(&said).ok()?.split_once("release ")?.1.split_once(',')?.0)
}

/// The entries of `dir` whose names start with `prefix`, sorted.
pub(crate) fn children(dir: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let matching = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<_> = matching.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    fn touch(file: PathBuf) -> PathBuf {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, "").unwrap();
        file
    }

    fn find(variables: &[(&str, &Path)]) -> Result<Option<Toolkit>, WrongCudaHome> {
        Toolkit::find_in(&|name| {
            Some(variables.iter().find(|variable| variable.0 == name)?.1.into())
        })
    }

    #[test]
    fn every_layout_gives_its_libraries() {
        let conda = conda_target() + "/lib";
        for (root, libraries) in [
            ("", "lib64"),
            ("", conda.as_str()),
            ("cu13", "lib"),
            ("nvidia/cu13", "lib"),
            ("lib/python3.12/site-packages/nvidia/cu13", "lib"),
        ] {
            let home = tempfile::tempdir().unwrap();
            let root = home.path().join(root);
            let libdevice = touch(root.join("nvvm/libdevice/libdevice.10.bc"));
            let nvrtc = touch(root.join(libraries).join("libnvrtc.so.13"));
            touch(root.join(libraries).join("libnvrtc.alt.so.13"));

            let toolkit = find(&[("CUDA_HOME", home.path())]).unwrap().unwrap();
            assert_eq!(
                (toolkit.libdevice(), toolkit.library("nvrtc")),
                (Some(libdevice), Some(nvrtc))
            );
        }
    }

    #[test]
    fn the_separate_wheels_of_cuda_12_make_one_toolkit() {
        let home = tempfile::tempdir().unwrap();
        let root = home.path().join("lib/python3.11/site-packages/nvidia");
        let file = |name: &str| Some(touch(root.join(name)));
        let programs = [file("cuda_nvcc/bin/ptxas"), file("cu13/bin/nvdisasm")];
        let libraries =
            [file("cuda_nvcc/nvvm/lib64/libnvvm.so"), file("nvjitlink/lib/libnvJitLink.so.12")];
        file("cuda_nvcc/include/crt/host_config.h");
        fs::write(file("cuda_runtime/include/cuda.h").unwrap(), "#define CUDA_VERSION 12090\n")
            .unwrap();

        let toolkit = find(&[("VIRTUAL_ENV", home.path())]).unwrap().unwrap();
        assert_eq!(["ptxas", "nvdisasm"].map(|name| toolkit.program(name)), programs);
        assert_eq!(["nvvm", "nvJitLink"].map(|name| toolkit.library(name)), libraries);
        let headers = ["cuda_runtime/include", "cuda_nvcc/include"].map(|dir| root.join(dir));
        assert_eq!(toolkit.include_dirs(), headers);
        assert_eq!(toolkit.version(), Some(Version { major: 12, minor: 9 }));
        assert_eq!(Toolkit::at(toolkit.root(), toolkit.origin()), Some(toolkit));
    }

    #[test]
    fn an_environment_with_only_nvrtc_does_not_hide_a_whole_toolkit() {
        let (environment, whole) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        touch(environment.path().join("nvidia/cuda_nvrtc/lib/libnvrtc.so.12"));
        touch(whole.path().join("bin/ptxas"));
        let found =
            find(&[("VIRTUAL_ENV", environment.path()), ("PATH", &whole.path().join("bin"))]);
        assert_eq!(found.unwrap().unwrap().origin(), Origin::Path);
    }

    #[test]
    fn a_wrong_cuda_home_is_an_error_even_with_a_toolkit_in_the_cache() {
        let (cache, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        touch(pinned_dir(cache.path()).join("nvidia/cu13/bin/ptxas"));
        let cache = ("WARPWEFT_CACHE_DIR", cache.path());
        assert_eq!(find(&[cache]).unwrap().unwrap().origin(), Origin::Cache);

        let message = find(&[cache, ("CUDA_HOME", home.path())]).unwrap_err().to_string();
        assert!(message.contains("holds no CUDA toolkit"), "{message}");
    }
}
