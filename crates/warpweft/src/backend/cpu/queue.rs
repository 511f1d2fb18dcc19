//! Runs each queue on a thread, so that the CPU's streams are as asynchronous as a GPU's.

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};

use super::Memory;
use super::code::{Call, CpuCode};
use crate::abi::{Shape, StaticCopies};
use crate::backend::{Address, Code, Fence, Owner, Queue, Slot, downcast};
use crate::error::{Result, error};
use crate::sys::lock;

type Command = Arc<dyn Fn() + Send + Sync>;

pub(crate) struct CpuQueue {
    statics: &'static StaticCopies,
    /// Dropping this sender ends the queue's thread.
    commands: mpsc::Sender<Command>,
    captured: Mutex<Option<Vec<Command>>>,
}

impl CpuQueue {
    pub fn start(statics: &'static StaticCopies) -> Result<CpuQueue> {
        let (commands, inbox) = mpsc::channel::<Command>();
        let thread = std::thread::Builder::new().name("warpweft-stream".into());
        thread
            .spawn(move || inbox.into_iter().for_each(|command| command()))
            .map_err(|why| error!(System, "cannot start a thread for a stream: {why}"))?;
        Ok(CpuQueue { statics, commands, captured: Mutex::new(None) })
    }

    pub fn push(&self, command: impl Fn() + Send + Sync + 'static) -> Result<()> {
        if let Some(captured) = &mut *lock(&self.captured) {
            captured.push(Arc::new(command));
            return Ok(());
        }
        self.commands
            .send(Arc::new(command))
            .map_err(|_| error!(System, "a stream's thread has died"))
    }
}

impl Queue for CpuQueue {
    unsafe fn launch(
        &self,
        code: &dyn Code,
        shape: &Shape,
        params: &[*const u8],
        slot: Option<&'static Slot>,
    ) -> Result<()> {
        let slot = slot.expect("every kernel on the CPU has a report");
        // SAFETY: the caller's contract.
        let call = unsafe { Call::new(downcast::<CpuCode>(code), shape, params) }?;
        let statics = self.statics;
        // SAFETY: the caller's contract.
        self.push(move || unsafe { call.run(statics) }.unwrap_or_else(|why| slot.stop(why)))
    }

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        self.push(move || unsafe { to.ptr().copy_from_nonoverlapping(from.ptr(), bytes) })
    }

    unsafe fn fill(&self, to: Address, pattern: &[u8], count: usize) -> Result<()> {
        let (pattern, bytes) = (pattern.to_vec(), pattern.len() * count);
        // SAFETY: the caller's contract. Each copy reads what has been written, and doubles it.
        self.push(move || unsafe {
            let (to, mut done) = (to.ptr(), pattern.len().min(bytes));
            to.copy_from_nonoverlapping(pattern.as_ptr(), done);
            while done < bytes {
                to.add(done).copy_from_nonoverlapping(to, done.min(bytes - done));
                done *= 2;
            }
        })
    }

    unsafe fn release(&self, owner: Owner) -> Option<Owner> {
        if !owner.is::<Memory>() {
            return Some(owner);
        }
        // The thread drops each command once it has run it. If it has died, nothing uses the memory.
        _ = self.push(move || _ = std::hint::black_box(&owner));
        None
    }

    fn record(&self, fence: &dyn Fence) -> Result<()> {
        let moment = Moment::default();
        *lock(&downcast::<CpuFence>(fence).0) = moment.clone();
        self.push(move || _ = moment.set(Instant::now()))
    }

    fn wait(&self, fence: &dyn Fence) -> Result<()> {
        let moment = downcast::<CpuFence>(fence).moment();
        self.push(move || _ = moment.wait())
    }

    fn begin_capture(&self) -> Result<()> {
        *lock(&self.captured) = Some(Vec::new());
        Ok(())
    }

    fn is_capturing(&self) -> Result<bool> {
        Ok(lock(&self.captured).is_some())
    }

    fn end_capture(&self) -> Result<Box<dyn Any + Send + Sync>> {
        let commands: Arc<[Command]> = lock(&self.captured).take().unwrap_or_default().into();
        Ok(Box::new(commands))
    }

    unsafe fn replay(&self, commands: &dyn Any) -> Result<()> {
        let commands = downcast::<Arc<[Command]>>(commands).clone();
        self.push(move || commands.iter().for_each(|command| command()))
    }
}

/// The time at which a queue reached a fence, once it has.
type Moment = Arc<OnceLock<Instant>>;

/// Holds the time of the fence's latest recording.
#[derive(Default)]
pub(super) struct CpuFence(Mutex<Moment>);

impl CpuFence {
    fn moment(&self) -> Moment {
        lock(&self.0).clone()
    }
}

impl Fence for CpuFence {
    fn is_done(&self) -> Result<bool> {
        Ok(self.moment().get().is_some())
    }

    fn wait(&self) -> Result<()> {
        self.moment().wait();
        Ok(())
    }

    fn since(&self, start: &dyn Fence) -> Result<Duration> {
        Ok(self.moment().wait().duration_since(*downcast::<CpuFence>(start).moment().wait()))
    }
}
