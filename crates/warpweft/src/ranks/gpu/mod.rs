//! The engine of GPUs. NCCL moves all the data, and a TCP [link](link) between each pair of ranks carries what NCCL does not
//! check.
//!
//! A call is queued before it is known to match. That is safe, because NCCL passes the data of buffers that are not registered
//! with it through buffers of its own. So a rank's kernel touches only the memory that this rank has named, within the lengths
//! that it has given, and any bytes are valid there. NCCL does register the buffers of a graph, and can then write straight
//! into another rank's. So a graph is launched only once all its calls have been matched.

mod door;
mod link;
mod monitor;
mod peers;
mod progress;
pub(super) mod rendezvous;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::time::{Duration, Instant};

use warpweft_nvidia::driver::Context;
use warpweft_nvidia::nccl::{self, Comm, DataType, Nccl, RedOp, Transfer, UniqueId};

use super::call::{Operation, Part};
use super::fault::timed_out;
use super::rank::Engine;
use super::reduction::Reduction;
use crate::backend::cuda::CudaQueue;
use crate::backend::{Queue, downcast};
use crate::error::{DriverResult, Error, Result, error};
use crate::log::log;
use crate::runtime::order::{Loan, Remote};
use crate::runtime::{Device, Stream};
use crate::sys::lock;
use peers::Peers;
use progress::{Calls, Progress};
use rendezvous::Venue;

/// How long a thread that waits for the GPU spins, and then how long it sleeps between looks.
const SPIN: Duration = Duration::from_micros(200);

/// How long a rank that has failed waits for NCCL to free its communicator.
const ABORT_TIMEOUT: Duration = Duration::from_secs(10);

/// How long an error of NCCL's is held back. If a rank has died, its link soon closes, and that names it.
const CAUSE_TIMEOUT: Duration = Duration::from_secs(2);

/// Loads NCCL.
pub(super) fn library() -> Result<&'static Nccl> {
    Nccl::get()
        .map_err(|why| error!(NoLibrary, "ranks on GPUs need NCCL ({why}); {}", nccl::HOW_TO_GET))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    /// The rank has failed or left, and its monitor is freeing NCCL's communicator.
    Ending,
    Freed,
}

struct Shared {
    peers: Peers,
    phase: Phase,
}

/// One rank on a GPU. Its locks are taken in this order: the device's, `comm`, `shared`, `progress`.
pub(super) struct GpuRank {
    rank: usize,
    device: Device,
    context: Context,
    loan: &'static Loan,
    /// Locked while a thread is in NCCL. It is empty once the monitor is freeing the communicator.
    comm: Mutex<Option<Comm>>,
    shared: Mutex<Shared>,
    changed: Condvar,
    progress: Progress,
    /// The calls up to this number are known to be good. Like `failure`, it changes only under `shared`.
    confirmed: AtomicU64,
    failure: OnceLock<Error>,
    timeout_nanos: AtomicU64,
    /// Set while a graph may be running whose steps are not in the device's log yet.
    is_launching_graph: AtomicBool,
    /// Whether any graph has captured a call.
    has_captured: AtomicBool,
}

impl GpuRank {
    /// Meets the other ranks at `venue`, and starts NCCL with them.
    pub fn join(
        device: &Device,
        venue: &Venue,
        rank: usize,
        size: usize,
        timeout: Duration,
    ) -> Result<Arc<GpuRank>> {
        let (nccl, context) = (library()?, device.require_gpu("NCCL")?.context());
        let (loan, progress) =
            (device.timeline().start_watchdog()?, Progress::new(device.backend())?);
        let own_id = context
            .enter(|| (rank == 0).then(|| nccl.unique_id()).transpose())
            .lift()?
            .map_err(nccl_error)?;
        let (links, id) =
            venue.meet(rank, size, own_id.map_or(Vec::new(), |id| id.0.into()), timeout)?;
        let id = UniqueId(
            id.try_into().map_err(|_| error!(RankFailed, "rank 0 has sent no id for NCCL"))?,
        );
        let this = Arc::new(GpuRank {
            rank,
            device: device.clone(),
            context,
            loan,
            comm: Mutex::new(None),
            shared: Mutex::new(Shared { peers: Peers::new(rank, links), phase: Phase::Running }),
            changed: Condvar::new(),
            progress,
            confirmed: AtomicU64::new(0),
            failure: OnceLock::new(),
            timeout_nanos: AtomicU64::new(timeout.as_nanos() as u64),
            is_launching_graph: AtomicBool::new(false),
            has_captured: AtomicBool::new(false),
        });
        let started = this.start_nccl(move || nccl.join(id, rank, size)).and_then(|comm| {
            *lock(&this.comm) = Some(comm);
            this.start_monitor(comm)
        });
        started.inspect_err(|why| this.fail(0, why))?;
        log!(
            DEBUG,
            "joined as rank {rank} of {size} on {device}, with NCCL {} from {}",
            nccl.version(),
            nccl.path().display()
        );
        Ok(this)
    }

