//! Prepares the module's IR for export to LLVM's tools or a later link.

use super::STAGE;
use crate::Error;
use crate::llvm::Module;
use crate::model::DeviceModule;

/// Records in `module`, a copy of the device module's, what it was compiled for. Also removes rustc's names,
/// whose hashes depend on the folder of the build.
pub(super) fn portable(device: &DeviceModule, module: Module) -> Result<Module, Error> {
    let features = format!("+ptx{}", device.target.isa(super::ptx::isa(device)).0);
    for function in module.definitions() {
        function.mark_with("target-cpu", &device.target.arch().to_string());
        function.mark_with("target-features", &features);
        function
            .params()
            .into_iter()
            .chain(function.instructions())
            .for_each(|value| value.set_name(""));
        function.blocks().into_iter().for_each(|block| block.remove_name());
    }
    // The C API cannot rename the scopes of `noalias`, which are named after inlined functions.
    let unnamed = |line: &str| match line.split_once(", !\"") {
        Some((scope, _)) if line.starts_with('!') && scope.contains("= distinct !{!") => {
            format!("{scope}}}\n")
        }
        _ => format!("{line}\n"),
    };
    let text: String = module.to_string().lines().map(unnamed).collect();
    module.parse_beside(text.as_bytes()).map_err(|cause| Error::internal(STAGE, cause))
}
