//! The running process, on a system whose programs are not ELF files. The race checker reads no other kind.

use std::fs::File;
use std::io;
use std::path::PathBuf;

pub(crate) fn open_memory() -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn place_in_file(_: usize) -> Option<(PathBuf, usize)> {
    None
}
