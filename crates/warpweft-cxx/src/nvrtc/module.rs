//! NVRTC's output, before and after it is loaded on a GPU.

use std::fmt;
use std::sync::Arc;

use warpweft::{Buffer, Device, DeviceData, Function};
use warpweft_compiler::Kind;

use super::names::Names;
use super::task::Metadata;
use crate::error::{Result, ensure};

/// PTX, a cubin or LTO-IR, with the source names of its kernels and variables.
///
/// To look one up, give as much of its C++ name as makes it unique: `scale`, `blas::scale`,
/// `scale<float>` or `scale(const float*, int)`. A mangled symbol works too.
#[derive(Clone)]
pub struct DeviceCode {
    kind: Kind,
    bytes: Vec<u8>,
    log: String,
    names: Arc<Names>,
}

impl DeviceCode {
    pub(super) fn new(source: &str, kind: Kind, bytes: Vec<u8>, metadata: Metadata) -> DeviceCode {
        let names = Arc::new(Names::new(source, &metadata.entities, &metadata.instances));
        DeviceCode { kind, bytes, log: metadata.log, names }
    }

    /// The code.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The compiler's warnings.
    pub fn log(&self) -> &str {
        &self.log
    }

    /// The signature of each kernel.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.names.signatures(true)
    }

    /// The symbol of the kernel called `name`. An error lists the candidates.
    pub fn kernel_symbol(&self, name: &str) -> Result<&str> {
        self.names.find(name, true)
    }

    /// The symbol of the variable called `name`. An error lists the candidates.
    pub fn variable_symbol(&self, name: &str) -> Result<&str> {
        self.names.find(name, false)
    }

    /// Loads PTX or a cubin on a GPU.
    pub fn load(&self, device: &Device) -> Result<Module> {
        ensure!(self.kind != Kind::Ltoir, "LTO-IR cannot be loaded until it is linked");
        // SAFETY: NVRTC made the code, and it is whole.
        let module = unsafe { warpweft::Module::load(device, &self.bytes) }?;
        Ok(Module { module, names: self.names.clone() })
    }
}

impl fmt::Debug for DeviceCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceCode({}, {} bytes)", self.kind, self.bytes.len())
    }
}

/// [`DeviceCode`] on a GPU, whose kernels and variables are found by the same names.
#[derive(Clone, Debug)]
pub struct Module {
    module: warpweft::Module,
    names: Arc<Names>,
}

impl Module {
    /// The kernel called `name`. An error lists the candidates.
    pub fn function(&self, name: &str) -> Result<Function> {
        Ok(self.module.function(self.names.find(name, true)?)?)
    }

    /// The `__device__`, `__constant__` or `__managed__` variable called `name`, as a buffer.
    ///
    /// # Safety
    ///
    /// The caller must meet the requirements of [`warpweft::Module::variable`].
    pub unsafe fn variable<T: DeviceData>(&self, name: &str) -> Result<Buffer<T>> {
        // SAFETY: the caller's promise.
        Ok(unsafe { self.module.variable(self.names.find(name, false)?) }?)
    }
}
