//! The handle to a device.

use std::any::TypeId;
use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock};

use warpweft_image::record::KernelRecord;

use super::Stream;
use super::borrowed::{self, KnownStreams};
use super::heap::Heap;
use super::memory::Statics;
use super::order::{StreamId, Timeline};
use super::select::Id;
use super::variants::Variants;
use crate::backend::cuda::Cuda;
use crate::backend::{Address, Backend, Kernel, Properties, stack};
use crate::error::{Error, Result, ensure, error};
use crate::log::announce_if_slow;

/// A GPU, or the CPU standing in for one.
///
/// Every handle to one device is the same device, with the same default stream and the same statics.
/// It prints as `WARPWEFT_DEVICE` would name it.
#[derive(Clone)]
pub struct Device(&'static Shared);

/// A device's state, which lasts as long as the process.
struct Shared {
    id: Id,
    backend: &'static dyn Backend,
    timeline: Timeline,
    kernels: RwLock<HashMap<TypeId, &'static RustKernel, BuildHasherDefault<IdHasher>>>,
    /// How many templates have been compiled for all its kernels.
    variant_modules: AtomicUsize,
    statics: Statics,
    heap: Heap,
    known_streams: KnownStreams,
    /// The stack size that the program has set, or [`UNSET`].
    stack_size: AtomicUsize,
}

/// A device as a number, for a value that a launch copies. The compiler would take a [`Device`] there for a pointer that
/// device code might follow.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeviceAddress(usize);

impl DeviceAddress {
    pub fn device(self) -> Device {
        // SAFETY: the address is that of a device's state, which is never freed.
        Device(unsafe { &*std::ptr::with_exposed_provenance(self.0) })
    }
}

/// A Rust kernel that is loaded on a device.
pub(super) struct RustKernel {
    pub kernel: &'static Kernel,
    pub variants: Option<Variants>,
}

const UNSET: usize = usize::MAX;

/// A trivial hasher, since a `TypeId` is a hash already.
#[derive(Default)]
struct IdHasher(u64);

impl Hasher for IdHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, word: u64) {
        self.0 = self.0.rotate_left(8) ^ word;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

impl Device {
    pub(crate) fn start(id: Id, backend: Box<dyn Backend>) -> Result<Device> {
        let backend = &*Box::leak(backend);
        let device = Device(Box::leak(Box::new(Shared {
            id,
            backend,
            timeline: Timeline::new(backend)?,
            kernels: RwLock::default(),
            variant_modules: AtomicUsize::new(0),
            statics: Statics::default(),
            heap: Heap::default(),
            known_streams: KnownStreams::default(),
            stack_size: AtomicUsize::new(UNSET),
        })));
        device.timeline().finish_at_exit();
        Ok(device)
    }

    /// The device's properties and limits.
    pub fn properties(&self) -> &Properties {
        self.backend().properties()
    }

    /// Whether this is a GPU, and not the CPU or replay device.
    pub fn is_gpu(&self) -> bool {
        matches!(self.0.id, Id::Cuda(_))
    }

    pub(crate) fn address(&self) -> DeviceAddress {
        DeviceAddress(std::ptr::from_ref(self.0).expose_provenance())
    }

    /// Whether this is the CPU device, which runs rustc's own code.
    pub(crate) fn is_cpu(&self) -> bool {
        self.0.id.kind() == Id::Cpu
    }

    pub(super) fn id(&self) -> Id {
        self.0.id
    }

    /// The number of free bytes of device memory.
    pub fn free_memory(&self) -> Result<usize> {
        self.timeline().checked(self.backend().trim().and_then(|()| self.backend().free_memory()))
    }

    /// The stream that is used when a device is passed in place of a stream. While this thread has
    /// [borrowed](Self::borrow_stream) a stream of the device, it is that one.
    #[inline]
    pub fn default_stream(&self) -> Stream {
        borrowed::current(self).unwrap_or_else(|| self.own_stream())
    }

    /// The default stream of the threads that have not borrowed one.
    #[inline]
    pub(crate) fn own_stream(&self) -> Stream {
        Stream::permanent(self, StreamId::DEFAULT)
    }

    /// A new stream, whose work can overlap with that of the others.
    pub fn stream(&self) -> Result<Stream> {
        self.timeline().require_unforked()?;
        Stream::open(self, self.timeline().checked(self.backend().queue())?)
    }

    /// Waits for the work on all its streams, and reports a kernel's panic on any of them.
    pub fn synchronize(&self) -> Result<()> {
        self.timeline().synchronize_all()
    }

    /// Like [`synchronize`](Self::synchronize), but without waiting: it reports a panic of the work that is already
    /// known to have run. That includes all that has run on a [borrowed](Self::borrow_stream) stream. Only a panic in
    /// another library's graph makes it wait for the GPU.
    pub fn poll(&self) -> Result<()> {
        self.timeline().poll()
    }

