//! Where a static's address goes in unoptimised code, and what is done through it.
//!
//! This feeds a warning, so it gives up where it cannot be sure: at a call through a pointer, an
//! index into something that holds the address, or a pointer to such a pointer.

use std::collections::{HashMap, HashSet};

use super::library::{Library, Symbol};
use crate::llvm::{Opcode, Value};
use crate::{Error, path};

/// What some instructions do to a static.
#[derive(Default)]
pub(super) struct Accesses {
    pub(super) reads: bool,
    pub(super) writes: bool,
    /// Whether they initialise it, as a `OnceLock`.
    pub(super) fills: bool,
}

/// How a value leads to the static.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Link {
    /// It points into it.
    Address,
    /// It points at memory that has such a pointer at this offset.
    Holder(i64),
    /// It is a pair that has such a pointer in this field.
    Field(u64),
}

/// Further than this, a holder is taken for a loop that steps without end.
const MAX_OFFSET: i64 = 1024;

/// Where a function leaves a link for its caller: behind a parameter, or else in its result.
type Outcome = (Option<usize>, Link);

struct Flow<'a> {
    library: &'a mut Library,
    accesses: Accesses,
    seen: HashSet<(Value, Link)>,
    pending: Vec<(Symbol, Link)>,
    /// For each function that was entered: the calls that passed it a link, and what it gives back.
    entered: HashMap<Value, (Vec<Symbol>, Vec<Outcome>)>,
}

/// Follows `address`, a constant that points into the static, from one instruction that uses it.
pub(super) fn follow(
    library: &mut Library,
    user: Symbol,
    address: Value,
) -> Result<Accesses, Error> {
    let mut flow = Flow {
        library,
        accesses: Accesses::default(),
        seen: HashSet::new(),
        pending: Vec::new(),
        entered: HashMap::new(),
    };
    flow.step(user, address, Link::Address)?;
    while let Some((Symbol { module, value }, link)) = flow.pending.pop() {
        for user in value.users().into_iter().filter(|user| user.is_instruction()) {
            flow.step(Symbol { module, value: user }, value, link)?;
        }
    }
    Ok(flow.accesses)
}

