//! Helpers that the tests of several stages share.

pub(crate) mod interpreter;
pub(crate) mod random;

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::llvm::Session;
use crate::model::DeviceModule;
use crate::target::Target;

/// Parses IR into a device module for an architecture.
pub(crate) fn device_module(ir: &str, arch: &str) -> DeviceModule {
    static SYSROOT: LazyLock<PathBuf> = LazyLock::new(|| rustc_path("sysroot"));
    let session = Session::new(&SYSROOT).unwrap();
    let target = Target::Gpu(arch.parse().unwrap());
    let device = DeviceModule::new(target, session.parse(ir.as_bytes()).unwrap()).unwrap();
    device.machine.adopt(&device.module);
    device
}

/// The seeds of a property test: those in `WARPWEFT_FUZZ`, which is `FIRST..END`, or else the first `count`.
pub(crate) fn seeds(count: u64) -> std::ops::Range<u64> {
    let Ok(text) = std::env::var("WARPWEFT_FUZZ") else { return 0..count };
    let ends =
        text.split_once("..").and_then(|(first, end)| first.parse().ok().zip(end.parse().ok()));
    ends.map(|(first, end)| first..end).expect("WARPWEFT_FUZZ is FIRST..END")
}

/// The folder that `rustc --print` gives for this request.
pub(crate) fn rustc_path(request: &str) -> PathBuf {
    let output = Command::new("rustc").args(["--print", request]).output().unwrap();
    str::from_utf8(&output.stdout).unwrap().trim().into()
}
