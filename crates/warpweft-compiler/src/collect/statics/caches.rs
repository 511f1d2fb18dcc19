//! Distinguishes a cache, which each side fills for itself, from a static that carries data between them.
//!
//! A write is a *fill* if it is guarded by a test of the static or by a `Once`, and if both its value and any
//! further conditions on it depend only on constants and calls. A static is a cache if all its writes are
//! fills, the fills on both sides use the same constants and the same code, and no read comes before an
//! [attempt](super::attempts) to fill it.

use std::collections::{HashMap, HashSet};

use super::accesses::{self, Access, Accesses, Known, is_in_owner};
use super::branches::{self, is_cleanup};
use super::equivalence::Equivalence;
use super::sides::{Sources, View};
use crate::flow::{Effect, Event, Flow, Site};
use crate::llvm::{Location, Module, Opcode, Value};
use crate::path;

/// How many levels of callers are searched for the test, above the function that names the static.
pub(super) const MAX_CALLERS: usize = 12;
/// A value whose backward slice is larger than this is not treated as a cache's.
const MAX_SLICE: usize = 4000;

#[derive(Default)]
pub(super) struct Fill {
    /// The constants and functions that the value is computed from.
    inputs: Vec<Value>,
    /// The constants and functions that decide, after the test, whether the value is written.
    conditions: Vec<Value>,
    /// Whether different callers pass different constants, so that the first caller decides the value.
    depends_on_caller: bool,
    guards: Guards,
}

impl Fill {
    /// The instructions that fill the static unless it is full.
    pub(super) fn attempts(&self) -> impl Iterator<Item = Site> {
        self.guards.tests.iter().chain(&self.guards.once_calls).copied()
    }

    fn parts(&self) -> impl Iterator<Item = Value> {
        self.inputs.iter().chain(&self.conditions).copied()
    }
}

/// The calls and branches that control whether a write runs.
#[derive(Default)]
struct Guards {
    once_calls: Vec<Site>,
    /// The branches on the static, and the calls through it.
    tests: Vec<Site>,
    /// The other conditions between those tests and the write.
    conditions: Vec<Site>,
    /// The functions on the way to the write that are called after the test.
    beneath: Vec<Value>,
}

impl Guards {
    fn is_once(&self) -> bool {
        !self.once_calls.is_empty()
    }
}

/// Whether the writes that each side would see from the other only fill a cache.
pub(super) fn is_cache(
    layout: &Module,
    sources: &mut Sources,
    path: &str,
    sides: [(&Accesses, &[&Access]); 2],
) -> bool {
    let [(_, host), (_, device)] = sides;
    if is_internal_to_dependency(path, host, device) {
        return true;
    }
    let is_early = |(accesses, _): (&Accesses, _), writes: &[&Access]| {
        let mut early = accesses.reads.iter().filter(|read| read.is_early);
        early.any(|read| writes.iter().any(|write| write.overlaps(read)))
    };
    if is_early(sides[0], device) || is_early(sides[1], host) {
        return false;
    }
    let (host, device) = (writes_to_compare(sides[0], device), writes_to_compare(sides[1], host));
    let parts = |writes: &[&Access]| {
        let are_fills = !writes.is_empty() && writes.iter().all(|write| write.fill.is_some());
        are_fills.then(|| fills(writes).flat_map(Fill::parts).collect::<HashSet<_>>())
    };
    let Some((ours, theirs)) = parts(&host).zip(parts(&device)) else { return false };
    let equivalence = &mut Equivalence::new(layout, sources);
    let is_flag = fills(&host).all(|fill| {
        !fill.guards.is_once() && fill.inputs.iter().all(|value| value.globals_within().is_empty())
    });
    are_alike(equivalence, &ours, &theirs)
        && has_one_filling(equivalence, &host)
        && has_one_filling(equivalence, &device)
        && !(is_flag && sides.iter().any(|(accesses, writes)| is_read_elsewhere(accesses, writes)))
}

