//! Workarounds for faults in LLVM's NVPTX back end, each in a file.
//!
//! They rewrite the finished module, so linked IR gets them too, and exported IR keeps them. Whoever
//! compiles exported IR may optimise it again, so no rewrite is one that LLVM's optimiser undoes.

mod by_value;
mod conversions;
mod float_choices;
mod guarded_shifts;
mod initialisers;
mod invariant_loads;
mod joined_loads;
mod large_loads;
mod moves;
pub(crate) mod narrow_indices;
pub(crate) mod nested_choices;
mod remainders;
mod sign_shifts;
mod signatures;
#[cfg(test)]
mod tests;
mod wide_conversions;
mod wide_shifts;

pub(crate) use self::by_value::copy_to_stack;
use super::lanes::{each_lane, inline_ptx};
use crate::llvm::{Builder, Linkage, Module, Value};
use crate::model::DeviceModule;
use crate::target::Target;
use crate::{Error, Pipeline};

const STAGE: &str = "finish";

type Workaround = fn(&Code) -> Result<(), Error>;

/// The workarounds that replace an operation with a call of a helper.
const REPLACEMENTS: [Workaround; 5] = [
    large_loads::rewrite,
    moves::rewrite,
    remainders::rewrite,
    conversions::rewrite,
    wide_conversions::rewrite,
];

/// The workarounds that run once the helpers are inlined, and so see their code too.
const ADJUSTMENTS: [Workaround; 11] = [
    by_value::rewrite,
    invariant_loads::rewrite,
    float_choices::rewrite,
    nested_choices::rewrite,
    joined_loads::rewrite,
    wide_shifts::rewrite,
    guarded_shifts::rewrite,
    sign_shifts::rewrite,
    narrow_indices::rewrite,
    initialisers::rewrite,
    signatures::check,
];

/// The prefix of every helper's name.
const HELPER: &str = "warpweft.workaround.";

/// Applies all the workarounds to a module that `pipeline` has optimised.
pub(crate) fn avoid(device: &DeviceModule, pipeline: &Pipeline) -> Result<(), Error> {
    let code = &Code { device, module: &device.module, is_optimised: pipeline.is_optimising() };
    REPLACEMENTS.iter().try_for_each(|workaround| workaround(code))?;
    if code.module.definitions().any(|function| function.name().starts_with(HELPER)) {
        device.run(STAGE, "always-inline,globaldce")?;
    }
    // This fault is ptxas's, but only the IR shows what is undefined.
    super::ptxas::undefined::rewrite(code.module);
    ADJUSTMENTS.iter().try_for_each(|workaround| workaround(code))
}

/// Removes the [opaque](Code::opaque) copies that an earlier run left in linked IR, which would hinder the
/// optimiser. [`avoid`] puts back those that are still needed.
pub(crate) fn remove_opaque_copies(module: &Module) {
    let is_copy = |callee: Value| {
        callee.is_assembly()
            && [16, 32, 64]
                .iter()
                .any(|bits| callee.assembly_text() == format!("mov.b{bits} $0, $1;"))
    };
    let is_opaque =
        |call: &Value| call.callee().is_some_and(is_copy) && call.operand(0).ty() == call.ty();
    for call in Vec::from_iter(module.instructions().filter(is_opaque)) {
        call.replace(call.operand(0));
    }
}

/// The module that the workarounds rewrite.
struct Code<'a> {
    device: &'a DeviceModule,
    module: &'a Module,
    /// Whether the code is inlined and in canonical form, so that a trigger can be recognised. In other
    /// code a trigger may be spread over stack slots and calls, and appear only in a later pass.
    is_optimised: bool,
}

impl Code<'_> {
    /// The instructions that pass a test, as a list that stays valid while they are rewritten.
    fn find(&self, test: impl Fn(Value) -> bool) -> Vec<Value> {
        self.module.instructions().filter(|&instruction| test(instruction)).collect()
    }

    /// The helper of this name. `ir` defines it as `@helper`, and is linked on the first use.
    fn helper(&self, name: &str, ir: &str) -> Result<Value, Error> {
        let name = [HELPER, name].concat();
        if self.module.get(&name).is_none() {
            let ir = ir.replace("@helper", &format!("@{name}"));
            self.module.link_text(&ir).map_err(|cause| Error::internal(STAGE, cause))?;
        }
        let helper = self.module.get(&name).expect("the text defines it");
        helper.set_linkage(Linkage::INTERNAL);
        helper.always_inline();
        Ok(helper)
    }

    /// A copy of a number of up to 64 bits, or of a vector of them, about which LLVM knows nothing.
    /// It is a `mov` in inline PTX, which ptxas removes.
    fn opaque(&self, builder: &Builder, value: Value) -> Value {
        if self.device.target == Target::Replay {
            // The vectoriser is the only faulty pass that replay runs, and a `freeze` stops it.
            return builder.freeze(value);
        }
        let copy = |bits| format!("mov.b{bits} $0, $1;");
        each_lane(builder, value.ty(), [value], |[lane]| inline_ptx(builder, lane, copy))
    }

    /// Makes every user of an instruction, which must not be a phi, see an [opaque](Self::opaque) copy.
    fn hide_result(&self, instruction: Value) {
        let builder = Builder::before(instruction);
        instruction.replace(self.opaque(&builder, builder.copy(instruction, &[])));
    }

    /// Makes an operand of an instruction [opaque](Self::opaque), unless it is a constant.
    fn hide_operand(&self, instruction: Value, index: usize) {
        let operand = instruction.operand(index);
        if !operand.is_constant() {
            instruction.set_operand(index, self.opaque(&Builder::before(instruction), operand));
        }
    }
}
