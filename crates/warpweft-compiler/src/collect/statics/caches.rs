//! Tells a cache, which each side fills for itself, from a static that carries data between them.
//!
//! A write is a fill if it happens only after a test of the static or under a `Once`, and its value
//! is made of nothing but constants and calls. A static is a cache if all its writes are fills, and
//! the two sides make theirs of the same constants and the same code.

use std::collections::HashSet;

use super::accesses::{self, Access, Accesses, Known};
use super::equivalence::Equivalence;
use super::sides::{Sources, View};
use crate::flow::{Effect, Event, Flow, Site};
use crate::llvm::{Block, Location, Module, Opcode, Value};
use crate::path;

/// How many calls above the function that names a static its test may be.
const MAX_CALLERS: usize = 12;
/// A value that is made of more than this is not taken for a cache's.
const MAX_SLICE: usize = 4000;

pub(super) struct Fill {
    /// The constants and functions that the value is made of.
    ingredients: Vec<Value>,
    guards: Guards,
}

/// What decides whether a write happens.
#[derive(Default)]
struct Guards {
    is_once: bool,
    /// The branches, and the calls through the static itself.
    tests: Vec<Value>,
}

/// Whether the writes that each side would see of the other only fill a cache.
pub(super) fn is_cache(
    layout: &Module,
    sources: &mut Sources,
    path: &str,
    sides: [(&Accesses, &[&Access]); 2],
) -> bool {
    let [(_, host), (_, device)] = sides;
    if is_private_to_published_crate(path, host, device) {
        return true;
    }
    let ingredients = |writes: &[&Access]| {
        let fills: Option<Vec<_>> = writes.iter().map(|write| write.fill.as_ref()).collect();
        let all = fills?.into_iter().flat_map(|fill| fill.ingredients.iter().copied());
        Some(all.collect::<HashSet<_>>()).filter(|_| !writes.is_empty())
    };
    let Some((ours, theirs)) = ingredients(host).zip(ingredients(device)) else { return false };
    let mut equivalence = Equivalence::new(layout, sources);
    let mut covers = |all: &HashSet<Value>, others: &HashSet<Value>| {
        others.iter().all(|&other| all.iter().any(|&own| equivalence.holds(own, other)))
    };
    let is_once = |write: &&Access| write.fill.as_ref().is_some_and(|fill| fill.guards.is_once);
    let is_flag = ours.iter().all(|ingredient| ingredient.globals_within().is_empty())
        && !host.iter().any(is_once);
    covers(&ours, &theirs)
        && covers(&theirs, &ours)
        && !(is_flag && sides.iter().any(|(accesses, writes)| is_watched(accesses, writes)))
}

/// A published crate's own code writes the static alike on both sides. Its user could not tag it, and
/// the crate cannot know which of a program's threads gets there first.
fn is_private_to_published_crate(path: &str, host: &[&Access], device: &[&Access]) -> bool {
    let places: Vec<_> = device.iter().flat_map(|write| write.places()).collect();
    let is_own = |place: &Location| {
        format!("{}/{}", place.folder, place.source.file).contains("/registry/src/")
            && path::crate_of(path).is_some_and(|name| path::path(&place.function).contains(name))
    };
    let is_shared = |own: Location| places.iter().any(|place| place.source == own.source);
    !places.is_empty()
        && places.iter().all(is_own)
        && host.iter().flat_map(|write| write.places()).all(is_shared)
}

/// Whether a function reads the static without being one that fills it. If the static only ever gets
/// a literal, that function wants to know whether something has happened.
fn is_watched(accesses: &Accesses, writes: &[&Access]) -> bool {
    let tests = writes.iter().flat_map(|write| &write.fill).flat_map(|fill| &fill.guards.tests);
    let places = writes
        .iter()
        .flat_map(|write| write.places())
        .chain(tests.filter_map(|&test| accesses::place(test)));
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
}

