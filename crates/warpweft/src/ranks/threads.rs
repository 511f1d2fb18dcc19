//! The engine of the CPU and replay devices, whose ranks are threads of one process.
//!
//! A call is a command on its stream's thread. Once the other ranks have matched it, it posts a copy of its input to each
//! rank that takes part, and builds its result from what they post. No rank touches another's buffers.

use std::collections::{BTreeMap, VecDeque};
use std::mem::MaybeUninit;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use super::call::{Operation, Part};
use super::cycles::Schedule;
use super::fault::{Fault, timed_out};
use super::id::Token;
use super::ledger::Ledger;
use super::rank::Engine;
use super::reduction::Reduction;
use crate::backend::cpu::CpuQueue;
use crate::backend::{Queue, downcast};
use crate::error::{Error, Result, ensure, error};
use crate::runtime::Device;
use crate::runtime::order::Remote;
use crate::sys::lock;

/// The bytes that one rank sends to another in one operation. Those of padding are not initialised.
type Parcel = Arc<[MaybeUninit<u8>]>;

/// The state that the ranks of one communicator share.
#[derive(Default)]
struct World {
    ranks: Mutex<Vec<RankState>>,
    changed: Condvar,
    /// Locked only under `ranks`.
    schedule: Mutex<Schedule>,
}

struct RankState {
    device: Option<Device>,
    ledger: Ledger,
    timeout: Duration,
    /// The key and the number of each call that has been announced, and has not started.
    announced: VecDeque<(u64, u64)>,
    /// The host thread that made the latest call.
    caller: Option<ThreadId>,
    /// The calls up to this number have run.
    succeeded: u64,
    /// The calls from this number on will not run.
    stops_at: u64,
    /// For each rank, what it has posted to this one.
    parcels: Vec<VecDeque<Parcel>>,
    failure: Option<Error>,
}

/// The worlds of the ids that this process has made, until all their ranks have joined.
static FORMING: Mutex<BTreeMap<Token, Option<Arc<World>>>> = Mutex::new(BTreeMap::new());

/// Lets threads join a communicator with this token.
pub(super) fn register(token: Token) {
    lock(&FORMING).insert(token, None);
}

/// Forgets a token with which no more threads will join.
pub(super) fn unregister(token: Token) {
    lock(&FORMING).remove(&token);
}

pub(super) struct ThreadRank {
    world: Arc<World>,
    rank: usize,
    device: Device,
}

impl ThreadRank {
    /// Joins the communicator with this token, and waits for the other ranks.
    pub fn join(
        device: &Device,
        token: Token,
        rank: usize,
        size: usize,
        timeout: Duration,
    ) -> Result<ThreadRank> {
        let world =
            lock(&FORMING).get_mut(&token).map(|world| world.get_or_insert_default().clone());
        let world = world.ok_or_else(|| {
            error!(
                InvalidInput,
                "this id has been used, or comes from another process; on {device}, ranks are threads of one process"
            )
        })?;
        let this = ThreadRank { world, rank, device: device.clone() };
        let mut ranks = lock(&this.world.ranks);
        if ranks.is_empty() {
            *lock(&this.world.schedule) = Schedule::new(size);
            ranks.extend((0..size).map(|rank| RankState {
                device: None,
                ledger: Ledger::new(rank, size),
                timeout,
                announced: VecDeque::new(),
                caller: None,
                succeeded: 0,
                stops_at: u64::MAX,
                parcels: vec![VecDeque::new(); size],
                failure: None,
            }));
        }
        if let Err(why) = this.take_place(&mut ranks, size) {
            this.spread(&mut ranks, &why);
            return Err(why);
        }
        this.world.changed.notify_all();
        let absent = |ranks: &[RankState]| ranks.iter().position(|rank| rank.device.is_none());
        let describe =
            |ranks: &[RankState]| format!("rank {} to join", absent(ranks).unwrap_or(rank));
        let joined = this
            .wait(ranks, Instant::now(), |ranks| absent(ranks).is_none(), |_| true, describe)
            .map(drop);
        // A world that has failed stays, so that a rank which comes late learns why.
        if joined.is_ok() {
            unregister(token);
        }
        joined.map(|()| this)
    }

    fn take_place(&self, ranks: &mut [RankState], size: usize) -> Result<()> {
        ranks[0].failure.clone().map_or(Ok(()), Err)?;
        let (rank, first) =
            (self.rank, ranks.iter().position(|rank| rank.device.is_some()).unwrap_or(0));
        ensure!(
            ranks.len() == size,
            Mismatch,
            "rank {first} expects {} ranks, and rank {rank} expects {size}",
            ranks.len()
        );
        ensure!(ranks[rank].device.is_none(), Mismatch, "two threads have joined as rank {rank}");
        if let Some(other) =
            ranks.iter().position(|other| other.device.as_ref() == Some(&self.device))
        {
            return Err(super::start::shared_device(&self.device, other, rank));
        }
        ranks[rank].device = Some(self.device.clone());
        Ok(())
    }

