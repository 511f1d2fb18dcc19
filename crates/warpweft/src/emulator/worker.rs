//! A worker, which runs one block group after another on a set of fibres.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::current::{BlockGroup, Caller, Pause, Resume};
use super::locals::{Locals, Saved, sharing};
use super::panics::{self, Panic};
use super::schedule::Wait;
use super::spins::{SPIN_TIMEOUT, Spins};
use super::stacks::{self, Stack};
use super::{Run, Stop, aborts};
use crate::abi::volume;
use crate::error::ErrorKind;

/// A fibre runs threads until its group has none left to start, and is then reused for the next group.
/// It returns only when a thread has unwound. It is boxed because it moves at every wait.
type Fibre = Box<Coroutine<Resume, Pause, Panic, Stack>>;

/// How long the threads of a stopped launch may keep waiting for locks before they are discarded.
const LOCK_GRACE_PERIOD: Duration = Duration::from_secs(1);

const LOST_LOCK: &str = "it waits for a lock that a thread most likely held when it panicked";

/// A thread that waits.
struct Parked {
    fibre: Fibre,
    caller: Caller,
    locals: Option<Box<Saved>>,
}

/// Runs blocks until the launch has none left, or has stopped.
pub(super) fn work(run: &Run<'_>) {
    // A kernel that uses rayon can make its worker take up another launch in the middle of a thread.
    // SAFETY: such a thread cannot end before this returns.
    let interrupted = unsafe { BlockGroup::current() }.and_then(BlockGroup::locals);
    let saved = interrupted.and_then(Locals::take);
    run_blocks(run);
    if let Some(locals) = interrupted {
        locals.put_back(saved);
    }
}

fn run_blocks(run: &Run<'_>) {
    let group = BlockGroup::new(run);
    let parked = (0..volume(run.shape.block) * run.shape.group_size()).map(|_| None).collect();
    let mut worker = Worker {
        run,
        group: &group,
        idle: Vec::new(),
        parked,
        stacks: Vec::new(),
        has_fibres: false,
        saves: 0,
    };
    while let Some(rank) = run.take_block() {
        group.begin(rank);
        if let Err(stop) = worker.run_group() {
            run.stop(rank, stop);
        } else if run.settings.seed.is_none()
            && run.checks.iter().all(|checks| !checks.blocks_share_memory())
        {
            run.spare_workers.release();
        }
    }
    run.spare_workers.busy.fetch_sub(1, Relaxed);
    run.spare_workers.release();
}

struct Worker<'a> {
    run: &'a Run<'a>,
    group: &'a BlockGroup,
    idle: Vec<Fibre>,
    /// The waiting threads, indexed by rank.
    parked: Vec<Option<Parked>>,
    /// The stacks of fibres that have ended.
    stacks: Vec<Stack>,
    has_fibres: bool,
    /// How many times a thread has waited with thread-locals that it has changed.
    saves: u64,
}

