//! Follows one pointer through a program, and lists the accesses through it.
//!
//! This is a demand-driven alias analysis over access paths. An [`AccessPath`] says which loads lead from a value
//! to the pointer. Paths go [forward] from a value to its users. A store also changes memory that has other
//! names, so its path goes [backward] to where the address came from, and forward again from each value on
//! the way. The order of instructions is ignored.
//!
//! The analysis is context-sensitive: a function is analysed once for each path that it is passed, in a
//! [`CallContext`], and its results reach only the calls that passed that path. The same rules find the callees of
//! a call through a pointer, and the callers of a function whose address is taken.
//!
//! Where the analysis cannot go on, it says so with [`Effect::Lost`].

mod access_path;
mod backward;
mod calls;
mod forward;
mod holders;
mod linked;
mod pairs;
mod span;

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use self::access_path::AccessPath;
pub(crate) use self::access_path::Tracked;
pub(crate) use self::linked::Linked;
pub(crate) use self::span::Offsets;
use crate::llvm::{Block, Module, Opcode, Type, Value};

/// A longer path is assumed to come from a recursive data structure.
const MAX_LOADS: usize = 8;
/// A longer path is not followed into a global or out to every caller, where too many objects would merge.
const MAX_SHARED_LOADS: usize = 3;
/// A value that has more paths than this in one context is assumed to be stepped by a loop, and is widened.
const MAX_PATHS: usize = 8;
/// The same limit over all of a value's contexts, which catches recursion.
const MAX_CONTEXTS: usize = 64;
/// The most facts that are derived for one pointer, which bounds the time.
const MAX_FACTS: usize = 50_000;

/// The code that a pointer is followed through.
pub(crate) trait Code {
    /// The definition of a function or variable, ready to be read.
    fn definition(&mut self, global: Value) -> Option<Value>;

    /// The global's declarations and definition in all modules, each with all its users loaded.
    fn aliases(&mut self, global: Value) -> Vec<Value>;

    /// Whether a function can run.
    fn runs(&mut self, function: Value) -> bool;

    /// Whether the client has its own summary of what a function does with the pointer, so that it is not
    /// analysed.
    fn is_known(&mut self, _function: Value) -> bool {
        false
    }

    /// Whether to ignore an instruction's use of the pointer.
    fn ignores(&mut self, _instruction: Value) -> bool {
        false
    }

    /// Whether other threads can read a variable, or the memory that a kernel's parameter points at.
    fn is_shared(&mut self, _holder: Value) -> bool {
        false
    }

    /// The functions that an indirect call may reach, as a fallback for when no callee can be traced.
    fn candidates(&mut self, _call: Value) -> Option<Vec<Value>> {
        None
    }
}

/// The extent to which the analysis follows a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// Follows bytes that may not be a pointer, only from their starting point and only in registers.
    Registers,
    /// Follows the pointer, even as an integer through arithmetic and memory.
    Pointer,
    /// Also follows the pointers that are loaded through it, as [`Tracked::Behind`].
    Contents,
    /// Like [`Scope::Pointer`], for data of which any bytes may be a part of an address.
    Data,
}

/// The effect of an instruction on the tracked pointer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Effect {
    /// Loads the pointer itself, with a pointer type.
    Loads,
    /// Reads through the pointer, with the size in bytes if that is known.
    Reads(Option<i64>),
    Writes(Option<i64>),
    /// Compares the pointer. Only [`Scope::Pointer`] reports this.
    Compares,
    /// Calls the pointer.
    Calls,
    /// Passes the pointer to this function or assembly, which is foreign or [known](Code::is_known).
    Passes(Value),
    /// Stores the pointer in memory that is not on the stack.
    Escapes,
    /// Passes the pointer somewhere that the analysis cannot follow.
    Lost,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Event {
    pub(crate) site: Site,
    pub(crate) tracked: Tracked,
    pub(crate) effect: Effect,
}

/// A value in one of its function's contexts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Site {
    context: usize,
    pub(crate) value: Value,
}

impl Site {
    /// Another value in the same context.
    pub(crate) fn with(self, value: Value) -> Site {
        Site { value, ..self }
    }
}

