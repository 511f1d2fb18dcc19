//! Finds the reads of a cache that can happen before their side has tried to fill it. What such a
//! read sees depends on whether the other side has filled it.
//!
//! An attempt is an instruction after which the cache is full, or is about to be: the test before a fill, the
//! call of a `Once`, a test of the cache that leads to another attempt, or a call of a function that always
//! makes one. A read is *in order*, and so harmless, if it follows an attempt or is tested by one.

use std::collections::{HashMap, HashSet};

use super::accesses::{self, Known};
use super::branches;
use super::caches::{Fills, MAX_CALLERS};
use super::sides::Side;
use crate::analysis::source::KERNEL_ENTRY;
use crate::flow::Site;
use crate::llvm::Value;
use crate::path;

/// The `reads` that are not in order. Most are decided close to the static, so the search widens by one level
/// of callers at a time.
pub(super) fn early_reads(
    fills: &mut Fills,
    side: Side,
    first: Vec<Site>,
    mut reads: Vec<Site>,
) -> Vec<Site> {
    let mut attempts = Attempts {
        fills,
        side,
        seen: HashSet::new(),
        certain: HashMap::new(),
        tested: HashSet::new(),
    };
    let mut level: Vec<_> = first.into_iter().map(|site| (site, true)).collect();
    let mut origins = Vec::new();
    for depth in 0..=MAX_CALLERS {
        if reads.is_empty() {
            break;
        }
        level.extend(origins.into_iter().flat_map(|site| attempts.callers(site)));
        origins = attempts.add(std::mem::take(&mut level));
        reads.retain(|&read| !attempts.is_in_order(read, depth, &mut HashSet::new()));
    }
    reads
}

struct Attempts<'r, 'f, 'a, 's> {
    fills: &'r mut Fills<'f, 'a, 's>,
    side: Side,
    seen: HashSet<(Site, bool)>,
    /// For each function, the instructions that are certain to be attempts.
    certain: HashMap<Value, Vec<Value>>,
    /// The reads that decide whether to fill the cache.
    tested: HashSet<Value>,
}

impl Attempts<'_, '_, '_, '_> {
    /// Records sites that may make an attempt, each with whether it is certain to, and the calls that pass
    /// the pointer down to them. Returns the sites whose callers belong to the next level.
    fn add(&mut self, mut pending: Vec<(Site, bool)>) -> Vec<Site> {
        let mut origins = Vec::new();
        while let Some((site, is_certain)) = pending.pop() {
            if !self.seen.insert((site, is_certain)) {
                continue;
            }
            // A call such as `unwrap_or_else` tests its argument.
            self.tested
                .extend(self.fills.reads_in(site).into_iter().filter(|&read| read != site.value));
            if is_certain {
                self.add_certain(site);
            }
            if self.fills.flow.is_origin(site) {
                origins.push(site);
            } else {
                pending.extend(self.callers(site));
            }
        }
        origins
    }

    fn add_certain(&mut self, site: Site) {
        let mut found = vec![site.value];
        for branch in branches::deciding(site.value.block()) {
            let reads = self.fills.reads_in(site.with(branch.operand(0)));
            if reads.is_empty() && !tests_once(branch) {
                continue;
            }
            let mut others = self.fills.conditions(site, Some(branch));
            others.retain(|other| other.value != branch.operand(0) && !is_of_once(other.value));
            if self.fills.are_closed(others) {
                self.tested.extend(reads);
                found.push(branch);
            }
        }
        self.certain.entry(site.value.function()).or_default().extend(found);
    }

    /// The calls of a site's function, each with whether it is certain to make an attempt.
    fn callers(&mut self, site: Site) -> Vec<(Site, bool)> {
        let function = site.value.function();
        let is_certain = accesses::known(function) == Some(Known::Once)
            || self.certain.get(&function).is_some_and(|own| branches::always_runs(function, own));
        self.fills.callers(site).into_iter().map(|call| (call, is_certain)).collect()
    }

    fn is_in_order(&mut self, site: Site, depth: usize, seen: &mut HashSet<Site>) -> bool {
        let function = site.value.function();
        let own = self.certain.get(&function).map_or(&[][..], Vec::as_slice);
        // Cleanup code is unreachable here, so a read in it counts as preceded by an attempt.
        if !seen.insert(site)
            || self.tested.contains(&site.value)
            || branches::always_precede(own, site.value)
            || accesses::known(function) == Some(Known::Once)
        {
            return true;
        }
        let Some(depth) = depth.checked_sub(self.fills.flow.is_origin(site).into()) else {
            return false;
        };
        let name = function.name();
        let is_main = path::path(&name).split_once("::").is_some_and(|(_, rest)| rest == "main");
        if is_main || name.contains(KERNEL_ENTRY) {
            return false;
        }
        // If the host's callers cannot be found, as for another thread's code, the read is accepted.
        let calls = self.fills.callers(site);
        (self.side == Side::Host || !calls.is_empty())
            && calls.into_iter().all(|call| self.is_in_order(call, depth, seen))
    }
}

/// Whether a branch asks if a `Once` has run, which may be another static than the one that it fills.
fn tests_once(branch: Value) -> bool {
    is_of_once(branch) || is_of_once(branch.operand(0))
}

/// Whether a value comes from the code of a library's `Once` or once cell.
fn is_of_once(value: Value) -> bool {
    const SOURCES: [&str; 6] = [
        "std/src/sync/once",
        "std/src/sync/poison/once",
        "std/src/sync/lazy_lock",
        "std/src/sys/sync/once",
        "/once_cell-",
        "/spin-",
    ];
    if !value.is_instruction() {
        return false;
    }
    let asks = |name: String| path::item(&name).ends_with("Once::is_completed");
    value.callee_name().is_some_and(asks)
        || value.locations().iter().any(|place| {
            let file = format!("{}/{}", place.folder, place.source.file);
            SOURCES.iter().any(|part| file.contains(part))
        })
}
