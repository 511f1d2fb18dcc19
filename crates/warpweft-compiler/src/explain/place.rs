//! Finds the line that a user would blame for an instruction.

use std::path::Path;

use warpweft_image::Source;

use crate::llvm::{Location, Value};
use crate::path;

/// The innermost of an instruction's inlined calls that is in the user's code or in a dependency's.
pub(super) fn exactly_of(instruction: Value) -> Option<Source> {
    let Location { source, folder, .. } = instruction.locations().into_iter().rfind(is_users)?;
    let file = Path::new(&folder).join(&source.file);
    Some(Source::new(file.to_string_lossy(), source.line, source.column))
}

/// Like [`exactly_of`], but falls back on the instructions that follow, because the optimiser drops the
/// location of what it moves or merges.
pub(super) fn of(instruction: Value) -> Option<Source> {
    instruction.onwards().find_map(exactly_of)
}

/// Whether an instruction is the user's own, and not part of a library function that was inlined.
pub(super) fn is_own(instruction: Value) -> bool {
    instruction.locations().last().is_some_and(is_users)
}

pub(super) fn has_users_code(function: Value) -> bool {
    function.instructions().into_iter().any(|step| step.locations().iter().any(is_users))
}

fn is_users(Location { function, source, folder }: &Location) -> bool {
    const STANDARD: [&str; 3] = ["/rustc/", "/rustlib/src/", "/rust/deps/"];
    let (file, function) = (format!("{folder}/{}", source.file), path::path(function));
    source.line > 0
        && !STANDARD.iter().any(|part| file.contains(part))
        && !matches!(path::crate_of(&function), Some("warpweft" | "warpweft_image"))
}
