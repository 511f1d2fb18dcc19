//! Finds a loop's trip count, and its size if it were unrolled, by abstract interpretation over intervals.
//!
//! This needs no pattern. It handles a counter that doubles, a range that depends on an outer counter, an
//! iterator's state, and a bounds check that ends a loop whose own limit is unknown.

use std::collections::{HashMap, HashSet};

use super::checks::Check;
use super::interval::Interval;
use super::loops::Loop;
use super::values::{Values, width};
use crate::llvm::{Block, Opcode, Value};

/// The most iterations of one loop that the interpreter runs.
const MAX_TRIPS: u64 = 256;

/// An estimate of a loop and its inner loops after complete unrolling.
#[derive(Clone, Copy, Default)]
pub(crate) struct Unrolled {
    /// An upper bound on the number of iterations that start.
    pub(crate) trips: u64,
    /// The estimated instruction count after constant folding.
    pub(crate) size: u64,
    /// Whether the loop may exit before `trips` iterations, other than by a panic.
    pub(crate) may_end_early: bool,
    /// Whether an inner loop would remain.
    pub(crate) has_loops: bool,
}

/// Estimates the unrolled loop. Returns `None` if no bound on the trip count is found, or as soon as the
/// estimate is not `acceptable`.
pub(crate) fn unrolled(
    loops: &[Loop],
    loop_: &Loop,
    acceptable: &dyn Fn(Unrolled) -> bool,
) -> Option<Unrolled> {
    has_only_natural_cycles(loops, loop_).then_some(())?;
    // An outer loop may compute this loop's inputs from its previous results. So the inputs get their
    // intervals now, before any intervals that hold for only one iteration are known.
    let mut values = Values::default();
    let inputs = loop_.instructions().flat_map(Value::operands);
    inputs.filter(|&input| loop_.is_invariant(input)).for_each(|input| _ = values.congruent(input));
    let constants = constants(loops, loop_);
    let is_left = |instruction: &Value| !constants.contains(instruction) && !is_free(*instruction);
    let size = |&block: &Block| {
        (block, block.instructions().iter().filter(|step| is_left(step)).count() as u64)
    };
    let sizes = loop_.blocks.iter().map(size).collect();
    Interpreter {
        loops,
        values,
        sizes,
        acceptable,
        endless: HashSet::new(),
        iterations_left: 8 * MAX_TRIPS,
    }
    .run(loop_)
}

/// Whether every back edge in a loop belongs to one of `loops`. The interpreter follows no irreducible cycle.
fn has_only_natural_cycles(loops: &[Loop], loop_: &Loop) -> bool {
    let mut earlier = HashSet::new();
    loop_.blocks.iter().all(|&from| {
        earlier.insert(from);
        let mut back = from.successors().into_iter().filter(|to| earlier.contains(to));
        back.all(|to| loops.iter().any(|inner| inner.header == to && inner.contains(from)))
    })
}

/// Returns the values in a loop that become constants once the loop and its inner loops are unrolled.
pub(crate) fn constants(loops: &[Loop], loop_: &Loop) -> HashSet<Value> {
    let can_fold = |value: &Value| match value.opcode() {
        Some(Opcode::PHI) => loops.iter().any(|loop_| loop_.header == value.block()),
        Some(Opcode::CALL) => {
            super::values::intrinsic(*value).is_some() && !value.arguments().is_empty()
        }
        Some(Opcode::LOAD | Opcode::UDIV | Opcode::UREM | Opcode::FREEZE) => true,
        opcode => opcode.is_some_and(|opcode| {
            opcode.is_total() || matches!(opcode.name(), Some("sdiv" | "srem"))
        }),
    };
    let mut constants = HashSet::from_iter(loop_.instructions().filter(can_fold));
    let is_fixed = |value: &Value| {
        value.is_constant()
            && value
                .globals_within()
                .iter()
                .all(|global| !global.is_variable() || global.is_read_only())
    };
    let mut pending = Vec::from_iter(loop_.instructions());
    while let Some(value) = pending.pop() {
        if constants.contains(&value)
            && !value
                .operands()
                .iter()
                .all(|operand| constants.contains(operand) || is_fixed(operand))
        {
            constants.remove(&value);
            pending.extend(value.users());
        }
    }
    constants
}

/// Whether an instruction is likely to cost nothing in machine code.
fn is_free(instruction: Value) -> bool {
    let is_marker = |name: String| {
        ["llvm.lifetime.", "llvm.assume", "llvm.experimental.", "llvm.canonicalize."]
            .iter()
            .any(|start| name.starts_with(start))
    };
    instruction.callee_name().is_some_and(is_marker)
        || [
            Opcode::PHI,
            Opcode::BRANCH,
            Opcode::GEP,
            Opcode::FREEZE,
            Opcode::TRUNC,
            Opcode::ZEXT,
            Opcode::BIT_CAST,
            Opcode::ADDRESS_SPACE_CAST,
        ]
        .into_iter()
        .any(|free| instruction.is(free))
}

