//! Converts a finished module to NVVM IR, which libNVVM turns into LTO-IR.
//!
//! libNVVM contains an older LLVM than Rust's: below `compute_100` it is version 7, with typed pointers. So
//! the module is first reduced to what every version supports, and then written by a printer of our own.

mod legalise;
mod print;
mod signatures;

use warpweft_image::Arch;

use crate::Error;
use crate::llvm::Module;
use crate::model::DeviceModule;

const STAGE: &str = "NVVM IR";

/// The IR that libNVVM reads for an architecture.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    TypedPointers,
    OpaquePointers,
}

impl Dialect {
    fn of(arch: Arch) -> Dialect {
        if arch.number() < 100 { Dialect::TypedPointers } else { Dialect::OpaquePointers }
    }
}

/// Prints `module`, a copy of the device module's IR, as NVVM IR.
pub(crate) fn text(device: &DeviceModule, module: Module) -> Result<String, Error> {
    legalise::legalise(&device.machine, &module)?;
    signatures::rewrite(&module);
    print::module(&module, Dialect::of(device.target.arch()))
}

/// NVVM IR that only keeps these functions of other modules alive, if any defines them. Link-time
/// optimisation drops every function that no LTO-IR refers to.
pub(crate) fn keeping(functions: &[&str]) -> String {
    let names: Vec<_> = functions.iter().map(|name| print::quoted(name)).collect();
    let declarations: String =
        names.iter().map(|name| format!("declare void @{name}()\n")).collect();
    let used = names.iter().map(|name| format!("i8* bitcast (void ()* @{name} to i8*)"));
    [print::HEAD, &declarations, &print::used("i8*", used.collect()), print::VERSION].concat()
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::Link(format!("libNVVM has no way to compile {what}; use `--route llvm`"))
}

#[cfg(test)]
mod tests;
