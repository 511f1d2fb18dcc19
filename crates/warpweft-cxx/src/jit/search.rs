//! The folders in which clang looked for headers, as it lists them itself. So it does not matter which
//! of its many options named one.

use std::path::PathBuf;

/// The options that make clang list them.
pub(super) const OPTIONS: [&str; 2] = ["-Xclang", "-v"];

/// Parts a log into the folders, with those that do not exist yet, and the rest.
pub(super) fn split(log: &str) -> (Vec<PathBuf>, Vec<&str>) {
    let (mut dirs, mut rest, mut is_listing) = (Vec::new(), Vec::new(), false);
    for line in log.lines() {
        let ignored = ["ignoring nonexistent directory \"", "ignoring duplicate directory \""];
        if let Some(dir) = ignored.iter().find_map(|it| line.strip_prefix(it)?.strip_suffix('"')) {
            dirs.push(dir.into());
        } else if line == "#include \"...\" search starts here:" {
            is_listing = true;
        } else if line == "End of search list." {
            is_listing = false;
        } else if is_listing {
            dirs.extend(line.strip_prefix(' ').map(PathBuf::from));
        } else if !["clang -cc1 version ", "  as it is a non-system"]
            .iter()
            .any(|it| line.starts_with(it))
        {
            rest.push(line);
        }
    }
    (dirs, rest)
}
