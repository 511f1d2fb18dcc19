//! Generates PTX with LLVM's back end.

use super::{STAGE, cycles, narrow_addresses};
use crate::Error;
use crate::faults::ptxas;
use crate::llvm::{Module, Output};
use crate::model::DeviceModule;
use crate::rewrite::spaces;
use crate::target::PtxVersion;

pub(super) fn ptx(device: &DeviceModule) -> Result<String, Error> {
    let isa = isa(device);
    let (machine, module) = (device.target.machine(isa)?, device.module.clone());
    let appended = narrow_addresses::append(&module);
    cycles::cut(&module);
    module.definitions().for_each(spaces::prepare_for_back_end);
    let ptx =
        machine.emit(module, Output::Assembly).map_err(|cause| Error::internal(STAGE, cause))?;
    let ptx = device.target.retarget(String::from_utf8_lossy(&ptx).into(), isa);
    let ptx = narrow_addresses::restore(ptx, &appended)?;
    Ok(cycles::declare(ptxas::avoid(&ptx)))
}

/// The version of PTX that the module's instructions and data need.
pub(super) fn isa(device: &DeviceModule) -> PtxVersion {
    let inline = device.module.instructions().filter_map(|call| Some(device.ptx_of(call)?.isa));
    let needed = inline.chain(for_initialisers(&device.module));
    needed.fold(device.merged.isa, Ord::max)
}

/// The version of PTX that allows pointers to be written byte by byte, if some initialiser has an unaligned
/// one.
fn for_initialisers(module: &Module) -> Option<PtxVersion> {
    let mut data = module.variables().into_iter().filter_map(|variable| module.data(variable));
    data.any(|data| {
        data.has_narrow_pointers()
            || data.pointers.iter().any(|(at, _)| at % 8 != 0 || data.bytes.len() % 8 != 0)
    })
    .then_some(PtxVersion(71))
}