/// A parameter or a result, through which an access path crosses between a function and its caller.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Port {
    Param(usize),
    Result,
}

/// A function, as analysed for the calls that pass it one access path.
struct CallContext {
    function: Value,
    /// Whether the pointer arose in the function itself, so that any caller may receive it.
    is_open: bool,
    /// Whether the callers of an open context have been searched for.
    is_traced: bool,
    callers: Vec<Site>,
    /// The access paths that are returned to the callers.
    outcomes: Vec<(Port, AccessPath)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Direction {
    Forward,
    Backward,
}

/// An access path that is waiting to be propagated.
struct Task {
    site: Site,
    path: AccessPath,
    direction: Direction,
    cause: Option<Site>,
}

/// The resolution state of an indirect call, including the callees found so far.
#[derive(Default)]
struct Dispatch {
    callees: Vec<Value>,
    /// Whether the callee was traced to a vtable, even one that has no function in that slot.
    has_vtable: bool,
    inputs: Vec<(Site, Port, AccessPath)>,
}

pub(crate) struct Flow<'a, C> {
    /// Supplies the data layout.
    module: &'a Module,
    code: &'a mut C,
    scope: Scope,
    contexts: Vec<CallContext>,
    /// The context where the query started, whose callers are ignored.
    outermost: Option<usize>,
    context_of: HashMap<(Value, Option<(Port, AccessPath)>), usize>,
    facts: HashSet<(Site, AccessPath, Direction)>,
    /// The paths of globals that have been propagated forward, and those that have been propagated backward.
    global_facts: HashSet<(Value, AccessPath)>,
    visited_globals: HashSet<(Value, AccessPath)>,
    /// The paths of each value, each with its context, up to the number at which they are widened.
    paths: HashMap<Value, Vec<(usize, AccessPath)>>,
    pending: VecDeque<Task>,
    dispatches: HashMap<Value, Dispatch>,
    /// The indirect calls that may have no callee, and the open contexts that may have no caller.
    untraced_calls: Vec<(Site, Tracked)>,
    untraced_contexts: Vec<(usize, Tracked, Site)>,
    /// The instruction to blame for the current path: the last one that stored or used the pointer.
    cause: Option<Site>,
    events: Vec<Event>,
    reported: HashSet<Event>,
    max_facts: usize,
    /// The first [shared](Code::is_shared) place that was found to lead to the pointer. It ends the search.
    holder: Option<Value>,
}

impl<'a, C: Code> Flow<'a, C> {
    pub(crate) fn new(module: &'a Module, code: &'a mut C, scope: Scope) -> Self {
        Flow {
            module,
            code,
            scope,
            contexts: Vec::new(),
            outermost: None,
            context_of: HashMap::new(),
            facts: HashSet::new(),
            global_facts: HashSet::new(),
            visited_globals: HashSet::new(),
            paths: HashMap::new(),
            pending: VecDeque::new(),
            dispatches: HashMap::new(),
            untraced_calls: Vec::new(),
            untraced_contexts: Vec::new(),
            cause: None,
            events: Vec::new(),
            reported: HashSet::new(),
            max_facts: MAX_FACTS,
            holder: None,
        }
    }

    /// Follows the address of a variable or a function.
    pub(crate) fn follow_global(&mut self, variable: Value) -> Vec<Event> {
        self.spread(variable, AccessPath::new(Tracked::At(Some(Offsets::ZERO))));
        self.solve();
        self.events.clone()
    }

    /// Follows the pointer that a function reaches from its parameter, by loading each of `path` in turn.
    pub(crate) fn follow_param(
        &mut self,
        function: Value,
        param: Value,
        path: &[Range<i64>],
    ) -> Vec<Event> {
        let site = self.start(function, param);
        self.forward(site, AccessPath::along(path));
        self.solve();
        self.events.clone()
    }

    /// Follows a parameter's bytes or, if it is a pointer, all the bytes that it points at.
    pub(crate) fn follow_data(&mut self, function: Value, param: Value) -> Vec<Event> {
        let (site, data) = (self.start(function, param), AccessPath::anywhere());
        self.forward(site, if param.ty().is_pointer() { data.stored(false) } else { data });
        self.solve();
        self.events.clone()
    }

