//! Finds the statics through which a kernel's threads may synchronise without the race checker seeing
//! it.
//!
//! No parameter or record names a plain `static`. But the kernel's machine code has its address, so
//! this follows calls and pointers from the entry, once for each kernel.

mod program;

use std::collections::{BTreeMap, HashSet};
use std::mem::offset_of;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use warpweft_image::paths;
use warpweft_image::record::{self, Magic, VariableRecord};

use super::core_atomics::LIMIT;
use crate::sys::lock;
use crate::sys::processor::code;
pub(crate) use program::thread_local_symbols;
use program::{Item, Kind, Program, UNREADABLE, WORD};

/// The search does not enter this code, which calls nothing of the kernel's. `__` matches the allocator
/// and the panic handler.
const FOREIGN_CODE: &[&str] = &[paths::EMULATOR, paths::BACKEND, paths::SYS, "__"];
/// The search ignores these statics, through which kernels do not synchronise. `__` matches those of
/// instrumentation.
const FOREIGN_STATICS: &[&str] = &[
    "warpweft::",
    "core::",
    "alloc::",
    "std::",
    "std_detect::",
    "compiler_builtins::",
    "libm::",
    "_rust_",
    "__",
];

/// The result of scanning a kernel, or the reason why its program cannot be scanned.
pub(super) type Scan = Result<Arc<Reachable>, String>;

/// The functions, constants and statics that a kernel's code can reach.
pub(super) struct Reachable {
    program: Arc<Program>,
    /// The start address of each of them.
    items: HashSet<usize>,
    /// The mutable statics, except those whose tags describe them fully.
    pub statics: Vec<Range<usize>>,
}

/// The mutable statics that the kernel at `entry` can reach. There are none if its program cannot be scanned.
pub(crate) fn statics_of(entry: usize) -> Vec<Range<usize>> {
    Reachable::of(entry).map(|reachable| reachable.statics.clone()).unwrap_or_default()
}

impl Reachable {
    /// Scans the kernel whose entry is at `entry`, or says why its program cannot be scanned. This may run
    /// on a kernel's thread, so it is the caller that logs the cause.
    pub fn of(entry: usize) -> Scan {
        static KNOWN: Mutex<BTreeMap<usize, Scan>> = Mutex::new(BTreeMap::new());
        let mut known = lock(&KNOWN);
        if !known.contains_key(&entry) {
            let mut programs = known.values().flatten().map(|reachable| &reachable.program);
            let program = programs.find(|program| program.extent.contains(&entry)).cloned();
            let program = program.map_or_else(|| Program::at(entry).map(Arc::new), Ok);
            let scan = program.and_then(|program| {
                program.target(entry).ok_or("the kernel's entry has no symbol")?;
                Ok(Arc::new(Reachable::search(program, entry).ok_or(UNREADABLE)?))
            });
            known.insert(entry, scan);
        }
        known[&entry].clone()
    }

    fn search(program: Arc<Program>, entry: usize) -> Option<Reachable> {
        let (mut statics, mut items, mut pending) = (Vec::new(), HashSet::new(), vec![entry]);
        while let Some(address) = pending.pop() {
            let new = program.target(address).filter(|item| items.insert(item.range.start));
            let Some(item @ Item { range, .. }) = new else { continue };
            let is_in = |paths| belongs_to(&program.path(item), paths);
            match item.kind {
                Kind::Function if address != entry && is_in(FOREIGN_CODE) => {}
                Kind::Function => {
                    pending.extend(code::mentions(&program.bytes(range)?, range.start))
                }
                Kind::Constant => pending.extend(program.words(range)?),
                Kind::Static if is_in(FOREIGN_STATICS) => {}
                Kind::Static => {
                    statics.extend((!is_known_by_its_tag(&program, range)).then(|| range.clone()));
                    pending
                        .extend(program.words(&(range.start..range.end.min(range.start + LIMIT)))?);
                }
            }
        }
        Some(Reachable { program, items, statics })
    }

    /// Whether a word of a static seems to point at what the search did not find, such as the heap.
    pub fn points_outside(&self, word: usize) -> bool {
        const ADDRESSES: Range<usize> = 1 << 16..1 << 56;
        match self.program.extent.contains(&word) {
            true => self
                .program
                .target(word)
                .is_some_and(|item| !self.items.contains(&item.range.start)),
            false => ADDRESSES.contains(&word) && self.program.bytes(&(word..word + 1)).is_some(),
        }
    }
}

/// Whether a path starts with one of `paths`. For `<Type as Trait>::item`, both the type and the trait
/// must.
pub(crate) fn belongs_to(path: &str, paths: &[&str]) -> bool {
    let starts_so = |path: &str| paths.iter().any(|start| path.starts_with(start));
    match path.strip_prefix('<') {
        Some(inside) => inside.split(" as ").all(starts_so),
        None => starts_so(path),
    }
}

/// Whether this is a tagged static whose record describes all its mutable contents.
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
