//! Compiling, linking, loading and caching, none of which needs a GPU.

mod cache;
mod jit;
mod nvrtc;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use warpweft_cxx::{Cache, Jit, Library, Source};
use warpweft_nvidia::toolkit::Toolkit;

/// A compilation in a cache that the tests share, so that they reuse precompiled headers.
fn jit(source: Source) -> Jit {
    Jit::new(source).cache(Cache::at(Path::new(env!("CARGO_TARGET_TMPDIR")).join("cxx-cache")))
}

/// What the library's `int name()` returns.
fn call(library: &Library, name: &str) -> i32 {
    // SAFETY: the tests' libraries have such a function, which only computes.
    unsafe { library.load().unwrap().get::<unsafe extern "C" fn() -> i32>(name).unwrap()() }
}

fn write(path: PathBuf, contents: impl AsRef<[u8]>) -> PathBuf {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, contents).unwrap();
    path
}

/// These lines are ambiguous once any linked crate adds a `PartialEq` for a primitive type.
#[test]
fn depending_on_this_crate_leaves_type_inference_alone() {
    assert_eq!(Vec::<u32>::new(), []);
    assert_eq!(6u32, (1..4).sum());
}

/// A program that runs `first`, and then clang.
fn clang_after(dir: &Path, first: &str) -> PathBuf {
    let clang = warpweft_cxx::internal::find_clang().unwrap().0;
    let text = format!(
        "#!/bin/sh\nif [ \"$1\" != --version ]; then\n{first}\nfi\nexec '{}' \"$@\"\n",
        clang.display()
    );
    let script = write(dir.join("clang"), text);
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    script
}

fn sass(cubin: &[u8]) -> String {
    let dir = tempfile::tempdir().unwrap();
    let nvdisasm = Toolkit::find().unwrap().unwrap().program("nvdisasm").unwrap();
    let output = Command::new(nvdisasm)
        .arg("-c")
        .arg(write(dir.path().join("a.cubin"), cubin))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(result: warpweft_cxx::Result<T>, expected: &[&str]) {
    let message = result.unwrap_err().to_string();
    for text in expected {
        assert!(message.contains(text), "no {text:?} in:\n{message}");
    }
}

/// One source as several editors would save it.
fn as_saved(text: &str) -> [Vec<u8>; 4] {
    let windows = text.replace('\n', "\r\n");
    [
        text.into(),
        [b"\xef\xbb\xbf", windows.as_bytes()].concat(),
        [b"/* Gr\xf6\xdfe */ ", text.as_bytes()].concat(),
        [0xfeff].into_iter().chain(windows.encode_utf16()).flat_map(u16::to_le_bytes).collect(),
    ]
}

/// A folder name that a shell or a Makefile would split.
const AWKWARD: &str = "größe $(x) #1 'a' \"b\"";
