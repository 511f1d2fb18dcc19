//! Collects a launch's arguments as bytes, and submits the launch.

use std::alloc::Layout;
use std::borrow::Cow;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use warpweft_image::record::ParamRecord;
use warpweft_image::{Coarsening, Derived};

use super::auto_grid::Demand;
use super::memory::{Allocation, Region};
use super::order::{Effect, KeepAlive, StaticAccess, Use, Work};
use super::variants::{Call, Choice, Variants};
use super::walk::Walk;
use super::{Device, Grid, Stream};
use crate::abi::Shape;
use crate::backend::passing::Passing;
use crate::backend::preconditions::Place;
use crate::backend::{Address, Kernel, Queue, Slot};
use crate::error::{Error, Result};
use crate::kernel::memory::dynamic_shared::BASE_ALIGN;

/// Bytes of values, which may have padding.
pub(crate) type Bytes = [MaybeUninit<u8>];

/// The bytes of `values`.
pub(crate) fn bytes_of<T>(values: &[T]) -> &Bytes {
    // SAFETY: any memory can be read as bytes that may be uninitialised.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

/// The arguments of one launch. For most kernels they fit without a heap allocation.
#[derive(Default)]
pub struct Arguments {
    /// Each argument's value, packed without padding or alignment.
    bytes: SmallVec<[MaybeUninit<u8>; 256]>,
    /// The range of each argument in `bytes`.
    spans: SmallVec<[Span; 24]>,
    /// The memory that the arguments use. Each region is a bitwise copy, which owns nothing.
    uses: SmallVec<[ManuallyDrop<Use>; 8]>,
    /// The index of the argument that each use belongs to.
    users: SmallVec<[u32; 8]>,
    /// Keeps alive the allocations that the launch does not borrow.
    kept: SmallVec<[Arc<Allocation>; 8]>,
    /// Slice arguments whose contents have yet to be uploaded, each with its index.
    tables: Vec<(usize, Box<Bytes>)>,
    /// Whether an argument may have [leaves](super::leaves).
    pub(super) may_borrow: bool,
    /// The start in `bytes`, and the layout, of each closure that is not empty.
    pub(super) closures: SmallVec<[(usize, Layout); 2]>,
    dynamic_shared: usize,
    /// The first argument that is wrong, and why.
    wrong: Option<(usize, Error)>,
}

/// A range of bytes, kept small since a call moves its arguments.
#[derive(Clone, Copy)]
struct Span(u32, u32);

impl Span {
    #[inline]
    fn range(self) -> Range<usize> {
        self.0 as usize..self.1 as usize
    }
}

/// A pointer followed by its sizes, which is how every borrowed parameter is laid out.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Pointer<S>(pub Address, pub S);

impl Arguments {
    /// Adds an argument.
    #[inline(always)]
    pub(crate) fn value<T: Copy>(&mut self, value: T) {
        self.copy_of(&value);
    }

    /// Adds an argument that has the bytes of `value`.
    #[inline(always)]
    pub(super) fn copy_of<T>(&mut self, value: &T) {
        self.bytes_of_value(bytes_of(std::slice::from_ref(value)));
    }

    #[inline(always)]
    pub(super) fn bytes_of_value(&mut self, value: &Bytes) {
        let start = self.bytes.len();
        if self.bytes.capacity() - start < value.len() {
            self.bytes.reserve(value.len());
        }
        // SAFETY: there is room for the value. This is several times faster than extending.
        unsafe {
            self.bytes
                .as_mut_ptr()
                .add(start)
                .copy_from_nonoverlapping(value.as_ptr(), value.len());
            self.bytes.set_len(start + value.len());
        }
        let end = u32::try_from(self.bytes.len()).expect("arguments are smaller than 4 GiB");
        self.spans.push(Span(start as u32, end));
    }

    /// The number of arguments.
    pub(super) fn count(&self) -> usize {
        self.spans.len()
    }

    /// The number of bytes in all the arguments.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn get(&self, index: usize) -> &Bytes {
        &self.bytes[self.spans[index].range()]
    }

    /// The bytes of all the arguments, with some value in each that was padding or of an enum's other variant.
    #[inline(always)]
    pub(super) fn all_initialised(&mut self) -> &[u8] {
        // SAFETY: the assembly is empty. The compiler must assume that it has written every byte, so
        // none is undefined afterwards.
        unsafe {
            std::arch::asm!("/* {} */", in(reg) self.bytes.as_mut_ptr(), options(nostack, preserves_flags));
            self.bytes.assume_init_ref()
        }
    }

    /// The part of [`all_initialised`](Self::all_initialised) that is one argument.
    pub(super) fn initialised(&mut self, index: usize) -> &[u8] {
        let range = self.spans[index].range();
        &self.all_initialised()[range]
    }

    /// Overwrites a pointer in an argument.
    pub(super) fn set_address(&mut self, index: usize, offset: usize, address: Address) {
        let start = self.spans[index].range().start + offset;
        self.bytes[start..][..size_of::<Address>()].copy_from_slice(bytes_of(&[address]));
    }

    /// Keeps only the first `count` arguments.
    pub(super) fn truncate(&mut self, count: usize) {
        self.spans.truncate(count);
    }

    /// Notes that the argument at `index` leads to `region`.
    pub(crate) fn uses_for(&mut self, index: usize, region: Region, effect: Effect) {
        self.uses(region, effect);
        *self.users.last_mut().expect("a use was added") = index as u32;
    }

    /// Notes that the next argument points into `region`.
    #[inline(always)]
    pub(crate) fn uses(&mut self, region: Region, effect: Effect) {
        // SAFETY: these arguments keep the allocation from here on.
        unsafe { self.borrows(&region, effect) };
        self.kept.push(region.allocation);
    }

    /// # Safety
    ///
    /// The contract of [`borrowed`](Self::borrowed) applies.
    #[inline(always)]
    unsafe fn borrows(&mut self, region: &Region, effect: Effect) {
        // SAFETY: the copy is never dropped, and is only used while its allocation lives.
        let region = unsafe { std::ptr::read(region) };
        self.uses.push(ManuallyDrop::new(Use { region, effect }));
        self.users.push(self.spans.len() as u32);
    }

    /// Adds an argument that is the address of `region`, and then `sizes`.
    #[inline(always)]
    pub(crate) fn pointer<const N: usize>(
        &mut self,
        region: Region,
        how: Effect,
        sizes: [usize; N],
    ) {
        let address = region.address();
        self.uses(region, how);
        self.value(Pointer(address, sizes));
    }

    /// Like [`pointer`](Self::pointer), but avoids the two atomic operations that cloning the region
    /// costs.
    ///
    /// # Safety
    ///
    /// The region's allocation lives until these arguments have been launched, if they ever are.
    #[inline(always)]
    pub(crate) unsafe fn borrowed<const N: usize>(
        &mut self,
        region: &Region,
        how: Effect,
        sizes: [usize; N],
    ) {
        // SAFETY: the caller's contract.
        unsafe { self.borrows(region, how) };
        self.value(Pointer(region.address(), sizes));
    }

    /// Adds an argument that is a slice: a copy of `items` in device memory.
    pub(crate) fn table<T>(&mut self, items: &[T]) {
        self.tables.push((self.spans.len(), bytes_of(items).into()));
        self.value(Pointer(Address(std::ptr::null_mut()), items.len()));
    }

    /// Reserves dynamic shared memory for `len` values of `T`, and returns their offset.
    pub(crate) fn reserve_shared<T>(&mut self, len: usize) -> usize {
        let align = align_of::<T>().min(BASE_ALIGN);
        let offset = self.dynamic_shared.checked_next_multiple_of(align).unwrap_or(usize::MAX);
        let bytes = len.saturating_mul(size_of::<T>()).saturating_add(align_of::<T>() - align);
        self.dynamic_shared = offset.saturating_add(bytes);
        offset
    }

    pub(crate) fn dynamic_shared(&self) -> usize {
        self.dynamic_shared
    }

    /// Marks the next argument as invalid. The launch then returns this error.
    pub(crate) fn refuse(&mut self, why: Error) {
        self.wrong.get_or_insert((self.spans.len(), why));
    }

    /// The size of each argument.
    pub(crate) fn sizes(&self) -> impl ExactSizeIterator<Item = usize> {
        self.spans.iter().map(|span| span.range().len())
    }

    /// The memory that the arguments use, each part with the index of its argument.
    pub(crate) fn buffers(&self) -> impl Iterator<Item = (usize, &Use)> {
        self.users.iter().zip(&self.uses).map(|(&index, used)| (index as usize, &**used))
    }

    /// The grid size that each non-empty output needs.
    ///
    /// # Safety
    ///
    /// These are arguments for `params`.
    pub(super) unsafe fn demands(
        &self,
        params: &[ParamRecord],
    ) -> impl Iterator<Item = Demand> + Clone {
        // SAFETY: a walk reads only its output's sizes, which are integers.
        let word = |offset: usize| integer(unsafe { self.bytes[offset..][..8].assume_init_ref() });
        let walks = params
            .iter()
            .zip(&self.spans)
            .filter_map(|(param, span)| Walk::of(param, span.range().start));
        walks
            .map(move |walk| Demand {
                owner: walk.owner,
                axes: walk.axes,
                owners: walk.owners(word),
            })
            .filter(|demand| !demand.owners.contains(&0))
    }

    /// Checks that each argument can be used on `device`. `name` names an argument by its index.
    #[inline]
    pub(crate) fn check(&self, device: &Device, name: &dyn Fn(usize) -> String) -> Result<()> {
        let blame = |index, why: Error| why.context(format_args!("argument {}", name(index)));
        if let Some((index, why)) = &self.wrong {
            return Err(blame(*index, why.clone()));
        }
        self.uses.iter().zip(&self.users).try_for_each(|(used, &index)| {
            let owner = used.region.device();
            device.require_own("the buffer", owner).map_err(|why| blame(index as usize, why))
        })
    }

    /// Queues `kernel` with these arguments. `keep` stays alive until it has run.
    ///
    /// # Safety
    ///
    /// The kernel belongs to the stream's device, takes these arguments, and accesses memory only as
    /// they declare.
    pub(super) unsafe fn launch(
        &mut self,
        stream: &Stream,
        kernel: &Kernel,
        variants: Option<&'static Variants>,
        grid: &Grid,
        keep: Option<KeepAlive>,
    ) -> Result<()> {
        let mut shape = Shape::default();
        if !grid.resolve(&mut shape, stream.device(), kernel, self.dynamic_shared)? {
            return Ok(());
        }
        // A precondition may read a field of an enum's other variant.
        self.all_initialised();
        let bytes = &*self.bytes;
        let integer = |(offset, size): Place| {
            // SAFETY: all the bytes have just been initialised.
            integer(unsafe { bytes[offset..offset + size].assume_init_ref() })
        };
        let entry = kernel.entry_for(&shape, integer);
        let variants = variants.filter(|variants| variants.are_of(entry));
        let choice = variants
            .map(|variants| variants.choose(Call { stream, shape: &shape, integer: &integer }));
        let (kernel, coarsening, timer) = match choice.transpose()? {
            Some(Choice { kernel, coarsening, timer }) => (kernel, coarsening, timer),
            None => (entry, None, None),
        };
        let derive = |derived: &Derived| derived.value(|step| kernel.input(step, &shape, &integer));
        let derived = SmallVec::<[u64; 8]>::from_iter(kernel.derived.iter().map(derive));
        if let Some(Coarsening { axis, factor, .. }) = coarsening {
            let blocks = &mut shape.grid[usize::from(axis)];
            *blocks = blocks.div_ceil(factor);
        }
        let indirect = kernel.params.as_ref().map_or(&[][..], |passing| &passing.indirect);
        if !self.tables.is_empty() || !indirect.is_empty() {
            self.upload_indirect(stream, indirect)?;
        }
        let bytes = self.bytes.as_ptr().cast::<u8>();
        let mut params = SmallVec::<[*const u8; 48]>::new();
        match &kernel.params {
            None => {
                params.extend(self.spans.iter().map(|span| bytes.wrapping_add(span.range().start)))
            }
            Some(Passing { pieces, size, .. }) => {
                assert!(self.bytes.len() == *size, "a launch has its kernel's arguments");
                if pieces.len() > params.inline_size() {
                    params.grow(pieces.len());
                }
                // SAFETY: there is room for each. This is several times faster than extending.
                unsafe {
                    let first = params.as_mut_ptr();
                    for (index, &offset) in pieces.iter().enumerate() {
                        first.add(index).write(bytes.wrapping_add(offset));
                    }
                    params.set_len(pieces.len());
                }
            }
        }
        let stack = shape.stack_size as u64 * kernel.takes_stack.unwrap_or(0);
        if kernel.takes_stack.is_some() {
            let timeline = stream.device().timeline();
            timeline.require_unforked()?;
            timeline.checked(kernel.code.grow_stacks(&shape))?;
        }
        let heap = kernel.takes_heap.then(|| stream.device().heap()).transpose()?;

        let work = Work {
            // SAFETY: `ManuallyDrop` is transparent.
            uses: unsafe { std::slice::from_raw_parts(self.uses.as_ptr().cast(), self.uses.len()) },
            launches: true,
            kernel: match kernel.name {
                Cow::Borrowed(name) => Some(name),
                Cow::Owned(_) => None,
            },
            static_access: kernel.static_uses.map(StaticAccess::Uses),
            reporting: kernel.reporting,
            keep,
        };
        let lends = self.lent_flags().next().is_some();
        stream.submit(work, |queue, slot| {
            let report = slot.filter(|_| kernel.takes_report).map(Slot::address);
            if let Some(report) = &report {
                params.push(address_of(report));
            }
            if kernel.takes_stack.is_some() {
                params.push(address_of(&stack));
            }
            if let Some(heap) = &heap {
                params.push(address_of(heap));
            }
            derived.iter().for_each(|value| params.push(address_of(value)));
            // SAFETY: the caller's contract, and the work's uses keep the memory alive and in order.
            let launch = || unsafe { queue.launch(&*kernel.code, &shape, &params, slot) };
            let launch = || timer.as_ref().map_or_else(launch, |timer| timer.around(queue, launch));
            // SAFETY: the work has been admitted.
            if lends { unsafe { self.with_arrays_lent(queue, launch) } } else { launch() }
        })?;
        if let Some((variants, timer)) = variants.zip(timer) {
            variants.watch(timer);
        }
        Ok(())
    }

    /// Uploads the slice arguments, and the arguments that are too large to pass by value. The address
    /// of each large one is appended to the argument bytes.
    #[cold]
    fn upload_indirect(&mut self, stream: &Stream, indirect: &[(usize, usize)]) -> Result<()> {
        for (index, table) in std::mem::take(&mut self.tables) {
            let address = self.upload(stream, &table, align_of::<usize>())?;
            self.set_address(index, 0, address);
        }
        for &(index, align) in indirect {
            let value = self.get(index).to_vec();
            let address = self.upload(stream, &value, align)?;
            self.value(address);
        }
        Ok(())
    }

    /// Copies `bytes` to device memory that lives until the kernel has run.
    fn upload(&mut self, stream: &Stream, bytes: &Bytes, align: usize) -> Result<Address> {
        let region = Region::staged(stream, bytes, align)?;
        let address = region.address();
        self.uses(region, Effect::Read);
        Ok(address)
    }

    /// The borrow flag of each global array that this launch receives for writing.
    #[inline]
    fn lent_flags(&self) -> impl Iterator<Item = Address> {
        let exclusive = self.uses.iter().filter(|used| used.effect == Effect::Exclusive);
        exclusive.filter_map(|used| used.region.allocation.lent_flag())
    }

    /// Sets the borrow flags around `launch`, so that the kernel cannot also access those arrays by
    /// name, which would alias a `&mut`.
    ///
    /// # Safety
    ///
    /// These arguments' uses have been admitted to `queue`.
    #[cold]
    unsafe fn with_arrays_lent(
        &self,
        queue: &dyn Queue,
        launch: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let set = |lent: u32| {
            // SAFETY: a flag is a word of a static, and a use of its array follows every launch.
            let fill = |flag| unsafe { queue.fill(flag, &lent.to_ne_bytes(), 1) };
            self.lent_flags().try_for_each(fill)
        };
        set(1)?;
        let launched = launch();
        set(0).and(launched)
    }
}

#[inline(always)]
pub(super) fn integer(bytes: &[u8]) -> u64 {
    match (bytes.as_array(), bytes.as_array()) {
        (Some(&word), _) => u64::from_le_bytes(word),
        (_, Some(&half)) => u32::from_le_bytes(half).into(),
        _ => bytes.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)),
    }
}

fn address_of<T>(value: &T) -> *const u8 {
    std::ptr::from_ref(value).cast()
}
