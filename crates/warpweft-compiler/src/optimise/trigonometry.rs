//! Merges `sin` and `cos` of one angle into `sincos`, and hides libdevice's code for them from other passes.
//!
//! Both start by reducing the angle, with a loop and a local array for a huge one. Inlined early, that would be
//! done twice, and the passes for loops and arrays would spend registers on code that hardly ever runs. So they
//! stay calls, which LLVM merges and moves as it does arithmetic, until those passes are done.

use super::STAGE;
use crate::Error;
use crate::analysis::loops;
use crate::host::stand_ins::LIBDEVICE;
use crate::llvm::{Builder, Linkage, Module, Place, Value};
use crate::model::DeviceModule;

/// The C name of a function of libdevice, which may be a copy for one `fp` mode.
fn c_name(function: Value) -> Option<String> {
    Some(function.name().strip_prefix(LIBDEVICE)?.split('.').next()?.into())
}

/// Whether a function is libdevice's, for either width, with one of these names.
fn is_among(function: Value, names: &[&str]) -> bool {
    c_name(function).is_some_and(|name| names.contains(&name.strip_suffix('f').unwrap_or(&name)))
}

fn functions(module: &Module, names: &[&str]) -> Vec<Value> {
    module.definitions().filter(|&function| is_among(function, names)).collect()
}

/// Whether a function is libdevice's `sin`, `cos`, `tan` or `sincos`, which the other passes leave alone.
pub(super) fn is_held_back(function: Value) -> bool {
    is_among(function, &["sin", "cos", "tan", "sincos"])
}

pub(super) fn keep_out_of_line(module: &Module) {
    for function in functions(module, &["sin", "cos", "tan"]) {
        function.never_inline();
        function.unmark("convergent");
        ["nounwind", "willreturn", "nosync"].into_iter().for_each(|mark| function.mark(mark));
        function.attach(Place::Function, module.context().attribute("memory", 0));
    }
    // Nothing calls these yet, so they must be external to survive.
    functions(module, &["sincos"])
        .into_iter()
        .filter(|both| !both.is_used())
        .for_each(|both| both.set_linkage(Linkage::EXTERNAL));
}

pub(super) fn inline(device: &DeviceModule) -> Result<(), Error> {
    let module = &device.module;
    let (all, both) = (functions(module, &["sin", "cos", "tan"]), functions(module, &["sincos"]));
    for sine in functions(module, &["sin"]).into_iter().flat_map(Value::calls) {
        pair(sine, &both);
    }
    let retained = module.retained();
    both.iter()
        .filter(|both| !retained.contains(both))
        .for_each(|both| both.set_linkage(Linkage::INTERNAL));
    all.iter().chain(&both).for_each(|function| function.always_inline());
    if all.is_empty() {
        Ok(())
    } else {
        device.run(STAGE, "always-inline,globaldce,function(sroa)")
    }
}

/// Replaces a sine, and a cosine of the same angle where one dominates the other, with a call of one of
/// `both`.
fn pair(sine: Value, both: &[Value]) -> Option<()> {
    let (angle, function) = (sine.operand(0), sine.function());
    let wanted = c_name(sine.callee()?)?.replace("sin", "cos");
    let both = both.iter().find(|both| both.params()[0].ty() == angle.ty())?;
    let dominators = loops::dominators(function);
    let precedes = |first: Value, second: Value| match first.block() == second.block() {
        true => first.onwards().any(|step| step == second),
        false => dominators.dominates(first.block(), second.block()),
    };
    let is_cosine = |user: &Value| user.callee().and_then(c_name).as_ref() == Some(&wanted);
    let mut cosines =
        Some(angle).filter(|angle| !angle.is_constant())?.users().into_iter().filter(is_cosine);
    let cosine = cosines.find(|&cosine| precedes(sine, cosine) || precedes(cosine, sine))?;
    let builder = Builder::before(if precedes(sine, cosine) { sine } else { cosine });
    let slots = [(); 2].map(|()| Builder::at_start(function).slot(angle.ty()));
    builder.call(*both, &[angle, slots[0], slots[1]]);
    let results = slots.map(|slot| builder.load(angle.ty(), slot));
    [sine, cosine].into_iter().zip(results).for_each(|(call, result)| call.replace(result));
    Some(())
}