struct Interpreter<'a> {
    loops: &'a [Loop],
    values: Values,
    sizes: HashMap<Block, u64>,
    acceptable: &'a dyn Fn(Unrolled) -> bool,
    /// The headers of the inner loops that cannot be unrolled.
    endless: HashSet<Block>,
    /// The remaining budget of interpreted iterations, which all the loops share.
    iterations_left: u64,
}

impl Interpreter<'_> {
    fn run(&mut self, loop_: &Loop) -> Option<Unrolled> {
        let (preheader, latch) = loop_.ends()?;
        let phis =
            Vec::from_iter(loop_.header.phis().into_iter().filter(|&phi| width(phi).is_some()));
        let (mut unrolled, mut from, mut last) = (Unrolled::default(), preheader, None);
        loop {
            let value = |phi: &Value| {
                phi.incoming_from(from).map_or(Interval::ALL, |value| self.values.congruent(value))
            };
            // A wide interval decides no branch, and would only keep the state from reaching a fixed point.
            let coarse = |interval: Interval| {
                if interval.most.saturating_sub(interval.least) > 1 << 16 {
                    Interval::ALL
                } else {
                    interval
                }
            };
            let state = Vec::from_iter(phis.iter().map(value).map(coarse));
            self.iterations_left = self
                .iterations_left
                .checked_sub(1)
                .filter(|_| unrolled.trips < MAX_TRIPS && last.as_ref() != Some(&state))?;
            self.forget(loop_);
            self.values.known.extend(phis.iter().copied().zip(state.iter().copied()));
            let continues = self.iterate(loop_, &mut unrolled).contains(&(latch, loop_.header));
            (self.acceptable)(unrolled).then_some(())?;
            if !continues {
                return Some(unrolled);
            }
            (from, last) = (latch, Some(state));
        }
    }

    fn forget(&mut self, loop_: &Loop) {
        self.values.known.retain(|&value, _| loop_.is_invariant(value));
    }

    /// Interprets one iteration, and returns the edges that it can take.
    fn iterate(&mut self, loop_: &Loop, unrolled: &mut Unrolled) -> HashSet<(Block, Block)> {
        let (mut edges, mut passed) = (HashSet::new(), None::<&Loop>);
        let mut can_leave = false;
        for &block in &loop_.blocks {
            let is_reached = block == loop_.header
                || block.predecessors().into_iter().any(|from| edges.contains(&(from, block)));
            if !is_reached || passed.is_some_and(|inner| inner.contains(block)) {
                continue;
            }
            if let Some(inner) =
                self.loops.iter().find(|inner| inner.header == block && block != loop_.header)
            {
                let within = if self.endless.contains(&block) { None } else { self.run(inner) };
                self.endless.extend(within.is_none().then_some(block));
                unrolled.size += within
                    .map_or(inner.blocks.iter().map(|block| self.sizes[block]).sum(), |within| {
                        within.size
                    });
                unrolled.has_loops |= within.is_none_or(|within| within.has_loops);
                self.forget(inner);
                self.values
                    .known
                    .extend(inner.header.phis().into_iter().map(|phi| (phi, Interval::ALL)));
                edges.extend(
                    inner
                        .blocks
                        .iter()
                        .flat_map(|&from| from.successors().into_iter().map(move |to| (from, to))),
                );
                passed = Some(inner);
                continue;
            }
            for phi in block
                .phis()
                .into_iter()
                .filter(|&phi| block != loop_.header && width(phi).is_some())
            {
                let taken =
                    phi.incoming().into_iter().filter(|&(_, from)| edges.contains(&(from, block)));
                let interval =
                    taken.map(|(value, _)| self.values.congruent(value)).reduce(Interval::hull);
                self.values.known.insert(phi, interval.unwrap_or(Interval::ALL));
            }
            let decided =
                block.terminator().as_branch().and_then(|(condition, [then, otherwise])| {
                    Some(vec![if self.values.truth(condition)? { then } else { otherwise }])
                });
            let nexts = decided.unwrap_or_else(|| block.successors());
            can_leave |=
                nexts.iter().any(|&next| !loop_.contains(next)) && Check::ending(block).is_none();
            unrolled.size += self.sizes[&block] + nexts.len().saturating_sub(1) as u64;
            edges.extend(nexts.into_iter().map(|next| (block, next)));
        }
        unrolled.trips += 1;
        unrolled.may_end_early |= can_leave && edges.contains(&(loop_.latches[0], loop_.header));
        edges
    }
}
