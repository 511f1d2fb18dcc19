//! Links programs for `x86_64-pc-windows-msvc` without Microsoft's SDK, and runs them under Wine.
//!
//! MinGW's import libraries stand for the SDK's, and `crt.rs` for the start-up code.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};

use crate::project::{self, Project};

pub const TARGET: &str = "x86_64-pc-windows-msvc";

const MINGW: &str = "/usr/x86_64-w64-mingw32/lib";

/// The libraries that the standard library and `libc` ask for, each with MinGW's name.
const LIBRARIES: [(&str, &str); 9] = [
    ("advapi32", "advapi32"),
    ("bcrypt", "bcrypt"),
    ("dbghelp", "dbghelp"),
    ("kernel32", "kernel32"),
    ("legacy_stdio_definitions", "ucrt"),
    ("msvcrt", "ucrt"),
    ("ntdll", "ntdll"),
    ("userenv", "userenv"),
    ("ws2_32", "ws2_32"),
];

/// The C functions that Windows has and that MinGW leaves out of its imports, since it has its own. Each also has a form
/// for `f32`.
const MATHS: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh exp exp2 expm1 fdim floor fma fmax fmin fmod log \
                     log10 log1p log2 modf nearbyint pow rint round sin sinh sqrt tan tanh trunc";

pub struct Wine {
    dir: PathBuf,
    linker: PathBuf,
}

impl Wine {
    /// Makes the libraries and a Wine prefix in `dir`, unless they are there.
    pub fn set_up(project: &Project, sysroot: &Path, dir: &Path) -> Result<Wine> {
        let has_wine = project.command("wine").arg("--version").output().is_ok();
        ensure!(
            has_wine && Path::new(MINGW).is_dir(),
            "install Debian's wine, wine64 and mingw-w64-x86-64-dev"
        );
        let linker = sysroot
            .join(format!("lib/rustlib/{}-unknown-linux-gnu/bin/rust-lld", env::consts::ARCH));
        let wine = Wine { dir: dir.into(), linker };
        let random = dir.join("prefix/drive_c/windows/system32/bcryptprimitives.dll");
        if dir.join("ready").exists() {
            return Ok(wine);
        }
        project::remove(dir)?;
        fs::create_dir_all(dir)?;
        for (name, mingw) in LIBRARIES {
            symlink(format!("{MINGW}/lib{mingw}.a"), dir.join(name).with_extension("lib"))?;
        }
        let link = |arguments: &[&str]| {
            let mut link = project.command(&wine.linker);
            project::run(link.current_dir(dir).args(["-flavor", "link"]).args(arguments))
        };
        let exports =
            Vec::from_iter(MATHS.split(' ').map(|name| format!("{name}\n{name}f\n"))).concat();
        fs::write(dir.join("maths.def"), format!("LIBRARY ucrtbase.dll\nEXPORTS\n{exports}"))?;
        link(&["/lib", "/def:maths.def", "/machine:x64", "/out:maths.lib"])?;
        for (name, source) in
            [("crt.rs", include_str!("crt.rs")), ("random.rs", include_str!("random.rs"))]
        {
            fs::write(dir.join(name), source)?;
            let mut rustc = project.command(sysroot.join("bin/rustc"));
            project::run(rustc.current_dir(dir).args([
                "--target",
                TARGET,
                "--crate-type=lib",
                "--emit=obj",
                name,
            ]))?;
        }
        project::run(wine.prepare(project.command("wine").args(["wineboot", "--init"])))?;
        link(&[
            "/dll",
            "/noentry",
            "/export:ProcessPrng",
            "random.o",
            "advapi32.lib",
            "/out:random.dll",
        ])?;
        if !random.exists() {
            fs::copy(dir.join("random.dll"), random)?;
        }
        fs::write(dir.join("ready"), "")?;
        Ok(wine)
    }

    /// Makes cargo link for Windows and run the programs under Wine.
    pub fn prepare<'a>(&self, cargo: &'a mut Command) -> &'a mut Command {
        let dir = self.dir.display();
        let flags = [
            "-Clinker-flavor=lld-link".into(),
            format!("-L{dir}"),
            format!("-Clink-arg={dir}/crt.o"),
            "-Clink-arg=maths.lib".into(),
            "-Clink-arg=/debug:none".into(),
        ];
        cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        cargo.env("CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_LINKER", &self.linker);
        cargo.env("CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUNNER", "wine");
        // There is no assembler of Microsoft's either, and this makes the build script of `blake3` do without.
        cargo.env("CARGO_FEATURE_PURE", "1");
        // Without the overrides, Wine would offer to download its .NET and its browser, add menus to the desktop, and
        // keep a program that has crashed waiting for its debugger.
        cargo.env("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=");
        cargo.env("WINEPREFIX", self.dir.join("prefix")).env("WINEDEBUG", "-all")
    }
}
