//! Runs the [`Pipeline`] that the job has chosen.

use super::{STAGE, destructors, globalise, hints, optimise, statics};
use crate::analysis::graph::{self, Graph};
use crate::faults::llvm::nested_choices;
use crate::llvm::Value;
use crate::model::{DeviceModule, Plan};
use crate::rewrite::spaces;
use crate::{Error, Pipeline};

/// The passes that Rust code needs to be device code at all. They inline the intrinsics, and remove the
/// host's side of each branch on the target.
const ESSENTIAL: &str =
    "always-inline,function(sroa),ipsccp,function(instsimplify,simplifycfg),globaldce";

const CLEANUP: &str =
    "globalopt,function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,adce),globaldce";

pub(crate) fn run(
    pipeline: &Pipeline,
    plan: &Plan,
    device: &mut DeviceModule,
) -> Result<(), Error> {
    nested_choices::with_opaque_comparisons(device, |device| run_passes(pipeline, plan, device))?;
    statics::release(plan, device)
}

fn run_passes(pipeline: &Pipeline, plan: &Plan, device: &mut DeviceModule) -> Result<(), Error> {
    if !plan.is_empty() && !pipeline.is_thorough() {
        hints::apply(plan, device)?;
        device.run(STAGE, ESSENTIAL)?;
        destructors::rewrite(&device.module);
        globalise::rewrite(device)?;
    }
    match pipeline {
        Pipeline::None => Ok(()),
        Pipeline::Cleanup => {
            device.run(STAGE, CLEANUP)?;
            spaces::infer(device, STAGE, None)
        }
        Pipeline::Default => optimise(plan, device),
        Pipeline::Aggressive => {
            optimise(plan, device)?;
            inline_all(device);
            optimise(plan, device)
        }
        Pipeline::Custom(passes) => device.machine.run(&device.module, passes).map_err(|cause| {
            Error::Link(format!(
                "the pipeline `{passes}` is not none, cleanup, default or aggressive, and LLVM \
                     refuses it as a list of passes: {cause}"
            ))
        }),
    }
}

fn inline_all(device: &DeviceModule) {
    let (graph, functions) =
        (Graph::new(&device.module), Vec::from_iter(device.module.definitions()));
    let recursive =
        graph::cycle_heads(&functions, |function: Value| graph.references(function).to_vec());
    let may_go = |function: &Value| {
        !function.is_kernel() && !function.is_marked("noinline") && !recursive.contains(function)
    };
    functions.into_iter().filter(may_go).for_each(Value::always_inline);
}
