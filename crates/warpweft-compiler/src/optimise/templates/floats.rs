//! Settles how each floating-point operation rounds, so that a fast entry and all its variants give the same bits.
//!
//! Outside `fp = "exact"`, LLVM and ptxas fuse whichever products and sums they find together, and LLVM shares a
//! reciprocal among the divisions that it finds together. That depends on how loops were unrolled. So this pass makes
//! those choices once, and withdraws the permission for more. Both tools also fold an approximate function of a constant
//! to its exact value, and a variant has more constants. So operands that could become constants are hidden from them.

use std::collections::{HashMap, HashSet};

use crate::analysis::loops::{self, Loop};
use crate::llvm::{Builder, FastMath, Module, Opcode, Value};
use crate::model::DeviceModule;
use crate::optimise::trigonometry;
use crate::target::Target;

/// The most sums that a product is fused into. Each keeps both factors in registers.
const MAX_USES: usize = 4;

pub(in crate::optimise) fn settle(device: &DeviceModule) {
    let module = &device.module;
    for function in module.definitions() {
        if device.target != Target::Replay {
            function.instructions().into_iter().for_each(|each| _ = use_rsqrt(module, each));
            function.instructions().into_iter().for_each(|each| _ = keep_root_apart(each));
            hide_constant_operands(module, function);
        }
        let loops = loops::find(function);
        function.instructions().into_iter().for_each(|sum| _ = fuse(module, &loops, sum));
        function.instructions().into_iter().for_each(round_by_itself);
    }
}

fn is(value: Value, name: &str) -> bool {
    value.is_instruction() && value.opcode().and_then(Opcode::name) == Some(name)
}

/// Replaces a sum or a difference that has a product as an operand by a fused multiply-add.
fn fuse(module: &Module, loops: &[Loop], sum: Value) -> Option<()> {
    let may_contract = |value: Value, opcode| value.is(opcode) && value.allows(FastMath::CONTRACT);
    (may_contract(sum, Opcode::FADD) || may_contract(sum, Opcode::FSUB)).then_some(())?;
    let ty = sum.ty();
    let suffix = match ty.is_vector() {
        true => format!("v{}f{}", ty.len(), ty.element(0).float_bits()?),
        false => format!("f{}", ty.float_bits()?),
    };
    // Fusing a product from outside the sum's loop would keep two values in registers there, in place of one.
    let is_near = |product: Value| {
        loops.iter().all(|loop_| loop_.contains(product.block()) == loop_.contains(sum.block()))
    };
    let product_in = |index: usize| {
        let term = sum.operand(index);
        let product = if is(term, "fneg") { term.operand(0) } else { term };
        let is_negated = (product != term) != (index == 1 && sum.is(Opcode::FSUB));
        (product.is_instruction() && may_contract(product, Opcode::FMUL) && is_near(product))
            .then(|| (product.users().len(), index, product, is_negated))
    };
    let (uses, index, product, is_negated) =
        (0..2).filter_map(product_in).min_by_key(|each| each.0)?;
    (uses <= MAX_USES).then_some(())?;

    let builder = Builder::before(sum);
    let signed = |value, is_negated| if is_negated { builder.negate_float(value) } else { value };
    let factor = signed(product.operand(0), is_negated);
    let addend = signed(sum.operand(1 - index), index == 0 && sum.is(Opcode::FSUB));
    let fma = module.declare(&format!("llvm.fma.{suffix}"), ty.function(&[ty; 3]));
    sum.replace(builder.call(fma, &[factor, product.operand(1), addend]));
    Some(())
}

/// Replaces an operation that may be rearranged with one that may not. LLVM's C API cannot remove a flag.
fn round_by_itself(operation: Value) {
    let is_arithmetic =
        ["fadd", "fsub", "fmul", "fdiv", "fneg"].iter().any(|name| is(operation, name));
    let Some(opcode) =
        operation.opcode().filter(|_| is_arithmetic && operation.allows(FastMath::CONTRACT))
    else {
        return;
    };
    let builder = Builder::before(operation);
    let strict = match operation.operands()[..] {
        [left, right] => builder.binary(opcode, left, right),
        _ => builder.negate_float(operation.operand(0)),
    };
    if is(strict, "fdiv") && operation.allows(FastMath::FUNCTIONS) {
        strict.allow(FastMath::FUNCTIONS);
    }
    operation.replace(strict);
}

