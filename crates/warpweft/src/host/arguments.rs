//! The arguments of one launch, as bytes, and their way to the queue.

use std::mem::MaybeUninit;

use smallvec::SmallVec;
use warpweft_image::record::ParamRecord;

use super::backend::{Address, Kernel, Passing, Queue};
use super::memory::Region;
use super::order::{Effect, Keep, Naming, Slot, Use, Work};
use super::premise::Place;
use super::{Device, Error, Grid, Result, Stream, covered};
use crate::kernel::dynamic_shared::BASE_ALIGN;

/// Bytes of values, which may have padding.
pub(crate) type Bytes = [MaybeUninit<u8>];

/// The bytes of `values`.
pub(crate) fn bytes_of<T>(values: &[T]) -> &Bytes {
    // SAFETY: any memory can be read as bytes that may be uninitialised.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

/// The arguments of one launch. Those of most kernels fit without a heap allocation.
#[derive(Default)]
pub struct Arguments {
    /// Each argument's value, with no gaps, and so not aligned.
    bytes: SmallVec<[MaybeUninit<u8>; 256]>,
    /// Where each value ends.
    ends: SmallVec<[u32; 24]>,
    uses: SmallVec<[Use; 8]>,
    /// The argument that each use comes from.
    users: SmallVec<[u32; 8]>,
    /// Arguments that point at bytes which have yet to be put into device memory.
    tables: Vec<(usize, Box<Bytes>)>,
    dynamic_shared: usize,
    /// The first argument that is wrong, and why.
    wrong: Option<(usize, Error)>,
}

/// A pointer and the sizes that go with it, as every borrowed parameter starts.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Pointer<S>(pub Address, pub S);

impl Arguments {
    /// Adds an argument.
    #[inline(always)]
    pub(crate) fn value<T: Copy>(&mut self, value: T) {
        let start = self.bytes.len();
        if self.bytes.capacity() - start < size_of::<T>() {
            self.bytes.reserve(size_of::<T>());
        }
        // SAFETY: there is room for the value. This is several times faster than extending.
        unsafe {
            self.bytes.as_mut_ptr().add(start).cast::<T>().write_unaligned(value);
            self.bytes.set_len(start + size_of::<T>());
        }
        self.ends.push(u32::try_from(self.bytes.len()).expect("arguments are smaller than 4 GiB"));
    }

    /// Notes that the next argument points into `region`.
    #[inline(always)]
    pub(crate) fn uses(&mut self, region: Region, effect: Effect) {
        self.uses.push(Use { region, effect });
        self.users.push(self.ends.len() as u32);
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

    /// Adds an argument that is a slice: a copy of `items` in device memory.
    pub(crate) fn table<T>(&mut self, items: &[T]) {
        self.tables.push((self.ends.len(), bytes_of(items).into()));
        self.value(Pointer(Address(std::ptr::null_mut()), items.len()));
    }

    /// Reserves dynamic shared memory for `len` values of `T`, and gives their offset.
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

    /// Notes that the next argument is wrong.
    pub(crate) fn refuse(&mut self, why: Error) {
        self.wrong.get_or_insert((self.ends.len(), why));
    }

    /// The size of each argument.
    pub(crate) fn sizes(&self) -> impl ExactSizeIterator<Item = usize> {
        (0..self.ends.len()).map(|index| self.ends[index] as usize - self.start(index))
    }

    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before] as usize)
    }

    /// Checks that each argument can be used on `device`. `name` names one, given its index.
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

    /// Queues `kernel` with these arguments. `params` describes them if the kernel is Rust, and `keep`
    /// stays alive until it has run.
    ///
    /// # Safety
    ///
    /// The kernel is of the stream's device and takes these arguments, and it does no more to memory
    /// than they say.
    pub(crate) unsafe fn launch(
        &mut self,
        stream: &Stream,
        kernel: &Kernel,
        params: &[ParamRecord],
        grid: &Grid,
        keep: Option<Keep>,
    ) -> Result<()> {
        let Some(shape) = grid.shape(stream.device(), kernel, self.dynamic_shared)? else {
            return Ok(());
        };
        let integer = |(argument, offset, size): Place| {
            let bytes = &self.bytes[self.start(argument) + offset..][..size];
            // SAFETY: this is asked only for an integer argument, or for the pointer or a size of a
            // borrowed one, which have no padding.
            let bytes = unsafe { bytes.assume_init_ref() };
            match *bytes {
                [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
                [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
                _ => bytes.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)),
            }
        };
        let kernel = covered::entry(kernel, params, &shape, integer).unwrap_or(kernel);
        let indirect = |passing: &Passing| matches!(passing, Passing::Indirect { .. });
        let direct = self.tables.is_empty() && !kernel.params.iter().flatten().any(indirect);
        let copies = if direct { Vec::new() } else { self.upload_indirect(stream, kernel)? };
        let mut copies = copies.iter();
        let mut params = SmallVec::<[*const u8; 48]>::new();
        let (bytes, mut start) = (self.bytes.as_ptr().cast::<u8>(), 0);
        for (index, &end) in self.ends.iter().enumerate() {
            let value = bytes.wrapping_add(std::mem::replace(&mut start, end as usize));
            match kernel.params.as_ref().map(|params| &params[index]) {
                None => params.push(value),
                Some(Passing::Pieces(offsets)) => {
                    offsets.iter().for_each(|&offset| params.push(value.wrapping_add(offset)));
                }
                Some(Passing::Indirect { .. }) => params.extend(copies.next().map(address_of)),
            }
        }
        let stack = shape.stack_size as u64 * kernel.takes_stack.unwrap_or(0);

        let work = Work {
            uses: &self.uses,
            launches: true,
            naming: kernel.reach.map(Naming::Uses),
            reporting: kernel.reporting,
            keep,
        };
        stream.submit(work, |queue, slot| {
            let report = slot.filter(|_| kernel.takes_report).map(Slot::address);
            if let Some(report) = &report {
                params.push(address_of(report));
            }
            if kernel.takes_stack.is_some() {
                params.push(address_of(&stack));
            }
            // SAFETY: the caller's contract, and the work's uses keep the memory alive and in order.
            unsafe {
                self.lend_arrays(queue, true)?;
                let launched = queue.launch(&*kernel.code, &shape, &params, slot);
                self.lend_arrays(queue, false).and(launched)
            }
        })
    }

    /// Puts the tables, and the arguments that are too large to be parameters, into device memory.
    /// Gives the addresses of the latter.
    #[cold]
    fn upload_indirect(&mut self, stream: &Stream, kernel: &Kernel) -> Result<Vec<Address>> {
        for (index, table) in std::mem::take(&mut self.tables) {
            let address = self.upload(stream, &table, align_of::<usize>())?;
            let start = self.start(index);
            self.bytes[start..][..size_of::<Address>()].copy_from_slice(bytes_of(&[address]));
        }
        let mut copies = Vec::new();
        for (index, passing) in kernel.params.iter().flatten().enumerate() {
            if let Passing::Indirect { align } = *passing {
                let value = self.bytes[self.start(index)..self.ends[index] as usize].to_vec();
                copies.push(self.upload(stream, &value, align)?);
            }
        }
        Ok(copies)
    }

    /// Copies `bytes` to device memory that lives until the kernel has run.
    fn upload(&mut self, stream: &Stream, bytes: &Bytes, align: usize) -> Result<Address> {
        let region = Region::staged(stream, bytes, align)?;
        let address = region.address();
        self.uses(region, Effect::Read);
        Ok(address)
    }

    /// Hides each global array that the kernel gets to write, or shows it again. Reaching it by name
    /// too would alias a `&mut`.
    ///
    /// # Safety
    ///
    /// These arguments' uses have been admitted to `queue`.
    unsafe fn lend_arrays(&self, queue: &dyn Queue, lent: bool) -> Result<()> {
        let exclusive = self.uses.iter().filter(|used| used.effect == Effect::Exclusive);
        exclusive.filter_map(|used| used.region.allocation.lent_flag()).try_for_each(|flag| {
            // SAFETY: the flag is a word of a static, and a use of its array follows every launch.
            unsafe { queue.fill(flag, &u32::from(lent).to_ne_bytes(), 1) }
        })
    }
}

fn address_of<T>(value: &T) -> *const u8 {
    std::ptr::from_ref(value).cast()
}