    /// Refuses a thread whose last call for another rank waits for this one. On a GPU, it might still be in that call.
    fn require_own_thread(&self, ranks: &mut [RankState]) -> Result<()> {
        let caller = Some(thread::current().id());
        ranks[self.rank].caller = caller;
        let is_held_up =
            |other: &RankState| other.caller == caller && other.ledger.awaits(self.rank);
        ranks.iter().position(is_held_up).map_or(Ok(()), |other| {
            Err(error!(
                Unsupported,
                "one thread makes the calls of rank {other} and of rank {}, and on a GPU the first could block until the \
                 second has been made; give each rank a thread of its own, as `Communicator::run` does",
                self.rank
            ))
        })
    }

    /// Gives every rank that has not failed yet this rank's `error`.
    fn spread(&self, ranks: &mut [RankState], error: &Error) {
        for (index, rank) in ranks.iter_mut().enumerate() {
            let own = || {
                if index == self.rank {
                    error.clone()
                } else {
                    Fault::of(self.rank, error).into_error()
                }
            };
            rank.failure.get_or_insert_with(own);
        }
        self.world.changed.notify_all();
    }

    /// Waits until `is_ready`. It gives up at the timeout, and once there is a failure and `is_hopeless` agrees.
    fn wait<'a>(
        &self,
        mut ranks: MutexGuard<'a, Vec<RankState>>,
        start: Instant,
        is_ready: impl Fn(&[RankState]) -> bool,
        is_hopeless: impl Fn(&[RankState]) -> bool,
        describe: impl Fn(&[RankState]) -> String,
    ) -> Result<MutexGuard<'a, Vec<RankState>>> {
        while !is_ready(&ranks) {
            let RankState { failure, timeout, .. } = &ranks[self.rank];
            let left = timeout.saturating_sub(start.elapsed());
            match failure {
                Some(failure) if left.is_zero() || is_hopeless(&ranks) => {
                    return Err(failure.clone());
                }
                None if left.is_zero() => {
                    let error = timed_out(self.rank, *timeout, describe(&ranks));
                    self.spread(&mut ranks, &error);
                }
                _ => {
                    ranks = self
                        .world
                        .changed
                        .wait_timeout(ranks, left)
                        .unwrap_or_else(PoisonError::into_inner)
                        .0
                }
            }
        }
        Ok(ranks)
    }

    /// Runs the call with this key, and records its outcome.
    ///
    /// # Safety
    ///
    /// The contract of [`Engine::enqueue`] applies.
    unsafe fn run(&self, key: u64, parts: &[Part]) {
        let mut ranks = lock(&self.world.ranks);
        let announced = &mut ranks[self.rank].announced;
        let index = announced.iter().position(|&(other, _)| other == key);
        let (_, number) = index
            .and_then(|index| announced.remove(index))
            .expect("a call is announced before it is queued");
        drop(ranks);
        // SAFETY: the caller's contract.
        match unsafe { self.exchange(number, parts) } {
            Ok(()) => lock(&self.world.ranks)[self.rank].succeeded = number,
            Err(why) => self.fail(number, &why),
        }
        self.world.changed.notify_all();
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run).
    unsafe fn exchange(&self, number: u64, parts: &[Part]) -> Result<()> {
        let (rank, start) = (self.rank, Instant::now());
        let describe = |ranks: &[RankState]| ranks[rank].ledger.describe_wait(number);
        let can_run = |ranks: &[RankState]| {
            ranks[rank].ledger.is_matched(number) && number < ranks[rank].stops_at
        };
        let is_due = |ranks: &[RankState]| can_run(ranks) && ranks[rank].succeeded + 1 == number;
        let size = self
            .wait(lock(&self.world.ranks), start, is_due, |ranks| !can_run(ranks), describe)?
            .len();
        if let Some((_, cause)) =
            self.device.timeline().poisoned_input(self).filter(|(first, _)| *first <= number)
        {
            return Err(cause);
        }

        for part in parts {
            // SAFETY: the caller's contract.
            let parcels = unsafe { pack(part, rank, size) };
            let mut ranks = lock(&self.world.ranks);
            parcels.into_iter().for_each(|(to, parcel)| ranks[to].parcels[rank].push_back(parcel));
        }
        self.world.changed.notify_all();

        for part in
            parts.iter().filter(|part| !matches!(part.signature.operation, Operation::Send { .. }))
        {
            for from in (0..size).filter(|&from| part.signature.involves(from)) {
                let has_come = |ranks: &[RankState]| !ranks[rank].parcels[from].is_empty();
                let has_stopped =
                    |ranks: &[RankState]| ranks[from].succeeded + 1 >= ranks[from].stops_at;
                let describe = |_: &[RankState]| {
                    format!(
                        "rank {from} to run its side of call {number}, which is {}",
                        part.signature
                    )
                };
                let parcel =
                    self.wait(lock(&self.world.ranks), start, has_come, has_stopped, describe)?
                        [rank]
                        .parcels[from]
                        .pop_front();
                // SAFETY: the caller's contract, and the ledger has shown that the sender has the same signature.
                unsafe { unpack(part, rank, from, &parcel.expect("it has come")) };
            }
        }
        Ok(())
    }
}

