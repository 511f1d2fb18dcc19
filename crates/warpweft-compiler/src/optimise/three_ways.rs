//! Turns a `match` on `a.cmp(&b)` into comparisons of `a` and `b`.
//!
//! LLVM keeps the ordering as a number, and switches on that. It costs a GPU several instructions, and no
//! analysis learns from it which operand is the smaller. `nth` on an inclusive range is written so too.

use super::Passes;
use crate::Error;
use crate::analysis::values::intrinsic;
use crate::llvm::{Builder, Opcode, Predicate, Value};

pub(super) fn rewrite(passes: &Passes) -> Result<(), Error> {
    let ends = passes.function.blocks().into_iter().map(|block| block.terminator());
    match Vec::from_iter(ends).into_iter().filter_map(compare_directly).count() {
        0 => Ok(()),
        _ => passes.run(super::THREAD),
    }
}

fn compare_directly(switch: Value) -> Option<()> {
    let ordering = switch.is(Opcode::SWITCH).then(|| switch.operand(0))?;
    let is_signed = match intrinsic(ordering)?.split('.').next()? {
        "scmp" => true,
        "ucmp" => false,
        _ => return None,
    };
    let (left, right, last) = (ordering.operand(0), ordering.operand(1), switch.block());
    let order = |predicate: Predicate| if is_signed { predicate.signed() } else { predicate };
    // Three blocks pass constants to the old switch, and jump threading then connects each to its case.
    let first = last.split_front();
    let [second, greater, less, equal] = [(); 4].map(|()| last.insert_before());
    let known = Builder::before(switch).phi(ordering.ty());
    for (block, number) in [(greater, 1), (less, u64::MAX), (equal, 0)] {
        Builder::at_end(block).jump(last);
        known.add_incoming(ordering.ty().constant(number), block);
    }
    for (block, predicate, targets) in
        [(first, Predicate::ABOVE, [greater, second]), (second, Predicate::BELOW, [less, equal])]
    {
        let builder = Builder::at_end(block);
        builder.branch(builder.compare(order(predicate), left, right), targets[0], targets[1]);
    }
    switch.set_operand(0, known);
    Some(())
}
