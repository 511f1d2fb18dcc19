//! The thread that speaks for a rank while its host threads are busy or blocked: it passes on calls, answers probes, notices
//! deaths and timeouts, and at the end frees NCCL's communicator.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, TryLockError, Weak};
use std::time::{Duration, Instant};

use warpweft_nvidia::nccl::Comm;

use super::peers::Peers;
use super::{CAUSE_TIMEOUT, GpuRank, Phase};
use crate::error::{Result, error};
use crate::log::log;
use crate::ranks::fault::timed_out;
use crate::ranks::rank::Engine;
use crate::runtime::order::Remote;
use crate::sys::{at_exit, lock, net};

/// The longest time between two looks at the rank's state.
const TICK: Duration = Duration::from_millis(20);
/// That time while a message is waiting to be sent or answered.
const SHORT_TICK: Duration = Duration::from_millis(1);
/// How long the others may take to acknowledge this rank's end.
const LINGER: Duration = Duration::from_secs(1);

/// How long a thread may stay in NCCL after a failure before it is interrupted.
const STUCK: Duration = Duration::from_millis(500);

/// The ranks to close when the process exits.
static OPEN: Mutex<Vec<Weak<GpuRank>>> = Mutex::new(Vec::new());

impl GpuRank {
    pub(super) fn start_monitor(self: &Arc<Self>, comm: Comm) -> Result<()> {
        let (poller, monitor) = (self.clone(), self.clone());
        let thread = || std::thread::Builder::new().name("warpweft-rank".into());
        let started = thread()
            .spawn(move || poller.follow_gpu())
            .and_then(|_| thread().spawn(move || monitor.monitor(comm)));
        started.map_err(|why| error!(System, "cannot start a thread: {why}"))?;
        let mut open = lock(&OPEN);
        open.retain(|rank| rank.strong_count() > 0);
        open.push(Arc::downgrade(self));
        // Handlers run in reverse order, so this one comes before those that NCCL has registered.
        at_exit(leave_all);
        Ok(())
    }

    /// Keeps the GPU's progress up to date. That is not the monitor's job, since the driver may hold up the caller.
    fn follow_gpu(&self) {
        while lock(&self.shared).phase == Phase::Running {
            if self.progress.calls().has_marks()
                && let Err(why) = self.device.backend().beside_captures(&mut || self.refresh())
            {
                self.fail(0, &why);
            }
            std::thread::sleep(TICK);
        }
    }

    fn monitor(&self, comm: Comm) {
        let mut broken_since = None;
        loop {
            let mut shared = lock(&self.shared);
            if shared.phase != Phase::Running {
                break;
            }
            let looked = self.look(&mut shared.peers, comm, &mut broken_since);
            if let Err(why) = looked {
                self.fail_locked(&mut shared, &why);
                break;
            }
            let is_idle = shared.peers.flush() && !shared.peers.has_questions();
            let sockets = shared.peers.sockets();
            drop(shared);
            self.changed.notify_all();
            net::wait_for_input(&sockets, if is_idle { TICK } else { SHORT_TICK });
        }
        let start = Instant::now();
        while !lock(&self.shared).peers.wind_down() && start.elapsed() < LINGER {
            std::thread::sleep(SHORT_TICK);
        }
        if let Err(why) = self.free(comm) {
            log!(DEBUG, "rank {} could not free NCCL's communicator: {why}", self.rank);
        }
        lock(&self.shared).phase = Phase::Freed;
        self.changed.notify_all();
    }

    /// Does all that is due. The error is the communicator's failure. `broken_since` keeps the time of NCCL's first error.
    fn look(
        &self,
        peers: &mut Peers,
        comm: Comm,
        broken_since: &mut Option<Instant>,
    ) -> Result<()> {
        peers.receive()?;
        // The calls are passed on after the probes have been read, so that they come before the answers.
        self.tell(peers)?;
        peers.exchange_pings();
        // The device's lock is only tried, since its holder may be waiting for this rank's.
        let may_borrow = || !self.is_launching_graph.load(SeqCst);
        if peers.has_questions()
            && let Some(poisoned) =
                self.device.timeline().try_poisoned_input(self, self.loan, may_borrow)
        {
            poisoned.map_or(Ok(()), |(_, cause)| Err(cause))?;
            peers.answer();
        }
        // SAFETY: only this thread frees the communicator.
        if let Err(why) = unsafe { comm.check() }
            && broken_since.get_or_insert_with(Instant::now).elapsed() > CAUSE_TIMEOUT
        {
            return Err(error!(RankFailed, "rank {} has lost another rank: {why}", self.rank));
        }
        let (mut calls, timeout) = (self.progress.calls(), self.timeout());
        let (stalled, number) = (calls.stalled_for(), calls.finished + 1);
        if stalled < timeout {
            if stalled > timeout / 2 {
                peers.call_roll();
            }
            return Ok(());
        }
        let what = match peers.unresponsive() {
            _ if number > calls.announced => "the other ranks to capture the same call".into(),
            Some(peer) if peers.ledger.is_matched(number) => {
                format!("its call {number} to finish, and rank {peer} does not respond")
            }
            _ => peers.ledger.describe_wait(number),
        };
        Err(timed_out(self.rank, timeout, what))
    }

    /// Frees the communicator. After a failure, that also ends its kernels, so that the streams behind them go on.
    fn free(&self, comm: Comm) -> Result<()> {
        let free = || {
            let start = Instant::now();
            let is_in_use = || matches!(self.comm.try_lock(), Err(TryLockError::WouldBlock));
            while is_in_use() && start.elapsed() < STUCK {
                std::thread::sleep(SHORT_TICK);
            }
            // A thread that stays in NCCL is waiting to connect to a rank that will never come.
            let is_stuck = is_in_use();
            // SAFETY: only this thread frees the communicator, and it first takes it from the threads that queue calls. Once
            // revoked, NCCL would not wait for the graphs that use it, so it is then kept if there may be any.
            unsafe {
                let revoked = if is_stuck { comm.revoke() } else { Ok(()) };
                lock(&self.comm).take();
                match is_stuck || self.check().is_err() {
                    true if is_stuck && self.has_captured.load(SeqCst) => revoked,
                    true => comm.abort(),
                    false => comm.destroy(),
                }
            }
        };
        let context = self.context;
        let freed = context
            .enter(|| context.beside_captures(free))
            .flatten()
            .map_err(|why| error!(System, "{why}"))?;
        freed.map_err(|why| error!(System, "{why}"))
    }
}

/// Lets the ranks that the program has not dropped leave, if their calls have run. Otherwise they would seem to have died,
/// and the others could not confirm their last calls.
extern "C" fn leave_all() {
    let Ok(open) = OPEN.try_lock().map(|mut open| std::mem::take(&mut *open)) else { return };
    for rank in open
        .iter()
        .filter_map(Weak::upgrade)
        .filter(|rank| rank.device.timeline().require_unforked().is_ok())
    {
        _ = rank.progress.refresh();
        let calls = rank.progress.calls();
        let (finished, announced) = (calls.finished, calls.announced);
        drop(calls);
        if finished < announced {
            rank.fail(
                0,
                &error!(
                    RankFailed,
                    "the process of rank {} ended before its call {} had run",
                    rank.rank,
                    finished + 1
                ),
            );
        }
        rank.decide(announced);
        rank.close(2 * LINGER);
    }
}
