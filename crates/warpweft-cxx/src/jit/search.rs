//! Reads the list of include folders from clang's verbose output. That covers every option that can add
//! one.

use std::path::PathBuf;

/// The options that make clang list them.
pub(super) const OPTIONS: [&str; 2] = ["-Xclang", "-v"];

/// Splits a log into the include folders, including those that do not exist, and the remaining lines.
pub(super) fn split(log: &str) -> (Vec<PathBuf>, Vec<&str>) {
    let (mut dirs, mut rest, mut is_listing) = (Vec::new(), Vec::new(), false);
    for line in log.lines() {
        let ignored = ["ignoring nonexistent directory \"", "ignoring duplicate directory \""];
        if let Some(dir) =
            ignored.iter().find_map(|prefix| line.strip_prefix(prefix)?.strip_suffix('"'))
        {
            dirs.push(dir.into());
        } else if line == "#include \"...\" search starts here:" {
            is_listing = true;
        } else if line == "End of search list." {
            is_listing = false;
        } else if is_listing {
            dirs.extend(line.strip_prefix(' ').map(PathBuf::from));
        } else if !["clang -cc1 version ", "  as it is a non-system"]
            .iter()
            .any(|prefix| line.starts_with(prefix))
        {
            rest.push(line);
        }
    }
    (dirs, rest)
}
