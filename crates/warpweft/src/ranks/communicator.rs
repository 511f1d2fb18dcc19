//! The handle to one rank of a communicator.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::call::Call;
use super::rank::{Engine, Rank, copy_locally};
use crate::error::{Result, ensure, error};
use crate::runtime::memory::Region;
use crate::runtime::order::Work;
use crate::runtime::{Device, Stream};

/// One rank's part in a set of devices that exchange data: GPUs, through NCCL, or threads of one process on the CPU.
///
/// Every rank makes the same collective calls in the same order, each from a thread of its own. A call queues work on a
/// stream and returns, and is ordered by its buffers as a launch is. A graph can capture it.
///
/// ```
/// use warpweft::{Communicator, Reduction};
///
/// # if warpweft::Device::best()?.is_gpu() { return Ok(()); }
/// let sums = Communicator::run(3, |comm| {
///     let mut values = comm.device().upload(&[comm.rank() as u32, 1])?;
///     comm.all_reduce_in_place(comm.device(), &mut values, Reduction::Sum)?;
///     values.to_vec()
/// })?;
/// assert_eq!(sums, [[3, 3]; 3]);
/// # Ok::<(), warpweft::Error>(())
/// ```
///
/// # Failures
///
/// The communicator fails, on every rank and for good, if two ranks' calls do not match, if a rank dies or waits for longer
/// than the [timeout](Self::set_timeout), or if it passes a buffer that a kernel's panic has poisoned. A call that was in
/// flight then poisons the buffers that it writes, and later calls return the error.
///
/// Dropping a communicator waits for its calls. A graph that has captured any keeps it alive.
pub struct Communicator {
    device: Device,
    rank: usize,
    size: usize,
    /// `None` if this is the only rank.
    shared: Option<Arc<Rank>>,
}

/// The longest timeout, which keeps every deadline within the range of the clock.
pub(super) const LONGEST_TIMEOUT: Duration = Duration::from_secs(1 << 32);

impl Communicator {
    pub(super) fn new(
        device: &Device,
        rank: usize,
        size: usize,
        engine: Option<Arc<dyn Engine>>,
    ) -> Communicator {
        let shared = engine.map(|engine| Arc::new(Rank::new(rank, device.clone(), engine)));
        Communicator { device: device.clone(), rank, size, shared }
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.size
    }

    /// This rank's device, to which the streams and buffers of its calls must belong.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// This rank's share of `0..len`. The shares follow each other in the order of the ranks, and their lengths differ by at
    /// most one.
    pub fn share(&self, len: usize) -> Range<usize> {
        let start = |rank: usize| len / self.size * rank + (len % self.size).min(rank);
        start(self.rank)..start(self.rank + 1)
    }

    /// Sets how long this rank waits for the others before the communicator fails with
    /// [`Timeout`](crate::ErrorKind::Timeout).
    ///
    /// Otherwise that is the number of seconds in `WARPWEFT_TIMEOUT`, or ten minutes on a GPU and one on the CPU. On a GPU,
    /// the time counts from when a call is queued or the one before it finishes, so it must cover the kernels between them.
    pub fn set_timeout(&self, timeout: Duration) {
        self.shared
            .iter()
            .for_each(|shared| shared.engine.set_timeout(timeout.min(LONGEST_TIMEOUT)));
    }

    /// Returns the communicator's failure, if one is known by now. It does not wait.
    pub fn check(&self) -> Result<()> {
        self.shared.as_ref().map_or(Ok(()), |shared| shared.check())
    }

    /// Checks that `rank`, which the error calls `what`, is one of the ranks.
    pub(super) fn require_rank(&self, what: &str, rank: usize) -> Result<()> {
        ensure!(
            rank < self.size,
            InvalidInput,
            "{what} is rank {rank}, and the ranks are 0 to {}",
            self.size - 1
        );
        Ok(())
    }

    /// Checks that a call can use `region`. The runtime does not follow panics through another library's memory.
    pub(super) fn require_usable(&self, region: &Region) -> Result<()> {
        self.device.require_own("the buffer", region.device())?;
        match region.allocation.borrow {
            Some(borrow) => Err(error!(
                Unsupported,
                "a communicator cannot use `{}`, which is borrowed memory; copy it to a buffer",
                borrow.name
            )),
            None => Ok(()),
        }
    }

    /// Queues a call.
    ///
    /// # Safety
    ///
    /// The contract of [`Rank::call`] applies.
    pub(super) unsafe fn call(&self, stream: &Stream, call: &Call) -> Result<()> {
        self.device.require_own("the stream", stream.device())?;
        call.uses.iter().try_for_each(|used| self.require_usable(&used.region))?;
        // SAFETY: the caller's contract.
        unsafe {
            match self.shared.as_ref().filter(|_| !call.parts.is_empty()) {
                Some(shared) => shared.call(stream, call),
                None => {
                    self.check()?;
                    stream.submit(Work::using(&call.uses), |queue, _| {
                        copy_locally(queue, &call.copies)
                    })
                }
            }
        }
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        // A graph that the program has dropped keeps the rank alive until its launches have been waited for.
        if let (Some(shared), Ok(())) = (&self.shared, self.device.timeline().require_unforked()) {
            shared.finish();
        }
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Communicator(rank {} of {}, on {})", self.rank, self.size, self.device)
    }
}