    /// Sets the size of the heap from which kernels allocate. Otherwise it is 4 GiB, or a quarter of
    /// the GPU's free memory if that is less.
    ///
    /// The first launch of a kernel that allocates makes the heap, and after that another size is
    /// refused. The CPU device uses the host's heap, and has no limit.
    pub fn set_heap_size(&self, bytes: usize) -> Result<()> {
        self.timeline().require_unforked()?;
        self.timeline().checked(self.0.heap.set_size(self.backend(), bytes))
    }

    /// Sets the bytes of stack that each thread of a recursive kernel may use in later launches.
    /// Otherwise that is about 32 KiB, or more where the kernel's frames are large. Other kernels get
    /// the stack that they need.
    pub fn set_stack_size(&self, bytes: usize) -> Result<()> {
        let max = stack::MAX_SIZE;
        ensure!(
            bytes <= max,
            Limit,
            "a stack of {bytes} bytes is past the limit of {max} a thread"
        );
        self.0.stack_size.store(bytes, Relaxed);
        Ok(())
    }

    /// The size of the stack, if the program has set one.
    #[inline]
    pub(crate) fn stack_size(&self) -> Option<usize> {
        Some(self.0.stack_size.load(Relaxed)).filter(|&bytes| bytes != UNSET)
    }

    /// The address of the heap, which is made on first use.
    #[inline]
    pub(crate) fn heap(&self) -> Result<Address> {
        self.timeline().require_unforked()?;
        self.timeline().checked(self.0.heap.address(self.backend()))
    }

    pub(crate) fn backend(&self) -> &'static dyn Backend {
        self.0.backend
    }

    pub(crate) fn timeline(&self) -> &'static Timeline {
        &self.0.timeline
    }

    pub(crate) fn statics(&self) -> &'static Statics {
        &self.0.statics
    }

    pub(super) fn known_streams(&self) -> &'static KnownStreams {
        &self.0.known_streams
    }

    /// Returns the CUDA back end, or an error which says that `what` needs a GPU.
    pub(crate) fn require_gpu(&self, what: &str) -> Result<&'static Cuda> {
        self.timeline().require_unforked()?;
        let cuda = self.backend().as_cuda();
        cuda.ok_or_else(|| error!(Unsupported, "{what} needs a GPU, and the device is {self}"))
    }

    /// Checks that `what`, which belongs to `owner`, can be used here.
    #[inline]
    pub(crate) fn require_own(&self, what: &str, owner: &Device) -> Result<()> {
        if self == owner { Ok(()) } else { Err(self.wrong_device(what, owner)) }
    }

    #[cold]
    fn wrong_device(&self, what: &str, owner: &Device) -> Error {
        error!(WrongDevice, "{what} belongs to {owner}, and cannot be used on {self}")
    }

    /// The kernel of `record`, which is loaded on first use.
    #[inline]
    pub(super) fn kernel(&self, record: &'static KernelRecord) -> Result<&'static RustKernel> {
        thread_local! {
            /// The kernel that this thread last looked up, which spares repeated launches the lock.
            static LAST: Cell<Option<(&'static Shared, TypeId, &'static RustKernel)>> = const { Cell::new(None) };
        }
        match LAST.get() {
            Some((device, id, kernel)) if std::ptr::eq(device, self.0) && id == record.id => {
                Ok(kernel)
            }
            _ => self
                .find_kernel(record)
                .inspect(|kernel| LAST.set(Some((self.0, record.id, kernel)))),
        }
    }

    /// Runs `load`, which loads the device code that has the kernel or static `name`.
    pub(crate) fn load<T>(&self, name: &str, load: impl FnOnce() -> Result<T>) -> Result<T> {
        self.timeline().checked(match self.is_gpu() {
            true => announce_if_slow(
                format_args!(
                    "loading `{name}` on {self}; the driver compiles PTX on first use and caches the \
                     result, which `--embed cubin` avoids"
                ),
                load,
            ),
            false => load(),
        })
    }

    fn find_kernel(&self, record: &'static KernelRecord) -> Result<&'static RustKernel> {
        self.timeline().require_unforked()?;
        let kernels = &self.0.kernels;
        if let Some(kernel) = kernels.read().unwrap_or_else(PoisonError::into_inner).get(&record.id)
        {
            return Ok(kernel);
        }
        let kernel = self.load(record.name.get(), || self.backend().kernel(record))?;
        if kernel.reporting.is_some_and(|reporting| reporting.polls) {
            self.timeline().start_watchdog()?;
        }
        let kernel = &*Box::leak(Box::new(kernel));
        let loaded = RustKernel { kernel, variants: Variants::new(self, kernel)? };
        let mut kernels = kernels.write().unwrap_or_else(PoisonError::into_inner);
        Ok(kernels.entry(record.id).or_insert_with(|| Box::leak(Box::new(loaded))))
    }

    /// The variants of each loaded kernel that can have any.
    pub(super) fn variants(&self) -> Vec<&'static Variants> {
        let kernels = self.0.kernels.read().unwrap_or_else(PoisonError::into_inner);
        kernels.values().filter_map(|loaded| loaded.variants.as_ref()).collect()
    }

    pub(super) fn variant_modules(&self) -> &'static AtomicUsize {
        &self.0.variant_modules
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Device) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.id.fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self}, {})", self.properties().name)
    }
}
