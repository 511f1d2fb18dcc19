//! Follows one pointer through a program, and lists what is done through it.
//!
//! This is a demand-driven alias analysis over access paths. A [`Link`] says which loads lead from a
//! value to the pointer. Links go [forward] from a value to its users. A store also changes memory
//! that has other names, so its link goes [backward] to where the address came from, and forward again
//! from each value on the way. The order of instructions is ignored.
//!
//! A function is analysed once for each link that it is given, in a [`Frame`], and what it gives back
//! reaches only the calls that gave it that link. The same rules find the callees of a call through a
//! pointer, and the callers of a function whose address is taken.
//!
//! Where the analysis cannot go on, it says so with [`Effect::Lost`].

mod backward;
mod calls;
mod forward;
mod link;
mod linked;
mod pairs;
mod span;

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

pub(crate) use self::link::Aim;
use self::link::Link;
pub(crate) use self::linked::Linked;
pub(crate) use self::span::Offsets;
use crate::llvm::{Block, Module, Opcode, Type, Value};

/// A longer path is taken for a recursive data structure.
const MAX_LOADS: usize = 8;
/// A longer path is not followed into a global or out to every caller, which would mix up too much.
const MAX_SHARED_LOADS: usize = 3;
/// More links than this on one value of a frame are taken for a loop that steps without end.
const MAX_LINKS: usize = 8;
/// More than this in all its frames are taken for recursion that does.
const MAX_FRAMES: usize = 64;
/// The most facts that are derived for one pointer, which bounds the time.
const MAX_FACTS: usize = 50_000;

/// The code that a pointer is followed through.
pub(crate) trait Code {
    /// The definition of a function or variable, ready to be read.
    fn definition(&mut self, global: Value) -> Option<Value>;

    /// The names that a global has in all modules, each of which knows all its users.
    fn aliases(&mut self, global: Value) -> Vec<Value>;

    /// Whether a function can run.
    fn runs(&mut self, function: Value) -> bool;

    /// Whether the client knows what a function does with the pointer, so that it is not entered.
    fn is_known(&mut self, _function: Value) -> bool {
        false
    }

    /// Whether an instruction's use of the pointer is of no interest.
    fn ignores(&mut self, _instruction: Value) -> bool {
        false
    }

    /// The functions that an indirect call may reach, for when none can be traced.
    fn candidates(&mut self, _call: Value) -> Option<Vec<Value>> {
        None
    }
}

/// How far the analysis goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// It follows bytes that may be no pointer at all, until they turn out to be one. Once they have
    /// been loaded as an integer, it follows them only in registers.
    UntilLoaded,
    /// It follows such bytes only from where they start, and only in registers.
    Registers,
    /// It follows the pointer, also as an integer through arithmetic and memory.
    Pointer,
    /// It also follows the pointers that are read through that one, as [`Aim::Behind`].
    Contents,
}

/// What an instruction does with the pointer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Effect {
    /// It loads the pointer itself, as a pointer.
    Loads,
    /// It reads this many bytes through it, if that is known.
    Reads(Option<i64>),
    Writes(Option<i64>),
    /// It compares it. Only [`Scope::Pointer`] reports this.
    Compares,
    /// It calls it.
    Calls,
    /// It gives it to this function or assembly, which is foreign or [known](Code::is_known).
    Passes(Value),
    /// It leaves it in memory that is not on the stack.
    Escapes,
    /// It takes it where the analysis cannot follow.
    Lost,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Event {
    pub(crate) site: Site,
    pub(crate) aim: Aim,
    pub(crate) effect: Effect,
}

impl Event {
    /// Whether the instruction takes what is followed for a pointer, or may do so unseen.
    pub(crate) fn shows_pointer(&self) -> bool {
        !matches!(self.effect, Effect::Escapes | Effect::Passes(_))
    }
}

/// A value in one of the frames of its function.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Site {
    frame: usize,
    pub(crate) value: Value,
}

impl Site {
    /// Another value in the same frame.
    pub(crate) fn with(self, value: Value) -> Site {
        Site { value, ..self }
    }
}

/// Where a link crosses between a function and its caller.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Port {
    Param(usize),
    Result,
}

