//! The ways to start a communicator.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use super::communicator::LONGEST_TIMEOUT;
use super::gpu::rendezvous::{self, Venue};
use super::gpu::{GpuRank, library};
use super::id::Token;
use super::launcher::{Placement, variable};
use super::rank::Engine;
use super::threads::{self, ThreadRank};
use super::{Communicator, CommunicatorId};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::runtime::Device;

/// The most ranks of a communicator. Each has a connection to every other.
const MOST_RANKS: usize = 4096;

/// The timeout with which a communicator on `device` starts.
fn timeout(device: &Device) -> Result<Duration> {
    let Some(text) = variable("WARPWEFT_TIMEOUT") else {
        return Ok(Duration::from_secs(if device.is_gpu() { 600 } else { 60 }));
    };
    let timeout = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let timeout =
        timeout.filter(|timeout| !timeout.is_zero()).map(|timeout| timeout.min(LONGEST_TIMEOUT));
    timeout.ok_or_else(|| {
        error!(
            InvalidInput,
            "WARPWEFT_TIMEOUT is {text:?}; it must be a positive number of seconds"
        )
    })
}

pub(super) fn require_size(size: usize) -> Result<()> {
    ensure!(
        (1..=MOST_RANKS).contains(&size),
        InvalidInput,
        "a communicator has 1 to {MOST_RANKS} ranks, not {size}"
    );
    Ok(())
}

pub(super) fn shared_device(device: &Device, first: usize, second: usize) -> Error {
    let advice = match device.is_gpu() {
        true => "`Communicator::run_processes` can share a GPU among processes, for testing",
        false => "`Device::for_rank` gives each thread one",
    };
    error!(
        InvalidInput,
        "rank {first} and rank {second} both have {device}, and each rank needs a device of its own; {advice}"
    )
}

impl Communicator {
    /// Joins the job that `torchrun`, `mpirun`, `srun` or [`run_processes`](Self::run_processes) has started this process
    /// in, on the [device of its local rank](Device::for_rank), and waits for the other ranks. A process that was started
    /// in another way is the only rank.
    pub fn from_env() -> Result<Communicator> {
        /// Counts the calls, so that each communicator of a job has a token of its own.
        static CALLS: AtomicU64 = AtomicU64::new(0);
        let Placement { rank, size, local_rank, host, job } = Placement::read(&variable)?;
        if size == 1 {
            return Ok(Communicator::new(&Device::best()?, 0, 1, None));
        }
        require_size(size)?;
        let device = Device::for_rank(local_rank)?;
        ensure!(
            device.is_gpu(),
            Unsupported,
            "this process is rank {rank} of {size}, and has no GPU; on the CPU, ranks are threads of one process, which \
             `Communicator::run` starts"
        );
        let (timeout, job) = (timeout(&device)?, format!("{job} {}", CALLS.fetch_add(1, Relaxed)));
        library()?;
        let venue = Venue::of_job(host.as_deref(), &job, rank == 0)?;
        Ok(Communicator::new(
            &device,
            rank,
            size,
            Some(GpuRank::join(&device, &venue, rank, size, timeout)?),
        ))
    }

    /// Joins the communicator that `id` names, as `rank` of `size`, and waits for the other ranks. Each needs a device of
    /// its own, such as [`Device::for_rank`] gives.
    pub fn join(
        device: &Device,
        id: CommunicatorId,
        rank: usize,
        size: usize,
    ) -> Result<Communicator> {
        require_size(size)?;
        ensure!(
            rank < size,
            InvalidInput,
            "there is no rank {rank} among {size} ranks, which are numbered from 0"
        );
        device.timeline().require_unforked()?;
        let timeout = timeout(device)?;
        let engine: Option<Arc<dyn Engine>> = match (size, device.is_gpu(), id.address) {
            (1, ..) => None,
            (_, false, _) => {
                Some(Arc::new(ThreadRank::join(device, id.token, rank, size, timeout)?))
            }
            (_, true, Some(address)) => {
                Some(GpuRank::join(device, &Venue::at(address, id.token), rank, size, timeout)?)
            }
            (_, true, None) => {
                return Err(error!(
                    InvalidInput,
                    "the id was made by a process that uses no GPU, so {device} cannot use it"
                ));
            }
        };
        Ok(Communicator::new(device, rank, size, engine))
    }

