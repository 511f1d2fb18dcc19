//! Finds and loads the toolchain's LLVM, once for the process.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use libloading::Library;

use super::sys::Api;
use super::{c, c_string};

/// LLVM's options belong to the process, so they are set once, here.
const OPTIONS: &[&str] = &[
    "warpweft",
    // A call costs far more on a GPU than on a CPU, and the inliner runs without the target's cost model.
    "-inline-threshold=2500",
    "-inlinecold-threshold=45",
    // Without the target, LLVM would also unswitch loops on divergent conditions. It never does that for a
    // GPU, and ptxas has let one copy of such a loop overwrite the other's uniform registers.
    "-unswitch-threshold=0",
    // A GPU's registers have 32 bits, so counters are not widened. A loop also keeps the source's `<` test,
    // which says more about the counter's range than a `!=`.
    "-indvars-widen-indvars=false",
    "-disable-lftr",
    // Sinking would merge stores to two fields into one store through a selected address, which keeps the
    // whole value in memory.
    "-sink-common-insts=false",
    // This lets a loop over a local array be unrolled fully when only an upper bound on its trip count is
    // known.
    "-unroll-max-upperbound=64",
    // Nothing else limits the size of a loop that a hint asks to unroll fully.
    "-pragma-unroll-full-max-iterations=4096",
    // Straight-line strength reduction takes `p[x + 1]` for the neighbour of `p[x]` even where the sum
    // wraps before it is extended. Only this keeps the back end from running it.
    "-debug-counter=slsr-counter=9000000000000000000",
];

/// The back ends: the GPU's, which must be there, and those of the hosts that replay runs on.
const TARGETS: [&str; 3] = ["NVPTX", "X86", "AArch64"];

static LOADED: OnceLock<(PathBuf, Api)> = OnceLock::new();

pub(super) fn api() -> &'static Api {
    &LOADED.get().expect("every handle comes from a session, which loads LLVM").1
}

/// Loads the LLVM of the toolchain at `sysroot`, and returns its file and version.
pub(crate) fn load(sysroot: &Path) -> Result<(PathBuf, String), String> {
    static LOADING: Mutex<()> = Mutex::new(());
    let _loading = LOADING.lock().unwrap_or_else(PoisonError::into_inner);
    let path = find(sysroot)?;
    match LOADED.get() {
        Some((loaded, _)) if *loaded == path => {}
        Some((loaded, _)) => {
            return Err(format!("this process has already loaded `{}`", loaded.display()));
        }
        None => open(&path)?,
    }
    let [major, minor, patch] = version();
    Ok((path, format!("{major}.{minor}.{patch}")))
}

fn version() -> [u32; 3] {
    let [mut major, mut minor, mut patch] = [0; 3];
    c!(LLVMGetVersion(&raw mut major, &raw mut minor, &raw mut patch));
    [major, minor, patch]
}

/// The release of the LLVM that was loaded, such as 22.
pub(crate) fn major_version() -> u32 {
    version()[0]
}

/// Finds the LLVM library. rustup's toolchains keep it beside rustc's own libraries. A distribution's rustc
/// links the system's, whose path the dynamic loader reports.
fn find(sysroot: &Path) -> Result<PathBuf, String> {
    let folder = sysroot.join("lib");
    let is_llvm = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libLLVM"))
    };
    let size = |path: &PathBuf| path.metadata().map_or(0, |metadata| metadata.len());
    let files = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    // The smaller files of that name are linker scripts.
    let shipped = files.filter(is_llvm).max_by_key(size);
    // The loader looks for the library's own dependencies beside the path that it is given.
    let shipped = shipped.and_then(|file| file.canonicalize().ok());
    let linked = || {
        let rustc = std::process::Command::new(sysroot.join("bin/rustc"))
            .env("LD_TRACE_LOADED_OBJECTS", "1")
            .output();
        let libraries = String::from_utf8(rustc.ok()?.stdout).ok()?;
        libraries
            .split_whitespace()
            .map(PathBuf::from)
            .filter(is_llvm)
            .find(|path| path.is_absolute())
    };
    shipped.or_else(linked).ok_or_else(|| {
        format!("there is no `libLLVM` in `{}`; install Rust with rustup", folder.display())
    })
}

fn open(path: &Path) -> Result<(), String> {
    // SAFETY: this is the library that rustc itself runs on, and its initialisers are LLVM's own.
    let library = unsafe { Library::new(path) }
        .map_err(|error| format!("`{}` does not load: {error:?}", path.display()))?;
    let library: &'static Library = Box::leak(Box::new(library));
    let lacks =
        |symbol: &str| format!("`{}` lacks `{symbol}`; update Rust with rustup", path.display());
    let api = Api::new(library);
    // Loading itself calls these two.
    api.LLVMGetVersion.ok_or_else(|| lacks("LLVMGetVersion"))?;
    api.LLVMParseCommandLineOptions.ok_or_else(|| lacks("LLVMParseCommandLineOptions"))?;
    for target in TARGETS {
        for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"] {
            let name = format!("LLVMInitialize{target}{part}");
            // SAFETY: each of these takes and returns nothing, and only registers a back end.
            match unsafe { library.get::<extern "C" fn()>(name.as_bytes()) } {
                Ok(initialise) => initialise(),
                Err(_) if target == TARGETS[0] && part != "AsmParser" => return Err(lacks(&name)),
                Err(_) => {}
            }
        }
    }
    LOADED.get_or_init(|| (path.to_owned(), api));
    set_options(OPTIONS);
    Ok(())
}

/// Sets options of the LLVM that was loaded. The first word is a program's name.
pub(crate) fn set_options(options: &[&str]) {
    let options: Vec<_> = options.iter().map(|option| c_string(option)).collect();
    let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
    c!(LLVMParseCommandLineOptions(pointers.len() as _, pointers.as_ptr(), c"".as_ptr()));
}