    /// Follows all the bytes of a variable.
    pub(crate) fn follow_contents(&mut self, variable: Value) -> Vec<Event> {
        self.spread(variable, AccessPath::anywhere().stored(false));
        self.solve();
        self.events.clone()
    }

    /// Whether a variable may hold the queried pointer, or lead to it.
    pub(crate) fn is_held_by(&self, variable: Value) -> bool {
        let mut facts = self.global_facts.iter();
        facts.any(|(global, path)| {
            *global == variable && !path.is_direct() && path.tracked.is_queried()
        })
    }

    /// Like [`Flow::follow_param`], for the argument at `index` of one call.
    pub(crate) fn follow_argument(
        &mut self,
        call: Value,
        index: usize,
        path: &[Range<i64>],
    ) -> Vec<Event> {
        let site = self.start(call.function(), call);
        self.enter(site, Port::Param(index), &AccessPath::along(path));
        self.solve();
        self.events.clone()
    }

    fn start(&mut self, function: Value, value: Value) -> Site {
        let context = self.context(function, None);
        self.outermost = Some(context);
        Site { context, value }
    }

    /// The calls that lead to a site's context.
    pub(crate) fn callers(&mut self, site: Site) -> Vec<Site> {
        self.trace_callers(site.context);
        self.solve();
        self.contexts[site.context].callers.clone()
    }

    /// Whether a site's function got the pointer by itself, and not from a caller.
    pub(crate) fn is_origin(&self, site: Site) -> bool {
        self.contexts[site.context].is_open
    }

    pub(crate) fn function(&self, site: Site) -> Value {
        self.contexts[site.context].function
    }

    /// Whether a value may be the queried pointer, or one that was loaded through it.
    pub(crate) fn is_tracked(&self, value: Value) -> bool {
        let mut paths = self.paths.get(&value).into_iter().flatten();
        paths.any(|(_, path)| path.is_direct() && path.tracked.is_queried())
    }

    fn solve(&mut self) {
        loop {
            while let Some(Task { site, path, direction, cause }) = self.pending.pop_front() {
                if self.holder.is_some() {
                    return;
                }
                self.cause = cause;
                match direction {
                    Direction::Forward => self.visit_users(site, &path),
                    Direction::Backward => self.visit_sources(site, &path),
                }
            }
            self.resolve_untraced();
            if self.pending.is_empty() {
                return;
            }
        }
    }

    /// Records that a value has an access path.
    fn forward(&mut self, site: Site, path: AccessPath) {
        self.derive(site, path, Direction::Forward);
    }

    /// Records that a value has an access path, as does whatever the value came from.
    fn backward(&mut self, site: Site, path: AccessPath) {
        if site.value.is_constant() {
            return self.visit_constant(site.value, &path);
        }
        self.forward(site, path.clone());
        self.derive(site, path, Direction::Backward);
    }

    fn derive(&mut self, site: Site, mut path: AccessPath, direction: Direction) {
        // Only the memory that a callee was loaded from matters, and not the callee's other uses.
        if direction == Direction::Forward
            && path.is_direct()
            && matches!(path.tracked, Tracked::CalleeOf(_))
        {
            return;
        }
        if path.loads.len() > MAX_LOADS || self.facts.len() > self.max_facts {
            return self.report(self.cause.unwrap_or(site), path.tracked, Effect::Lost);
        }
        let known = self.paths.entry(site.value).or_default();
        if !known.iter().any(|(context, other)| *context == site.context && *other == path) {
            let alike: Vec<_> = known.iter().filter(|(_, other)| other.is_like(&path)).collect();
            let local: Vec<_> =
                alike.iter().filter(|(context, _)| *context == site.context).collect();
            match (&local[..], &alike[..]) {
                ([(_, first), ..], _) if local.len() >= MAX_PATHS => path = path.widened(first),
                (_, [(_, first), ..]) if alike.len() >= MAX_CONTEXTS => path = path.widened(first),
                _ => known.push((site.context, path.clone())),
            }
        }
        if self.facts.insert((site, path.clone(), direction)) {
            self.pending.push_back(Task { site, path, direction, cause: self.cause });
        }
    }