/// The parcels that `rank` posts for an operation, each with its destination. In a collective operation, every rank gets
/// one, though it may be empty.
///
/// # Safety
///
/// The part's input can be read.
unsafe fn pack(part: &Part, rank: usize, size: usize) -> Vec<(usize, Parcel)> {
    let bytes = part.signature.bytes();
    let piece = |index: usize| {
        // SAFETY: the caller's contract, and each operation below asks only for the pieces that its input has.
        Parcel::from(unsafe {
            std::slice::from_raw_parts(part.from.add(index * bytes).ptr().cast(), bytes)
        })
    };
    let to_all = |parcel: Parcel| (0..size).map(|to| (to, parcel.clone())).collect();
    match part.signature.operation {
        Operation::Send { to } => vec![(to, piece(0))],
        Operation::Receive { .. } => Vec::new(),
        Operation::Broadcast { root } if root != rank => to_all(Parcel::default()),
        Operation::ReduceScatter(_) | Operation::AllToAll => {
            (0..size).map(|to| (to, piece(to))).collect()
        }
        _ => to_all(piece(0)),
    }
}

/// Puts a parcel into the result of `rank`. Those of a collective operation come in the order of the ranks.
///
/// # Safety
///
/// The part's output can be written, and the parcel is from an operation with the same signature.
unsafe fn unpack(part: &Part, rank: usize, from: usize, parcel: &[MaybeUninit<u8>]) {
    let (index, reduction) = match part.signature.operation {
        Operation::Reduce { root, .. } if root != rank => return,
        Operation::Broadcast { root } if root == rank || root != from => return,
        Operation::AllReduce(reduction)
        | Operation::ReduceScatter(reduction)
        | Operation::Reduce { reduction, .. } => (0, Some(reduction)),
        Operation::Barrier => (0, Some(Reduction::Sum)),
        Operation::AllGather | Operation::AllToAll => (from, None),
        Operation::Broadcast { .. } | Operation::Send { .. } | Operation::Receive { .. } => {
            (0, None)
        }
    };
    let bytes = part.signature.bytes();
    assert_eq!(parcel.len(), bytes, "matched operations have one length");
    let to = part.to.add(index * bytes).ptr();
    // SAFETY: the caller's contract. Numbers have no padding, and the first rank's have been written already.
    unsafe {
        match reduction.zip(part.scalar).filter(|_| from > 0) {
            Some((reduction, scalar)) => (scalar.combine)(
                reduction,
                std::slice::from_raw_parts_mut(to, bytes),
                parcel.assume_init_ref(),
            ),
            None => to.copy_from_nonoverlapping(parcel.as_ptr().cast(), bytes),
        }
    }
}

/// A call's outcome is known as soon as it has run.
impl Remote for ThreadRank {
    fn is_decided(&self, _: u64) -> bool {
        true
    }

    fn decide(&self, _: u64) {}

    fn failure(&self, number: u64) -> Option<Error> {
        let rank = &lock(&self.world.ranks)[self.rank];
        rank.failure.clone().filter(|_| number > rank.succeeded)
    }
}

impl Engine for ThreadRank {
    fn check(&self) -> Result<()> {
        self.failure(u64::MAX).map_or(Ok(()), Err)
    }

    fn set_timeout(&self, timeout: Duration) {
        lock(&self.world.ranks)[self.rank].timeout = timeout;
        self.world.changed.notify_all();
    }

    fn announce(&self, key: u64, number: u64, parts: &[Part]) -> Result<()> {
        let signatures = Vec::from_iter(parts.iter().map(|part| part.signature.clone()));
        let mut ranks = lock(&self.world.ranks);
        self.require_own_thread(&mut ranks)?;
        ranks[self.rank].announced.push_back((key, number));
        let entered = ranks.iter_mut().map(|rank| rank.ledger.add(self.rank, number, &signatures));
        let result = entered
            .fold(Ok(()), Result::and)
            .and_then(|()| lock(&self.world.schedule).add(self.rank, number, &signatures));
        self.world.changed.notify_all();
        result.inspect_err(|why| self.spread(&mut ranks, why))
    }

    unsafe fn enqueue(
        self: Arc<Self>,
        queue: &dyn Queue,
        key: u64,
        _: Option<u64>,
        parts: &[Part],
    ) -> Result<()> {
        let parts = parts.to_vec();
        // SAFETY: the caller's contract.
        downcast::<CpuQueue>(queue).push(move || unsafe { self.run(key, &parts) })
    }

    fn fail(&self, number: u64, error: &Error) {
        let mut ranks = lock(&self.world.ranks);
        ranks[self.rank].stops_at = ranks[self.rank].stops_at.min(number);
        self.spread(&mut ranks, error);
    }

    fn leave(&self) {
        let mut ranks = lock(&self.world.ranks);
        let left =
            ranks.iter_mut().map(|rank| rank.ledger.leave(self.rank)).fold(Ok(()), Result::and);
        if let Err(why) = left {
            self.spread(&mut ranks, &why);
        }
    }
}
