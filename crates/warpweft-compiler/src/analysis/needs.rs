//! Finds the kernels that need instructions which an architecture lacks, so that they can be left out of its
//! code.

use std::cmp;
use std::collections::BTreeMap;

use warpweft_image::{Arch, ArchSet};

use crate::Error;
use crate::analysis::graph::{self, Graph};
use crate::llvm::Value;
use crate::model::{DeviceModule, Kernel, Plan};

/// The kernels that one architecture cannot run, by symbol, each with the architectures that it needs.
pub(crate) struct Needs(BTreeMap<String, ArchSet>);

/// Returns the intersection of the sets, or `None` if there are no sets. If the intersection is empty, it
/// returns the set whose oldest architecture is newest, and the check stage names an instruction which that
/// set lacks.
pub(crate) fn together(sets: impl IntoIterator<Item = ArchSet>) -> Option<ArchSet> {
    sets.into_iter().reduce(|first, second| {
        let later = || cmp::max_by_key(first, second, |set| set.iter().next());
        first.intersection(second).unwrap_or_else(later)
    })
}

/// The set of architectures that each piece of inline PTX among `reach` asks for.
pub(crate) fn within(device: &DeviceModule, reach: &[Value]) -> Vec<ArchSet> {
    if device.inline_ptx.is_empty() {
        return Vec::new();
    }
    graph::instructions(reach).filter_map(|call| device.ptx_of(call)?.arch).collect()
}

impl Needs {
    pub(crate) fn unmet(plan: &Plan, device: &DeviceModule, arch: Arch) -> Needs {
        let graph = Graph::new(&device.module);
        let unmet = |(kernel, entry): (&Kernel, Value)| {
            let sets = within(device, &graph.reach(&[entry]));
            sets.iter().find(|set| !set.contains(arch))?;
            Some((kernel.spec.symbol.clone(), together(sets)?))
        };
        Needs(plan.entries(device).filter_map(unmet).collect())
    }

    /// The architectures to compile for, so that each kernel runs on every GPU that has its instructions.
    pub(crate) fn archs(&self) -> impl Iterator<Item = Arch> {
        self.0.values().flat_map(|set| set.least())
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
