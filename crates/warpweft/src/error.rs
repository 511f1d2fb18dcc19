//! The one error type of the runtime.

use std::fmt;
use std::sync::Arc;

use warpweft_image::Source;
use warpweft_nvidia::driver::{self, Status};
use warpweft_nvidia::fork::Forked;

/// The result of a call to the runtime.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call to the runtime failed. It prints as a message that names the cause, also with `{:?}`.
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    panic: Option<Panic>,
    accesses: Vec<Access>,
    damage: Damage,
}

/// The effect of a failure on its device.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Damage {
    None,
    /// The failure would have stopped a GPU, but the CPU and replay devices carry on.
    OnlyOnGpus,
    DeviceLost,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The device that was asked for is not there.
    NoDevice,
    /// The program has no code for this kernel or static that the device can load.
    NoDeviceCode,
    /// A launch asks for more than the device or the kernel allows.
    Limit,
    /// An allocation does not fit.
    OutOfMemory,
    /// A buffer, event, module or graph belongs to another device.
    WrongDevice,
    /// A length, range, name or argument is wrong.
    InvalidInput,
    /// This thread holds the memory on the host, so a device cannot use it.
    InUse,
    /// The device does not support the operation, or the operation is not allowed in the current state.
    Unsupported,
    /// A kernel panicked. [`Error::panic`] has the details.
    Panic,
    /// A kernel used up the device's heap. [`Error::panic`] has the details.
    OutOfHeap,
    /// A kernel's thread used up its stack. [`Error::panic`] has the details.
    OutOfStack,
    /// The CPU device found a race between a kernel's threads. [`Error::accesses`] has both sides.
    Race,
    /// The CPU device found a read of shared memory that nothing had written. [`Error::accesses`] has it.
    UnwrittenRead,
    /// The CPU or replay device found a barrier or shuffle that some of its threads never reach.
    Divergence,
    /// A kernel stopped in another way, such as by an invalid access.
    Fault,
    /// This process is a fork of the one that opened the device, so it cannot use the device.
    Forked,
    /// A library that is loaded at run time, such as NCCL, is missing or too old.
    NoLibrary,
    /// Two ranks of a communicator made calls that do not match.
    Mismatch,
    /// Another rank of a communicator died, failed or left too early.
    RankFailed,
    /// A rank waited for another for longer than the communicator's timeout.
    Timeout,
    /// A call to the driver or the operating system failed.
    System,
}

/// A panic in a kernel. Where several threads panic, this is one of them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Panic {
    /// The kernel's name.
    pub kernel: String,
    /// The panic's message.
    pub message: String,
    /// The panic's location, if it is known.
    pub source: Option<Source>,
    /// The block's index.
    pub block: [u32; 3],
    /// The thread's index in its block.
    pub thread: [u32; 3],
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel `{}` panicked", self.kernel)?;
        if let Some(source) = &self.source {
            write!(f, " at {source}")?;
        }
        write!(f, " in block {:?}, thread {:?}: {}", self.block, self.thread, self.message)
    }
}

