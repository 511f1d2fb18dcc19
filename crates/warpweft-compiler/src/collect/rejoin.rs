//! Makes one call again of those that rustc has copied, where a whole warp must make the same one.
//!
//! rustc's jump threading copies what lies between two tests of one condition into both arms, and
//! no stable flag stops it. Threads that disagree on the condition would then reach different copies,
//! which `.aligned` instructions and `activemask` do not tolerate. Copies are told by their source
//! location, so this needs debug information, and it runs while they are still rustc's own.

use std::collections::{HashMap, HashSet};
use std::mem::offset_of;

use warpweft_image::record::PtxRecord;

use super::records::Record;
use crate::analysis::loops::reverse_postorder;
use crate::llvm::{Block, Builder, Module, Value};
use crate::target::{PtxVersion, Target};
use crate::{Error, graph};

/// `bar` is short for `barrier.aligned`.
const FRAGILE: [&str; 5] = [".aligned", "activemask", "bar.sync", "bar.arrive", "bar.red"];

/// The `ptx!` calls that must not be copied.
pub(super) fn fragile(module: &Module, stand_ins: &[(String, String)]) -> Vec<Value> {
    let is_fragile = |call: &Value| {
        let text = Record::at(module, call.operand(0))
            .and_then(|it| it.text(offset_of!(PtxRecord, template)));
        text.is_some_and(|text| FRAGILE.iter().any(|word| text.contains(word)))
    };
    let markers = stand_ins.iter().filter(|(_, stand_in)| stand_in == "warpweft.ptx");
    markers.flat_map(|(name, _)| module.calls_of(name)).filter(is_fragile).collect()
}

/// Joins the copies of these calls, and of the calls that lead to them.
pub(super) fn rewrite(fragile: &[Value]) -> Result<(), Error> {
    let machine = Target::Replay.machine(PtxVersion::default())?;
    let run = |function, passes| {
        machine.run_on(function, passes).map_err(|cause| Error::internal("collect", cause))
    };
    let markers: HashSet<_> = fragile.iter().map(|call| (call.callee(), call.operand(0))).collect();
    let holders: Vec<_> = fragile.iter().map(|call| call.function()).collect();
    let functions =
        graph::closure(&holders, |it| it.calls().into_iter().map(Value::function).collect());
    let matters = |call: Value| {
        call.callee().is_some_and(|callee| {
            functions.contains(&callee) || markers.contains(&(Some(callee), call.operand(0)))
        })
    };
    for &function in &functions {
        run(function, "lower-invoke,unreachableblockelim")?;
        while let Some(calls) = copies(function, matters) {
            // What one arm computes before its call and uses after must get past the join.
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

/// The first two calls from one place in the source of which neither follows the other.
fn copies(function: Value, matters: impl Fn(Value) -> bool) -> Option<[Value; 2]> {
    let blocks = reverse_postorder(function);
    let calls = blocks.iter().flat_map(|block| block.instructions()).filter(|&it| matters(it));
    let place = |call: Value| Vec::from_iter(call.locations().into_iter().map(|it| it.source));
    let calls: Vec<_> =
        calls.map(|call| (call, place(call))).filter(|it| !it.1.is_empty()).collect();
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

/// One macro may hold several `ptx!`, which then have one place but a record each.
fn is_same_ptx(first: Value, second: Value) -> bool {
    !first.callee().is_some_and(Value::is_declaration) || first.operand(0) == second.operand(0)
}

/// A block and those that follow it without going round a loop.
fn onwards(start: Block, order: &HashMap<Block, usize>) -> HashSet<Block> {
    let (mut found, mut pending) = (HashSet::from([start]), vec![start]);
    while let Some(block) = pending.pop() {
        let next = block.successors().into_iter().filter(|next| order[next] > order[&block]);
        pending.extend(next.filter(|&next| found.insert(next)));
    }
    found
}

/// Has both arms go to one call, which then goes back to the arm that it came from.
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