impl Worker<'_> {
    /// Runs the group to its end, or until another stops the launch.
    fn run_group(&mut self) -> Result<(), Stop> {
        let group = self.group;
        let mut spins = Spins::new(self.parked.len(), &self.run.spare_workers);
        let mut woken = None;
        while let Some((mut fibre, value)) =
            woken.take().map_or_else(|| self.next_fibre(), |fibre| Ok(Some((fibre, 0))))?
        {
            let outcome = group.enter(|| fibre.resume(Resume::With(value)));
            let rank = group.rank.get();
            if group.has_overflowed.take() {
                self.discard(fibre);
                return Err(Stop::Overflowed {
                    block: group.index.get(),
                    thread: group.thread.get(),
                });
            }
            match outcome {
                CoroutineResult::Yield(Pause::Idle) => self.idle.push(fibre),
                CoroutineResult::Yield(Pause::Wait(caller, wait)) => {
                    let parked = self.parked[rank].insert(Worker::park(group, fibre, caller));
                    if parked.locals.is_some() {
                        self.check_sharing()?;
                    }
                    group.end_turn(Some(wait));
                    if self.run.is_stopped() {
                        break;
                    }
                    let is_lock = matches!(wait, Wait::Lock);
                    if !wait.is_spin() || group.was_unparked.take() {
                        group.stays_parked.set(false);
                        spins.reset();
                    } else if spins.spin() && (is_lock || group.is_checked()) {
                        self.check_deadlock(is_lock)?;
                    }
                }
                CoroutineResult::Yield(Pause::Sleep(sleep)) => match self.sleep(&sleep, &mut spins)
                {
                    Ok(true) => woken = Some(fibre),
                    outcome => {
                        // A queue points at the thread's variables, so their destructors must not run.
                        self.discard(fibre);
                        return outcome.map(drop);
                    }
                },
                CoroutineResult::Yield(Pause::Exit) => {
                    self.abandon(fibre);
                    group.end_turn(None);
                }
                CoroutineResult::Yield(Pause::Stop(caller, stop)) => {
                    self.parked[rank] = Some(Worker::park(group, fibre, caller));
                    return Err(*stop);
                }
                CoroutineResult::Return(Panic { message, source }) => {
                    self.abandon(fibre);
                    let (block, thread) = (group.index.get(), group.thread.get());
                    return Err(Stop::Panicked { message, source, block, thread });
                }
            }
        }
        Ok(())
    }

    /// Fails if a group that has only spun for a long time cannot be waiting for the host. `is_lock` says whether its
    /// last wait was for a lock.
    fn check_deadlock(&self, is_lock: bool) -> Result<(), Stop> {
        let schedule = self.group.schedule.borrow();
        if schedule.has_blocked() {
            let did = if is_lock { "waited for a lock" } else { "spun" };
            let how = format!("has only {did} for {SPIN_TIMEOUT:?}, and seems deadlocked");
            Err(self.diverged(&how, schedule.describe_deadlock()))
        } else if is_lock && self.group.stays_parked.get() {
            Err(sharing::never_unparked())
        } else if is_lock && aborts::may_have_lost_locks() {
            Err(Stop::Exhausted(LOST_LOCK.into()))
        } else {
            Ok(())
        }
    }

    /// Waits for another worker, or the host, to wake the running thread. Returns `false` if the launch has stopped and
    /// none has.
    fn sleep(&self, sleep: &dyn Fn() -> bool, spins: &mut Spins) -> Result<bool, Stop> {
        let start = Instant::now();
        while !sleep() {
            if self.run.is_stopped() && start.elapsed() > LOCK_GRACE_PERIOD {
                return Ok(false);
            }
            if spins.stall() && !self.group.schedule.borrow().is_alone() {
                return Err(sharing::never_woken());
            }
        }
        spins.reset();
        Ok(true)
    }

    /// Looks for a pointer to the thread-locals that have just been saved. Without checks, it looks ever more rarely.
    #[cold]
    fn check_sharing(&mut self) -> Result<(), Stop> {
        self.saves += 1;
        let is_due = match self.run.checks {
            Some(_) => self.group.is_checked(),
            None => self.saves.is_power_of_two(),
        };
        match self.group.locals().zip(self.run.entry) {
            Some((locals, entry)) if is_due && !self.group.schedule.borrow().is_alone() => {
                sharing::check_statics(locals, entry)
            }
            _ => Ok(()),
        }
    }

    /// The next fibre to run and the result of its wait, or `None` once the group has finished.
    fn next_fibre(&mut self) -> Result<Option<(Fibre, u32)>, Stop> {
        let mut schedule = self.group.schedule.borrow_mut();
        if let Some(divergence) = schedule.divergence.take() {
            Err(self.diverged("diverged", divergence))
        } else if schedule.run_queue.has_unstarted() {
            let fibre = self.idle.pop().map_or_else(|| self.new_fibre(), Ok)?;
            Ok(Some((fibre, 0)))
        } else if let Some((rank, value)) = schedule.next_ready() {
            let parked = self.parked[rank].take().expect("a ready thread has waited");
            Ok(Some((self.unpark(rank, parked), value)))
        } else if schedule.is_finished() {
            Ok(None)
        } else {
            Err(self.diverged("deadlocked", schedule.describe_deadlock()))
        }
    }

    /// Sets aside the thread that has just paused.
    #[inline]
    fn park(group: &BlockGroup, fibre: Fibre, caller: Caller) -> Parked {
        Parked { fibre, caller, locals: group.locals().and_then(Locals::take) }
    }

    /// Makes a parked thread the running one.
    #[inline]
    fn unpark(&self, rank: usize, parked: Parked) -> Fibre {
        self.group.select_thread(rank);
        if let Some(locals) = self.group.locals() {
            locals.put_back(parked.locals);
        }
        parked.fibre
    }

    fn diverged(&self, how: &str, (member, cause): (usize, String)) -> Stop {
        self.group.select_member(member);
        let [x, y, z] = self.group.index.get();
        let text = format!("{how}: in block ({x}, {y}, {z}), {cause}");
        Stop::Found { kind: ErrorKind::Divergence, text, accesses: Vec::new() }
    }

    fn new_fibre(&mut self) -> Result<Fibre, Stop> {
        // The first fibre runs every thread, unless one waits.
        let headroom = match std::mem::replace(&mut self.has_fibres, true) {
            false => stacks::MOST_HEADROOM,
            true => stacks::headroom(self.parked.len()),
        };
        let size = self.run.shape.stack_size + headroom;
        let stack = self.stacks.pop().map_or_else(|| stacks::take(size), Ok)?;
        let (group, thread, guard) = (self.group, self.run.thread, stack.start());
        let body = move |yielder: &Yielder<Resume, Pause>, _| {
            group.yielder.set(yielder);
            group.guard.set(guard);
            loop {
                let next = group.schedule.borrow_mut().run_queue.start();
                let Some(rank) = next else {
                    group.pause(Pause::Idle);
                    continue;
                };
                group.select_thread(rank);
                let outcome = panics::catch(thread);
                group.end_thread();
                if let Err(panic) = outcome {
                    return panic;
                }
                group.end_turn(None);
            }
        };
        // SAFETY: the worker ends every fibre before what they borrow goes away.
        Ok(Box::new(unsafe { Coroutine::with_stack_unchecked(stack, body) }))
    }

    /// Ends a fibre that has returned, is idle or runs replay code, and keeps its stack.
    #[expect(clippy::boxed_local, reason = "every fibre is boxed")]
    fn abandon(&mut self, mut fibre: Fibre) {
        // SAFETY: such a fibre has nothing on its stack that has to be dropped.
        unsafe { fibre.force_reset() };
        self.stacks.push(fibre.into_stack());
    }

    /// Ends the running thread where it is. What its frames and its thread-locals own is leaked, since
    /// they may be in the middle of a change.
    #[expect(clippy::boxed_local, reason = "every fibre is boxed")]
    fn discard(&mut self, mut fibre: Fibre) {
        aborts::note_lost_thread();
        self.group.locals().and_then(Locals::take);
        self.group.diverted.take();
        // SAFETY: no other use is made of the stack's addresses, so its frames are as if forgotten.
        unsafe { fibre.force_reset() };
        fibre.into_stack().retire();
    }

    /// Ends a thread that waits, running the destructors of host code. Returns the thread if it waits
    /// for a lock, where it cannot unwind.
    fn end(&mut self, rank: usize, parked: Parked) -> Option<Parked> {
        if parked.caller == Caller::Replay {
            self.abandon(parked.fibre);
            return None;
        }
        if cfg!(panic = "abort") {
            // Nothing can unwind, and others may still borrow from the stack: it has to stay.
            std::mem::forget(parked.fibre);
            return None;
        }
        let mut fibre = self.unpark(rank, parked);
        loop {
            match self.group.enter(|| fibre.resume(Resume::Unwind)) {
                _ if self.group.has_overflowed.take() => self.discard(fibre),
                CoroutineResult::Yield(Pause::Wait(caller, Wait::Lock)) => {
                    return Some(Worker::park(self.group, fibre, caller));
                }
                CoroutineResult::Yield(Pause::Sleep(sleep)) => {
                    let start = Instant::now();
                    let mut rounds = std::iter::repeat_with(sleep);
                    if rounds.find(|&is_over| is_over || start.elapsed() > LOCK_GRACE_PERIOD)
                        == Some(true)
                    {
                        continue;
                    }
                    self.discard(fibre);
                }
                // A thread that catches the unwinding goes on, to its next wait or to its end.
                CoroutineResult::Yield(Pause::Wait(..) | Pause::Stop(..)) => continue,
                _ => self.abandon(fibre),
            }
            return None;
        }
    }

    /// Ends the threads that a stopped launch has left waiting.
    fn end_parked(&mut self) {
        self.group.is_stopped.set(true);
        // A thread that has overflowed inside the runtime may have left the schedule borrowed.
        if let Ok(mut schedule) = self.group.schedule.try_borrow_mut() {
            schedule.run_queue.cancel();
        }
        let parked = std::mem::take(&mut self.parked).into_iter().enumerate();
        let mut left = Vec::from_iter(parked.filter_map(|(rank, parked)| Some((rank, parked?))));
        let mut progress = Instant::now();
        while !left.is_empty() && progress.elapsed() < LOCK_GRACE_PERIOD {
            let (count, threads) = (left.len(), left.into_iter());
            left = threads
                .filter_map(|(rank, parked)| Some((rank, self.end(rank, parked)?)))
                .collect();
            match left.len() < count {
                true => progress = Instant::now(),
                false => std::thread::yield_now(),
            }
        }
        left.into_iter().for_each(|(_, parked)| self.discard(parked.fibre));
    }
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        self.end_parked();
        while let Some(fibre) = self.idle.pop() {
            self.abandon(fibre);
        }
        // After an overflow, the other stacks may be full too, and are not worth their memory.
        if !self.run.has_overflowed() {
            stacks::give_back(self.stacks.drain(..));
        }
    }
}
