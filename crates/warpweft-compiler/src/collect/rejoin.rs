//! Merges the copies that rustc has made of a convergent call, such as a barrier or a shuffle.
//!
//! rustc's jump threading copies what lies between two tests of one condition into both arms, and no stable
//! flag stops it. Threads that disagree on the condition would then reach different copies, which `.aligned`
//! instructions and `activemask` do not tolerate, and which makes a barrier, a vote or a shuffle several
//! times slower. Copies are recognised by their source location, so this needs debug information, and must
//! run before any of LLVM's passes makes further copies.

use std::collections::{HashMap, HashSet};
use std::mem::offset_of;

use warpweft_image::record::PtxRecord;

use crate::Error;
use crate::analysis::graph;
use crate::analysis::loops::reverse_postorder;
use crate::llvm::{Block, Builder, Module, Value};
use crate::model::Record;
use crate::target::{PtxVersion, Target};

/// The calls that may involve other threads, and the functions that lead to them.
pub(super) struct Collectives {
    /// Each call's callee and first operand. The operand distinguishes one `ptx!` from another.
    markers: HashSet<(Option<Value>, Value)>,
    functions: Vec<Value>,
}

impl Collectives {
    pub(super) fn find(module: &Module, stand_ins: &[(String, String)]) -> Collectives {
        let is_collective = |call: &Value| {
            let options = Record::at(module, call.operand(0))
                .and_then(|record| record.u32(offset_of!(PtxRecord, options)));
            options.is_some_and(|options| options & PtxRecord::PURE == 0)
        };
        let calls = |(name, stand_in): &(String, String)| match stand_in.as_str() {
            "warpweft.ptx" => {
                Vec::from_iter(module.calls_of(name).into_iter().filter(is_collective))
            }
            "warpweft.barrier" | "warpweft.shuffle" => module.calls_of(name),
            _ => Vec::new(),
        };
        let calls = Vec::from_iter(stand_ins.iter().flat_map(calls));
        let callers = |function: Value| function.calls().into_iter().map(Value::function).collect();
        Collectives {
            markers: calls.iter().map(|call| (call.callee(), call.operand(0))).collect(),
            functions: graph::closure(
                &Vec::from_iter(calls.iter().map(|call| call.function())),
                callers,
            ),
        }
    }

    fn matters(&self, call: Value) -> bool {
        call.callee().is_some_and(|callee| {
            self.functions.contains(&callee)
                || self.markers.contains(&(Some(callee), call.operand(0)))
        })
    }

    /// Whether any two calls could be copies, as far as that can be told without source locations.
    pub(super) fn may_have_copies(&self) -> bool {
        let has_pair =
            |&function: &Value| copies(function, |call| self.matters(call), |_| Some(()));
        self.functions.iter().any(|function| has_pair(function).is_some())
    }
}

/// Joins the copies of these calls, and of the calls that lead to them.
pub(super) fn rewrite(collectives: &Collectives) -> Result<(), Error> {
    let machine = Target::Replay.machine(PtxVersion::default())?;
    let run = |function, passes| {
        machine.run_on(function, passes).map_err(|cause| Error::internal("collect", cause))
    };
    let place = |call: Value| {
        let sources = Vec::from_iter(call.locations().into_iter().map(|location| location.source));
        Some(sources).filter(|sources| !sources.is_empty())
    };
    for &function in &collectives.functions {
        while let Some(calls) = copies(function, |call| collectives.matters(call), place) {
            // Values that are live across an arm's call must get past the join, so they go through memory.
            for call in calls {
                call.block().split_at(call);
                call.block().split_at(call.next().expect("a call is no terminator"));
            }
            run(function, "reg2mem")?;
            join(calls);
            run(function, "mem2reg")?;
        }
    }
    Ok(())
}

/// Finds two calls with the same source location, neither of which follows the other.
fn copies<Place: PartialEq>(
    function: Value,
    matters: impl Fn(Value) -> bool,
    place: impl Fn(Value) -> Option<Place>,
) -> Option<[Value; 2]> {
    let blocks = reverse_postorder(function);
    let calls = blocks.iter().flat_map(|block| block.instructions()).filter(|&call| matters(call));
    let calls = Vec::from_iter(calls.filter_map(|call| Some((call, place(call)?))));
    let order: HashMap<_, _> = blocks.iter().copied().zip(0..).collect();
    calls.iter().enumerate().find_map(|(index, (first, place))| {
        let after = onwards(first.block(), &order);
        let is_copy = |(other, at): &&(Value, _)| {
            at == place
                && other.callee() == first.callee()
                && !after.contains(&other.block())
                && is_same_ptx(*first, *other)
        };
        Some([*first, calls[index + 1..].iter().find(is_copy)?.0])
    })
}

/// Whether two calls are of the same `ptx!`. Several in one macro share a location, but each has its own
/// record.
fn is_same_ptx(first: Value, second: Value) -> bool {
    !first.callee().is_some_and(Value::is_declaration) || first.operand(0) == second.operand(0)
}

/// A block and the blocks that it reaches without taking a back edge.
fn onwards(start: Block, order: &HashMap<Block, usize>) -> HashSet<Block> {
    let (mut found, mut pending) = (HashSet::from([start]), vec![start]);
    while let Some(block) = pending.pop() {
        let next = block.successors().into_iter().filter(|next| order[next] > order[&block]);
        pending.extend(next.filter(|&next| found.insert(next)));
    }
    found
}

/// Sends both arms to a single call, after which control returns to the arm that it came from.
fn join(calls: [Value; 2]) {
    let [first, second] = calls;
    let heads = calls.map(|call| call.block().split_before(call));
    let joined = first.block().insert_before();
    heads.into_iter().for_each(|head| Builder::at_end(head).jump(joined));

    let builder = Builder::at_end(joined);
    let either = |(a, b): (Value, Value)| {
        if a == b {
            return a;
        }
        let phi = builder.phi(a.ty());
        phi.add_incoming(a, heads[0]);
        phi.add_incoming(b, heads[1]);
        phi
    };
    let flag = first.ty().context().int(1);
    let is_first = either((flag.constant(1), flag.zero()));
    let operands: Vec<_> =
        first.operands().into_iter().zip(second.operands()).map(either).collect();
    builder.branch(is_first, first.block(), second.block());
    operands.into_iter().enumerate().for_each(|(index, operand)| first.set_operand(index, operand));
    first.move_before(joined.terminator());
    second.replace(first);
}