/// What a value is computed from.
#[derive(Default)]
struct Slice {
    ingredients: Vec<Value>,
    reads_static: bool,
    /// Whether it has some input that is not known, such as an argument of a kernel.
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
        Fills { flow, readers, once_calls }
    }

    pub(super) fn of(&mut self, write: Site) -> Option<Fill> {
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
        // The closure of a once cell stands for all that it writes there.
        if self.is_within_once(write, &mut HashSet::new()) || is_cleanup(instruction.block()) {
            return Some(Fill { ingredients: Vec::new(), guards });
        }
        if !self.is_guarded(write, MAX_CALLERS, &mut guards, &mut HashSet::new()) {
            return None;
        }
        let slice = self.slice(inputs.into_iter().map(|input| write.with(input)).collect(), true);
        // What runs once may build on what it has written, or call a function that the static holds.
        let is_closed =
            !slice.is_open && (!slice.reads_static || guards.is_once && guards.tests.is_empty());
        is_closed.then_some(Fill { ingredients: slice.ingredients, guards })
    }

    /// Whether the pointer only ever gets to a site through one of the calls that fill the cell.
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
            guards.is_once = true;
            return true;
        }
        if is_cleanup(site.value.block()) || !seen.insert(site) {
            return true;
        }
        // The callers come first, so that a `Once` above is found whatever is tested beneath it.
        let mut above = Guards::default();
        let is_origin = self.flow.is_origin(site);
        let calls = if is_origin && callers == 0 { Vec::new() } else { self.callers(site) };
        let callers = callers.saturating_sub(is_origin.into());
        if !calls.is_empty()
            && calls.into_iter().all(|call| self.is_guarded(call, callers, &mut above, seen))
        {
            guards.is_once |= above.is_once;
            guards.tests.extend(above.tests);
            return true;
        }
        let test = self.test_before(site);
        guards.tests.extend(test);
        if test.is_none() {
            seen.remove(&site);
        }
        test.is_some()
    }

    fn callers(&mut self, site: Site) -> Vec<Site> {
        let mut calls = self.flow.callers(site);
        calls.retain(|&call| !self.is_in_unused_shim(call));
        calls
    }

    /// A closure's vtable also has a shim that calls it by value, through an instance of `call_once`.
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

    /// An instruction of the site's function that reaches it or not, by what the static holds.
    fn test_before(&mut self, site: Site) -> Option<Value> {
        let block = site.value.block();
        let branches = block.function().blocks().into_iter().filter(|&from| decides(from, block));
        let mut tests: Vec<_> =
            branches.map(|from| (from.terminator(), from.terminator().operand(0))).collect();
        tests.extend(
            site.value
                .callee()
                .filter(|_| site.value.is_indirect_call())
                .map(|callee| (site.value, callee)),
        );
        let mut tests = tests.into_iter();
        tests
            .find(|&(_, input)| self.slice(vec![site.with(input)], false).reads_static)
            .map(|(test, _)| test)
    }

    /// What the values are computed from, in their function and, if `is_whole`, in its callers.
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
            slice.reads_static |= self.readers.contains(&value);
            if self.flow.is_aim(value) && is_whole || value.is_constant() && value.is_undefined() {
                continue;
            }
            let inputs = match value.opcode() {
                _ if value.is_constant() || value.is_assembly() => {
                    let object = value.globals_within().into_iter().next();
                    let is_data = |global: Value| global.is_variable() && !global.is_read_only();
                    // Another static has a check of its own, and this one's address is no input.
                    slice.ingredients.extend((!object.is_some_and(is_data)).then_some(value));
                    continue;
                }
                Some(Opcode::ALLOCA) => writers(value),
                Some(Opcode::GEP) => {
                    value.operands().into_iter().filter(|index| index.as_int().is_none()).collect()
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
                    pending.extend(arguments.into_iter().flatten());
                    continue;
                }
            };
            pending.extend(inputs.into_iter().map(|input| site.with(input)));
        }
        slice
    }
}

/// Whether a block runs only while a panic unwinds.
fn is_cleanup(block: Block) -> bool {
    let entry = block.function().blocks()[0];
    block != entry && !entry.descendants().contains(&block)
}

/// Whether one way out of `from` leads to `block`, and another goes on without it.
fn decides(from: Block, block: Block) -> bool {
    let leads_there = |start: Block| {
        let (mut seen, mut pending) = (HashSet::from([from, start]), vec![start]);
        while let Some(next) = pending.pop() {
            pending.extend(next.successors().into_iter().filter(|&next| seen.insert(next)));
        }
        start != from && seen.contains(&block) && block != from
    };
    let is_dead_end =
        |block: &Block| block.successors().is_empty() && !block.terminator().is(Opcode::RET);
    let ways: Vec<_> = from.successors().into_iter().filter(|way| !is_dead_end(way)).collect();
    ways.len() > 1
        && ways.iter().any(|&way| leads_there(way))
        && !ways.iter().all(|&way| leads_there(way))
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
