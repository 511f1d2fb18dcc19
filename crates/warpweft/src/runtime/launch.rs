//! A call of a Rust kernel: its arguments, their checks and its launch.

use std::fmt;
use std::marker::PhantomData;

use warpweft_image::Access;
use warpweft_image::record::KernelRecord;

use super::arguments::Arguments;
use super::device::RustKernel;
use super::leaves::{Lending, Unlisted};
use super::memory::Region;
use super::order::{Effect, Use};
use super::{Arg, AsStream, Device, Grid, Writable};
use crate::abi::Shape;
use crate::backend::Kernel;
use crate::error::{Error, Result, ensure};
use crate::kernel::params::holder::{Closure, KernelArg};

/// Is `T`. As a parameter's type, it also says that `T` outlives `'a`, even if `T` is written without its lifetimes.
pub type Outliving<'a, T> = <&'a T as std::ops::Deref>::Target;

/// A call of a kernel, with its arguments, that has not been launched yet.
#[must_use = "calling a kernel does nothing until it is launched: add `.launch(&device, grid)`"]
pub struct Launch<'a> {
    pub(super) record: &'static KernelRecord,
    pub(super) arguments: Arguments,
    borrows: PhantomData<&'a ()>,
}

impl Launch<'_> {
    /// Queues the kernel on a stream, or on a device's default stream, and returns without waiting.
    ///
    /// A panic in the kernel is the error of the next wait on that stream, and of every read of a
    /// buffer or static that the kernel could write.
    #[inline]
    pub fn launch(mut self, on: &impl AsStream, mut grid: Grid) -> Result<()> {
        let stream = on.as_stream();
        let RustKernel { kernel, variants } = stream.device().kernel(self.record)?;
        let params = self.record.params.get();
        debug_assert!(self.arguments.sizes().eq(params.iter().map(|param| param.size as usize)));
        // SAFETY: `__new`'s caller gave the kernel its arguments, and the launch has their borrows.
        let lending = unsafe { self.arguments.lend(kernel) };
        let name = |index: usize| format!("`{}`", params[index].name.get());
        self.arguments.check(stream.device(), &name).map_err(|why| self.failed(why))?;
        if grid.is_auto() {
            grid = self.fit(grid, stream.device(), kernel).map_err(|why| self.failed(why))?;
        }
        if grid.is_empty() {
            self.require_no_output(&grid).map_err(|why| self.failed(why))?;
        }
        let (record, arguments) = (self.record, &mut self.arguments);
        // SAFETY: `__new`'s caller gave the kernel its arguments, which borrow what they point at.
        let launched = unsafe {
            match lending {
                Lending::Queued(keep) => {
                    arguments.launch(&stream, kernel, variants.as_ref(), &grid, keep)
                }
                Lending::InPlace => {
                    Unlisted { record, kernel, stream: &stream }.launch(arguments, &grid)
                }
            }
        };
        launched.map_err(|why| self.failed(why))
    }

    /// Whether the launch would print, or could write a static or any memory but `own`. It launches nothing.
    pub(crate) fn has_effects(mut self, device: &Device, own: &Region) -> Result<bool> {
        let kernel = device.kernel(self.record)?.kernel;
        // SAFETY: `__new`'s caller gave the kernel its arguments, and the launch has their borrows.
        let is_listed = matches!(unsafe { self.arguments.lend(kernel) }, Lending::Queued(_));
        let writes = |(_, used): (usize, &Use)| used.effect.writes() && !used.region.is(own);
        Ok(!is_listed
            || self.arguments.buffers().any(writes)
            || kernel.static_uses.is_some()
            || kernel.reporting.is_some_and(|needs| needs.prints || needs.locks))
    }

    /// Adds the one argument of a kernel that only borrows it. The caller keeps it for as long as the launch.
    #[inline]
    pub(crate) fn borrowing<T: KernelArg>(&mut self, value: &T) {
        self.arguments.holdings.in_place = Some(std::ptr::from_ref(value).expose_provenance());
        self.arguments.holder(value);
    }

    /// Makes the launch write `token`, which then has its failure or that of its inputs.
    pub(crate) fn marking(mut self, token: Option<&Region>) -> Self {
        token.inspect(|&token| self.arguments.uses_for(0, token.clone(), Effect::Exclusive));
        self
    }

    /// How many blocks of `threads` threads each multiprocessor of `device` can run at once, given the
    /// kernel's registers and this call's shared memory.
    pub fn occupancy(&self, device: &Device, threads: u32) -> Result<u32> {
        let (kernel, shared) =
            (device.kernel(self.record)?.kernel, self.arguments.dynamic_shared());
        // If the kernel requires a multi-dimensional block with this many threads, use that block.
        let block = kernel.block.filter(|block| block.iter().product::<u32>() == threads);
        let has_threads = Grid::new(1, block.unwrap_or([threads, 1, 1])).resolve(
            &mut Shape::default(),
            device,
            kernel,
            shared,
        )?;
        ensure!(has_threads, InvalidInput, "a block needs at least one thread");
        device.timeline().checked(kernel.code.occupancy(threads, shared))
    }

    /// Sizes a [`Grid::auto`] for this call's outputs.
    fn fit(&self, grid: Grid, device: &Device, kernel: &Kernel) -> Result<Grid> {
        let params = self.record.params.get();
        ensure!(
            params.iter().any(|param| param.walk_axes > 0),
            InvalidInput,
            "`Grid::auto()` takes its size from an `Out`, `OutChunks`, `Out2d`, `Out3d`, `OutView`, \
             `WarpRows`, `BlockRows` or `BlockChunks`, and the kernel has none: use `Grid::for_len` or `Grid::new`"
        );
        // SAFETY: `__new`'s caller gave the kernel its arguments.
        grid.fit(unsafe { self.arguments.demands(params) }, device, kernel)
    }

    /// Refuses a grid without threads if that would leave an output unwritten.
    ///
    /// Cells and atomics often accumulate results, and should stay unchanged when there is no work. So
    /// they count as outputs only if no buffer is empty and the grid was not asked to cover a length of
    /// zero.
    #[cold]
    fn require_no_output(&self, grid: &Grid) -> Result<()> {
        let buffers = || self.arguments.buffers();
        let has_work = !grid.covers_nothing() && buffers().all(|(_, used)| used.region.bytes() > 0);
        for (index, used) in buffers().filter(|(_, used)| used.effect == Effect::Exclusive) {
            let param = &self.record.params.get()[index];
            ensure!(
                used.region.bytes() == 0 || param.access != Some(Access::Exclusive) && !has_work,
                InvalidInput,
                "the grid has no threads, so the output `{}`, which is not empty, would stay unwritten",
                param.name.get()
            );
        }
        Ok(())
    }

    #[cold]
    fn failed(&self, why: Error) -> Error {
        why.context(format_args!("cannot launch `{}`", self.record.name.get()))
    }
}

#[doc(hidden)]
impl<'a> Launch<'a> {
    /// # Safety
    ///
    /// The record describes its entry correctly, and the launch is then given one argument of the right
    /// type for each parameter, in order.
    #[inline]
    pub unsafe fn __new(record: &'static KernelRecord) -> Self {
        // The compiler looks for the record's bytes in the linked program.
        let record = std::hint::black_box(record);
        Launch { record, arguments: Arguments::default(), borrows: PhantomData }
    }

    #[inline]
    pub fn __value<T: KernelArg + 'a>(&mut self, value: T) {
        self.arguments.holder(&value);
    }

    #[inline]
    pub fn __closure<F: Copy + Send + Sync + 'a>(&mut self, closure: F) {
        self.arguments.holder(&Closure(closure));
    }

    #[inline]
    pub fn __arg<P>(&mut self, argument: impl Arg<'a, P>) {
        argument.__bind(&mut self.arguments);
    }

    #[inline]
    pub fn __out<T>(&mut self, buffer: &'a mut impl Writable<T>) {
        // SAFETY: the launch borrows the buffer.
        unsafe { buffer.__bind(&mut self.arguments) };
    }
}

impl fmt::Debug for Launch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Launch({})", self.record.name.get())
    }
}