    /// Runs `join` on another thread, which is left behind if a rank dies meanwhile, since nothing can interrupt it.
    fn start_nccl(
        &self,
        join: impl FnOnce() -> nccl::Result<Comm> + Send + 'static,
    ) -> Result<Comm> {
        let ((sender, receiver), context, start) = (mpsc::channel(), self.context, Instant::now());
        let thread = std::thread::Builder::new().name("warpweft-nccl".into());
        thread
            .spawn(move || _ = sender.send(context.enter(join)))
            .map_err(|why| error!(System, "cannot start a thread: {why}"))?;
        while start.elapsed() < self.timeout() {
            if let Ok(joined) = receiver.recv_timeout(Duration::from_millis(10)) {
                return joined.lift()?.map_err(nccl_error);
            }
            lock(&self.shared).peers.receive()?;
        }
        Err(timed_out(
            self.rank,
            self.timeout(),
            "NCCL to start, of which NCCL_DEBUG=INFO shows the steps",
        ))
    }

    fn timeout(&self) -> Duration {
        Duration::from_nanos(self.timeout_nanos.load(Relaxed))
    }

    /// Finds out how far the GPU is.
    fn refresh(&self) -> Result<()> {
        self.device.timeline().checked(self.progress.refresh())
    }

    /// Passes on the calls that have been announced since this was last done.
    fn tell(&self, peers: &mut Peers) -> Result<()> {
        let untold = std::mem::take(&mut self.progress.calls().untold);
        untold.iter().try_for_each(|(number, parts)| peers.announce(*number, parts))
    }

    fn fail_locked(&self, shared: &mut Shared, error: &Error) {
        if shared.phase == Phase::Running && self.failure.set(error.clone()).is_ok() {
            shared.phase = Phase::Ending;
            shared.peers.fail(error);
            self.changed.notify_all();
        }
    }

    /// Waits for the GPU until `is_ready`. The monitor ends the wait at the timeout.
    fn poll(&self, is_ready: impl Fn(&mut Calls) -> bool) -> Result<()> {
        let mut start = None;
        while !is_ready(&mut self.progress.calls()) {
            self.check()?;
            match start.get_or_insert_with(Instant::now).elapsed() < SPIN {
                true => std::hint::spin_loop(),
                false => std::thread::sleep(SPIN),
            }
            self.refresh().inspect_err(|why| self.fail(0, why))?;
        }
        self.check()
    }

