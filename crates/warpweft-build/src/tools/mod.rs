//! The tools that cargo and rustc start.
//!
//! They are all the same executable, which chooses its role by the name under which it was started. An
//! environment variable would not work, because build scripts and tests would inherit it.

mod linker;
mod rustc;
mod rustdoc;

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};

use crate::error::Result;
use crate::{backend, files};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Rustc,
    Rustdoc,
    Linker,
    Compiler,
}

impl Role {
    /// The name of the folder that holds the tool's link. The role cannot be in the file name, because
    /// rustc infers a linker's flavour from that.
    fn folder(self) -> &'static str {
        match self {
            Role::Rustc => "as-warpweft-rustc",
            Role::Rustdoc => "as-warpweft-rustdoc",
            Role::Linker => "as-warpweft-linker",
            Role::Compiler => "as-warpweft-compiler",
        }
    }

    pub fn of(program: &Path) -> Option<Role> {
        let folder = program.parent()?.file_name()?;
        [Role::Rustc, Role::Rustdoc, Role::Linker, Role::Compiler]
            .into_iter()
            .find(|role| folder == role.folder())
    }

    /// Makes a link called `name`, somewhere under `dir`, that starts `executable` in this role.
    pub fn install(self, executable: &Path, dir: &Path, name: &Path) -> Result<PathBuf> {
        let folder = dir.join(self.folder());
        files::create_dir(&folder)?;
        let link = folder.join(name.file_name().unwrap_or(name.as_os_str()));
        files::symlink(executable, &link).map(|()| link)
    }

    /// A command that starts `executable` in this role.
    pub fn command(self, executable: &Path) -> Command {
        let mut command = Command::new(executable);
        command.arg0(Path::new(self.folder()).join("warpweft"));
        command
    }
}

/// Makes every executable that links this crate able to play the tools, a build script included.
// SAFETY: the section holds pointers to functions, which the C runtime calls before `main`.
#[unsafe(link_section = ".init_array")]
#[used]
static HOOK: extern "C" fn() = run_if_tool;

/// If this process was started as one of the tools, does that tool's job and exits.
extern "C" fn run_if_tool() {
    // Before `main`, `env::args` works only with glibc.
    let line = fs::read("/proc/self/cmdline").unwrap_or_default();
    let words = line.strip_suffix(b"\0").unwrap_or(&line).split(|&byte| byte == 0);
    let mut args = words.map(|word| OsString::from_vec(word.into()));
    let Some(role) = args.next().and_then(|program| Role::of(program.as_ref())) else { return };
    let args: Vec<OsString> = args.collect();
    let code = match role {
        Role::Rustc => rustc::run(args),
        Role::Rustdoc => rustdoc::run(args),
        Role::Linker => linker::run(args),
        Role::Compiler => backend::serve(&args).map(|()| 0),
    };
    process::exit(code.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        1
    }))
}
