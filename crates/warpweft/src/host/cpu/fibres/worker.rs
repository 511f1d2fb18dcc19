//! One worker's part of a launch: gang after gang, each on a set of fibres.

use std::sync::atomic::Ordering::Relaxed;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::current::{Caller, Gang, Pause, Resume};
use super::panics::{self, Panic};
use super::schedule::Wait;
use super::spins::{PATIENCE, Spins};
use super::{Run, Stop, stacks, volume};
use crate::host::ErrorKind;

/// Runs threads until its gang has none left to start, and again for the next gang. It returns only
/// when a thread has unwound.
type Fibre = Coroutine<Resume, Pause, Panic>;

/// Runs blocks until the launch has none left, or has stopped.
pub(super) fn work(run: &Run<'_>) {
    let gang = Gang::new(run);
    let parked = (0..volume(run.shape.block) * run.shape.gang()).map(|_| None).collect();
    let mut worker = Worker { run, gang: &gang, idle: Vec::new(), parked, stacks: Vec::new() };
    while let Some(rank) = run.take_block() {
        gang.begin(rank);
        if let Err(stop) = worker.run_gang() {
            run.stop(rank, stop);
        } else if run.settings.seed.is_none() && run.checks.iter().all(|it| !it.is_linked()) {
            run.crew.call();
        }
    }
    run.crew.busy.fetch_sub(1, Relaxed);
    run.crew.call();
}

struct Worker<'a> {
    run: &'a Run<'a>,
    gang: &'a Gang,
    idle: Vec<Fibre>,
    /// By rank, the fibre of each thread that waits.
    parked: Vec<Option<(Fibre, Caller)>>,
    /// Those of fibres that have ended.
    stacks: Vec<DefaultStack>,
}

impl Worker<'_> {
    /// Runs the gang to its end, or until another stops the launch.
    fn run_gang(&mut self) -> Result<(), Stop> {
        let gang = self.gang;
        let mut spins = Spins::new(self.parked.len(), &self.run.crew);
        while let Some((mut fibre, value)) = self.next_fibre()? {
            let outcome = gang.enter(|| fibre.resume(Resume::With(value)));
            let rank = gang.rank.get();
            match outcome {
                CoroutineResult::Yield(Pause::Idle) => self.idle.push(fibre),
                CoroutineResult::Yield(Pause::Wait(caller, wait)) => {
                    self.parked[rank] = Some((fibre, caller));
                    gang.end_turn(Some(wait));
                    if self.run.is_stopped() {
                        break;
                    }
                    if !matches!(wait, Wait::Spin) {
                        spins.reset();
                    } else if spins.spin()
                        && gang.is_checked()
                        && gang.schedule.borrow().has_blocked()
                    {
                        let how = format!("has only spun for {PATIENCE:?}, and seems deadlocked");
                        return Err(self.diverged(&how, gang.schedule.borrow().describe_deadlock()));
                    }
                }
                CoroutineResult::Yield(Pause::Exit) => {
                    self.abandon(fibre);
                    gang.end_turn(None);
                }
                CoroutineResult::Yield(Pause::Stop(caller, stop)) => {
                    self.parked[rank] = Some((fibre, caller));
                    return Err(stop);
                }
                CoroutineResult::Return(Panic { message, source }) => {
                    self.abandon(fibre);
                    let (block, thread) = (gang.index.get(), gang.thread.get());
                    return Err(Stop::Panicked { message, source, block, thread });
                }
            }
        }
        Ok(())
    }

    /// The fibre whose turn it is, with the result of its wait; none once the gang has finished.
    fn next_fibre(&mut self) -> Result<Option<(Fibre, u32)>, Stop> {
        let mut schedule = self.gang.schedule.borrow_mut();
        if let Some(missed) = schedule.missed.take() {
            Err(self.diverged("diverged", missed))
        } else if schedule.turns.has_unstarted() {
            let fibre = self.idle.pop().map_or_else(|| self.new_fibre(), Ok)?;
            Ok(Some((fibre, 0)))
        } else if let Some((rank, value)) = schedule.next_ready() {
            self.gang.select_thread(rank);
            let (fibre, _) = self.parked[rank].take().expect("a ready thread has waited");
            Ok(Some((fibre, value)))
        } else if schedule.is_finished() {
            Ok(None)
        } else {
            Err(self.diverged("deadlocked", schedule.describe_deadlock()))
        }
    }

    fn diverged(&self, how: &str, (member, cause): (usize, String)) -> Stop {
        self.gang.select_member(member);
        let [x, y, z] = self.gang.index.get();
        let text = format!("{how}: in block ({x}, {y}, {z}), {cause}");
        Stop::Found { kind: ErrorKind::Divergence, text, accesses: Vec::new() }
    }

    fn new_fibre(&mut self) -> Result<Fibre, Stop> {
        let stack =
            self.stacks.pop().map_or_else(|| stacks::take(self.run.shape.stack_size), Ok)?;
        let (gang, thread) = (self.gang, self.run.thread);
        let body = move |yielder: &Yielder<Resume, Pause>, _| {
            gang.yielder.set(yielder);
            loop {
                let next = gang.schedule.borrow_mut().turns.start();
                let Some(rank) = next else {
                    gang.pause(Pause::Idle);
                    continue;
                };
                gang.select_thread(rank);
                if let Err(panic) = panics::catch(thread) {
                    return panic;
                }
                gang.end_turn(None);
            }
        };
        // SAFETY: the worker ends every fibre before what they borrow goes away.
        Ok(unsafe { Fibre::with_stack_unchecked(stack, body) })
    }

    /// Ends a fibre that has returned, is idle or runs replay code, and keeps its stack.
    fn abandon(&mut self, mut fibre: Fibre) {
        // SAFETY: such a fibre has nothing on its stack that has to be dropped.
        unsafe { fibre.force_reset() };
        self.stacks.push(fibre.into_stack());
    }

    /// Ends a thread that waits in host code, running its destructors.
    fn unwind(&mut self, rank: usize, mut fibre: Fibre) {
        if cfg!(panic = "abort") {
            // Nothing can unwind, and others may still borrow from the stack: it has to stay.
            return std::mem::forget(fibre);
        }
        self.gang.select_thread(rank);
        // A thread that catches the unwinding goes on, to its next wait or to its end.
        while let CoroutineResult::Yield(Pause::Wait(..) | Pause::Stop(..)) =
            self.gang.enter(|| fibre.resume(Resume::Unwind))
        {}
        self.abandon(fibre);
    }
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        for (rank, parked) in std::mem::take(&mut self.parked).into_iter().enumerate() {
            match parked {
                Some((fibre, Caller::Host)) => self.unwind(rank, fibre),
                Some((fibre, Caller::Replay)) => self.abandon(fibre),
                None => {}
            }
        }
        while let Some(fibre) = self.idle.pop() {
            self.abandon(fibre);
        }
        stacks::give_back(self.run.shape.stack_size, self.stacks.drain(..));
    }
}
