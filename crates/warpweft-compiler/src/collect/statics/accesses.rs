//! Lists the reads and writes that one side, host or device, makes of a static and of the memory that it
//! owns.

use std::collections::{HashMap, HashSet};

use warpweft_image::Source;

use super::attempts;
use super::caches::{Fill, Fills};
use super::sides::{Side, Sources, View};
use crate::analysis::graph;
use crate::analysis::source::source_of;
use crate::flow::{Effect, Event, Flow, Offsets, Scope, Site, Tracked};
use crate::llvm::{Location, Module, Value};
use crate::path;

/// A byte range within a static.
#[derive(Clone, Copy)]
struct Bytes {
    /// The range's start, if that is known.
    start: Option<Offsets>,
    size: i64,
}

pub(super) struct Access {
    /// The bytes of the static that are accessed. For memory that the static owns, these are the bytes of its
    /// pointer.
    bytes: Bytes,
    /// The instructions that make the access or call code that does, in the functions that name the static
    /// themselves.
    origins: Vec<Value>,
    /// The instructions between the access and those origins that only drop a value.
    beneath_drops: Vec<Value>,
    /// Whether the access is only assumed, because the address goes to code that cannot be analysed.
    pub(super) is_assumed: bool,
    /// If the write could be the fill of a cache, a description of that fill for each origin.
    pub(super) fill: Option<Vec<Fill>>,
    /// Whether a read can happen although this side has not tried to fill the static.
    pub(super) is_early: bool,
    event: Event,
}

impl Access {
    pub(super) fn overlaps(&self, other: &Access) -> bool {
        let starts = self.bytes.start.zip(other.bytes.start);
        starts.is_none_or(|(own, others)| own.overlap(self.bytes.size, others, other.bytes.size))
    }

    /// Whether the access is to one known offset in the static itself.
    pub(super) fn is_exact(&self) -> bool {
        matches!(self.event.tracked, Tracked::At(Some(start)) if start.is_exact())
    }

    /// Whether it is the call that runs the closure of a `Once`.
    pub(super) fn is_once(&self) -> bool {
        is_once(&self.event)
    }

    /// The source location of each origin, inside any calls that rustc inlined.
    pub(super) fn places(&self) -> impl Iterator<Item = Location> {
        self.origins.iter().filter_map(|&origin| place(origin))
    }

    /// The locations of the code that chose to access the static with this path. Code that only drops a guard has not, and
    /// the guard's destructor counts instead. Nor has a third crate, such as a lock's, that rustc has inlined into the
    /// static's own.
    pub(super) fn authors(&self, path: &str) -> impl Iterator<Item = Location> {
        let author = |&instruction: &Value| {
            let frames = instruction.locations().into_iter().rev();
            let mut published = frames.take_while(|frame| is_std(frame) || is_published(frame));
            published.find(|frame| is_in_owner(path, frame)).or_else(|| place(instruction))
        };
        let origins = self.origins.iter().filter(|&&origin| !is_drop(origin));
        origins.chain(&self.beneath_drops).filter_map(author)
    }

    /// The user's line for each origin.
    pub(super) fn sources(&self) -> impl Iterator<Item = Source> {
        self.origins.iter().filter_map(|&origin| source_of(origin))
    }
}

fn is_drop(instruction: Value) -> bool {
    let is_glue = |name: String| path::path(&name).starts_with("core::ptr::drop_");
    instruction.callee_name().is_some_and(is_glue)
}

/// An instruction's innermost location outside the standard library.
pub(super) fn place(instruction: Value) -> Option<Location> {
    instruction.locations().into_iter().rfind(|place| !is_std(place))
}

fn is_std(place: &Location) -> bool {
    let is_in = |name: &&str| place.source.file.contains(&format!("library/{name}/src/"));
    ["core", "alloc", "std"].iter().any(is_in)
}

fn is_published(place: &Location) -> bool {
    format!("{}/{}", place.folder, place.source.file).contains("/registry/src/")
}

/// Whether a place is in the crate that defines the static with this path, and that crate comes from a registry.
pub(super) fn is_in_owner(path: &str, place: &Location) -> bool {
    is_published(place)
        && path::crate_of(path).is_some_and(|name| path::path(&place.function).contains(name))
}

