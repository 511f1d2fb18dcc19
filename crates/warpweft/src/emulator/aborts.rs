//! Ends only the kernel's thread when it panics in a program that has `panic = "abort"`.
//!
//! The panic hook cannot leave the thread, since the standard library holds a lock around it. So the hook
//! only notes the panic, and the thread leaves from the C library's `abort`, which is called next. It is
//! never resumed, and its stack is never freed: to the rest of the program it has blocked for good. As on a
//! GPU, it drops nothing, and the locks that it holds stay locked.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Stop;
use super::current::{BlockGroup, Caller, Pause};
use super::panics::Panic;
use crate::sys::hooks;

/// Whether panics abort, and this module can intercept the call of `abort`.
pub(super) const ARE_CAUGHT: bool = cfg!(panic = "abort") && hooks::ARE_COMPLETE;

thread_local! {
    static PENDING: Cell<Option<Panic>> = const { Cell::new(None) };
}

static HAS_LEFT_A_THREAD: AtomicBool = AtomicBool::new(false);

/// Notes the panic for which the running thread of a kernel is about to abort.
pub(super) fn expect(panic: Panic) {
    PENDING.set(Some(panic));
}

/// Notes that a thread has ended without unwinding.
pub(super) fn note_lost_thread() {
    HAS_LEFT_A_THREAD.store(true, Relaxed);
}

/// Whether a lock may be held by a thread that will never run again.
pub(super) fn may_have_lost_locks() -> bool {
    HAS_LEFT_A_THREAD.load(Relaxed)
}

/// Ends the calling thread, if it is a kernel's and aborts for a panic.
pub(super) fn leave() {
    // SAFETY: the group is used only until the thread pauses.
    if let Some(group) = unsafe { BlockGroup::current() }
        && let Ok(Some(Panic { message, source })) = PENDING.try_with(Cell::take)
    {
        note_lost_thread();
        let (block, thread) = (group.index.get(), group.thread.get());
        let stop = Stop::Panicked { message, source, block, thread };
        group.pause(Pause::Stop(Caller::Host, Box::new(stop)));
    }
}
