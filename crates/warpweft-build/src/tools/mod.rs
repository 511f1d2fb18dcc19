//! The tools that cargo and rustc start.
//!
//! They are all the same executable, which chooses its role by the name under which it was started. An
//! environment variable would not work, because build scripts and tests would inherit it.

mod linker;
mod rustc;
mod rustdoc;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process;

use warpweft_compiler::{before_main, log, sys};

use crate::error::Result;
use crate::session::{Inherited, Session};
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

    /// A first argument that makes the executable take this role, without a link.
    pub fn program_name(self) -> PathBuf {
        Path::new(self.folder()).join("warpweft")
    }
}

// Every executable that links this crate can act as the tools, even a build script.
before_main!(HOOK = run_if_tool);

/// If this process was started as one of the tools, does that tool's job and exits.
extern "C" fn run_if_tool() {
    let line = sys::command_line();
    let Some((name, args)) = line.split_first() else { return };
    let run: fn(&Session, Vec<OsString>) -> Result<i32> = match Role::of(name.as_ref()) {
        None => return,
        Some(Role::Compiler) => backend::serve(args),
        Some(Role::Rustc) => rustc::run,
        Some(Role::Rustdoc) => rustdoc::run,
        Some(Role::Linker) => linker::run,
    };
    let code = Session::inherit().and_then(|session| {
        log::install(session.backend.console.writer());
        run(&session, args.into())
    });
    process::exit(code.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        1
    }))
}
