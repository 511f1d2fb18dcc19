//! Adds to a launch what its closures and structs lead to: the buffers of their handles, and copies of the values
//! that they borrow.
//!
//! A struct's derive shows its handles, but only the compiler can see into a closure. It lists the *leaves* of each
//! parameter in the manifest. A program that plain cargo has built has no manifest, so there a launch whose closures
//! may hold pointers is [synchronous](Unlisted).

use std::alloc::Layout;
use std::mem::MaybeUninit;
use std::sync::Arc;

use smallvec::SmallVec;
use warpweft_image::record::KernelRecord;
use warpweft_image::{Param, Tag};

use super::arguments::{Arguments, Bytes, Pointer, integer};
use super::memory::Region;
use super::order::{Effect, KeepAlive, Use, Work};
use super::{Grid, Stream};
use crate::abi::{Loans, RawHandle};
use crate::backend::cpu::code::native_kernel;
use crate::backend::{Address, Kernel};
use crate::error::{Result, ensure};
use crate::kernel::params::holder::{KernelArg, Visitor};
use crate::log::log;
use crate::sys::memory;

impl Arguments {
    /// Adds an argument that is a bitwise copy of `value`, which must outlive the call of `launch`.
    #[inline(always)]
    pub fn holder<T: KernelArg>(&mut self, value: &T) {
        if T::__MAY_BORROW {
            self.may_borrow = true;
            let start = self.len().wrapping_sub(std::ptr::from_ref(value).addr());
            value.__visit(&mut Holder { arguments: self, start });
        }
        self.copy_of(value);
    }

    /// Follows the leaves of the arguments. Returns what the launch must keep alive, or `None` if it has to finish
    /// before the caller's borrows end.
    ///
    /// # Safety
    ///
    /// These are the arguments of `kernel`, and all that they borrow is alive.
    pub(super) unsafe fn lend(&mut self, kernel: &Kernel) -> Option<Option<KeepAlive>> {
        let (declared, is_native) = (self.count(), kernel.params.is_none());
        let params = kernel.listed.unwrap_or_default();
        // rustc's own code may use a pointer that the device compiler has shown a GPU never to use.
        if is_native && params.iter().any(|param| param.has_host_pointers)
            || kernel.listed.is_none() && self.closures_may_hold_pointers()
        {
            return None;
        }
        // SAFETY: the caller's contract, and the compiler has listed these types' leaves.
        unsafe { self.add_leaves(params) };
        // On the CPU device, a handle's `deref` reads its allocation.
        Some(is_native.then(|| {
            let copies = self.relocate(params, declared);
            let uses = Vec::from_iter(self.buffers().map(|(_, used)| used.clone()));
            Arc::new((copies, uses)) as KeepAlive
        }))
    }

    /// # Safety
    ///
    /// The arguments are those of the declared `params`, and all that they borrow is alive.
    unsafe fn add_leaves(&mut self, params: &[Param]) {
        // For each parameter, the declared one that leads to it.
        let mut roots = SmallVec::<[usize; 24]>::from_iter(0..self.count());
        for (index, param) in params.iter().enumerate() {
            for leaf in &param.leaves {
                let value = self.initialised(index);
                let matches = |tag: &Tag| {
                    tag.matches(integer(&value[tag.offset as usize..][..tag.size as usize]))
                };
                if !leaf.tags.iter().all(matches) {
                    continue;
                }
                let (place, passed) = (value[leaf.offset as usize..].as_ptr(), leaf.param);
                match passed.map(|passed| &params[passed]) {
                    // SAFETY: the leaf is a live reference to a value of this size, which has no cells.
                    Some(copy) if copy.access.is_none() => self.bytes_of_value(unsafe {
                        let target = place.cast::<*const MaybeUninit<u8>>().read_unaligned();
                        std::slice::from_raw_parts(target, copy.size as usize)
                    }),
                    _ => {
                        // SAFETY: the leaf is a handle.
                        let handle = unsafe { place.cast::<RawHandle>().read_unaligned() };
                        self.holds(roots[index], &handle);
                        passed.inspect(|_| self.value(Pointer(Address(handle.ptr), handle.len)));
                    }
                }
                roots.extend(passed.map(|_| roots[index]));
            }
        }
    }

    /// Notes that the argument at `index` holds a handle, unless an equal one has been noted.
    fn holds(&mut self, index: usize, handle: &RawHandle) {
        // SAFETY: a handle borrows its buffer.
        let (region, effect) = (unsafe { Region::of_handle(handle) }, Effect::of(handle.access));
        if self.buffers().all(|(_, used)| used.effect != effect || !used.region.is(&region)) {
            self.uses_for(index, region, effect);
        }
    }

