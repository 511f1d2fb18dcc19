//! Calls kernels that are host functions: rustc's own code, or replay code.

use std::alloc::Layout;
use std::mem::MaybeUninit;
use std::sync::Arc;

use warpweft_image::record::{self, KernelRecord};
use warpweft_image::replay;

use super::{MAX_SHARED_MEMORY, MAX_THREADS};
use crate::abi::{Loans, Shape, StaticCopies, StaticUses};
use crate::backend::{Code, Kernel, Reporting, images};
use crate::emulator::{self, Checks, HostCode, Settings, Stop};
use crate::error::Result;
use crate::log::log;

/// Runs one thread of a kernel, given the address of each parameter.
#[derive(Clone)]
pub(super) enum Entry {
    Native(record::Entry, &'static StaticUses, Option<Arc<Loans>>),
    Replay(replay::Entry),
}

pub(super) struct CpuCode {
    pub entry: Entry,
    /// The layout of each of the entry's parameters.
    pub params: Vec<Layout>,
    /// The bytes of stack that a thread needs beyond those for recursion.
    pub stack_reserve: usize,
}

/// The assumed ratio of a host stack frame's size to a GPU's.
pub(super) const STACK_SCALE: usize = 4;

impl Code for CpuCode {
    fn occupancy(&self, _threads: u32, _dynamic_shared: usize) -> Result<u32> {
        Ok(1)
    }

    fn capacity(&self, shape: &Shape, _multiprocessors: u32) -> Result<u32> {
        Ok(emulator::capacity(shape))
    }
}

pub(super) fn layout(size: u64, align: u64) -> Layout {
    Layout::from_size_align(size as usize, align as usize).expect("it is the layout of a type")
}

/// Describes a kernel as rustc compiled it. As it runs, it records the statics that it uses in
/// `static_uses`, and the handles in `loans`.
pub(crate) fn native_kernel(
    record: &'static KernelRecord,
    static_uses: &'static StaticUses,
    loans: Option<Arc<Loans>>,
) -> Kernel {
    let params = record.params.get();
    let code = CpuCode {
        entry: Entry::Native(record.entry, static_uses, loans),
        params: params.iter().map(|param| layout(param.size, param.align)).collect(),
        // An unoptimised call copies its arguments several times.
        stack_reserve: 8 * params.iter().map(|param| param.size as usize).sum::<usize>(),
    };
    let name = record.name.get();
    // Only the manifest knows what a panic would do to a GPU, and what a closure holds.
    let found = images::find_kernel(record).inspect_err(|why| {
        log!(TRACE, "assuming that a panic in `{name}` would not stop a GPU: {why}")
    });
    let entry = found.ok().map(|(_, entry)| entry);
    let traps = entry.is_some_and(|entry| entry.traps);
    Kernel {
        name: name.into(),
        code: Box::new(code),
        params: None,
        listed: entry.map(|entry| &*entry.params),
        static_uses: Some(static_uses),
        reporting: Some(Reporting::plain(name, traps)),
        takes_report: false,
        takes_stack: None,
        default_stack_size: crate::backend::stack::RECURSIVE_SIZE,
        takes_heap: false,
        derived: &[],
        launch_bound: Some(record.max_threads).filter(|&bound| bound != 0),
        block: Some(record.threads).filter(|&block| block != [0; 3]),
        fast_entry: Err("the CPU device runs the host's own code"),
        max_threads: MAX_THREADS,
        max_dynamic_shared: MAX_SHARED_MEMORY,
    }
}

/// A launch, with its own aligned copy of the parameters.
pub(super) struct Call {
    entry: Entry,
    shape: Shape,
    settings: Settings,
    params: Vec<*const u8>,
    _values: Vec<MaybeUninit<u8>>,
}

// SAFETY: the pointers lead into `_values`, which never changes, or to an argument that outlives the call, and arguments are `Send` and `Sync`.
unsafe impl Send for Call {}
// SAFETY: as above.
unsafe impl Sync for Call {}

impl Call {
    /// # Safety
    ///
    /// `params` has the address of a value for each of the code's parameters.
    pub unsafe fn new(code: &CpuCode, shape: &Shape, params: &[*const u8]) -> Result<Call> {
        assert_eq!(params.len(), code.params.len(), "a launch has its kernel's parameters");
        let room = code.params.iter().map(|layout| layout.size() + layout.align()).sum();
        let mut values = vec![MaybeUninit::<u8>::uninit(); room];
        let mut next = values.as_mut_ptr().cast::<u8>();
        // SAFETY: there is room to align and hold each value.
        let copy = |(&value, layout): (&*const u8, &Layout)| unsafe {
            let copy = next.add(next.align_offset(layout.align()));
            copy.copy_from_nonoverlapping(value, layout.size());
            next = copy.add(layout.size());
            copy.cast_const()
        };
        let params = match &code.entry {
            // A closure may own a lock, and its owner must see what the threads do with that.
            Entry::Native(.., Some(loans)) if let Some(argument) = loans.in_place => {
                vec![std::ptr::with_exposed_provenance(argument)]
            }
            _ => params.iter().zip(&code.params).map(copy).collect(),
        };
        // Rounding up lets most kernels reuse the same stacks.
        let stack_size =
            (shape.stack_size * STACK_SCALE + code.stack_reserve).next_multiple_of(1 << 16);
        let (entry, shape) = (code.entry.clone(), Shape { stack_size, ..*shape });
        let settings = match entry {
            Entry::Native(..) => Settings::get()?,
            // Replay code reports no events to the race checker.
            Entry::Replay(_) => Settings { checks: Checks::Off, ..Settings::get()? },
        };
        Ok(Call { entry, shape, settings, params, _values: values })
    }

    /// Runs the whole grid.
    ///
    /// # Safety
    ///
    /// The memory that the parameters point at allows what the kernel does.
    pub unsafe fn run(&self, statics: &'static StaticCopies) -> Result<(), Stop> {
        let host_code = match self.entry {
            Entry::Native(entry, static_uses, ref loans) => Some(HostCode {
                entry: entry as usize,
                statics,
                static_uses,
                loans: loans.as_ref(),
            }),
            Entry::Replay(_) => None,
        };
        // SAFETY: the caller's contract. Replay code is called from a frame that owns nothing.
        unsafe { emulator::run_grid(&self.shape, self.settings, host_code, &|| self.run_thread()) }
    }

    unsafe fn run_thread(&self) {
        // SAFETY: the contract of `run`.
        unsafe {
            match self.entry {
                Entry::Native(entry, ..) => entry(self.params.as_ptr()),
                Entry::Replay(entry) => entry(self.params.as_ptr()),
            }
        }
    }
}
