//! The file and process operations that are specific to Linux.

use std::fs::Permissions;
pub(crate) use std::os::unix::fs::symlink;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

/// A value that is equal for two paths only if they lead to the same regular file.
pub(crate) fn file_identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()))
}

/// The permissions that `File::create` asks for, before the umask.
pub(crate) fn ordinary_permissions() -> Permissions {
    Permissions::from_mode(0o666)
}

/// The exit status as a shell reports it.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}