#[derive(Default)]
pub(super) struct Accesses {
    pub(super) reads: Vec<Access>,
    pub(super) writes: Vec<Access>,
}

impl Accesses {
    pub(super) fn of(
        layout: &Module,
        sources: &mut Sources,
        side: Side,
        variable: Value,
    ) -> Accesses {
        let mut view = View(sources, side);
        let mut flow = Flow::new(layout, &mut view, Scope::Contents);
        let events = flow.follow_global(variable);
        let is_once_cell = events.iter().any(is_once);
        let mut fills = Fills::new(&mut flow, &events);

        let mut found = Accesses::default();
        for event in events {
            let Event { site, tracked, effect } = event;
            let (reads, writes, size) = match effect {
                Effect::Reads(size) => (true, false, size),
                Effect::Writes(size) => (false, true, size),
                Effect::Passes(callee) => match known(callee) {
                    Some(Known::Once) => (true, true, Some(1)),
                    Some(Known::Reads) => (true, false, None),
                    Some(Known::Manages) => continue,
                    None => (true, matches!(tracked, Tracked::At(_)), None),
                },
                // The contents of a filled once cell are nearly always immutable, and references to them go
                // everywhere.
                Effect::Lost => (true, matches!(tracked, Tracked::At(_)) && !is_once_cell, None),
                Effect::Loads | Effect::Compares | Effect::Calls | Effect::Escapes => continue,
            };
            // A read of owned memory follows a read of the pointer to it, so that one stands for both.
            let (reads, bytes) = match tracked {
                Tracked::At(start) => (reads, Bytes { start, size: size.unwrap_or(i64::MAX) }),
                Tracked::Behind(start) => (false, Bytes { start, size: 1 }),
                _ => continue,
            };
            if !reads && !writes {
                continue;
            }
            let is_assumed = writes && reads && !is_once(&event);
            let origins: Vec<_> =
                origins(fills.flow, site).into_iter().map(|site| site.value).collect();
            let beneath_drops = match writes && origins.iter().any(|&origin| is_drop(origin)) {
                true => beneath_drops(fills.flow, site),
                false => Vec::new(),
            };
            let access = |fill| Access {
                bytes,
                beneath_drops: beneath_drops.clone(),
                origins: origins.clone(),
                is_assumed,
                fill,
                is_early: false,
                event,
            };
            found.reads.extend(reads.then(|| access(None)));
            found.writes.extend(writes.then(|| access(fills.of(site).filter(|_| !is_assumed))));
        }
        found.mark_early_reads(&mut fills, side, variable);
        found
    }

    fn mark_early_reads(&mut self, fills: &mut Fills, side: Side, variable: Value) {
        let filling: Vec<_> = self.writes.iter().filter(|write| write.fill.is_some()).collect();
        let is_once_cell = filling.iter().any(|write| write.is_once());
        let name = variable.name();
        let is_named_in = |function: Value| {
            let operands = function.instructions().into_iter().flat_map(Value::operands);
            let constants = operands.filter(|operand| operand.is_constant());
            constants.flat_map(Value::globals_within).any(|global| global.name() == name)
        };
        // A reference that a cache hands out is to filled data. So for a once cell only reads of the flag
        // matter, and for another static only the reads in functions that name it.
        let is_of_interest = |read: &Access| {
            let mut met = filling.iter().filter(|write| write.overlaps(read));
            matches!(read.event.effect, Effect::Reads(_))
                && if is_once_cell {
                    read.is_exact() && met.any(|write| write.is_once() && write.is_exact())
                } else {
                    met.next().is_some()
                        && read.origins.iter().any(|origin| is_named_in(origin.function()))
                }
        };
        let reads = self.reads.iter().filter(|read| is_of_interest(read));
        let reads = reads.map(|read| read.event.site).collect();
        let all = filling.iter().flat_map(|write| write.fill.iter().flatten());
        let early =
            attempts::early_reads(fills, side, all.flat_map(Fill::attempts).collect(), reads);
        for read in &mut self.reads {
            read.is_early = early.contains(&read.event.site);
        }
    }

    /// The writes of this side that the other side would read, if they shared one copy of the static.
    pub(super) fn seen_by(&self, other: &Accesses) -> Vec<&Access> {
        self.writes
            .iter()
            .filter(|write| other.reads.iter().any(|read| read.overlaps(write)))
            .collect()
    }
}

