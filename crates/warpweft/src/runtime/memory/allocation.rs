//! Untyped device memory.

use std::alloc::Layout;
use std::fmt;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use crate::abi::{Hold, Lender, Lent, RawHandle};
use crate::backend::{ALIGN, Address, Owner, Space};
use crate::error::{ErrorKind, Result, error};
use crate::log::log;
use crate::runtime::order::{Intent, Lease, ResourceId, StreamId};
use crate::runtime::{Device, Stream};

/// Memory that is freed after its last handle has gone and the work that uses it has run.
pub(crate) struct Allocation {
    device: Device,
    pub resource: ResourceId,
    space: Space,
    address: Address,
    /// The bytes that its buffer covers, which are fewer than were allocated once that has been truncated.
    bytes: AtomicUsize,
    lender: Lender,
    /// Set if kernels can access the memory by name, as a static or a global array.
    pub name: Option<Name>,
    /// Whether any use of the memory must be ordered against every kernel. That is so if kernels can
    /// access it by name, or if it is managed memory on a device without concurrent access.
    pub excludes_kernels: bool,
    /// Set if the memory is another library's, and may be used only while its stream is borrowed.
    pub borrow: Option<Borrow>,
    owner: Option<Owner>,
}

/// What is known of an array that another library has lent.
#[derive(Clone, Copy)]
pub(crate) struct Borrow {
    pub name: &'static str,
    /// Whether there may be memory between its elements, which has not been lent.
    pub has_gaps: bool,
}

/// Where an allocation came from, if it is not a plain buffer.
enum Role {
    Plain,
    Named(Name),
    Borrowed(Borrow),
}

impl From<Option<Name>> for Role {
    fn from(name: Option<Name>) -> Role {
        name.map_or(Role::Plain, Role::Named)
    }
}

/// The name of a static or a global array.
pub(crate) struct Name {
    text: String,
    /// For a global array, the flag that is set while a launch borrows it mutably.
    lent_flag: Option<Address>,
}

impl Name {
    pub fn variable(name: &str) -> Name {
        Name { text: name.into(), lent_flag: None }
    }

    pub fn array(name: &str, lent_flag: Address) -> Name {
        Name { text: name.into(), lent_flag: Some(lent_flag) }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.lent_flag.is_some() { "global array" } else { "variable" };
        write!(f, "the {what} `{}`", self.text)
    }
}

impl Allocation {
    #[inline]
    pub fn is_host_visible(&self) -> bool {
        self.space != Space::Device
    }

    #[inline]
    pub fn lent_flag(&self) -> Option<Address> {
        self.name.as_ref()?.lent_flag
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.device.timeline().release(self.resource, self.owner.take(), self.name.is_some());
    }
}

/// The layout of `len` values of `T`.
pub(crate) fn layout_of<T>(len: usize) -> Result<Layout> {
    Layout::array::<T>(len).ok().filter(|_| isize::try_from(len).is_ok()).ok_or_else(|| {
        let element = std::any::type_name::<T>();
        error!(OutOfMemory, "out of memory: {len} values of `{element}` fit in no address space")
    })
}

/// A range of an allocation's bytes, which keeps the allocation alive.
#[derive(Clone)]
pub struct Region {
    pub(crate) allocation: Arc<Allocation>,
    offset: usize,
    bytes: usize,
}

impl Region {
    /// Allocates memory, without initialising it, in the order of a stream that is not capturing.
    pub(crate) fn allocate(stream: &Stream, space: Space, layout: Layout) -> Result<Region> {
        Region::allocate_named(stream, space, layout, None)
    }

    pub(crate) fn allocate_named(
        stream: &Stream,
        space: Space,
        layout: Layout,
        name: Option<Name>,
    ) -> Result<Region> {
        let (device, bytes) = (stream.device(), layout.size());
        if bytes == 0 {
            let dangling = Address(std::ptr::without_provenance_mut(layout.align().max(ALIGN)));
            return Region::new(device, Some(stream.id()), space, (dangling, 0), None, name.into());
        }
        let slack = layout.align().saturating_sub(ALIGN);
        let (address, owner) = obtain(stream, space, bytes + slack)?;
        let address = address.add(address.0.addr().wrapping_neg() % layout.align());
        Region::new(device, Some(stream.id()), space, (address, bytes), Some(owner), name.into())
    }

    /// Tracks memory that came from elsewhere.
    ///
    /// # Safety
    ///
    /// The memory is in that space of the device, lives as long as `owner`, and no work is using it.
    pub(crate) unsafe fn adopt(
        device: &Device,
        space: Space,
        address: Address,
        bytes: usize,
        owner: Owner,
        name: Option<Name>,
    ) -> Result<Region> {
        Region::new(device, None, space, (address, bytes), Some(owner), name.into())
    }

    /// Tracks memory that another library has lent with `stream`.
    ///
    /// # Safety
    ///
    /// The memory is the device's, and is valid for all the work that will use it.
    pub(super) unsafe fn borrow(
        stream: &Stream,
        (address, bytes): (Address, usize),
        borrow: Borrow,
    ) -> Result<Region> {
        let (device, stream) = (stream.device(), Some(stream.id()));
        let exposed = device.backend().expose(address, bytes);
        Region::new(
            device,
            stream,
            Space::Device,
            (address, bytes),
            exposed,
            Role::Borrowed(borrow),
        )
    }

