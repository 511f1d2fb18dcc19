//! The CUDA driver.
//!
//! Every object remembers its [`Context`] and makes it current for each call, so any thread can use any
//! of them. Addresses are pointers in the unified address space, which the host may not be able to
//! dereference.

mod api;
mod context;
mod groups;
mod memory;
mod module;
mod peers;
mod stream;
mod tensor_map;

use std::ffi::{CStr, c_int};
use std::fmt;
use std::sync::OnceLock;

use api::{Api, output};
pub use context::{Context, Limit};
pub use groups::Grouped;
pub use memory::{Advice, Memory, Place, Pool};
pub use module::{Function, FunctionAttribute, Module};
pub use stream::{Event, EventKind, Graph, Stream};
pub use tensor_map::{Tensor, TensorMap};

use crate::LoadError;
use crate::fork::{Forked, Origin};

/// The process that started the driver.
static ORIGIN: Origin = Origin::new();

/// The result of a call to the driver.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call to the driver failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The driver, or the function, is not there.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// An ancestor of this process started the driver.
    #[error(transparent)]
    Forked(#[from] Forked),
    /// The function returned an error.
    #[error("{call} failed: {description}")]
    Call {
        /// The function.
        call: &'static str,
        /// The status that the function returned.
        status: Status,
        /// The driver's description of the status, and its log if there is one.
        description: String,
    },
}

impl Error {
    /// Returns the driver's status code, if the driver was called.
    pub fn status(&self) -> Option<Status> {
        match self {
            Error::Load(_) | Error::Forked(_) => None,
            Error::Call { status, .. } => Some(*status),
        }
    }

    /// Whether this says that the machine has no driver or no GPU, and not that they are broken.
    pub fn is_absence(&self) -> bool {
        matches!(self, Error::Load(why) if why.is_absence())
            || matches!(self.status(), Some(Status::STUB_LIBRARY | Status::NO_DEVICE))
    }
}

/// A `CUresult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(c_int);

impl Status {
    const INVALID_VALUE: Status = Status(1);
    /// There is not enough memory.
    pub const OUT_OF_MEMORY: Status = Status(2);
    const STUB_LIBRARY: Status = Status(34);
    const NO_DEVICE: Status = Status(100);
    /// The PTX is newer than the driver.
    pub const UNSUPPORTED_PTX_VERSION: Status = Status(222);
    const NOT_FOUND: Status = Status(500);
    const NOT_READY: Status = Status(600);

    /// Whether a kernel faulted or trapped, after which every call in its context fails.
    pub fn is_fatal(self) -> bool {
        matches!(self.0, 214 | 220 | 226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911)
    }
}

/// Turns the failure with the `expected` status into `None`.
fn unless<T>(expected: Status, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.status() == Some(expected) => Ok(None),
        other => other.map(Some),
    }
}

/// A version of CUDA.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// The 13 of 13.0.
    pub major: u32,
    /// The 0 of 13.0.
    pub minor: u32,
}

impl Version {
    /// Reads the number that NVIDIA's interfaces use, such as 12090 for 12.9.
    pub(crate) fn from_number(number: u32) -> Version {
        Version { major: number / 1000, minor: number % 1000 / 10 }
    }

    /// Reads the first two numbers of a release, such as `12.9` or `12.9.1`.
    pub fn parse(release: &str) -> Option<Version> {
        let mut numbers = release.split('.').map(|number| number.parse().ok());
        Some(Version { major: numbers.next()??, minor: numbers.next()?? })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// The driver, loaded and started.
#[derive(Clone, Copy)]
pub struct Driver(&'static Api);

impl Driver {
    /// Loads and starts the driver, once for the process.
    pub fn get() -> Result<Driver> {
        static API: OnceLock<Result<&'static Api>> = OnceLock::new();
        if let Some(Err(why)) = API.get().filter(|api| api.as_ref().is_err_and(Error::is_absence)) {
            // A forked child has no GPU either, and may go on to use the CPU.
            return Err(why.clone());
        }
        ORIGIN.claim()?;
        let start = || {
            // The driver starts threads even where it then fails, so it is never unloaded.
            let api: &'static Api = Box::leak(Box::new(Api::load()?));
            // SAFETY: there are no preconditions.
            unsafe { api.cuInit(0) }.map(|()| api)
        };
        API.get_or_init(start).clone().map(Driver)
    }

    /// The newest version of CUDA that it supports.
    pub fn version(self) -> Result<Version> {
        // SAFETY: the pointer is valid.
        let number = output(|number| unsafe { self.0.cuDriverGetVersion(number) })? as u32;
        Ok(Version::from_number(number))
    }

    /// Every GPU, in the driver's order.
    pub fn gpus(self) -> Result<Vec<Gpu>> {
        // SAFETY: the pointer is valid.
        let count = output(|count| unsafe { self.0.cuDeviceGetCount(count) })?;
        // SAFETY: the pointer is valid.
        let id = |ordinal| output(|id| unsafe { self.0.cuDeviceGet(id, ordinal) });
        (0..count).map(|ordinal| Ok(Gpu { api: self.0, id: id(ordinal)? })).collect()
    }
}

/// One GPU. Asking about it does not create a context.
#[derive(Clone, Copy)]
pub struct Gpu {
    api: &'static Api,
    id: c_int,
}

/// A `CUdevice_attribute`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names are those of cuda.h")]
pub enum Attribute {
    MaxThreadsPerBlock = 1,
    MaxBlockDimX = 2,
    MaxBlockDimY = 3,
    MaxBlockDimZ = 4,
    MaxGridDimX = 5,
    MaxGridDimY = 6,
    MaxGridDimZ = 7,
    MultiprocessorCount = 16,
    ComputeCapabilityMajor = 75,
    ComputeCapabilityMinor = 76,
    ConcurrentManagedAccess = 89,
    MaxSharedMemoryPerBlockOptin = 97,
    MemoryPoolsSupported = 115,
}

impl Gpu {
    /// The product name.
    pub fn name(self) -> Result<String> {
        let mut name = [0u8; 256];
        // SAFETY: the buffer is longer than the given length.
        unsafe { self.api.cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.id) }?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    /// Reads an attribute.
    pub fn attribute(self, attribute: Attribute) -> Result<u32> {
        // SAFETY: the pointer is valid.
        output(|value| unsafe { self.api.cuDeviceGetAttribute(value, attribute as c_int, self.id) })
            .map(|value| value as u32)
    }

    /// The compute capability times ten: 90 for an H100.
    pub fn capability(self) -> Result<u32> {
        let major = self.attribute(Attribute::ComputeCapabilityMajor)?;
        Ok(major * 10 + self.attribute(Attribute::ComputeCapabilityMinor)?)
    }

    /// The size of the GPU's memory in bytes.
    pub fn total_memory(self) -> Result<usize> {
        // SAFETY: the pointer is valid.
        output(|bytes| unsafe { self.api.cuDeviceTotalMem_v2(bytes, self.id) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `cuda.h` says that the process must be restarted after each of these statuses.
    #[test]
    fn a_status_that_ends_the_context_is_fatal() {
        let (illegal_address, mps_client_terminated, external_device) = (700, 810, 911);
        for status in [illegal_address, mps_client_terminated, external_device] {
            assert!(Status(status).is_fatal(), "{status}");
        }
        assert!(!Status::OUT_OF_MEMORY.is_fatal());
    }
}
