//! Finds the untagged statics that one side, host or device, writes and the other reads.
//!
//! A device has its own copy of such a static, so the program would not give the host's answer. For
//! each mutable static that kernels reach, this lists the [accesses] of the device and of the host,
//! and looks for a write of one that overlaps a read of the other. A [cache](caches) is exempt.
//!
//! The check stage reports what is found here, unless the optimiser shows that no kernel uses it.

mod accesses;
mod attempts;
mod branches;
mod caches;
mod equivalence;
mod sides;

use std::collections::HashSet;
use std::rc::Rc;

use self::accesses::{Access, Accesses};
use self::sides::{Side, Sources};
use super::library::Symbol;
use super::reach::Reach;
use crate::llvm::{Module, Session, Value};
use crate::model::{Kernel, Variable};
use crate::{Diagnostic, Error, Job, Purpose, path};

/// The crates whose statics are meant to be separate for each process or device. The logging crates find no
/// logger on a device, and so drop its messages. The hashers only use theirs as seeds, and the rest keep
/// track of their own side's system and threads.
const PER_SIDE: [&str; 14] = [
    "core",
    "alloc",
    "std",
    "std_detect",
    "warpweft",
    "log",
    "tracing",
    "tracing_core",
    "ahash",
    "foldhash",
    "getrandom",
    "rayon_core",
    "crossbeam_epoch",
    "parking_lot_core",
];

/// The static that each of `tracing`'s macros leaves in the crate that calls it.
const CALL_SITE: &str = "::__CALLSITE";

/// Finds each such static, with the error to report for it.
pub(super) fn find(
    session: &Rc<Session>,
    job: &Job,
    reach: &Reach,
    kernels: &[(Kernel, Symbol)],
    tagged: &[(Variable, Symbol)],
) -> Result<Vec<(Symbol, Diagnostic)>, Error> {
    let is_mutable =
        |global: Value| global.is_variable() && !global.is_read_only() && !global.is_thread_local();
    let mut statics: Vec<_> = (reach.definitions.iter().copied())
        .filter(|symbol| {
            is_mutable(symbol.value) && tagged.iter().all(|(_, other)| other != symbol)
        })
        .map(|symbol| (path::path(&symbol.value.name()), symbol))
        .filter(|(path, _)| !path::is_within(path, &PER_SIDE) && !path.ends_with(CALL_SITE))
        .collect();
    // An export is launched by a program that has none of the crate's host code.
    if statics.is_empty() || job.purpose == Purpose::Export {
        return Ok(Vec::new());
    }
    statics.sort_by(|a, b| a.0.cmp(&b.0));

    let (mut sources, layout) = Sources::open(session, job, reach, kernels)?;
    let mut found = Vec::new();
    for (path, symbol) in statics {
        if let Some(variable) = sources.variable(&symbol.value.name()) {
            found.extend(
                conflict(&layout, &mut sources, &path, variable).map(|error| (symbol, error)),
            );
        }
    }
    sources.finish().map(|()| found)
}

fn conflict(
    layout: &Module,
    sources: &mut Sources,
    path: &str,
    variable: Value,
) -> Option<Diagnostic> {
    let host = Accesses::of(layout, sources, Side::Host, variable);
    if host.reads.is_empty() && host.writes.is_empty() {
        return None;
    }
    let device = Accesses::of(layout, sources, Side::Device, variable);
    let (from_host, from_device) = (host.seen_by(&device), device.seen_by(&host));
    if from_host.is_empty() && from_device.is_empty()
        || caches::is_cache(layout, sources, path, [(&host, &from_host), (&device, &from_device)])
    {
        return None;
    }

    let (message, shown) = if from_host.is_empty() {
        let is_stale = |read: &&Access| from_device.iter().any(|write| write.overlaps(read));
        let reads = host.reads.iter().filter(is_stale).collect();
        (format!("kernels write the static `{path}`, and the host will not see that here"), reads)
    } else {
        (
            format!("kernels read the static `{path}`, and will not see the host write it"),
            from_host.clone(),
        )
    };
    let mut notes = vec![
        "each device has its own copy of a static, which starts with its initial value".to_owned(),
    ];
    if from_host.iter().chain(&from_device).all(|write| write.is_assumed) {
        notes.push("its address goes to code that cannot be followed, which may write it".into());
    } else if from_host.iter().chain(&from_device).any(|write| write.fill.is_some()) {
        notes.push(
            "it is no cache, since it is not always filled in one way before it is read".into(),
        );
    }

    // Prefer to show an access that is certain, that fills no cache, and that only the host runs.
    let on_device: HashSet<_> = device.writes.iter().flat_map(Access::sources).collect();
    let lines = shown.iter().flat_map(|access| {
        access
            .sources()
            .map(|line| (access.is_assumed, access.fill.is_some(), on_device.contains(&line), line))
    });
    let mut authors = from_host.iter().chain(&from_device).flat_map(|write| write.authors(path));
    let help = match authors.any(|place| accesses::is_in_owner(path, &place)) {
        true => {
            "the static is a dependency's own: use that part of the crate only on the host, or only in kernels"
        }
        false => {
            "tag it `#[device]`, and use its `write` and `read` methods on the host; or pass the value \
                  as an argument"
        }
    };
    Some(Diagnostic {
        message,
        source: lines.min().map(|(.., line)| line),
        notes,
        help: Some(help.into()),
        ..Diagnostic::default()
    })
}
