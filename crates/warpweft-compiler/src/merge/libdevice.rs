//! Links in the libdevice functions that are still undefined once the user's code is linked.

use std::collections::BTreeSet;

use crate::llvm::{Linkage, Value};
use crate::model::DeviceModule;
use crate::rewrite::libdevice;
use crate::{Error, Job, formats};

/// `wanted` lists the symbols that code outside the module refers to.
pub(super) fn link(job: &Job, device: &DeviceModule, wanted: &BTreeSet<&str>) -> Result<(), Error> {
    let module = &device.module;
    let is_missing =
        |name: &str| name.starts_with("__nv_") && module.get(name).is_none_or(needs_definition);
    let declared = module
        .functions()
        .into_iter()
        .filter(|function| function.is_declaration())
        .map(Value::name);
    let names = declared.chain(wanted.iter().map(|&name| name.to_owned()));
    let missing: BTreeSet<_> = names.filter(|name| is_missing(name)).collect();
    if let Some(path) = job.libdevice.as_ref().filter(|_| !missing.is_empty()) {
        let failed = |cause| Error::input(path, cause);
        let library = module.parse_beside(&formats::read(path)?).map_err(failed)?;
        device.machine.adopt(&library);
        for function in library.definitions() {
            let is_needed = missing.contains(&function.name());
            function.set_linkage(if is_needed { Linkage::WEAK } else { Linkage::INTERNAL });
        }
        module.link(library).map_err(failed)?;
    }
    libdevice::configure(device);
    Ok(())
}

/// Whether libdevice must still define a global's name, because the global is only declared or is private.
fn needs_definition(global: Value) -> bool {
    global.is_declaration() || global.linkage().is_local()
}
