//! The running process: its mapped files and its memory.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// Opens the process's memory as a file, whose offsets are addresses.
pub(crate) fn open_memory() -> io::Result<File> {
    File::open("/proc/self/mem")
}

/// The file that is mapped at `address`, and the offset in it.
pub(crate) fn place_in_file(address: usize) -> Option<(PathBuf, usize)> {
    const EXECUTABLE: &str = "/proc/self/exe";
    let hex = |text| usize::from_str_radix(text, 16).ok();
    String::from_utf8_lossy(&fs::read("/proc/self/maps").ok()?).lines().find_map(|line| {
        let [range, _, offset, _, _, path] = Vec::from_iter(line.splitn(6, ' '))[..] else {
            return None;
        };
        let (start, end) = range.split_once('-')?;
        let within = address.checked_sub(hex(start)?).filter(|_| Some(address) < hex(end))?;
        // The link still leads to an executable that a later build has replaced.
        let path = Path::new(path.trim_start());
        let is_executable = fs::read_link(EXECUTABLE).is_ok_and(|own| own == path);
        Some((if is_executable { EXECUTABLE.into() } else { path.into() }, hex(offset)? + within))
    })
}