    fn new(
        device: &Device,
        stream: Option<StreamId>,
        space: Space,
        (address, bytes): (Address, usize),
        owner: Option<Owner>,
        role: Role,
    ) -> Result<Region> {
        let (name, borrow) = match role {
            Role::Plain => (None, None),
            Role::Named(name) => (Some(name), None),
            Role::Borrowed(borrow) => (None, Some(borrow)),
        };
        let taken = space == Space::Managed && !device.properties().concurrent_managed_access;
        let resource = match stream.filter(|_| borrow.is_some()) {
            Some(lent) => device.timeline().track_borrowed(lent),
            None => device.timeline().track(stream),
        }?;
        let allocation = Arc::new_cyclic(|own: &Weak<Allocation>| Allocation {
            device: device.clone(),
            resource,
            space,
            address,
            bytes: bytes.into(),
            lender: Lender::new(own.clone(), device.is_cpu(), name.is_some()),
            excludes_kernels: name.is_some() || taken,
            name,
            borrow,
            owner,
        });
        Ok(Region { allocation, offset: 0, bytes })
    }

    /// An empty allocation, by which work can be ordered and a failure passed on.
    pub(crate) fn token(stream: &Stream) -> Result<Region> {
        Region::allocate(stream, Space::Device, Layout::new::<()>())
    }

    /// A handle to the region, which holds `len` values of `T`. It is valid while the allocation lives.
    #[inline]
    pub(crate) fn handle<T>(&self, len: usize, hold: Hold) -> RawHandle {
        const { assert!(size_of::<T>() <= u32::MAX as usize, "an element is smaller than 4 GiB") };
        let (ptr, lender) = (self.address().ptr(), NonNull::from(&self.allocation.lender));
        RawHandle { ptr, len, lender, element: size_of::<T>() as u32, hold }
    }

    /// The memory that a handle is to.
    ///
    /// # Safety
    ///
    /// The handle's allocation is alive.
    pub(crate) unsafe fn of_handle(handle: &RawHandle) -> Region {
        // SAFETY: the caller's contract.
        let whole = Region::of_lent(unsafe { handle.lender.as_ref() }.allocation());
        let offset = handle.ptr.addr() - whole.address().ptr().addr();
        Region { offset, bytes: handle.addresses().len(), ..whole }
    }

    /// The whole of an allocation that a [`Lender`] has given.
    pub(crate) fn of_lent(allocation: Lent) -> Region {
        let allocation = allocation.downcast::<Allocation>().expect("a lender is in an allocation");
        Region { offset: 0, bytes: allocation.bytes.load(Relaxed), allocation }
    }

    /// Makes the first `bytes` bytes of this region, which is a whole allocation, count as all of it.
    pub(crate) fn truncate(&mut self, bytes: usize) {
        assert!(self.is_whole() && bytes <= self.bytes, "only a whole allocation is truncated");
        self.allocation.bytes.store(bytes, Relaxed);
        self.bytes = bytes;
    }

    #[inline]
    pub(crate) fn device(&self) -> &Device {
        &self.allocation.device
    }

    pub(crate) fn space(&self) -> Space {
        self.allocation.space
    }

    #[inline]
    pub(crate) fn address(&self) -> Address {
        self.allocation.address.add(self.offset)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The `bytes` bytes at `offset`, which lie within this region.
    pub(crate) fn part(&self, offset: usize, bytes: usize) -> Region {
        assert!(offset <= self.bytes && bytes <= self.bytes - offset, "a part lies in its region");
        Region { allocation: self.allocation.clone(), offset: self.offset + offset, bytes }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.bytes == self.allocation.bytes.load(Relaxed)
    }

    pub(crate) fn is(&self, other: &Region) -> bool {
        Arc::ptr_eq(&self.allocation, &other.allocation)
            && (self.offset, self.bytes) == (other.offset, other.bytes)
    }

    pub(crate) fn overlaps(&self, other: &Region) -> bool {
        let end = (self.offset + self.bytes).min(other.offset + other.bytes);
        Arc::ptr_eq(&self.allocation, &other.allocation) && self.offset.max(other.offset) < end
    }

    /// Waits until the host may access the memory as `intent` says. The lease must be dropped before
    /// this region.
    pub(crate) fn lease(&self, intent: Intent) -> Result<Lease> {
        self.device().timeline().lease(&self.allocation, intent)
    }

    /// Waits for the work that writes the memory, and returns any failure that has poisoned it.
    pub(crate) fn wait(&self) -> Result<()> {
        self.lease(Intent::Read).map(drop)
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at {:p} on {}", self.bytes, self.address().0, self.device())
    }
}

/// Allocates from the back end. If memory has run out, waits for the pending frees and tries again.
fn obtain(stream: &Stream, space: Space, bytes: usize) -> Result<(Address, Owner)> {
    let device = stream.device();
    let (backend, timeline) = (device.backend(), device.timeline());
    let queue = timeline.queue(stream.id())?;
    let attempt = || timeline.checked(backend.allocate(space, bytes, Some(&*queue)));
    let refusal = || match device.free_memory() {
        Ok(free) if space != Space::Pinned => {
            let total = device.properties().total_memory;
            error!(
                OutOfMemory,
                "out of memory: cannot allocate {bytes} bytes on {device}, which has {free} of \
                 {total} free"
            )
        }
        Ok(_) => error!(OutOfMemory, "out of memory: cannot pin {bytes} bytes of host memory"),
        Err(why) => why,
    };
    if space == Space::Device && bytes > device.properties().total_memory {
        return Err(refusal());
    }
    match attempt() {
        Err(why) if why.kind() == ErrorKind::OutOfMemory => {
            log!(DEBUG, "waiting for pending frees on {device}, to retry {bytes} bytes: {why}");
            timeline.settle_all()?;
            timeline.checked(backend.trim())?;
            attempt()
                .map_err(|why| if why.kind() == ErrorKind::OutOfMemory { refusal() } else { why })
        }
        result => result,
    }
}
