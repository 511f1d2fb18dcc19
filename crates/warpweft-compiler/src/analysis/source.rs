//! Finds the lines of source that an instruction came from, and which of them are the user's.

use std::path::Path;

use warpweft_image::Source;

use crate::llvm::{Location, Value};
use crate::{Frame, path};

/// Part of the name of each function that runs one thread of a kernel. On the host, only the CPU device calls
/// it.
pub(crate) const KERNEL_ENTRY: &str = "__warpweft_entry";

/// One frame in a chain of inlined calls, with whether it is in the user's code.
#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) frame: Frame,
    pub(crate) is_users: bool,
}

/// The user's line that an instruction came from, or failing that a library's.
pub(crate) fn source_of(instruction: Value) -> Option<Source> {
    let steps = steps(instruction.function(), instruction);
    steps.iter().rfind(|step| step.is_users).or(steps.first())?.frame.source.clone()
}

/// The calls that were inlined into `global` on the way to one of its instructions.
pub(crate) fn steps(global: Value, part: Value) -> Vec<Step> {
    // The optimiser drops the location of what it moves or merges, so fall back on the instructions that
    // follow.
    let onwards = std::iter::successors(part.is_instruction().then_some(part), |instruction| {
        instruction.next()
    });
    let has_line =
        |found: &Vec<Location>| found.last().is_some_and(|location| location.source.line > 0);
    let locations = onwards.map(Value::locations).find(has_line).unwrap_or_default();
    if locations.is_empty() && global.is_function() {
        return vec![Step {
            frame: Frame { function: path::path(&global.name()), source: None },
            is_users: false,
        }];
    }
    locations
        .into_iter()
        .map(step)
        .filter(|step| !step.frame.function.contains(KERNEL_ENTRY))
        .collect()
}

fn step(Location { function, mut source, folder }: Location) -> Step {
    const LIBRARIES: [&str; 4] = ["/rustc/", "/rustlib/src/", "/registry/src/", "/git/checkouts/"];
    let (function, file) = (path::path(&function), Path::new(&folder).join(&source.file));
    let is_library = LIBRARIES.iter().any(|part| file.to_string_lossy().contains(part))
        || file.starts_with("/rust/deps")
        || path::is_within(&function, &["warpweft"]);
    let workspace = std::env::current_dir().unwrap_or_default();
    source.file = file.strip_prefix(workspace).unwrap_or(&file).to_string_lossy().into_owned();
    let source = (source.line > 0).then_some(source);
    Step { is_users: !is_library && source.is_some(), frame: Frame { function, source } }
}
