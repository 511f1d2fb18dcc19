//! Writes a chain of operations that pass on a carry.
//!
//! For a GPU the chain is one statement of inline PTX, since nothing else would keep another user of the carry flag
//! from coming between its operations. For the replay device it is plain LLVM IR with the same meaning.

use crate::llvm::{Builder, Opcode, Value};
use crate::target::Target;

/// An operation on `i32`s. Each also adds the carry of the one before it.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Add([Value; 2]),
    /// Adds the third operand to the low word of the product of the first two.
    MultiplyLow([Value; 3]),
    /// Adds the third operand to the high word of the product of the first two.
    MultiplyHigh([Value; 3]),
}

/// Returns the result of each step. The last step's carry is dropped.
pub(super) fn chain(builder: &Builder, target: Target, steps: &[Step]) -> Vec<Value> {
    match *steps {
        [] => Vec::new(),
        // These need no carry.
        [Step::Add([a, b])] => vec![builder.add(a, b)],
        [Step::MultiplyLow([a, b, c])] => vec![builder.add(builder.mul(a, b), c)],
        _ if target == Target::Replay => in_ir(builder, steps),
        _ => in_ptx(builder, steps),
    }
}

fn in_ptx(builder: &Builder, steps: &[Step]) -> Vec<Value> {
    let (mut lines, mut inputs) = (Vec::new(), Vec::new());
    for (index, step) in steps.iter().enumerate() {
        let (name, half, operands) = match step {
            Step::Add(operands) => ("add", "", &operands[..]),
            Step::MultiplyLow(operands) => ("mad", ".lo", &operands[..]),
            Step::MultiplyHigh(operands) => ("mad", ".hi", &operands[..]),
        };
        let reads = if index > 0 { "c" } else { "" };
        let writes = if index + 1 < steps.len() { ".cc" } else { "" };
        let operands = Vec::from_iter(operands.iter().map(|&operand| match operand.as_int() {
            Some(constant) => (constant as u32).to_string(),
            None => {
                inputs.extend((!inputs.contains(&operand)).then_some(operand));
                let before = inputs.iter().take_while(|&&input| input != operand).count();
                format!("${}", steps.len() + before)
            }
        }));
        lines.push(format!("{name}{reads}{half}{writes}.u32 ${index}, {};", operands.join(", ")));
    }
    let (Step::Add([word, _]) | Step::MultiplyLow([word, ..]) | Step::MultiplyHigh([word, ..])) =
        steps[0];
    let (word, context) = (word.ty(), word.ty().context());
    // A result is written before the later steps have read their operands, so it needs a register of its own.
    let constraints = [vec!["=&r"; steps.len()], vec!["r"; inputs.len()]].concat().join(",");
    let results = context.structure(&vec![word; steps.len()]);
    let call = builder.pure_ptx(results, &lines.join("\n\t"), &constraints, &inputs);
    (0..steps.len() as u64).map(|index| builder.field(call, index)).collect()
}

fn in_ir(builder: &Builder, steps: &[Step]) -> Vec<Value> {
    let product = |a, b| halves(builder, builder.mul(widen(builder, a), widen(builder, b)));
    let mut carry = None;
    let result = |&step: &Step| {
        let [a, b] = match step {
            Step::Add(operands) => operands,
            Step::MultiplyLow([a, b, c]) => [product(a, b)[0], c],
            Step::MultiplyHigh([a, b, c]) => [product(a, b)[1], c],
        };
        let terms = [b].into_iter().chain(carry).map(|term| widen(builder, term));
        let [low, high] = halves(builder, terms.fold(widen(builder, a), |a, b| builder.add(a, b)));
        carry = Some(high);
        low
    };
    steps.iter().map(result).collect()
}

fn widen(builder: &Builder, word: Value) -> Value {
    builder.resize(word, word.ty().context().int(64))
}

fn halves(builder: &Builder, pair: Value) -> [Value; 2] {
    let high = builder.binary(Opcode::LSHR, pair, pair.ty().constant(32));
    [pair, high].map(|half| builder.resize(half, pair.ty().context().int(32)))
}
