//! The signal and file operations that are specific to Linux.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::{fs, io};

use warpweft_compiler::log::OrLog;

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Runs a program as if it had replaced this process: it alone handles the terminal's signals, and it ends if
/// this process does. Returns its exit status, and the name that its process had when it ended.
pub fn run_in_foreground(command: &mut Command) -> io::Result<(ExitStatus, String)> {
    // SAFETY: `prctl` is a plain system call, which may be made between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
            Ok(())
        });
    }
    let mut child = command.spawn()?;
    handle_terminal_signals(libc::SIG_IGN);
    let mut info = std::mem::MaybeUninit::uninit();
    // SAFETY: `info` has room for the result. `WNOWAIT` leaves the child for `Child::wait`.
    unsafe {
        libc::waitid(libc::P_PID, child.id(), info.as_mut_ptr(), libc::WEXITED | libc::WNOWAIT)
    };
    let name = fs::read_to_string(format!("/proc/{}/comm", child.id()));
    let name = name.or_log("the name of the child process is unknown").unwrap_or_default();
    let status = child.wait()?;
    handle_terminal_signals(libc::SIG_DFL);
    Ok((status, name.trim_end().into()))
}

/// Sets this process's action for the terminal's signals: `SIG_IGN` or `SIG_DFL`.
fn handle_terminal_signals(action: libc::sighandler_t) {
    for signal in [libc::SIGINT, libc::SIGQUIT] {
        // SAFETY: no handler is installed, and this program has none to displace.
        unsafe { libc::signal(signal, action) };
    }
}
