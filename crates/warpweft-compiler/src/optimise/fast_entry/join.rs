//! Lets the callers of an export reach its fast entries.
//!
//! No runtime of ours launches an export. So its fast entry takes the same parameters as the general one, and
//! the header has a function that chooses between them. For callers that know only the kernel's name, the
//! general entry also tests the preconditions itself, and holds a copy of the fast code. Every thread pays for
//! that test, so only the likeliest form of the preconditions is tested, and only where that can gain something.

use warpweft_image::Step;
use warpweft_image::record::FAST_ENTRY_ALIGN;

use super::{Preconditions, steps};
use crate::Error;
use crate::analysis::loops;
use crate::analysis::ranges::Conditions;
use crate::analysis::ranges::emit::Emitter;
use crate::analysis::values::REGISTER;
use crate::llvm::{Builder, Module, Opcode, Place, Value};
use crate::model::{DeviceModule, Kernel, Plan};
use crate::optimise::conditions::InIr;
use crate::optimise::{COMBINE, Passes, STAGE, TIDY};

pub(in crate::optimise) fn join(
    plan: &Plan,
    device: &mut DeviceModule,
    all: Vec<Preconditions>,
) -> Result<(), Error> {
    let (module, mut pairs) = (&device.module, Vec::new());
    for fast in all {
        let is_general = |(kernel, _): &(&Kernel, Value)| {
            kernel.key == fast.kernel.key && kernel.fast_axes.is_none()
        };
        let (kernel, general) =
            plan.entries(device).find(is_general).expect("every kernel has a general entry");
        // A kernel cannot be called, so the fast entry is an ordinary function until it has been inlined.
        // This declaration keeps its attributes meanwhile.
        let attributes = module.add_function("", fast.entry.value_type());
        attributes.copy_attributes(fast.entry);
        fast.call_from(&Passes::new(device, general), kernel)?;
        pairs.push((fast.entry, attributes, general, fast.finish()));
    }
    device.run(STAGE, "always-inline")?;
    for (fast, attributes, general, assumptions) in pairs {
        fast.copy_attributes(attributes);
        attributes.erase();
        fast.set_kernel(true);
        device.module.retype(fast, general.value_type());
        device.assumptions.push(assumptions);
    }
    Ok(())
}

impl Preconditions<'_> {
    fn call_from(&self, passes: &Passes, kernel: &Kernel) -> Result<(), Error> {
        let (module, general) = (passes.module(), passes.function);
        let (slow, general_size) = (general.blocks()[0], general.instructions().len());
        let first = slow
            .instructions()
            .into_iter()
            .find(|first| !first.is(Opcode::ALLOCA))
            .expect("a block has a terminator");
        let start = slow.split_before(first);
        let slots = slow
            .instructions()
            .into_iter()
            .filter(|slot| slot.is(Opcode::ALLOCA) && slot.operand(0).is_constant());
        let (slots, fast) = (Vec::from_iter(slots), slow.insert_before());

        let params = Vec::from_iter(self.entry.params().into_iter().zip(general.params()));
        let builder = Builder::at_end(start);
        let pointers = params
            .iter()
            .filter(|(own, _)| self.aligned.contains(own))
            .map(|&(_, pointer)| pointer);
        let holds = pointers.fold(
            test(module, &builder, kernel, general, &self.conditions.likeliest()),
            |holds, pointer| {
                builder.binary(Opcode::AND, holds, builder.is_aligned(pointer, FAST_ENTRY_ALIGN))
            },
        );
        builder.branch(holds, fast, slow);
        slots.into_iter().for_each(|slot| slot.move_before(start.terminator()));

        self.entry.set_kernel(false);
        (0..params.len()).for_each(|index| self.entry.detach(Place::Param(index), "byval"));
        let builder = Builder::at_end(fast);
        let argument = |&(own, given): &(Value, Value)| {
            builder.convert(given, own.ty()).expect("it is at most narrowed")
        };
        let call = builder.call(self.entry, &Vec::from_iter(params.iter().map(argument)));
        call.mark("alwaysinline");
        builder.ret(call);
        passes.run(&format!("early-cse,{COMBINE}"))?;

        let (size, test) = (self.entry.instructions().len(), start.instructions().len());
        if loops::find(self.entry).is_empty() && size + test > general_size {
            let branch = start.terminator();
            branch.as_branch().inspect(|(holds, [then, _])| {
                branch.set_condition(holds.ty().constant((*then != fast).into()));
            });
            passes.run(TIDY)?;
        }
        Ok(())
    }
}

/// Builds a test of whether the conditions hold for the launch that runs `entry`.
fn test(
    module: &Module,
    builder: &Builder,
    kernel: &Kernel,
    entry: Value,
    conditions: &Conditions,
) -> Value {
    let context = module.context();
    let mut ir = InIr { builder, long: context.int(64) };
    let register = |name: &str, axis: u8| {
        let name = format!("{REGISTER}{name}.{}", ["x", "y", "z"][usize::from(axis)]);
        builder.call(module.declare(&name, context.int(32).function(&[])), &[])
    };
    let mut numbers: Vec<Value> = Vec::new();
    for step in steps::requiring(&conditions.uniforms, conditions.all()) {
        let of = |index: u16| numbers[usize::from(index)];
        let number = match step {
            Step::Constant(number) => ir.constant(number as i64),
            Step::BlockSize(axis) => register("ntid", axis),
            Step::GridSize(axis) => register("nctaid", axis),
            Step::Argument { param, offset, size } => {
                read(builder, kernel, entry, param.into(), offset.into(), size)
            }
            Step::Signed(operation, a, b, bits) => ir.apply(operation, [of(a), of(b)], bits),
            Step::Require(step) => return ir.is_true(of(step)),
            _ => break,
        };
        numbers.push(if matches!(step, Step::Signed(..)) {
            number
        } else {
            ir.extended(number, false)
        });
    }
    context.int(1).zero()
}

/// Builds a read of an integer among an entry's arguments.
fn read(
    builder: &Builder,
    kernel: &Kernel,
    entry: Value,
    param: usize,
    offset: u64,
    size: u8,
) -> Value {
    let values = kernel.values(entry).nth(param).expect("the step is of this kernel");
    let mut pieces = kernel.spec.params[param].pieces.iter().zip(values);
    let (piece, value) =
        pieces.rfind(|(piece, _)| piece.offset <= offset).expect("a piece holds it");
    let ty = value.ty().context().int(8 * u32::from(size));
    if !value.ty().is_pointer() {
        return builder.resize(value, ty);
    }
    let field = builder.load(ty, builder.offset(value, offset - piece.offset));
    field.set_alignment(1 << (offset | piece.align).trailing_zeros());
    builder.freeze(field)
}