pub(super) fn is_once(event: &Event) -> bool {
    matches!(event.effect, Effect::Passes(callee) if known(callee) == Some(Known::Once))
}

/// `site` and the calls that pass the pointer down to it.
pub(super) fn call_chains(flow: &mut Flow<View>, site: Site) -> Vec<Site> {
    let (mut found, mut seen, mut done) = (vec![site], HashSet::from([site]), 0);
    while let Some(&site) = found.get(done) {
        if !flow.is_origin(site) {
            found.extend(flow.callers(site).into_iter().filter(|&call| seen.insert(call)));
        }
        done += 1;
    }
    found
}

pub(super) fn origins(flow: &mut Flow<View>, site: Site) -> Vec<Site> {
    call_chains(flow, site).into_iter().filter(|&site| flow.is_origin(site)).collect()
}

/// The instructions by which the origins that drop a value lead to `site`.
fn beneath_drops(flow: &mut Flow<View>, site: Site) -> Vec<Value> {
    let (mut drops, mut callees) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for site in call_chains(flow, site) {
        if flow.is_origin(site) {
            drops.extend(is_drop(site.value).then_some(site));
        } else {
            flow.callers(site)
                .into_iter()
                .for_each(|call| callees.entry(call).or_default().push(site));
        }
    }
    let reached = graph::closure(&drops, |call| callees.remove(&call).unwrap_or_default());
    reached[drops.len()..].iter().map(|site| site.value).collect()
}

/// A summary of what a function does with a pointer, for a function that has no body or whose body would
/// mislead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Known {
    /// The function runs a closure, unless the flag at the pointer says that a closure has already run.
    Once,
    Reads,
    /// The function frees an object that has no owners left, or lends out scratch space. No result depends on either.
    Manages,
}

pub(super) fn known(function: Value) -> Option<Known> {
    /// A substring and the suffix of each function's path, with its summary.
    const FUNCTIONS: [(&str, &str, Known); 9] = [
        ("std::sys::sync::once::", "::call", Known::Once),
        ("once_cell::imp::", "::initialize_or_wait", Known::Once),
        ("once_cell::imp::", "::initialize_inner", Known::Once),
        ("spin::once::Once", "::try_call_once_slow", Known::Once),
        ("std::sys::sync::once::", "::wait", Known::Reads),
        ("", "::fmt", Known::Reads),
        ("alloc::sync::Arc", "::drop_slow", Known::Manages),
        ("regex_automata::util::pool::", "", Known::Manages),
        ("regex_lite::pool::", "", Known::Manages),
    ];
    const C_READERS: [&str; 7] = ["bcmp", "memchr", "memcmp", "memrchr", "strlen", "write", "send"];
    let path = path::item(&function.name());
    let row = FUNCTIONS.iter().find(|(part, end, _)| path.contains(part) && path.ends_with(end));
    row.map(|row| row.2).or(C_READERS.contains(&path.as_str()).then_some(Known::Reads))
}

/// Whether an instruction takes or releases a lock, or counts references. Such a write to a static is
/// ignored, since only the guarded data matters.
pub(super) fn is_bookkeeping(instruction: Value) -> bool {
    /// The source files of raw locks, which hold no data.
    const LOCKS: [&str; 5] = [
        "library/std/src/sys/sync/mutex/",
        "library/std/src/sys/sync/rwlock/",
        "library/std/src/sys/sync/condvar/",
        "/src/raw_mutex.rs",
        "/src/raw_rwlock.rs",
    ];
    /// The source files whose atomics only guard the data beside them.
    const GUARDS: [&str; 3] =
        ["library/std/src/sync/poison.rs", "library/alloc/src/sync.rs", "/spin-"];
    let is_atomic = instruction.ordering().is_some()
        || instruction.callee_name().is_some_and(|name| name.contains("atomic"));
    if !is_atomic && !instruction.is_call() {
        return false;
    }
    let mut files = instruction
        .locations()
        .into_iter()
        .map(|place| format!("{}/{}", place.folder, place.source.file));
    files.rfind(|file| !file.contains("library/core/src/")).is_some_and(|file| {
        let is_in = |parts: &[&str]| parts.iter().any(|part| file.contains(part));
        is_in(&LOCKS) || is_atomic && is_in(&GUARDS) && !file.ends_with("/once.rs")
    })
}
