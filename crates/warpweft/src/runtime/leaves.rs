//! Adds to a launch what its closures and structs lead to: the buffers of their handles, and copies of the values
//! that they borrow.
//!
//! A struct's derive shows its handles, but only the compiler can see into a closure. It lists the *leaves* of each
//! parameter in the manifest. A program that plain cargo has built has no manifest, so there a launch whose closures
//! may hold pointers is [synchronous](Unlisted).

use std::alloc::Layout;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use warpweft_image::record::KernelRecord;
use warpweft_image::{Param, Tag};

use super::arguments::{Arguments, Bytes, Pointer, integer};
use super::memory::Region;
use super::order::{Effect, KeepAlive, Use, Work};
use super::{Grid, Stream};
use crate::abi::{Hold, Loans, RawHandle};
use crate::backend::cpu::code::native_kernel;
use crate::backend::{Address, Kernel};
use crate::error::{Result, ensure};
use crate::kernel::params::holder::{KernelArg, Visitor};
use crate::log::log;
use crate::sys::memory;

/// What is known of the closures and handles in a launch's arguments.
#[derive(Default)]
pub(super) struct Holdings {
    /// Whether an argument may have leaves.
    may_borrow: bool,
    /// The start in the arguments' bytes, and the layout, of each closure that is not empty.
    closures: SmallVec<[(usize, Layout); 2]>,
    /// Whether a closure has a destructor, which may end something that the kernel still needs.
    has_destructor: bool,
    /// The index of each use that is of an [exclusive](Hold::Exclusive) handle, of which there may be copies.
    copyable: Vec<usize>,
    /// The address of the one argument, if the kernel only borrows it.
    pub in_place: Option<usize>,
}

/// How a launch outlives what its arguments borrow.
pub(super) enum Lending {
    /// It has all that it needs, provided that it keeps this alive.
    Queued(Option<KeepAlive>),
    /// It has to finish before the caller's borrows end.
    InPlace,
}

impl Arguments {
    /// Adds an argument that is a bitwise copy of `value`, which must outlive the call of `launch`.
    #[inline(always)]
    pub fn holder<T: KernelArg>(&mut self, value: &T) {
        if T::__MAY_BORROW {
            self.holdings.may_borrow = true;
            let start = self.len().wrapping_sub(std::ptr::from_ref(value).addr());
            value.__visit(&mut Holder { arguments: self, start });
        }
        self.copy_of(value);
    }

    /// Adds an argument that is a slice of a handle's elements.
    pub(super) fn elements_of(&mut self, handle: &RawHandle) {
        self.holds(self.count(), handle);
        self.value(Pointer(Address(handle.ptr), handle.len));
    }

    /// Follows the leaves of the arguments.
    ///
    /// # Safety
    ///
    /// These are the arguments of `kernel`, and all that they borrow is alive.
    #[inline]
    pub(super) unsafe fn lend(&mut self, kernel: &Kernel) -> Lending {
        if self.holdings.may_borrow {
            // SAFETY: the caller's contract.
            unsafe { self.lend_leaves(kernel) }
        } else {
            Lending::Queued(None)
        }
    }

    unsafe fn lend_leaves(&mut self, kernel: &Kernel) -> Lending {
        let (declared, is_native) = (self.count(), kernel.params.is_none());
        let params = kernel.listed.unwrap_or_default();
        // rustc's own code may use a pointer that the device compiler has shown a GPU never to use.
        if is_native && params.iter().any(|param| param.has_host_pointers)
            || kernel.listed.is_none()
                && (self.holdings.has_destructor || self.closures_may_borrow())
        {
            return Lending::InPlace;
        }
        // SAFETY: the caller's contract, and the compiler has listed these types' leaves.
        unsafe { self.add_leaves(params) };
        // On the CPU device, a handle's `deref` reads its allocation.
        Lending::Queued(is_native.then(|| {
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
                        // Only the library has unique handles, and it has shown each.
                        if handle.hold != Hold::Unique {
                            self.holds(roots[index], &handle);
                        }
                        passed.inspect(|_| self.value(Pointer(Address(handle.ptr), handle.len)));
                    }
                }
                roots.extend(passed.map(|_| roots[index]));
            }
        }
    }

    /// Notes that the argument at `index` holds a handle, unless that may be a copy of one that has been noted.
    fn holds(&mut self, index: usize, handle: &RawHandle) {
        // SAFETY: a handle borrows its buffer.
        let (region, effect) = (unsafe { Region::of_handle(handle) }, Effect::of(handle.hold));
        let is_copy = |(place, (_, used)): (usize, (usize, &Use))| {
            let is_copyable = match handle.hold {
                Hold::Unique => false,
                Hold::Exclusive => self.holdings.copyable.contains(&place),
                _ => used.effect == effect,
            };
            is_copyable && used.region.is(&region)
        };
        if !self.buffers().enumerate().any(is_copy) {
            let place = (handle.hold == Hold::Exclusive).then(|| self.buffers().count());
            self.holdings.copyable.extend(place);
            self.uses_for(index, region, effect);
        }
    }

    /// The parts of named memory that the arguments are known to hold.
    fn claims(&self) -> Vec<(Range<usize>, Hold)> {
        let claim = |(place, (_, used)): (usize, (usize, &Use))| {
            let (start, hold) = (
                used.region.address().ptr().addr(),
                match used.effect {
                    Effect::Read | Effect::Shared => Hold::Shared,
                    _ if self.holdings.copyable.contains(&place) => Hold::Exclusive,
                    _ => Hold::Unique,
                },
            );
            used.region
                .allocation
                .name
                .is_some()
                .then(|| (start..start + used.region.bytes(), hold))
        };
        self.buffers().enumerate().filter_map(claim).collect()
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

    /// Whether any word of a closure is the address of something that can change or end. If none is, the closures borrow
    /// nothing. Stale bytes in padding can look like such an address too.
    fn closures_may_borrow(&mut self) -> bool {
        let closures = std::mem::take(&mut self.holdings.closures);
        let bytes = self.all_initialised();
        closures.into_iter().any(|(start, layout)| {
            let words = bytes[start..][..layout.size()].windows(size_of::<usize>());
            let mut words = words.step_by(layout.align().min(size_of::<usize>()));
            words.any(|word| {
                memory::is_mapped(integer(word) as usize)
                    && !memory::is_constant(integer(word) as usize)
            })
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
        let holdings = &mut self.arguments.holdings;
        holdings.has_destructor |= std::mem::needs_drop::<F>();
        holdings.closures.extend((size_of::<F>() > 0).then_some((start, Layout::new::<F>())));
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
                    "it may borrow a value or hold a handle, and under plain cargo nothing says which; build the \
                     program with `cargo warpweft`, or pass a kernel those as arguments",
            }
        );
        log!(TRACE, "`{}` waits for the device, since its closures use host memory", kernel.name);
        let (loans, outcome) = (
            Arc::new(Loans::new(arguments.claims(), arguments.holdings.in_place)),
            Region::token(stream)?,
        );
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
