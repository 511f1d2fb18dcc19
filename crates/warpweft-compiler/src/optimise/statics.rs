//! Releases the plan's statics that the optimised code turns out not to share with any other.

use super::STAGE;
use crate::Error;
use crate::analysis::graph::Graph;
use crate::analysis::reads::is_only_read_by_unit;
use crate::llvm::Value;
use crate::model::{DeviceModule, Plan};

/// Removes the statics that nothing uses, and makes private each constant that is only read.
pub(super) fn release(plan: &Plan, device: &mut DeviceModule) -> Result<(), Error> {
    let module = &device.module;
    let statics = Vec::from_iter(plan.statics.iter().filter_map(|known| module.get(&known.symbol)));
    if statics.is_empty() {
        return Ok(());
    }
    let is_root = |global: &Value| {
        !global.linkage().is_local() && !global.is_intrinsic() && !statics.contains(global)
    };
    let used =
        Graph::new(module).reach(&Vec::from_iter(module.globals().into_iter().filter(is_root)));
    let can_be_copied = |variable: Value| {
        variable.is_read_only()
            && !variable.is_externally_initialised()
            && is_only_read_by_unit(variable)
    };
    let released =
        statics.iter().filter(|&&variable| !used.contains(&variable) || can_be_copied(variable));
    device.leave_out(STAGE, released.map(|variable| variable.name()).collect())
}