    /// Moves the copies of borrowed values to the heap, and points the borrows at them. rustc's own code then takes
    /// only the `declared` arguments.
    fn relocate(&mut self, params: &[Param], declared: usize) -> Vec<Vec<MaybeUninit<u8>>> {
        let mut copies = Vec::new();
        for (index, param) in params.iter().enumerate().rev() {
            let passed = param.leaves.iter().filter_map(|leaf| Some((leaf.offset, leaf.param?)));
            for (offset, passed) in passed.filter(|&(_, passed)| params[passed].access.is_none()) {
                let (copy, address) = aligned_copy(self.get(passed), params[passed].align as usize);
                self.set_address(index, offset as usize, address);
                copies.push(copy);
            }
        }
        self.truncate(declared);
        copies
    }

    /// Whether any word of a closure is the address of something. If none is, the closures borrow nothing.
    fn closures_may_hold_pointers(&mut self) -> bool {
        let closures = std::mem::take(&mut self.closures);
        let bytes = self.all_initialised();
        closures.into_iter().any(|(start, layout)| {
            let words = bytes[start..][..layout.size()].windows(size_of::<usize>());
            let mut words = words.step_by(layout.align().min(size_of::<usize>()));
            words.any(|word| memory::is_mapped(integer(word) as usize))
        })
    }
}

fn aligned_copy(value: &Bytes, align: usize) -> (Vec<MaybeUninit<u8>>, Address) {
    let mut copy = vec![MaybeUninit::uninit(); value.len() + align];
    let start = copy.as_ptr().align_offset(align);
    copy[start..][..value.len()].copy_from_slice(value);
    let address = Address(copy[start..].as_mut_ptr().cast());
    (copy, address)
}

/// Visits the argument that is about to be added.
struct Holder<'a> {
    arguments: &'a mut Arguments,
    /// Added to the address of a part of the value, this gives the part's place in the arguments' bytes.
    start: usize,
}

impl Visitor for Holder<'_> {
    fn handle(&mut self, handle: &RawHandle) {
        self.arguments.holds(self.arguments.count(), handle);
    }

    #[inline]
    fn closure<F>(&mut self, closure: &F) {
        let start = self.start.wrapping_add(std::ptr::from_ref(closure).addr());
        self.arguments.closures.extend((size_of::<F>() > 0).then_some((start, Layout::new::<F>())));
    }
}

/// A launch on the CPU device whose closures use the caller's memory in place.
///
/// It waits for all the device's work, which may be writing the buffers that its closures hold, and it finishes before
/// it returns. Its threads record the handles that they use, so that failures still spread through those.
pub(super) struct Unlisted<'a> {
    pub record: &'static KernelRecord,
    pub kernel: &'a Kernel,
    pub stream: &'a Stream,
}

impl Unlisted<'_> {
    /// # Safety
    ///
    /// The arguments are the kernel's, which is native, and all that they borrow is alive.
    pub unsafe fn launch(self, arguments: &mut Arguments, grid: &Grid) -> Result<()> {
        let Unlisted { record, kernel, stream } = self;
        let timeline = stream.device().timeline();
        ensure!(
            !timeline.is_capturing(stream.id())?,
            Unsupported,
            "a graph cannot record this closure, since {}",
            match kernel.listed {
                Some(_) => "it holds a pointer to host memory, which the CPU device cannot copy",
                None =>
                    "it borrows a value or holds a handle, and under plain cargo nothing says which; build the \
                     program with `cargo warpweft`, or pass a kernel those as arguments",
            }
        );
        log!(TRACE, "`{}` waits for the device, since its closures use host memory", kernel.name);
        let (loans, outcome) = (Arc::new(Loans::new()), Region::token(stream)?);
        let static_uses = kernel.static_uses.expect("a native kernel has a set of statics");
        let kernel = native_kernel(record, static_uses, Some(loans.clone()));
        arguments.uses_for(0, outcome.clone(), Effect::Exclusive);

        timeline.settle_all()?;
        // SAFETY: the caller's contract, and the launch ends before this returns.
        let launched = unsafe { arguments.launch(stream, &kernel, None, grid, None) };
        timeline.settle_stream(stream.id()).and(launched)?;

        // Empty work that reads and writes what the launch did passes on its failure, and that of its inputs.
        let mut uses = vec![Use::reading(&outcome)];
        let written = arguments.buffers().map(|(_, used)| used).filter(|used| used.effect.writes());
        uses.extend(written.filter(|used| !used.region.is(&outcome)).cloned());
        for (allocation, writes) in loans.take() {
            let region = Region::of_lent(allocation);
            if uses.iter().all(|used| !Arc::ptr_eq(&used.region.allocation, &region.allocation)) {
                uses.push(Use {
                    region,
                    effect: if writes { Effect::Shared } else { Effect::Read },
                });
            }
        }
        stream.submit(Work::using(&uses), |_, _| Ok(()))
    }
}