/// An access to a cell that the CPU device's checks report.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    /// Whether the access is a write.
    pub writes: bool,
    /// The location of the access.
    pub source: Source,
    /// The block's index.
    pub block: [u32; 3],
    /// The thread's index in its block.
    pub thread: [u32; 3],
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Access { writes, source, block, thread } = self;
        let verb = if *writes { "write" } else { "read" };
        write!(f, "{verb} at {source} in block {block:?}, thread {thread:?}")
    }
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: String) -> Error {
        Error::from_accesses(kind, message, Vec::new())
    }

    pub(crate) fn from_accesses(kind: ErrorKind, message: String, accesses: Vec<Access>) -> Error {
        Error(Arc::new(Details { kind, message, panic: None, accesses, damage: Damage::None }))
    }

    pub(crate) fn from_panic(kind: ErrorKind, panic: Panic) -> Error {
        let advice = match kind {
            ErrorKind::OutOfHeap => {
                "\n`Device::set_heap_size`, before the first kernel that allocates, makes the heap larger"
            }
            ErrorKind::OutOfStack => "\n`Device::set_stack_size` makes the stack larger",
            _ => "",
        };
        let message = format!("{panic}{advice}");
        Error(Arc::new(Details {
            kind,
            message,
            panic: Some(panic),
            accesses: Vec::new(),
            damage: Damage::None,
        }))
    }

    /// Marks the error as one that has left the device unusable.
    pub(crate) fn into_fatal(mut self) -> Error {
        Arc::make_mut(&mut self.0).damage = Damage::DeviceLost;
        self
    }

    /// Marks the error as one that would have left a GPU unusable.
    pub(crate) fn into_fatal_on_gpus(mut self) -> Error {
        Arc::make_mut(&mut self.0).damage = Damage::OnlyOnGpus;
        self
    }

    pub(crate) fn has_lost_device(&self) -> bool {
        self.0.damage == Damage::DeviceLost
    }

    /// Prefixes the message with the action that failed.
    pub(crate) fn context(mut self, action: impl fmt::Display) -> Error {
        if !self.has_lost_device() {
            let details = Arc::make_mut(&mut self.0);
            details.message = format!("{action}: {}", details.message);
        }
        self
    }

    /// Appends a line to the message.
    pub(crate) fn with_note(mut self, note: impl fmt::Display) -> Error {
        Arc::make_mut(&mut self.0).message += &format!("\n{note}");
        self
    }

    /// Whether both are copies of one error.
    pub(crate) fn is(&self, other: &Error) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Returns the error's kind.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The kernel's panic that this reports, if it reports one.
    pub fn panic(&self) -> Option<&Panic> {
        self.0.panic.as_ref()
    }

    /// The two accesses of a [race](ErrorKind::Race), in the order in which they ran, or the one
    /// [read of unwritten memory](ErrorKind::UnwrittenRead). Other errors have none.
    pub fn accesses(&self) -> &[Access] {
        &self.0.accesses
    }

    /// Whether this failure leaves a GPU unusable until the process ends.
    ///
    /// A fault does. A panic does only in a kernel with foreign code, or with `unsafe` code that needs
    /// other threads to keep running. The CPU and replay devices give the same answer for a panic, but
    /// carry on.
    pub fn is_fatal(&self) -> bool {
        self.0.damage != Damage::None || self.kind() == ErrorKind::Forked
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        f.write_str(match self.0.damage {
            Damage::None => "",
            Damage::OnlyOnGpus => {
                "\nthis would stop a whole GPU, because the kernel has foreign or `unsafe` code that \
                 needs all its threads"
            }
            Damage::DeviceLost => {
                "\nthis stopped the whole device, which is unusable until the process ends"
            }
        })
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Converts the driver's errors. A `From` implementation would make their type public.
pub(crate) trait DriverResult<T> {
    fn lift(self) -> Result<T>;
}

impl<T> DriverResult<T> for driver::Result<T> {
    #[inline]
    fn lift(self) -> Result<T> {
        self.map_err(|error| match error.status() {
            Some(status) if status.is_fatal() => {
                error!(Fault, "a kernel faulted, and then {error}").into_fatal()
            }
            Some(Status::OUT_OF_MEMORY) => error!(OutOfMemory, "{error}"),
            _ if matches!(error, driver::Error::Forked(_)) => error!(Forked, "{error}"),
            _ => error!(System, "{error}"),
        })
    }
}

impl<T> DriverResult<T> for Result<T, Forked> {
    #[inline]
    fn lift(self) -> Result<T> {
        self.map_err(|why| error!(Forked, "{why}"))
    }
}

/// An [`Error`] of the named kind, with a formatted message.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns an `error!` unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            return Err($crate::error::error!($($error)+));
        }
    };
}

pub(crate) use {ensure, error};
