//! Finds the statics through which a kernel's threads may hand over without telling the checks.
//!
//! No parameter or record names a plain `static`. But the kernel's machine code has its address, so
//! this follows calls and pointers from the entry. That takes a moment, and is done only once there
//! seems to be a race.

mod program;
mod x86;

use std::collections::HashSet;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::OnceLock;

use warpweft_image::record::{self, Magic, VariableRecord};

use super::unseen::LIMIT;
use program::{Item, Kind, Program, WORD};

/// Code that runs none of a kernel's own. `__` starts the names of the allocator and the panic handler.
const FOREIGN_CODE: [&str; 2] = ["warpweft::host::cpu::", "__"];
/// Statics that all launches share, and none hands over through. `__` starts those of instrumentation.
const FOREIGN_STATICS: [&str; 7] =
    ["warpweft::", "core::", "alloc::", "std::", "std_detect::", "_rust_", "__"];

/// A static that a kernel can reach and change.
pub(super) struct Static {
    pub range: Range<usize>,
    /// Whether it leads to memory outside the program, of which neither the size nor the life is known.
    pub owns_heap: bool,
}

/// Those of the kernel whose entry is at `entry`, or `None` if the program does not show them.
pub(super) fn reached_from(entry: usize) -> Option<Vec<Static>> {
    static PROGRAM: OnceLock<Option<Program>> = OnceLock::new();
    let program = PROGRAM.get_or_init(|| Program::at(entry)).as_ref()?;
    program.item_at(entry)?;

    let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![entry]);
    while let Some(address) = pending.pop() {
        let Some(item @ Item { range, .. }) = program.item_at(address) else { continue };
        let is_inside_code = item.kind == Kind::Function && address != range.start;
        if is_inside_code || !seen.insert(range.start) {
            continue;
        }
        let is_in = |paths: &[&str]| {
            let path = program.path(item);
            paths.iter().any(|start| path.trim_start_matches('<').starts_with(start))
        };
        match item.kind {
            Kind::Function if address != entry && is_in(&FOREIGN_CODE) => {}
            Kind::Function => pending.extend(x86::mentions(&program.bytes(range)?, range.start)),
            Kind::Constant => pending.extend(program.words(range)?),
            Kind::Static if is_in(&FOREIGN_STATICS) => {}
            Kind::Static => {
                let words = program.words(&(range.start..range.end.min(range.start + LIMIT)))?;
                if !is_known_by_its_tag(program, range) {
                    let owns_heap = words.iter().any(|&word| is_heap(program, word));
                    found.push(Static { range: range.clone(), owns_heap });
                }
                pending.extend(words);
            }
        }
    }
    Some(found)
}

fn is_heap(program: &Program, word: usize) -> bool {
    const ADDRESSES: Range<usize> = 1 << 16..1 << 56;
    ADDRESSES.contains(&word)
        && !program.extent.contains(&word)
        && program.bytes(&(word..word + 1)).is_some()
}

/// Whether this is a tagged static whose record says all that can change in it.
fn is_known_by_its_tag(program: &Program, range: &Range<usize>) -> bool {
    // The tag follows the value, and only padding follows the tag.
    let tail = program.words(&(range.end - range.len().min(LIMIT)..range.end)).unwrap_or_default();
    let tag = tail.into_iter().rfind(|word| program.extent.contains(word));
    let record = tag.and_then(|tag| program.bytes(&(tag..tag + size_of::<VariableRecord>())));
    record.is_some_and(|record| {
        record[offset_of!(VariableRecord, magic)..][..size_of::<Magic>()] == record::VARIABLE
            && record[offset_of!(VariableRecord, address)..][..WORD] == range.start.to_ne_bytes()
            && record[offset_of!(VariableRecord, is_opaque)] == 0
    })
}