/// A function, as it runs for the calls that give it one link.
struct Frame {
    function: Value,
    /// Whether the pointer arose in the function itself, so that any caller may get it.
    is_open: bool,
    /// Whether the callers of an open frame have been looked for.
    is_traced: bool,
    callers: Vec<Site>,
    /// What the callers get back.
    outcomes: Vec<(Port, Link)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Direction {
    Forward,
    Backward,
}

/// A link that is yet to be passed on.
struct Task {
    site: Site,
    link: Link,
    direction: Direction,
    cause: Option<Site>,
}

/// What is known of an indirect call.
#[derive(Default)]
struct Dispatch {
    callees: Vec<Value>,
    /// Whether its callee was traced to a vtable, even if that has none in the slot.
    has_vtable: bool,
    inputs: Vec<(Site, Port, Link)>,
}

pub(crate) struct Flow<'a, C> {
    /// It gives the sizes of types.
    module: &'a Module,
    code: &'a mut C,
    scope: Scope,
    frames: Vec<Frame>,
    /// The frame where the client started, whose callers are of no interest.
    outermost: Option<usize>,
    frame_of: HashMap<(Value, Option<(Port, Link)>), usize>,
    facts: HashSet<(Site, Link, Direction)>,
    /// The links of globals that have gone forward, and those that have gone backward.
    global_facts: HashSet<(Value, Link)>,
    visited_globals: HashSet<(Value, Link)>,
    /// The links of each value, each with its frame, up to the number at which they are widened.
    links: HashMap<Value, Vec<(usize, Link)>>,
    pending: VecDeque<Task>,
    dispatches: HashMap<Value, Dispatch>,
    /// The indirect calls and the open frames that may turn out to lead nowhere.
    doubtful_calls: Vec<(Site, Aim)>,
    doubtful_frames: Vec<(usize, Aim, Site)>,
    /// The instruction to blame for the link in hand: the last one that stored or used it.
    cause: Option<Site>,
    events: Vec<Event>,
    reported: HashSet<Event>,
}

impl<'a, C: Code> Flow<'a, C> {
    pub(crate) fn new(module: &'a Module, code: &'a mut C, scope: Scope) -> Self {
        Flow {
            module,
            code,
            scope,
            frames: Vec::new(),
            outermost: None,
            frame_of: HashMap::new(),
            facts: HashSet::new(),
            global_facts: HashSet::new(),
            visited_globals: HashSet::new(),
            links: HashMap::new(),
            pending: VecDeque::new(),
            dispatches: HashMap::new(),
            doubtful_calls: Vec::new(),
            doubtful_frames: Vec::new(),
            cause: None,
            events: Vec::new(),
            reported: HashSet::new(),
        }
    }

    /// Follows the address of a variable.
    pub(crate) fn follow_global(&mut self, variable: Value) -> Vec<Event> {
        self.spread(variable, Link::new(Aim::At(Some(Offsets::ZERO))));
        self.solve();
        self.events.clone()
    }

    /// Follows what a function finds by loading from its parameter, at each of `path` in turn.
    pub(crate) fn follow_param(
        &mut self,
        function: Value,
        param: Value,
        path: &[Range<i64>],
    ) -> Vec<Event> {
        let site = self.start(function, param);
        self.forward(site, Link::along(path));
        self.solve();
        self.events.clone()
    }

    /// The same for what one call finds behind its argument at `index`.
    pub(crate) fn follow_argument(
        &mut self,
        call: Value,
        index: usize,
        path: &[Range<i64>],
    ) -> Vec<Event> {
        let site = self.start(call.function(), call);
        self.enter(site, Port::Param(index), &Link::along(path));
        self.solve();
        self.events.clone()
    }

    fn start(&mut self, function: Value, value: Value) -> Site {
        let frame = self.frame(function, None);
        self.outermost = Some(frame);
        Site { frame, value }
    }

    /// The calls that lead to a site's frame.
    pub(crate) fn callers(&mut self, site: Site) -> Vec<Site> {
        self.trace_callers(site.frame);
        self.solve();
        self.frames[site.frame].callers.clone()
    }

    /// Whether a site's function got the pointer by itself, and not from a caller.
    pub(crate) fn is_origin(&self, site: Site) -> bool {
        self.frames[site.frame].is_open
    }

    pub(crate) fn function(&self, site: Site) -> Value {
        self.frames[site.frame].function
    }