/// The writes of one side to compare with the other's: those that the other would see or, if there are none,
/// those that overlap the other's.
fn writes_to_compare<'a>(
    (own, seen): (&'a Accesses, &[&'a Access]),
    others: &[&Access],
) -> Vec<&'a Access> {
    if !seen.is_empty() {
        return seen.to_vec();
    }
    own.writes.iter().filter(|write| others.iter().any(|other| other.overlaps(write))).collect()
}

fn fills<'a>(writes: &[&'a Access]) -> impl Iterator<Item = &'a Fill> {
    writes.iter().flat_map(|write| write.fill.iter().flatten())
}

fn are_alike(equivalence: &mut Equivalence, a: &HashSet<Value>, b: &HashSet<Value>) -> bool {
    let mut covers = |all: &HashSet<Value>, others: &HashSet<Value>| {
        others.difference(all).all(|&other| all.iter().any(|&own| equivalence.holds(own, other)))
    };
    covers(a, b) && covers(b, a)
}

/// Whether all of one side's fills of the same bytes are equivalent, so that their order does not matter.
fn has_one_filling(equivalence: &mut Equivalence, writes: &[&Access]) -> bool {
    // A filling is one call of a `Once`, or all the writes that one test guards.
    let mut fillings: Vec<(Vec<&Access>, HashSet<Value>)> = Vec::new();
    let mut by_test: HashMap<Value, (Vec<&Access>, HashSet<Value>)> = HashMap::new();
    for &write in writes.iter().filter(|write| write.is_exact()) {
        for fill in write.fill.iter().flatten() {
            if fill.depends_on_caller {
                return false;
            }
            if write.is_once() && fill.guards.is_once() {
                fillings.push((vec![write], fill.parts().collect()));
            }
            for test in fill.guards.tests.iter().filter(|_| !fill.guards.is_once()) {
                let (places, parts) = by_test.entry(test.value).or_default();
                places.push(write);
                parts.extend(fill.parts());
            }
        }
    }
    fillings.extend(by_test.into_values());
    fillings.iter().enumerate().all(|(index, (places, parts))| {
        let mut earlier = fillings[..index].iter();
        earlier.all(|(others, other_parts)| {
            !places.iter().any(|place| others.iter().any(|other| other.overlaps(place)))
                || are_alike(equivalence, parts, other_parts)
        })
    })
}

/// Whether only a published crate's own code writes the static, from the same lines on both sides. The user
/// could not tag such a static, and the crate cannot rely on which thread gets there first.
fn is_internal_to_dependency(path: &str, host: &[&Access], device: &[&Access]) -> bool {
    let places: Vec<_> = device.iter().flat_map(|write| write.authors(path)).collect();
    let is_shared = |own: Location| places.iter().any(|place| place.source == own.source);
    !places.is_empty()
        && places.iter().all(|place| is_in_owner(path, place))
        && host.iter().flat_map(|write| write.authors(path)).all(is_shared)
}

/// Whether a function that does not fill the static reads it. If the static is only ever set to a literal, it
/// is then a flag that reports an event, and not a cache.
fn is_read_elsewhere(accesses: &Accesses, writes: &[&Access]) -> bool {
    let tests = fills(writes).flat_map(|fill| &fill.guards.tests);
    let places = writes
        .iter()
        .flat_map(|write| write.places())
        .chain(tests.filter_map(|test| accesses::place(test.value)));
    let fillers: HashSet<_> = places.map(|place| place.function).collect();
    let reads =
        accesses.reads.iter().filter(|read| writes.iter().any(|write| write.overlaps(read)));
    reads.flat_map(Access::places).any(|place| !fillers.contains(&place.function))
}

/// Finds out which of one side's writes are fills.
pub(super) struct Fills<'f, 'a, 's> {
    pub(super) flow: &'f mut Flow<'a, View<'s>>,
    /// The instructions that read the static, and the calls that lead to them.
    readers: HashSet<Value>,
    /// The calls that fill it as a once cell.
    once_calls: HashSet<Value>,
    /// The origin of the write that is being classified. Calls that bring the pointer from another origin are
    /// ignored.
    origin: Option<Site>,
}