    /// Waits for the other ranks until `awaited` describes nothing more to wait for.
    fn wait<'a>(
        &self,
        mut shared: MutexGuard<'a, Shared>,
        awaited: impl Fn(&Peers) -> Option<String>,
    ) -> Result<MutexGuard<'a, Shared>> {
        let start = Instant::now();
        loop {
            self.check()?;
            let Some(what) = awaited(&shared.peers) else { return Ok(shared) };
            let left = self
                .timeout()
                .checked_sub(start.elapsed())
                .ok_or_else(|| timed_out(self.rank, self.timeout(), what))?;
            shared =
                self.changed.wait_timeout(shared, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Confirms the calls up to `number`, as [`peers`] describes.
    fn confirm(&self, number: u64) -> Result<()> {
        self.poll(|calls| calls.finished >= number)?;
        let may_borrow = || !self.is_launching_graph.load(SeqCst);
        let poisoned = loop {
            match self.device.timeline().try_poisoned_input(self, self.loan, may_borrow) {
                Some(poisoned) => break poisoned,
                None => std::thread::yield_now(),
            }
        };
        poisoned.filter(|(first, _)| *first <= number).map_or(Ok(()), |(_, cause)| Err(cause))?;
        let mut shared = lock(&self.shared);
        self.check()?;
        self.tell(&mut shared.peers)?;
        let probe = shared.peers.probe(number);
        let _shared = self.wait(shared, |peers| match peers.silent(probe) {
            Some(peer) => Some(format!("rank {peer} to confirm call {number}")),
            None => unmatched(peers, number),
        })?;
        self.confirmed.fetch_max(number, Release);
        Ok(())
    }

    /// Leaves, unless the rank has failed, and waits for at most `patience` until NCCL's communicator has been freed.
    fn close(&self, patience: Duration) {
        let mut shared = lock(&self.shared);
        if shared.phase == Phase::Running {
            shared.phase = Phase::Ending;
            shared.peers.leave();
        }
        drop(
            self.changed
                .wait_timeout_while(shared, patience, |shared| shared.phase != Phase::Freed),
        );
    }
}

fn unmatched(peers: &Peers, number: u64) -> Option<String> {
    (!peers.ledger.is_matched(number)).then(|| peers.ledger.describe_wait(number))
}

fn nccl_error(why: nccl::Error) -> Error {
    let error = error!(System, "{why}");
    match why.to_string().contains("Duplicate GPU") {
        true => error.with_note(
            "each rank needs a GPU of its own; to share one in a test, give each process its own NCCL_HOSTID, and set \
             NCCL_SOCKET_IFNAME=lo and NCCL_IB_DISABLE=1",
        ),
        false => error,
    }
}

/// NCCL's form of a part. All but reductions move bytes.
fn transfer(part: &Part) -> Transfer {
    let op = |reduction| match reduction {
        Reduction::Sum => RedOp::Sum,
        Reduction::Product => RedOp::Prod,
        Reduction::Min => RedOp::Min,
        Reduction::Max => RedOp::Max,
    };
    let operation = match part.signature.operation {
        Operation::AllReduce(reduction) => nccl::Operation::AllReduce(op(reduction)),
        Operation::Barrier => nccl::Operation::AllReduce(RedOp::Sum),
        Operation::Reduce { reduction, root } => {
            nccl::Operation::Reduce { op: op(reduction), root }
        }
        Operation::ReduceScatter(reduction) => nccl::Operation::ReduceScatter(op(reduction)),
        Operation::Broadcast { root } => nccl::Operation::Broadcast { root },
        Operation::AllGather => nccl::Operation::AllGather,
        Operation::AllToAll => nccl::Operation::AllToAll,
        Operation::Send { to } => nccl::Operation::Send { peer: to },
        Operation::Receive { from } => nccl::Operation::Recv { peer: from },
    };
    let (data, size) = part.scalar.map_or((DataType::U8, 1), |scalar| (scalar.data, scalar.size));
    Transfer {
        operation,
        from: part.from.ptr(),
        to: part.to.ptr(),
        count: part.signature.bytes() / size,
        data,
    }
}

impl Remote for GpuRank {
    fn is_decided(&self, number: u64) -> bool {
        number <= self.confirmed.load(Acquire) || self.failure.get().is_some()
    }

    fn decide(&self, number: u64) {
        if !self.is_decided(number)
            && let Err(why) = self.confirm(number)
        {
            self.fail(0, &why);
        }
    }

    fn failure(&self, number: u64) -> Option<Error> {
        self.failure.get().filter(|_| number > self.confirmed.load(Acquire)).cloned()
    }
}

impl Engine for GpuRank {
    fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |failure| Err(failure.clone()))
    }

    fn set_timeout(&self, timeout: Duration) {
        self.timeout_nanos.store(timeout.as_nanos() as u64, Relaxed);
    }

    fn wait_for_room(&self, is_graph: bool, tick: u64) -> Result<()> {
        self.poll(|calls| calls.has_room(is_graph, tick))
    }

    fn announce(&self, _: u64, number: u64, parts: &[Part]) -> Result<()> {
        let mut calls = self.progress.calls();
        calls.announced = number;
        calls.untold.push((number, parts.iter().map(|part| part.signature.clone()).collect()));
        Ok(())
    }

    unsafe fn enqueue(
        self: Arc<Self>,
        queue: &dyn Queue,
        _: u64,
        number: Option<u64>,
        parts: &[Part],
    ) -> Result<()> {
        let (guard, stream) = (lock(&self.comm), downcast::<CudaQueue>(queue).as_raw());
        self.check()?;
        let comm = guard.ok_or_else(|| {
            error!(InvalidInput, "the communicator has closed, since the process is ending")
        })?;
        if number.is_none() {
            self.has_captured.store(true, Relaxed);
            self.progress.calls().capturing_since = Some(Instant::now());
        }
        // SAFETY: the caller's contract, and the module's comment says why other ranks' calls do not matter. The guard keeps
        // other threads out of NCCL, and the monitor from freeing the communicator.
        let queued =
            self.context.enter(|| unsafe { comm.enqueue(parts.iter().map(transfer), stream) });
        drop(guard);
        if let Err(why) = queued.lift()? {
            drop(self.changed.wait_timeout_while(lock(&self.shared), CAUSE_TIMEOUT, |shared| {
                shared.phase == Phase::Running
            }));
            return Err(nccl_error(why));
        }
        match number {
            Some(number) => self.progress.mark(queue, number),
            None => {
                self.progress.calls().capturing_since = None;
                Ok(())
            }
        }
    }

    fn launch_graph(
        &self,
        stream: &Stream,
        last: u64,
        launch: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let mut shared = lock(&self.shared);
        self.tell(&mut shared.peers)?;
        shared.peers.flush();
        drop(self.wait(shared, |peers| unmatched(peers, last))?);
        // NCCL does not free a communicator while a graph uses it, so the monitor need not be kept out.
        self.is_launching_graph.store(true, SeqCst);
        let launched = launch();
        self.is_launching_graph.store(false, SeqCst);
        launched?;
        self.progress.mark(&*self.device.timeline().queue(stream.id())?, last)
    }

    fn fail(&self, _: u64, error: &Error) {
        self.fail_locked(&mut lock(&self.shared), error);
    }

    fn leave(&self) {
        // NCCL may still be sending, so a rank that is well waits for as long as it would for a call.
        self.close(if self.check().is_ok() { self.timeout() } else { ABORT_TIMEOUT });
    }
}