    fn report(&mut self, site: Site, tracked: Tracked, effect: Effect) {
        let event = Event { site, tracked, effect };
        if tracked.is_queried() && self.reported.insert(event) {
            self.events.push(event);
        }
    }

    /// Reports an effect against the instruction that last stored or used the pointer.
    fn blame(&mut self, tracked: Tracked, effect: Effect) {
        if let Some(cause) = self.cause {
            self.report(cause, tracked, effect);
        }
    }

    fn context(&mut self, function: Value, input: Option<(Port, AccessPath)>) -> usize {
        let is_open = input.is_none();
        *self.context_of.entry((function, input)).or_insert_with(|| {
            let (callers, outcomes) = (Vec::new(), Vec::new());
            self.contexts.push(CallContext {
                function,
                is_open,
                is_traced: !is_open,
                callers,
                outcomes,
            });
            self.contexts.len() - 1
        })
    }

    fn follows_numbers(&self) -> bool {
        matches!(self.scope, Scope::Pointer | Scope::Contents | Scope::Data)
    }

    fn size_of(&self, value: Value) -> Option<i64> {
        Some(self.module.size_of(value.ty()) as i64)
    }

    /// Returns a `getelementptr`'s offset as a constant and a stride, any multiple of which may be added.
    fn step(&self, gep: Value) -> (i64, i64) {
        if let Some(step) = self.module.step(gep) {
            return (step, 0);
        }
        let indices = &gep.operands()[1..];
        let element = match indices {
            [_] => Some(gep.stepped_type()),
            [first, _] if first.is_zero() && gep.stepped_type().is_array() => {
                Some(gep.stepped_type().element(0))
            }
            _ => None,
        };
        (0, element.map_or(1, |element| self.module.size_of(element) as i64))
    }

    /// Returns the offset in its aggregate of the field of an `insertvalue` or `extractvalue`.
    fn field_offset(&self, instruction: Value) -> i64 {
        let start = (instruction.operand(0).ty(), 0);
        let descend = |(ty, offset): (Type, i64), index: u32| {
            (ty.element(index.into()), offset + self.module.offset_of(ty, index.into()))
        };
        instruction.indices().into_iter().fold(start, descend).1
    }
}

/// How many values the one index of a `getelementptr` can have, if a bounds check comes just before.
fn checked_length(gep: Value) -> Option<i64> {
    let index = match gep.operands()[1..] {
        [index] => index,
        [first, index] if first.is_zero() && gep.stepped_type().is_array() => index,
        _ => return None,
    };
    let mut ways_in = gep.function().blocks();
    ways_in.retain(|from| from.successors().contains(&gep.block()));
    let [from] = ways_in[..] else { return None };
    let is_passed = matches!(from.successors()[..], [yes, no] if yes == gep.block() && no != yes);
    let branch = from.terminator();
    let check = (is_passed && branch.is(Opcode::BRANCH)).then(|| branch.operand(0))?;
    let is_bound = check.is(Opcode::ICMP)
        && check.predicate_name() == "ult"
        && (check.operand(0) == index || is_reloaded(check.operand(0), branch, index, gep.block()));
    is_bound.then(|| check.operand(1).as_int())?.filter(|&length| length > 0)
}

/// Whether `again` loads what `first` did, with only `branch` to `block` and no write between them.
/// rustc loads an index twice if its address is taken anywhere.
fn is_reloaded(first: Value, branch: Value, again: Value, block: Block) -> bool {
    let are_loads = first.is(Opcode::LOAD) && again.is(Opcode::LOAD);
    if !are_loads || first.operand(0) != again.operand(0) {
        return false;
    }
    let before = first.onwards();
    let after = block.instructions().into_iter().take_while(|&instruction| instruction != again);
    let may_write = |instruction: Value| {
        instruction.is_call()
            || instruction.address_operand().is_some() && !instruction.is(Opcode::LOAD)
    };
    first.block() == branch.block() && again.block() == block && !before.chain(after).any(may_write)
}

/// Whether an instruction can compute an address from one that is an integer.
fn is_arithmetic(opcode: Opcode) -> bool {
    use Opcode as Op;
    [Op::ADD, Op::SUB, Op::AND, Op::OR, Op::XOR, Op::SHL, Op::ZEXT].contains(&opcode)
}