/// Replaces an approximate division by a square root with a product, as the back end would have.
fn use_rsqrt(module: &Module, division: Value) -> Option<()> {
    (is(division, "fdiv") && division.allows(FastMath::APPROXIMATE)).then_some(())?;
    let (root, ty, builder) = (division.operand(1), division.ty(), Builder::before(division));
    (root.callee_name()? == "llvm.sqrt.f32").then_some(())?;
    let rsqrt = module.declare("llvm.nvvm.rsqrt.approx.ftz.f", ty.function(&[ty]));
    let inverse = builder.call(rsqrt, &[root.operand(0)]);
    let product = builder.binary(Opcode::FMUL, division.operand(0), inverse);
    product.allow(FastMath::CONTRACT);
    division.replace(product);
    Some(())
}

/// Makes any other approximate square root inline PTX, which LLVM cannot merge with a division that unrolling puts
/// next to it.
fn keep_root_apart(root: Value) -> Option<()> {
    (root.callee_name()? == "llvm.sqrt.f32" && root.allows(FastMath::APPROXIMATE)).then_some(())?;
    let operand = Some(root.operand(0)).filter(|operand| !operand.is_constant())?;
    let ptx = "sqrt.approx.ftz.f32 $0, $1;";
    root.replace(Builder::before(root).pure_ptx(root.ty(), ptx, "=f,f", &[operand]));
    Some(())
}

/// The indices of the operands of which an instruction computes an approximate function.
fn approximated(instruction: Value) -> std::ops::Range<usize> {
    let is_loose = instruction.allows(FastMath::APPROXIMATE);
    let is_approximate = |callee: Value| match callee.is_function() {
        true => {
            let name = callee.name();
            name.starts_with("llvm.nvvm.") && (name.contains(".approx") || name.contains(".full"))
                || trigonometry::is_held_back(callee)
        }
        false => callee.is_assembly() && callee.assembly_text().contains(".approx"),
    };
    match instruction.callee() {
        Some(callee) if is_approximate(callee) => 0..instruction.arguments().len(),
        None if is_loose && (is(instruction, "fdiv") || is(instruction, "frem")) => 1..2,
        _ => 0..0,
    }
}

/// Hides the operands of approximate functions that are not constants, but that binding or unrolling could make so.
fn hide_constant_operands(module: &Module, function: Value) {
    let (variable, mut hidden) = (always_variable(module, function), HashMap::new());
    for instruction in function.instructions() {
        for index in approximated(instruction) {
            let operand = instruction.operand(index);
            if operand.is_instruction()
                && operand.ty().float_bits().is_some()
                && !variable.contains(&operand)
            {
                instruction
                    .set_operand(index, *hidden.entry(operand).or_insert_with(|| hide(operand)));
            }
        }
    }
}

/// The floats that depend on a parameter or on a buffer, whichever path a thread takes.
fn always_variable(module: &Module, function: Value) -> HashSet<Value> {
    let is_float = |value: &Value| value.ty().float_bits().is_some();
    let mut variable = HashSet::from_iter(function.instructions().into_iter().filter(is_float));
    variable.extend(function.params().into_iter().filter(is_float));
    // An integer can become a constant in many ways, such as a product with a zero that has been bound.
    let may_be_constant = |value: Value, variable: &HashSet<Value>| match value.opcode() {
        None => false,
        Some(Opcode::LOAD) => module.split_address(value.operand(0)).0.is_variable(),
        Some(Opcode::PHI) => !value.operands().iter().all(|own| variable.contains(own)),
        Some(Opcode::SELECT) => !value.operands()[1..].iter().all(|own| variable.contains(own)),
        Some(_) => !value.operands().iter().any(|own| variable.contains(own)),
    };
    let mut pending = function.instructions();
    while let Some(value) = pending.pop() {
        if variable.contains(&value) && may_be_constant(value, &variable) {
            variable.remove(&value);
            pending.extend(value.users());
        }
    }
    variable
}

/// A copy of a float whose bits have been combined with a zero that neither LLVM nor ptxas knows to be zero.
fn hide(float: Value) -> Value {
    const ZERO: &str =
        "{ .reg .b32 size; mov.u32 size, %dynamic_smem_size; shr.u32 $0, size, 31; }";
    let (context, builder) = (float.ty().context(), Builder::after(float));
    let zero = builder.pure_ptx(context.int(32), ZERO, "=r", &[]);
    let word = context.int(float.ty().float_bits().expect("it is a float"));
    let bits = builder.cast(Opcode::BIT_CAST, float, word);
    let same = builder.binary(Opcode::XOR, bits, builder.resize(zero, word));
    builder.cast(Opcode::BIT_CAST, same, float.ty())
}
