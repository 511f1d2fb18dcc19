//! Gives each instruction one line, for profilers and sanitizers to show.
//!
//! After inlining, an instruction's innermost line is mostly in `core` or in Warpweft. The line that
//! is kept is the innermost one of the user's own.

use std::collections::HashSet;
use std::path::Path;

use warpweft_image::Source;

use crate::llvm::{Location, Module, Value};
use crate::path;

const LIBRARIES: [&str; 4] = ["core", "alloc", "std", "warpweft"];

/// Whether a file's name in PTX cannot have this character. A string there has no escape for its
/// closing quote, and ptxas takes a backslash for the end of a folder.
fn is_unspellable(character: char) -> bool {
    character.is_ascii_control() || matches!(character, '"' | '\\')
}

fn percent_encoded(character: char) -> String {
    format!("%{:02X}", u32::from(character))
}

/// The path, with the characters that PTX cannot hold written as in a URL.
fn spelled(path: &str) -> String {
    path.chars().map(|c| if is_unspellable(c) { percent_encoded(c) } else { c.into() }).collect()
}

/// The inverse of [`spelled`].
pub(crate) fn original_path(spelled: &str) -> String {
    let characters = ('\0'..='\x7f').filter(|&c| is_unspellable(c));
    characters.fold(spelled.into(), |path, c| path.replace(&percent_encoded(c), &c.to_string()))
}

pub(super) fn rewrite(module: &Module) {
    let is_users = |location: &&Location| {
        !location.source.file.starts_with("/rustc/")
            && !path::symbol_is_within(&location.function, &LIBRARIES)
    };
    let has_own = |function: &Value| {
        function
            .instructions()
            .into_iter()
            .any(|instruction| instruction.locations().iter().any(|at| is_users(&at)))
    };
    let users: HashSet<_> = module.definitions().filter(has_own).collect();
    module.set_lines(|instruction| {
        let mut locations = instruction.locations();
        locations.retain(|location| location.source.line > 0);
        // An instruction that was merged from several has lost its callers, so it takes the previous one's
        // line.
        let other = locations.last().filter(|_| !users.contains(&instruction.function()));
        let Location { source, folder, .. } = locations.iter().rfind(is_users).or(other)?;
        let file = Path::new(folder).join(&source.file);
        Some(Source::new(spelled(&file.to_string_lossy()), source.line, source.column))
    });
}
