//! Lets a thread of host code give up its worker while it waits for a lock.
//!
//! The standard library's locks sleep on a futex, with a call that one of the system's hooks takes over.
//! That would put the whole worker to sleep, and with it the fibre that holds the lock. A futex wait may
//! always end early, so a kernel's thread yields to the other fibres instead, as device code does. The
//! exception is a futex in a thread-local, for which the worker itself waits. Every other call, and every
//! call from outside a kernel, goes to the operating system unchanged.

use std::time::Duration;

use super::current::{BlockGroup, Caller, Pause};
use super::schedule::Wait;
use super::spins::LONGEST_ROUND;
use crate::sys::hooks::Futex;

/// How long a worker sleeps for a lock before it suspects one of its own fibres. Another worker
/// releases a lock much sooner, so ordinary contention leaves the order of threads as it is.
const FIRST_WAIT: Duration = Duration::from_millis(2);

/// Waits for a futex, if the caller is a kernel's thread that can pause. Returns whether it is.
pub(super) fn wait(futex: Futex) -> bool {
    // SAFETY: the group is used only until the thread resumes.
    let Some(group) = unsafe { BlockGroup::current() }.filter(|group| group.can_pause()) else {
        return false;
    };
    // Another worker may write to a futex in a thread-local, which therefore has to stay in place.
    if group.locals().is_some_and(|locals| locals.contains(futex.address)) {
        group.pause(Pause::Sleep(Box::new(move || futex.wait_for(LONGEST_ROUND))));
        return true;
    }
    if !group.has_waited_for_lock.get() {
        if futex.wait_for(FIRST_WAIT) {
            return true;
        }
        group.has_waited_for_lock.set(true);
    }
    // A C function cannot unwind. If the launch has stopped, the thread does so at its next wait.
    group.pause(Pause::Wait(Caller::Host, Wait::Lock));
    if group.locals().is_some_and(|locals| locals.is_parker(futex.address)) {
        // SAFETY: the futex is in the thread's own handle, which is alive.
        match unsafe { futex.has_changed() } {
            false => group.stays_parked.set(true),
            true => group.was_unparked.set(true),
        }
    }
    true
}
