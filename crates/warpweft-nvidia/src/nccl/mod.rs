//! NCCL, the library of collective operations between GPUs.

mod find;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub use find::{in_packages, setup_dir};

use crate::LoadError;
use crate::sys::library::{Library, table};
use crate::toolkit::variable;

/// The release that `cargo warpweft setup --nccl` installs.
pub const PINNED_VERSION: Version = Version(22809);

/// The first release that can interrupt a communicator without freeing it.
pub const OLDEST_VERSION: Version = Version(22807);

/// How to get the library.
pub const HOW_TO_GET: &str = "run `cargo warpweft setup --nccl`, or `pip install nvidia-nccl-cu13` \
    (`nvidia-nccl-cu12` with a driver for CUDA 12), or set WARPWEFT_NCCL to the path of libnccl.so.2";

/// The result of a call to NCCL.
pub type Result<T> = std::result::Result<T, Error>;

/// Why NCCL could not be used.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The library, or the function, is not there.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// The library is older than [`OLDEST_VERSION`].
    #[error("{} is NCCL {}, and {OLDEST_VERSION} or later is needed", .0.display(), .1)]
    TooOld(PathBuf, Version),
    /// The function returned an error.
    #[error("{call} failed: {description}")]
    Call {
        /// The function.
        call: &'static str,
        /// NCCL's description of the error.
        description: String,
    },
}

/// A release of NCCL, as `NCCL_VERSION_CODE` encodes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(c_int);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let major = if self.0 < 10_000 { 1000 } else { 10_000 };
        write!(f, "{}.{}.{}", self.0 / major, self.0 % major / 100, self.0 % 100)
    }
}

/// An `ncclUniqueId`, which the ranks of one communicator share.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct UniqueId(pub [u8; 128]);

/// An `ncclDataType_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
#[allow(missing_docs, reason = "the names are those of the types")]
pub enum DataType {
    I8 = 0,
    U8 = 1,
    I32 = 2,
    U32 = 3,
    I64 = 4,
    U64 = 5,
    F16 = 6,
    F32 = 7,
    F64 = 8,
    Bf16 = 9,
}

/// An `ncclRedOp_t`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[allow(missing_docs, reason = "the names are those of nccl.h")]
pub enum RedOp {
    Sum = 0,
    Prod = 1,
    Max = 2,
    Min = 3,
}

/// An `ncclComm_t` or a `cudaStream_t`.
type Handle = *mut c_void;

table! {
    Api -> Error {
        fn ncclGetVersion(version: *mut c_int);
        fn ncclGetUniqueId(id: *mut UniqueId);
        fn ncclCommInitRank(comm: *mut Handle, ranks: c_int, id: UniqueId, rank: c_int);
        fn ncclCommGetAsyncError(comm: Handle, status: *mut c_int);
        fn ncclCommRevoke(comm: Handle, flags: c_int);
        fn ncclCommAbort(comm: Handle);
        fn ncclCommDestroy(comm: Handle);
        fn ncclGroupStart();
        fn ncclGroupEnd();
        fn ncclAllReduce(
            from: *const u8, to: *mut u8, count: usize, data: DataType, op: RedOp,
            comm: Handle, stream: Handle,
        );
        fn ncclReduce(
            from: *const u8, to: *mut u8, count: usize, data: DataType, op: RedOp, root: c_int,
            comm: Handle, stream: Handle,
        );
        fn ncclReduceScatter(
            from: *const u8, to: *mut u8, count: usize, data: DataType, op: RedOp,
            comm: Handle, stream: Handle,
        );
        fn ncclBroadcast(
            from: *const u8, to: *mut u8, count: usize, data: DataType, root: c_int,
            comm: Handle, stream: Handle,
        );
        fn ncclAllGather(
            from: *const u8, to: *mut u8, count: usize, data: DataType, comm: Handle, stream: Handle,
        );
        fn ncclAlltoAll(
            from: *const u8, to: *mut u8, count: usize, data: DataType, comm: Handle, stream: Handle,
        );
        fn ncclSend(
            from: *const u8, count: usize, data: DataType, peer: c_int, comm: Handle, stream: Handle,
        );
        fn ncclRecv(
            to: *mut u8, count: usize, data: DataType, peer: c_int, comm: Handle, stream: Handle,
        );
    }
}