    /// Whether a value may be the pointer, or one from behind it.
    pub(crate) fn is_aim(&self, value: Value) -> bool {
        let mut links = self.links.get(&value).into_iter().flatten();
        links.any(|(_, link)| link.is_direct() && link.aim.is_clients())
    }

    fn solve(&mut self) {
        loop {
            while let Some(Task { site, link, direction, cause }) = self.pending.pop_front() {
                if self.scope == Scope::UntilLoaded && self.events.iter().any(Event::shows_pointer)
                {
                    return;
                }
                self.cause = cause;
                match direction {
                    Direction::Forward => self.visit_users(site, &link),
                    Direction::Backward => self.visit_sources(site, &link),
                }
            }
            self.settle_doubts();
            if self.pending.is_empty() {
                return;
            }
        }
    }

    /// Notes that a value has a link.
    fn forward(&mut self, site: Site, link: Link) {
        self.derive(site, link, Direction::Forward);
    }

    /// Notes that a value has a link, and so has whatever the value came from.
    fn backward(&mut self, site: Site, link: Link) {
        if site.value.is_constant() {
            return self.visit_constant(site.value, &link);
        }
        self.forward(site, link.clone());
        self.derive(site, link, Direction::Backward);
    }

    fn derive(&mut self, site: Site, mut link: Link, direction: Direction) {
        // What a callee was loaded from matters, but not where else the callee goes.
        if direction == Direction::Forward
            && link.is_direct()
            && matches!(link.aim, Aim::CalleeOf(_))
        {
            return;
        }
        if link.loads.len() > MAX_LOADS || self.facts.len() > MAX_FACTS {
            return self.blame(link.aim, Effect::Lost);
        }
        let known = self.links.entry(site.value).or_default();
        if !known.iter().any(|(frame, other)| *frame == site.frame && *other == link) {
            let alike: Vec<_> = known.iter().filter(|(_, other)| other.is_like(&link)).collect();
            let local: Vec<_> = alike.iter().filter(|(frame, _)| *frame == site.frame).collect();
            match (&local[..], &alike[..]) {
                ([(_, first), ..], _) if local.len() >= MAX_LINKS => link = link.widened(first),
                (_, [(_, first), ..]) if alike.len() >= MAX_FRAMES => link = link.widened(first),
                _ => known.push((site.frame, link.clone())),
            }
        }
        if self.facts.insert((site, link.clone(), direction)) {
            self.pending.push_back(Task { site, link, direction, cause: self.cause });
        }
    }

    fn report(&mut self, site: Site, aim: Aim, effect: Effect) {
        let event = Event { site, aim, effect };
        if aim.is_clients() && self.reported.insert(event) {
            self.events.push(event);
        }
    }

    /// Reports an effect of the instruction that set the link in hand on its way.
    fn blame(&mut self, aim: Aim, effect: Effect) {
        if let Some(cause) = self.cause {
            self.report(cause, aim, effect);
        }
    }

    fn frame(&mut self, function: Value, input: Option<(Port, Link)>) -> usize {
        let is_open = input.is_none();
        *self.frame_of.entry((function, input)).or_insert_with(|| {
            let (callers, outcomes) = (Vec::new(), Vec::new());
            self.frames.push(Frame { function, is_open, is_traced: !is_open, callers, outcomes });
            self.frames.len() - 1
        })
    }

    fn follows_numbers(&self) -> bool {
        matches!(self.scope, Scope::Pointer | Scope::Contents)
    }

    fn size_of(&self, value: Value) -> Option<i64> {
        Some(self.module.size_of(value.ty()) as i64)
    }

    /// What a `getelementptr` adds: a constant, and any multiple of a stride.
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

    /// Where the field of an `insertvalue` or `extractvalue` starts in its aggregate.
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
    let before = std::iter::successors(Some(first), |it| it.next());
    let after = block.instructions().into_iter().take_while(|&it| it != again);
    let may_write =
        |it: Value| it.is_call() || it.address_operand().is_some() && !it.is(Opcode::LOAD);
    first.block() == branch.block() && again.block() == block && !before.chain(after).any(may_write)
}

/// Whether an instruction can compute an address from one that is an integer.
fn is_arithmetic(opcode: Opcode) -> bool {
    use Opcode as Op;
    [Op::ADD, Op::SUB, Op::AND, Op::OR, Op::XOR, Op::SHL, Op::ZEXT].contains(&opcode)
}