/// A backward slice: the values that a value is computed from.
#[derive(Default)]
struct Slice {
    inputs: Vec<Value>,
    /// The reads of the static among its inputs.
    reads: Vec<Value>,
    /// The functions whose callers pass different constants for one of the inputs.
    contested: Vec<Value>,
    /// Whether some input is unknown, such as a kernel's argument.
    is_open: bool,
}

impl<'f, 'a, 's> Fills<'f, 'a, 's> {
    pub(super) fn new(flow: &'f mut Flow<'a, View<'s>>, events: &[Event]) -> Self {
        let reads = events.iter().filter(|event| matches!(event.effect, Effect::Reads(_)));
        let chains = reads.flat_map(|event| accesses::call_chains(flow, event.site));
        let readers = chains.map(|site| site.value).collect();
        let once_calls = events
            .iter()
            .filter(|event| accesses::is_once(event))
            .map(|event| event.site.value)
            .collect();
        Fills { flow, readers, once_calls, origin: None }
    }

    /// Describes a write as a fill from each of its origins, or returns `None` if it is not a fill from all
    /// of them.
    pub(super) fn of(&mut self, write: Site) -> Option<Vec<Fill>> {
        let origins = accesses::origins(self.flow, write);
        if origins.len() < 2 {
            return self.fill(write).map(|fill| vec![fill]);
        }
        let from = |origin| {
            self.origin = Some(origin);
            self.fill(write)
        };
        let fills = origins.into_iter().map(from).collect();
        self.origin = None;
        fills
    }

    fn fill(&mut self, write: Site) -> Option<Fill> {
        let instruction = write.value;
        let inputs = match instruction.opcode()? {
            Opcode::STORE => vec![instruction.operand(0)],
            Opcode::CMP_XCHG => vec![instruction.operand(2)],
            Opcode::ATOMIC_RMW if instruction.update_name() == Some("xchg") => {
                vec![instruction.operand(1)]
            }
            _ if instruction.callee().is_some_and(Value::is_intrinsic) => {
                vec![instruction.operand(1)]
            }
            Opcode::CALL | Opcode::INVOKE => {
                [instruction.arguments(), vec![instruction.callee()?]].concat()
            }
            _ => return None,
        };
        let mut guards = Guards::default();
        // The closure of a once cell stands for all the writes that it makes to the cell.
        if self.is_within_once(write, &mut HashSet::new()) || is_cleanup(instruction.block()) {
            return Some(Fill::default());
        }
        if !self.is_guarded(write, MAX_CALLERS, &mut guards, &mut HashSet::new()) {
            return None;
        }
        let slice = self.slice(inputs.into_iter().map(|input| write.with(input)).collect(), true);
        // Code under a `Once` may read what it has written, or call a function that the static holds.
        let is_once = guards.is_once() && guards.tests.is_empty();
        // The closure of a `Once` has all its inputs checked with the `Once` itself.
        let conditions =
            self.slice(if is_once { Vec::new() } else { guards.conditions.clone() }, true);
        let is_closed =
            !slice.is_open && !conditions.is_open && (slice.reads.is_empty() || is_once);
        let mut contested = slice.contested.iter().chain(&conditions.contested);
        is_closed.then_some(Fill {
            depends_on_caller: contested.any(|function| !guards.beneath.contains(function)),
            inputs: slice.inputs,
            conditions: conditions.inputs,
            guards,
        })
    }

    /// Whether the pointer reaches a site only through the calls that fill the once cell.
    fn is_within_once(&mut self, site: Site, seen: &mut HashSet<Site>) -> bool {
        !self.flow.is_origin(site)
            && self.flow.callers(site).into_iter().all(|call| {
                self.once_calls.contains(&call.value)
                    || !seen.insert(call)
                    || self.is_within_once(call, seen)
            })
    }

