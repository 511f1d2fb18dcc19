//! The Linux-specific means by which one executable acts as several tools.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

/// Defines the static `$name`, which makes every executable that links it call `$function` before `main`.
#[doc(hidden)]
#[macro_export]
macro_rules! before_main {
    ($name:ident = $function:path) => {
        // SAFETY: the section holds pointers to functions, which the C runtime calls before `main`.
        #[unsafe(link_section = ".init_array")]
        #[used]
        static $name: extern "C" fn() = $function;
    };
}

/// This process's name and arguments. Before `main`, `env::args` would work only with glibc.
pub fn command_line() -> Vec<OsString> {
    let line = fs::read("/proc/self/cmdline").unwrap_or_default();
    let words = line.strip_suffix(b"\0").unwrap_or(&line).split(|&byte| byte == 0);
    words.map(|word| OsString::from_vec(word.into())).collect()
}

/// A command that starts `executable` with `name` as its first argument.
pub(crate) fn command_named(executable: &Path, name: &Path) -> Command {
    let mut command = Command::new(executable);
    command.arg0(name);
    command
}