    /// Makes a rank for each of `devices`, in this process. Give each to a thread of its own, since a call on a GPU can wait
    /// until the other ranks have made it. The CPU and replay devices refuse a thread that makes both sides of a call.
    pub fn for_devices(devices: &[Device]) -> Result<Vec<Communicator>> {
        require_size(devices.len())?;
        for (rank, device) in devices.iter().enumerate() {
            if let Some(first) = devices[..rank].iter().position(|other| other == device) {
                return Err(shared_device(device, first, rank));
            }
            ensure!(
                device.is_gpu() == devices[0].is_gpu(),
                InvalidInput,
                "{} and {device} cannot be ranks of one communicator",
                devices[0]
            );
        }
        let mut id = CommunicatorId { token: Token::random(), address: None };
        if devices.len() > 1 && devices[0].is_gpu() {
            library()?;
            id.address = Some(rendezvous::serve_locally(id.token)?);
        }
        threads::register(id.token);
        let ranks =
            on_threads(devices, |rank, device| Communicator::join(device, id, rank, devices.len()));
        threads::unregister(id.token);
        ranks
    }

    /// Makes a rank for each GPU of this machine, as [`for_devices`](Self::for_devices) does.
    pub fn for_all_gpus() -> Result<Vec<Communicator>> {
        let devices = (0..Device::gpus()?.len().max(1)).map(Device::cuda);
        Communicator::for_devices(&devices.collect::<Result<Vec<_>>>()?)
    }

    /// Runs `work` on `size` threads, each with a rank and a [device](Device::for_rank) of its own, and returns their results
    /// in the order of the ranks. A machine with GPUs needs one for each rank.
    ///
    /// Each rank then waits for its device. If several fail, the error is that of the rank whose failure caused the others.
    pub fn run<T: Send>(
        size: usize,
        work: impl Fn(&Communicator) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        require_size(size)?;
        let devices = Recycled((0..size).map(Device::for_rank).collect::<Result<_>>()?);
        on_threads(Communicator::for_devices(&devices.0)?, |_, communicator| {
            let (result, device) = (work(&communicator), communicator.device().clone());
            drop(communicator);
            let waited = device.synchronize();
            result.and_then(|value| waited.map(|()| value))
        })
    }
}

/// The devices of a run, which later runs can use even if this one panics.
struct Recycled(Vec<Device>);

impl Drop for Recycled {
    fn drop(&mut self) {
        self.0.drain(..).for_each(Device::recycle);
    }
}

/// Runs `work` for each of `items` on a thread of its own. It passes on a panic, or else the error that caused the others.
fn on_threads<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(usize, I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let outcomes: Vec<_> = thread::scope(|scope| {
        let start = |(rank, item)| {
            let work = &work;
            thread::Builder::new()
                .name(format!("rank {rank}"))
                .spawn_scoped(scope, move || work(rank, item))
        };
        let threads = Vec::from_iter(items.into_iter().enumerate().map(start));
        threads.into_iter().map(|thread| thread.map(|thread| thread.join())).collect()
    });
    let results = Vec::from_iter(outcomes.into_iter().map(|outcome| match outcome {
        Ok(joined) => joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(why) => Err(error!(System, "cannot start a thread: {why}")),
    }));
    let errors = results.iter().filter_map(|result| result.as_ref().err());
    match errors.min_by_key(|error| error.kind() == ErrorKind::RankFailed) {
        Some(cause) => Err(cause.clone()),
        None => results.into_iter().collect(),
    }
}