impl Api {
    #[inline]
    fn check(&self, call: &'static str, status: c_int) -> Result<()> {
        if status == 0 { Ok(()) } else { Err(self.error(call, status)) }
    }

    #[cold]
    fn error(&self, call: &'static str, status: c_int) -> Error {
        type Describe<T> = unsafe extern "C" fn(T) -> *const c_char;
        // SAFETY: nccl.h gives these types. Both functions return static C strings, and the second ignores its
        // argument.
        let texts = unsafe {
            let name =
                self.library.function::<Describe<c_int>>("ncclGetErrorString", &OnceLock::new());
            let last =
                self.library.function::<Describe<Handle>>("ncclGetLastError", &OnceLock::new());
            [name.map(|name| name(status)), last.map(|last| last(std::ptr::null_mut()))]
                .map(|text| text.map(|text| CStr::from_ptr(text).to_string_lossy().into_owned()))
        };
        let texts = Vec::from_iter(texts.into_iter().flatten().filter(|text| !text.is_empty()));
        Error::Call { call, description: texts.join(": ") }
    }
}

/// The library, loaded.
pub struct Nccl {
    api: Api,
    path: PathBuf,
    version: Version,
}

impl Nccl {
    /// Loads the first copy that is new enough, once for the process.
    pub fn get() -> Result<&'static Nccl> {
        static LIBRARY: OnceLock<Result<Nccl>> = OnceLock::new();
        LIBRARY.get_or_init(Nccl::find).as_ref().map_err(Error::clone)
    }

    fn find() -> Result<Nccl> {
        if let Some(file) = variable(find::CHOICE) {
            return Nccl::open(file.as_ref());
        }
        let mut failures = Vec::new();
        for file in find::candidates() {
            match Nccl::open(&file) {
                Ok(library) => return Ok(library),
                Err(why) => failures.push(why),
            }
        }
        // A copy that was found and refused says more than one that is absent.
        failures.sort_by_key(|why| matches!(why, Error::Load(why) if why.is_absence()));
        Err(failures.swap_remove(0))
    }

    fn open(path: &Path) -> Result<Nccl> {
        // SAFETY: NCCL is made to be loaded by any process.
        let (api, mut code) = (Api::new(unsafe { Library::open(&path.to_string_lossy()) }?), 0);
        // SAFETY: the pointer is valid.
        unsafe { api.ncclGetVersion(&mut code) }?;
        let (path, version) = (path.to_owned(), Version(code));
        if version < OLDEST_VERSION {
            Err(Error::TooOld(path, version))
        } else {
            Ok(Nccl { api, path, version })
        }
    }

    /// The library's path, or its name if the loader found it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The library's release.
    pub fn version(&self) -> Version {
        self.version
    }

    /// Starts to listen for the ranks of a new communicator.
    pub fn unique_id(&self) -> Result<UniqueId> {
        let mut id = UniqueId([0; 128]);
        // SAFETY: the pointer is valid.
        unsafe { self.api.ncclGetUniqueId(&mut id) }.map(|()| id)
    }

    /// Joins a communicator on the GPU whose context is current, and waits for the other ranks.
    pub fn join(&'static self, id: UniqueId, rank: usize, ranks: usize) -> Result<Comm> {
        let mut raw = std::ptr::null_mut();
        // SAFETY: the pointer is valid, and NCCL checks the numbers.
        unsafe { self.api.ncclCommInitRank(&mut raw, ranks as c_int, id, rank as c_int) }?;
        Ok(Comm { api: &self.api, raw })
    }
}

/// One operation. A count is that of the elements which each rank contributes to another's result.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names are those of nccl.h")]
pub enum Operation {
    AllReduce(RedOp),
    Reduce { op: RedOp, root: usize },
    ReduceScatter(RedOp),
    Broadcast { root: usize },
    AllGather,
    AllToAll,
    Send { peer: usize },
    Recv { peer: usize },
}

