//! Finds the kernels that need instructions which an architecture lacks, so that they can be left out of its
//! code.

use std::collections::BTreeMap;

use warpweft_image::Arch;

use crate::Error;
use crate::analysis::graph::{self, Graph};
use crate::llvm::Value;
use crate::model::{DeviceModule, Kernel, Plan};

/// The kernels that one architecture cannot run, by symbol, each with the architecture that it needs.
pub(crate) struct Needs(BTreeMap<String, Arch>);

/// The newest architecture that some inline PTX among `reach` asks for.
pub(crate) fn newest(
    device: &DeviceModule,
    reach: &[Value],
    wanted: impl Fn(&Arch) -> bool,
) -> Option<Arch> {
    if device.inline_ptx.is_empty() {
        return None;
    }
    graph::instructions(reach).filter_map(|call| device.ptx_of(call)?.arch).filter(wanted).max()
}

impl Needs {
    pub(crate) fn unmet(plan: &Plan, device: &DeviceModule, arch: Arch) -> Needs {
        let graph = Graph::new(&device.module);
        let unmet = |(kernel, entry): (&Kernel, Value)| {
            let needed = newest(device, &graph.reach(&[entry]), |&needed| !arch.includes(needed))?;
            Some((kernel.spec.symbol.clone(), needed))
        };
        Needs(plan.entries(device).filter_map(unmet).collect())
    }

    pub(crate) fn archs(&self) -> impl Iterator<Item = Arch> {
        self.0.values().copied()
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn lacks(&self, kernel: &Kernel) -> bool {
        self.0.contains_key(&kernel.spec.symbol)
    }

    pub(crate) fn leave_out(self, mut device: DeviceModule) -> Result<DeviceModule, Error> {
        device.leave_out("finish", self.0.into_keys().collect()).map(|()| device)
    }
}