    fn is_guarded(
        &mut self,
        site: Site,
        callers: usize,
        guards: &mut Guards,
        seen: &mut HashSet<Site>,
    ) -> bool {
        let is_once = |function: Value| accesses::known(function) == Some(Known::Once);
        if site.value.callee().is_some_and(is_once) || is_once(self.flow.function(site)) {
            guards.once_calls.push(site);
            return true;
        }
        if is_cleanup(site.value.block()) || !seen.insert(site) {
            return true;
        }
        // The callers are searched first, so that a `Once` above is found whatever is tested beneath it.
        let mut above = Guards::default();
        let is_origin = self.flow.is_origin(site);
        let calls = if is_origin && callers == 0 { Vec::new() } else { self.callers(site) };
        let callers = callers.saturating_sub(is_origin.into());
        if !calls.is_empty()
            && calls.into_iter().all(|call| self.is_guarded(call, callers, &mut above, seen))
        {
            guards.once_calls.extend(above.once_calls);
            guards.tests.extend(above.tests);
            guards.conditions.extend(above.conditions);
            guards.conditions.extend(self.conditions(site, None));
            guards.beneath.extend(above.beneath);
            guards.beneath.push(self.flow.function(site));
            return true;
        }
        let test = self.test_before(site);
        let Some(test) = test else {
            seen.remove(&site);
            return false;
        };
        guards.tests.push(site.with(test));
        guards.conditions.extend(self.conditions(site, Some(test)));
        true
    }

    /// The conditions, other than those on the static, for reaching a site from a test or from its function's
    /// start.
    pub(super) fn conditions(&mut self, site: Site, test: Option<Value>) -> Vec<Site> {
        // An atomic operation branches on its ordering, which does not decide whether it writes.
        if path::path(&self.flow.function(site).name()).contains("core::sync::atomic::") {
            return Vec::new();
        }
        let mut found = branches::deciding(site.value.block());
        found.retain(|&branch| {
            test.is_none_or(|test| {
                test == branch || !test.is_call() && branches::dominates(test, branch)
            })
        });
        let terms = found.into_iter().flat_map(|branch| branches::terms(branch.operand(0)));
        terms.map(|term| site.with(term)).filter(|&term| self.reads_in(term).is_empty()).collect()
    }

    /// The reads of the static that a value is computed from, in its own function.
    pub(super) fn reads_in(&mut self, value: Site) -> Vec<Value> {
        self.slice(vec![value], false).reads
    }

    /// Whether values depend only on constants and calls.
    pub(super) fn are_closed(&mut self, values: Vec<Site>) -> bool {
        !self.slice(values, true).is_open
    }

    pub(super) fn callers(&mut self, site: Site) -> Vec<Site> {
        let mut calls = self.flow.callers(site);
        if let Some(origin) = self.origin.filter(|_| !self.flow.is_origin(site)) {
            let mut own = calls.clone();
            own.retain(|&call| accesses::origins(self.flow, call).contains(&origin));
            if !own.is_empty() {
                calls = own;
            }
        }
        calls.retain(|&call| !self.is_in_unused_shim(call));
        calls
    }

    /// Whether a call is in the unused shim that a closure's vtable has for calling it by value, through
    /// `call_once`.
    fn is_in_unused_shim(&mut self, call: Site) -> bool {
        let path = path::path(&self.flow.function(call).name());
        if !path.contains("FnOnce") || !path.contains("::call_once") {
            return false;
        }
        let is_shim =
            |flow: &Flow<View>, call| path::path(&flow.function(call).name()).contains("vtable");
        let is_unused =
            |flow: &mut Flow<View>, call| is_shim(flow, call) && flow.callers(call).is_empty();
        let above = self.flow.callers(call);
        is_unused(self.flow, call)
            || !above.is_empty() && above.into_iter().all(|call| is_unused(self.flow, call))
    }

