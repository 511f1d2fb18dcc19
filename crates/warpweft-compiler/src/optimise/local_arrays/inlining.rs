//! Inlines into a kernel the functions that are handed its local arrays, which would otherwise stay in memory.

use super::MAX_SIZE;
use crate::Error;
use crate::llvm::{Module, Opcode, Value};
use crate::model::DeviceModule;
use crate::optimise::{COMBINE, Passes, STAGE, is_cold};

/// The most instructions that inlining one function may add to a kernel.
const INLINING_BUDGET: usize = 4000;

/// The passes that `-O3` would have run next, had it inlined the functions that take local arrays itself.
const AFTER_INLINING: [&str; 2] = [
    "sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,gvn,memcpyopt,dse,sroa",
    COMBINE,
];

/// Inlines the functions that take a kernel's local arrays, except any that are cold or ask not to be inlined.
pub(in crate::optimise) fn inline_users(
    device: &DeviceModule,
    kernels: &[Value],
) -> Result<(), Error> {
    let changed: Vec<_> =
        kernels.iter().filter(|&&kernel| mark_users(&device.module, kernel)).collect();
    if !changed.is_empty() {
        device.run(STAGE, "always-inline,globaldce")?;
    }
    changed.into_iter().try_for_each(|&function| {
        Passes::new(device, function).run_around_inference(AFTER_INLINING)
    })
}

fn mark_users(module: &Module, kernel: Value) -> bool {
    let is_array = |argument: Value| {
        let (base, _) = module.split_address(argument);
        base.is(Opcode::ALLOCA) && module.size_of(base.allocated_type()) <= MAX_SIZE
    };
    let is_eligible = |callee: &Value| {
        callee.is_function()
            && !callee.is_declaration()
            && !callee.is_marked("noinline")
            && !is_cold(*callee)
    };
    let calls = kernel
        .instructions()
        .into_iter()
        .filter(|call| !call.is_call() || !call.is_marked("noinline"))
        .filter_map(|call| Some((call, call.callee().filter(is_eligible)?)));
    let calls: Vec<_> =
        calls.filter(|(call, _)| call.arguments().into_iter().any(is_array)).collect();
    let fits = |&&(_, callee): &&(Value, Value)| {
        let (body, copies) =
            (callee.instructions(), calls.iter().filter(|(_, other)| *other == callee).count());
        // A function that passes pointers on to another would keep the array in memory anyway.
        let is_leaf = body.iter().filter_map(|call| call.callee()).all(|callee| {
            callee.is_function()
                && (callee.is_intrinsic()
                    || callee.is_marked("noreturn")
                    || callee.params().iter().all(|param| !param.ty().is_pointer()))
        });
        is_leaf && body.len() * copies <= INLINING_BUDGET
    };
    calls.iter().filter(fits).inspect(|(call, _)| call.mark("alwaysinline")).count() > 0
}