/// An operation with its buffers.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "they are the operation's arguments")]
pub struct Transfer {
    pub operation: Operation,
    pub from: *const u8,
    pub to: *mut u8,
    pub count: usize,
    pub data: DataType,
}

/// A rank's `ncclComm_t`. It is not freed on drop, since that can block.
///
/// Its `unsafe` methods share one contract: no copy of it has been freed.
#[derive(Clone, Copy)]
pub struct Comm {
    api: &'static Api,
    raw: Handle,
}

// SAFETY: any thread can use a communicator, and each method says what may run beside it.
unsafe impl Send for Comm {}
// SAFETY: as above.
unsafe impl Sync for Comm {}

impl Comm {
    /// Queues `transfers` on a `CUstream`, as one group. The first use of a connection waits for its other end.
    ///
    /// # Safety
    ///
    /// See [`Comm`]. No other thread is queuing work on it. The buffers are valid for the operations, and free of
    /// conflicting accesses, until those have run.
    #[inline]
    pub unsafe fn enqueue(
        self,
        mut transfers: impl ExactSizeIterator<Item = Transfer>,
        stream: *mut c_void,
    ) -> Result<()> {
        let is_group = transfers.len() > 1;
        // SAFETY: the caller's promise. A group that has started is always ended.
        unsafe {
            if is_group {
                self.api.ncclGroupStart()?;
            }
            let queued = transfers.try_for_each(|transfer| self.transfer(transfer, stream));
            if is_group { queued.and(self.api.ncclGroupEnd()) } else { queued }
        }
    }

    /// # Safety
    ///
    /// As for [`enqueue`](Self::enqueue).
    #[inline]
    unsafe fn transfer(self, transfer: Transfer, stream: Handle) -> Result<()> {
        let (Comm { api, raw }, Transfer { operation, from, to, count, data }) = (self, transfer);
        // SAFETY: the contract of `enqueue`.
        unsafe {
            match operation {
                Operation::AllReduce(op) => {
                    api.ncclAllReduce(from, to, count, data, op, raw, stream)
                }
                Operation::Reduce { op, root } => {
                    api.ncclReduce(from, to, count, data, op, root as c_int, raw, stream)
                }
                Operation::ReduceScatter(op) => {
                    api.ncclReduceScatter(from, to, count, data, op, raw, stream)
                }
                Operation::Broadcast { root } => {
                    api.ncclBroadcast(from, to, count, data, root as c_int, raw, stream)
                }
                Operation::AllGather => api.ncclAllGather(from, to, count, data, raw, stream),
                Operation::AllToAll => api.ncclAlltoAll(from, to, count, data, raw, stream),
                Operation::Send { peer } => {
                    api.ncclSend(from, count, data, peer as c_int, raw, stream)
                }
                Operation::Recv { peer } => {
                    api.ncclRecv(to, count, data, peer as c_int, raw, stream)
                }
            }
        }
    }

    /// Returns an error that the network has met in the background.
    ///
    /// # Safety
    ///
    /// See [`Comm`].
    pub unsafe fn check(self) -> Result<()> {
        const IN_PROGRESS: c_int = 7;
        let mut status = 0;
        // SAFETY: the caller's promise, and the pointer is valid.
        unsafe { self.api.ncclCommGetAsyncError(self.raw, &mut status) }?;
        if status == IN_PROGRESS { Ok(()) } else { self.api.check("a transfer", status) }
    }

    /// Interrupts the work in flight, and any thread that is queuing more. It frees nothing.
    ///
    /// # Safety
    ///
    /// See [`Comm`].
    pub unsafe fn revoke(self) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.api.ncclCommRevoke(self.raw, 0) }
    }

    /// Interrupts the work in flight, waits until no graph uses the communicator, and frees it.
    ///
    /// # Safety
    ///
    /// See [`Comm`]. No other thread is using it.
    pub unsafe fn abort(self) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.api.ncclCommAbort(self.raw) }
    }

    /// Like [`abort`](Self::abort), but lets the work in flight finish.
    ///
    /// # Safety
    ///
    /// As for `abort`.
    pub unsafe fn destroy(self) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.api.ncclCommDestroy(self.raw) }
    }
}