    /// An instruction in the site's function that decides, by the static's contents, whether the site is
    /// reached.
    fn test_before(&mut self, site: Site) -> Option<Value> {
        let branches = branches::deciding(site.value.block()).into_iter();
        let mut tests: Vec<_> = branches.map(|branch| (branch, branch.operand(0))).collect();
        tests.extend(
            site.value
                .callee()
                .filter(|_| site.value.is_indirect_call())
                .map(|callee| (site.value, callee)),
        );
        let mut tests = tests.into_iter();
        tests.find(|&(_, input)| !self.reads_in(site.with(input)).is_empty()).map(|(test, _)| test)
    }

    /// The backward slice of some values, within their function and, if `is_whole`, its callers.
    fn slice(&mut self, mut pending: Vec<Site>, is_whole: bool) -> Slice {
        let (mut slice, mut seen) = (Slice::default(), HashSet::new());
        while let Some(site) = pending.pop() {
            let value = site.value;
            if !seen.insert(site) {
                continue;
            }
            slice.is_open |= seen.len() > MAX_SLICE;
            if slice.is_open {
                break;
            }
            slice.reads.extend(self.readers.get(&value));
            if self.flow.is_tracked(value) && is_whole
                || value.is_constant() && value.is_undefined()
            {
                continue;
            }
            let inputs = match value.opcode() {
                _ if value.is_constant() || value.is_assembly() => {
                    let object = value.globals_within().into_iter().next();
                    let is_data = |global: Value| global.is_variable() && !global.is_read_only();
                    // Another static is checked separately, and this one's own address is not an input.
                    slice.inputs.extend((!object.is_some_and(is_data)).then_some(value));
                    continue;
                }
                Some(Opcode::ALLOCA) => writers(value),
                Some(Opcode::GEP) => {
                    value.operands().into_iter().filter(|index| index.as_int().is_none()).collect()
                }
                Some(Opcode::PHI) if is_whole => {
                    let mut choices = branches::choosing(value);
                    choices.retain(|&choice| self.reads_in(site.with(choice)).is_empty());
                    [value.operands(), choices].concat()
                }
                Some(_) => value.operands(),
                None => {
                    let params = self.flow.function(site).params();
                    let Some(index) =
                        params.iter().position(|&param| param == value).filter(|_| is_whole)
                    else {
                        continue;
                    };
                    let argument = |call: &Site| {
                        let arguments = call.value.is_call().then(|| call.value.arguments())?;
                        Some(call.with(*arguments.get(index)?))
                    };
                    let arguments: Option<Vec<_>> =
                        self.callers(site).iter().map(argument).collect();
                    slice.is_open |= arguments.as_ref().is_none_or(Vec::is_empty);
                    let given = arguments.iter().flatten().map(|argument| argument.value);
                    let literals: HashSet<_> = given.filter(|&value| is_literal(value)).collect();
                    slice.contested.extend((literals.len() > 1).then(|| self.flow.function(site)));
                    pending.extend(arguments.into_iter().flatten());
                    continue;
                }
            };
            pending.extend(inputs.into_iter().map(|input| site.with(input)));
        }
        slice
    }
}

fn is_literal(value: Value) -> bool {
    value.is_constant() && !value.is_undefined() && value.globals_within().is_empty()
}

/// The values that are stored in a local, and the calls that may write to it.
fn writers(address: Value) -> Vec<Value> {
    let of_user = |user: Value| match user.opcode() {
        Some(Opcode::GEP) => writers(user),
        Some(Opcode::STORE) if user.operand(1) == address => vec![user.operand(0)],
        _ => match user.callee_name() {
            Some(name) if name.starts_with("llvm.mem") && user.operand(0) == address => {
                vec![user.operand(1)]
            }
            Some(name) if name.starts_with("llvm.") || name.contains("drop_in_place") => Vec::new(),
            _ => Vec::from_iter(user.is_call().then_some(user)),
        },
    };
    address.users().into_iter().flat_map(of_user).collect()
}
