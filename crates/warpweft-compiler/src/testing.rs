//! What the tests of several stages need.

use std::process::Command;

use crate::llvm::Session;
use crate::target::{Program, PtxVersion, Target};

/// A program of this IR, for this architecture.
pub(crate) fn program(ir: &str, arch: &str) -> Program {
    let sysroot = Command::new("rustc").arg("--print=sysroot").output().unwrap().stdout;
    let session = Session::new(str::from_utf8(&sysroot).unwrap().trim().as_ref()).unwrap();
    let target = Target::Gpu(arch.parse().unwrap());
    let (module, machine) =
        (session.parse(ir.as_bytes()).unwrap(), target.machine(PtxVersion::default()).unwrap());
    machine.adopt(&module);
    Program {
        target,
        module,
        machine,
        inline_ptx: Default::default(),
        left_out: Vec::new(),
        assumptions: Vec::new(),
        warnings: Vec::new(),
        merged: Default::default(),
    }
}
