//! Tasks, which are the library's kernels.
//!
//! A task is a struct that holds all that its kernel needs. The kernel has that struct as its one parameter, and
//! borrows it. On a GPU and on the replay device, a block's threads share out a tile of the work. The CPU device runs
//! the same task with one thread in each block, which does the whole tile in a plain loop.

use std::ops::Range;

use warpweft_image::FpMode;
use warpweft_image::record::{self, KernelRecord, List, Site, Text};

use super::{Parts, Visitor};
use crate::error::Result;
use crate::kernel::params::describe;
use crate::runtime::memory::Region;
use crate::{Device, Grid, KernelArg, Launch, Stream};

/// The number of threads in a block, unless a task has another.
pub const THREADS: usize = 256;

/// One of the library's kernels, with its arguments.
pub trait Task: Parts + Sized {
    /// The kernel's name in errors and profiles.
    const NAME: &'static str;

    /// The number of threads in a block, except on the CPU device.
    const THREADS: usize = THREADS;

    /// How many blocks should fit on one multiprocessor, or zero.
    const MIN_BLOCKS: u32 = 0;

    /// Runs one thread on a GPU or the replay device.
    ///
    /// # Safety
    ///
    /// Each thread of the task's launch calls this once.
    unsafe fn on_device(&self);

    /// Runs one block on the CPU device.
    ///
    /// # Safety
    ///
    /// Each block of the task's launch calls this once.
    unsafe fn on_cpu(&self, block: usize);

    /// A call of the kernel, for a launch that has to be examined or marked first.
    fn call(&self) -> Launch<'_> {
        // SAFETY: the record has one parameter, which is a `Self`, and the wrapper is transparent.
        unsafe {
            let mut launch = Launch::__new(const { &describe::<Self>() });
            launch.add(&*std::ptr::from_ref(self).cast::<Argument<Self>>());
            launch
        }
    }

    /// Queues the kernel.
    ///
    /// # Safety
    ///
    /// `blocks` is the number that the task's fields were chosen for. No chain in it has been fed yet, at the indices
    /// that it will feed.
    unsafe fn launch(&self, stream: &Stream, blocks: usize) -> Result<()> {
        self.call().launch(stream, grid::<Self>(stream.device(), blocks))
    }

    /// Like [`launch`](Self::launch), and gives `token` any failure of the launch or of its inputs.
    ///
    /// # Safety
    ///
    /// The contract of `launch` applies.
    unsafe fn launch_marking(&self, stream: &Stream, blocks: usize, token: &Region) -> Result<()> {
        self.call().marking(token).launch(stream, grid::<Self>(stream.device(), blocks))
    }
}

/// A grid of at least `blocks` blocks, and of exactly that many if they fit in one row.
fn grid<T: Task>(device: &Device, blocks: usize) -> Grid {
    let rows = blocks.div_ceil(i32::MAX as usize).max(1);
    Grid::new([blocks.div_ceil(rows).max(1), rows], if device.is_cpu() { 1 } else { T::THREADS })
}

#[repr(transparent)]
struct Argument<T>(T);

// SAFETY: the task shows its parts. Only `describe`'s entry reads this type, and by reference.
unsafe impl<T: Parts> KernelArg for Argument<T> {
    const __MAY_BORROW: bool = true;
    const __LAYOUT: u64 = 0;

    #[inline]
    fn __visit(&self, visitor: &mut impl Visitor) {
        self.0.__visit(visitor);
    }
}

/// Does what `#[kernel]` does, except that the entry borrows its argument. So a closure need not be `Copy`.
const fn describe<T: Task>() -> KernelRecord {
    struct Instance<T>(T);

    #[inline(never)]
    unsafe fn __warpweft_entry<T: Task>(arguments: *const *const u8) {
        // SAFETY: the one argument is a `T`, and each thread of its launch calls this entry once.
        unsafe {
            let task = &*arguments.read().cast::<T>();
            if crate::kernel::intrinsics::target() == 0 {
                task.on_cpu(crate::block::rank());
            } else {
                task.on_device();
            }
        }
    }

    KernelRecord {
        magic: record::LAUNCHED,
        id: describe::site_id(&|| ()),
        entry: __warpweft_entry::<T>,
        instance: Some(std::any::type_name::<Instance<T>>),
        name: Text::new(T::NAME),
        module: Text::new(module_path!()),
        site: Site { file: Text::new(file!()), line: line!(), column: column!() },
        params: List::new(const { &[describe::closure::<T>("chain")] }),
        max_threads: T::THREADS as u32,
        threads: [0; 3],
        min_blocks: T::MIN_BLOCKS,
        fp: FpMode::Exact,
        fingerprint: 0,
        build_settings: Text::new(""),
    }
}

/// A division of `0..len` into equal parts, of which the last may be shorter.
#[derive(Clone, Copy)]
pub struct Shares {
    pub len: usize,
    pub size: usize,
}

impl Shares {
    /// Enough parts to keep the CPU's cores busy, even where some items take longer than others.
    pub fn for_cpu(device: &Device, len: usize) -> Shares {
        Shares::at_most(len, 16 * device.properties().multiprocessors as usize)
    }

    pub fn at_most(len: usize, parts: usize) -> Shares {
        Shares { len, size: len.div_ceil(parts).max(1) }
    }

    #[inline(always)]
    pub fn count(self) -> usize {
        self.len.div_ceil(self.size)
    }

    /// The indices of a part, which are none if there is no such part.
    #[inline(always)]
    pub fn of(self, part: usize) -> Range<usize> {
        let start = part.saturating_mul(self.size).min(self.len);
        start..start.wrapping_add(self.size.min(self.len.wrapping_sub(start)))
    }
}

/// The address of the block's array of `$count` values of `$type` in shared memory, which start uninitialised.
macro_rules! shared_array {
    ($type:ty, $count:expr) => {
        $crate::kernel::intrinsics::shared(
            const {
                &warpweft_image::record::SharedRecord {
                    id: $crate::kernel::params::describe::site_id(&|| ()),
                    size: (size_of::<$type>() * $count).next_multiple_of(4) as u64
                        + if size_of::<$type>() * $count == 0 { 4 } else { 0 },
                    align: if align_of::<$type>() > 16 { align_of::<$type>() as u64 } else { 16 },
                }
            },
        )
        .cast::<$type>()
    };
}

pub(in crate::iter) use shared_array;
