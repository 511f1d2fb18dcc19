//! The emit stage: turns a finished module into device code, or back into host code for the replay device.

mod addresses;
mod cycles;
mod ir;
mod join;
mod lines;
mod names;
mod narrow_addresses;
mod ptx;
mod replay;
mod route;
mod spills;
#[cfg(test)]
mod tests;

pub(crate) use self::join::join;
pub(crate) use self::lines::original_path;
pub(crate) use self::replay::{replay, replay_key, replay_scope};
pub(crate) use self::route::Emitter;
pub(crate) use self::spills::{spilled, warnings as spill_warnings};
use crate::Error;
use crate::llvm::{Linkage, Module, Value};
use crate::model::DeviceModule;

/// Extracts one device function, with its transitive dependencies, as a module of its own.
pub(crate) fn function(device: &DeviceModule, symbol: &str) -> Result<Module, Error> {
    let module = ir::portable(device, device.module.clone())?;
    module.get("llvm.used").into_iter().for_each(Value::erase);
    let is_other = |global: &Value| {
        !global.is_declaration() && !global.is_intrinsic() && global.name() != symbol
    };
    module
        .globals()
        .into_iter()
        .filter(is_other)
        .for_each(|global| global.set_linkage(Linkage::INTERNAL));
    device.machine.run(&module, "globaldce").map_err(|cause| Error::internal(STAGE, cause))?;
    names::rewrite(&module);
    Ok(module)
}

const STAGE: &str = "emit";
