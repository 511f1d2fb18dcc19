//! Lets a thread of host code give up its worker while it waits for a lock.
//!
//! The standard library's locks sleep on a futex, which they reach through the C library's `syscall`.
//! That would put the whole worker to sleep, and with it the fibre that holds the lock. A futex wait may
//! always end early, so a kernel's thread yields to the other fibres instead, as device code does. The
//! exception is a futex in a thread-local, for which the worker itself waits. Every other call, and every
//! call from outside a kernel, goes to the operating system unchanged.

use std::ffi::c_long;
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use super::current::{BlockGroup, Caller, Pause};
use super::schedule::Wait;
use super::spins::LONGEST_ROUND;
use crate::sys::interpose::interpose;
use crate::sys::syscall::{futex_wait_for, is_endless_futex_wait, system_call};

/// How long a worker sleeps for a lock before it suspects one of its own fibres. Another worker
/// releases a lock much sooner, so ordinary contention leaves the order of threads as it is.
const FIRST_WAIT: Duration = Duration::from_millis(2);

interpose!("syscall", syscall);

/// # Safety
///
/// The system call's own contract applies. As in the C library, arguments that it does not take may hold
/// anything.
unsafe extern "C" fn syscall(
    number: c_long,
    first: usize,
    second: usize,
    third: usize,
    fourth: usize,
    fifth: usize,
    sixth: usize,
) -> c_long {
    let arguments = [first, second, third, fourth, fifth, sixth];
    // SAFETY: the caller's contract, and the group is used only until the thread resumes.
    unsafe {
        let group = is_endless_futex_wait(number, arguments).then(|| BlockGroup::current());
        let Some(group) = group.flatten().filter(|group| group.can_pause()) else {
            return system_call(number, arguments);
        };
        // Another worker may write to a futex in a thread-local, which therefore has to stay in place.
        if group.locals().is_some_and(|locals| locals.contains(first)) {
            let sleep = move || futex_wait_for(arguments, LONGEST_ROUND).is_some();
            group.pause(Pause::Sleep(Box::new(sleep)));
            return 0;
        }
        if !group.has_waited_for_lock.get() {
            if let Some(result) = futex_wait_for(arguments, FIRST_WAIT) {
                return result;
            }
            group.has_waited_for_lock.set(true);
        }
        // A C function cannot unwind. If the launch has stopped, the thread does so at its next wait.
        group.pause(Pause::Wait(Caller::Host, Wait::Lock));
        if group.locals().is_some_and(|locals| locals.is_parker(first)) {
            // SAFETY: the futex is in the thread's own handle, which is alive.
            let state = AtomicU32::from_ptr(ptr::with_exposed_provenance_mut(first)).load(Relaxed);
            match state == third as u32 {
                true => group.stays_parked.set(true),
                false => group.was_unparked.set(true),
            }
        }
    }
    0
}
