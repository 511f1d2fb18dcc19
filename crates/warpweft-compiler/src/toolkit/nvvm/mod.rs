//! From a finished module to NVVM IR, which libNVVM turns into LTO-IR.
//!
//! libNVVM holds an LLVM older than Rust's: version 7, with typed pointers, below `compute_100`. So
//! the module is first cut down to what every version has, and then printed by us.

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

/// `module`, a copy of the program's, as NVVM IR.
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
