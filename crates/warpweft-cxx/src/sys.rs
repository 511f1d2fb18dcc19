//! The file, process and loader operations that are specific to Linux.

use std::ffi::{OsString, c_void};
use std::fs::{self, DirBuilder, Metadata, Permissions};
use std::os::unix::ffi::OsStringExt;
pub(crate) use std::os::unix::fs::symlink;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, SystemTime};
use std::{env, io};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use warpweft_compiler::log::OrLog;

/// The running executable, even if its file has since been replaced.
pub(crate) const OWN_EXECUTABLE: &str = "/proc/self/exe";

/// The libraries that C++ needs, by their versioned names, which need no development packages.
pub(crate) const SYSTEM_LIBRARIES: [&str; 5] =
    ["libstdc++.so.6", "libm.so.6", "libgcc_s.so.1", "libc.so.6", LOADER];
const LOADER: &str =
    if cfg!(target_arch = "aarch64") { "ld-linux-aarch64.so.1" } else { "ld-linux-x86-64.so.2" };

pub(crate) fn system_library_dirs() -> Vec<PathBuf> {
    let debian = format!("lib/{}-linux-gnu", env::consts::ARCH);
    let dirs = [&debian, "lib64", "lib"]
        .into_iter()
        .flat_map(|dir| ["/usr", "/"].map(|root| Path::new(root).join(dir)));
    dirs.filter(|dir| dir.is_dir()).collect()
}

pub(crate) fn path_from_bytes(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

/// A file's size, and its modification time in seconds and nanoseconds.
pub(crate) type Stamp = (u64, i64, i64);

pub(crate) fn stamp(file: &Path) -> Option<Stamp> {
    fs::metadata(file).ok().map(|file| (file.len(), file.mtime(), file.mtime_nsec()))
}

/// When a file last changed. Unlike the modification time, a program cannot set this.
pub(crate) fn change_time(file: &Path) -> Option<SystemTime> {
    let file = fs::metadata(file).ok()?;
    let time = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32);
    Some(SystemTime::UNIX_EPOCH + time)
}

/// The permissions of a folder that only its owner can access.
pub(crate) fn private_permissions() -> Permissions {
    Permissions::from_mode(0o700)
}

pub(crate) fn create_private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Whether only this user or root can write to `dir`. If so, this also removes other users' access to it.
pub(crate) fn keep_private(dir: &Path, metadata: &Metadata) -> bool {
    // SAFETY: this call has no preconditions.
    let (user, mode) = (unsafe { libc::geteuid() }, metadata.mode());
    let is_safe = [user, 0].contains(&metadata.uid()) && mode & 0o022 == 0;
    if is_safe && metadata.uid() == user && mode & 0o077 != 0 {
        let restricted = fs::set_permissions(dir, Permissions::from_mode(mode & 0o700));
        restricted.or_log("other users can still read the cache");
    }
    is_safe
}

/// Loads a library, resolves all its symbols at once, and hides them from other libraries.
///
/// # Safety
///
/// Its constructors and destructors must be sound to run.
pub(crate) unsafe fn open_library(file: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller's contract.
    unsafe { Library::open(Some(file), RTLD_NOW | RTLD_LOCAL) }.map(Into::into)
}

/// Whether an address is in the executable, and not in a library that it has loaded.
pub(crate) fn is_in_executable(address: *const c_void) -> bool {
    let base = |address: *const c_void| {
        let mut info = std::mem::MaybeUninit::uninit();
        // SAFETY: `dladdr` accepts any address, and initialises `info` if it succeeds.
        unsafe {
            (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fbase)
        }
    };
    // SAFETY: this only reads the process's own auxiliary vector.
    let entry = unsafe { libc::getauxval(libc::AT_ENTRY) };
    base(address) == base(entry as *const c_void)
}

/// A child that leads a process group. Dropping it kills the whole group, unless the child has exited.
pub(crate) struct ProcessGroup(pub Child);

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<ProcessGroup> {
        // `pre_exec` must not be used here. It would make `Command` fork, which CUDA does not survive.
        command.process_group(0).spawn().map(ProcessGroup)
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) {
            // SAFETY: the child has not been reaped, so its ID is still that of its own group.
            unsafe { libc::killpg(self.0.id() as libc::pid_t, libc::SIGKILL) };
            _ = self.0.wait();
        }
    }
}