impl Flow<'_> {
    fn step(&mut self, at: Symbol, value: Value, link: Link) -> Result<(), Error> {
        let (user, operands) = (at.value, at.value.operands());
        if is_locking(user) {
            return Ok(());
        }
        let is_first = operands.first() == Some(&value);
        match (user.opcode(), link) {
            (Some(Opcode::LOAD), Link::Address) => self.accesses.reads = true,
            (Some(Opcode::LOAD), Link::Holder(0)) if user.ty().is_pointer() => {
                self.link(at, Link::Address)
            }
            (Some(Opcode::STORE), Link::Address) if is_first => self.hold(at, operands[1], 0),
            (Some(Opcode::STORE), Link::Address) => self.accesses.writes = true,
            (Some(Opcode::ATOMIC_RMW | Opcode::CMP_XCHG), Link::Address) if is_first => {
                (self.accesses.reads, self.accesses.writes) = (true, true)
            }
            (Some(Opcode::GEP), Link::Address) if is_first => self.link(at, link),
            (Some(Opcode::GEP), Link::Holder(offset)) => {
                if let Some(step) = self.library.modules[at.module].step(user) {
                    self.link(at, Link::Holder(offset.saturating_sub(step)));
                }
            }
            (Some(Opcode::PHI | Opcode::SELECT), _) => self.link(at, link),
            (Some(Opcode::INSERT_VALUE), Link::Address) => {
                self.link(at, Link::Field(user.field_index()))
            }
            (Some(Opcode::INSERT_VALUE), Link::Field(_)) if is_first => self.link(at, link),
            (Some(Opcode::EXTRACT_VALUE), Link::Field(index)) if index == user.field_index() => {
                self.link(at, Link::Address)
            }
            (Some(Opcode::RET), _) => self.give_back(user.function(), (None, link)),
            (Some(Opcode::CALL | Opcode::INVOKE), _) => self.call(at, value, link)?,
            _ => {}
        }
        Ok(())
    }

    fn call(&mut self, call: Symbol, value: Value, link: Link) -> Result<(), Error> {
        let Some(callee) = call.value.callee().filter(|it| it.is_function()) else { return Ok(()) };
        let (path, arguments) = (path::item(&callee.name()), call.value.arguments());
        if path.starts_with("llvm.mem") {
            match link {
                Link::Address if arguments[0] == value => self.accesses.writes = true,
                Link::Address => self.accesses.reads = true,
                Link::Holder(at)
                    if arguments[1] == value
                        && arguments[2].as_int().is_some_and(|len| (0..len).contains(&at)) =>
                {
                    self.hold(call, arguments[0], at)
                }
                _ => {}
            }
        } else if link == Link::Address && is_initialiser(&path::path(&callee.name())) {
            self.accesses.fills = true;
        } else if link == Link::Address && is_setter(&path::path(&callee.name())) {
            self.accesses.writes = true;
        } else if !callee.is_intrinsic()
            && let Some(callee) = self.library.resolve(Symbol { value: callee, ..call })?
        {
            self.library.modules[callee.module].read_body(callee.value);
            let (calls, outcomes) = self.entered.entry(callee.value).or_default();
            calls.push(call);
            outcomes.clone().into_iter().for_each(|outcome| self.receive(call, outcome));
            for (argument, param) in arguments.into_iter().zip(callee.value.params()) {
                if argument == value {
                    self.link(Symbol { value: param, ..callee }, link);
                }
            }
        }
        Ok(())
    }

    fn link(&mut self, symbol: Symbol, link: Link) {
        let is_far = matches!(link, Link::Holder(at) if !(-MAX_OFFSET..MAX_OFFSET).contains(&at));
        if !is_far && self.seen.insert((symbol.value, link)) {
            self.pending.push((symbol, link));
        }
    }

    /// Notes that the instruction `at` leaves the static's address `offset` bytes after `place`.
    fn hold(&mut self, at: Symbol, place: Value, offset: i64) {
        let (object, Some(start)) = self.library.modules[at.module].split_address(place) else {
            return;
        };
        let (link, function) = (Link::Holder(start.saturating_add(offset)), at.value.function());
        if object.is_global() || self.seen.contains(&(object, link)) {
            return;
        }
        self.link(Symbol { value: object, ..at }, link);
        let index = function.params().iter().position(|&param| param == object);
        if index.is_some() && self.seen.contains(&(object, link)) {
            self.give_back(function, (index, link));
        }
    }

    fn give_back(&mut self, function: Value, outcome: Outcome) {
        let (calls, outcomes) = self.entered.entry(function).or_default();
        outcomes.push(outcome);
        calls.clone().into_iter().for_each(|call| self.receive(call, outcome));
    }

    fn receive(&mut self, call: Symbol, outcome: Outcome) {
        match outcome {
            (Some(index), Link::Holder(at)) => self.hold(call, call.value.arguments()[index], at),
            (_, link) => self.link(call, link),
        }
    }
}

/// It writes through a `dyn` closure, which is not followed.
fn is_initialiser(path: &str) -> bool {
    path.contains("std::sync::once_lock::OnceLock") && path.contains("::initialize")
}

/// Its value is the caller's own, where `get_or_init` has one that the other side works out too.
fn is_setter(path: &str) -> bool {
    path.contains("std::sync::once_lock::OnceLock")
        && (path.ends_with("::set") || path.ends_with("::try_insert"))
}

/// Taking a lock writes to it, but only the data inside is of interest.
fn is_locking(instruction: Value) -> bool {
    const FILES: [&str; 2] = ["library/std/src/sys/sync/", "library/std/src/sync/poison.rs"];
    let is_atomic = instruction.ordering().is_some()
        || instruction.callee_name().is_some_and(|name| name.contains("atomic"));
    let is_in = |file| instruction.locations().iter().any(|it| it.source.file.contains(file));
    is_atomic && FILES.into_iter().any(is_in)
}
