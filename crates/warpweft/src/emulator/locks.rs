//! Lets a thread of host code give up its worker while it waits for a lock.
//!
//! The standard library's locks sleep on a futex, which they reach through the C library's `syscall`.
//! That would put the whole worker to sleep, and with it the fibre that holds the lock. A futex wait may
//! always end early, so a kernel's thread yields to the other fibres instead, as device code does. Every
//! other call, and every call from outside a kernel, goes to the operating system unchanged.

use std::arch::asm;
use std::ffi::{c_int, c_long};

use super::current::{BlockGroup, Caller, Pause};
use super::schedule::Wait;
use crate::sys::interpose::interpose;

/// How long a worker sleeps for a lock before it suspects one of its own fibres. Another worker
/// releases a lock much sooner, so ordinary contention leaves the order of threads as it is.
const FIRST_WAIT: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 2_000_000 };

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
    let is_endless_wait = number == libc::SYS_futex
        && matches!(
            second as c_int & libc::FUTEX_CMD_MASK,
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET
        )
        && fourth == 0;
    // SAFETY: the caller's contract.
    let result = unsafe {
        match is_endless_wait.then(|| BlockGroup::current()).flatten() {
            Some(group) if group.can_pause_for(first) => {
                yield_on_futex(group, first, second, third)
            }
            _ => raw(number, [first, second, third, fourth, fifth, sixth]),
        }
    };
    if !(-4095..0).contains(&result) {
        return result;
    }
    // SAFETY: this is the calling thread's `errno`.
    unsafe { libc::__errno_location().write(-result as c_int) };
    -1
}

/// Waits on a futex until it is woken, or until the group's other threads have had a turn.
///
/// # Safety
///
/// The arguments are the first three of a futex wait.
unsafe fn yield_on_futex(
    group: &BlockGroup,
    futex: usize,
    operation: usize,
    expected: usize,
) -> c_long {
    if !group.has_waited_for_lock.get() {
        let operation = (operation as c_int & libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_WAIT) as usize;
        let timeout = std::ptr::from_ref(&FIRST_WAIT).expose_provenance();
        // SAFETY: the caller's contract.
        let result = unsafe { raw(libc::SYS_futex, [futex, operation, expected, timeout, 0, 0]) };
        if result != -c_long::from(libc::ETIMEDOUT) {
            return result;
        }
        group.has_waited_for_lock.set(true);
    }
    // A C function cannot unwind. If the launch has stopped, the thread does so at its next wait.
    group.pause(Pause::Wait(Caller::Host, Wait::Lock));
    0
}

/// Makes a system call, and gives its result or the negated number of its error.
///
/// # Safety
///
/// That of the system call.
unsafe fn raw(number: c_long, arguments: [usize; 6]) -> c_long {
    let result;
    // SAFETY: the caller's contract, and Linux's calling convention.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") arguments[0],
            in("rsi") arguments[1],
            in("rdx") arguments[2],
            in("r10") arguments[3],
            in("r8") arguments[4],
            in("r9") arguments[5],
            lateout("rcx") _,
            lateout("r11") _,
            options(nostack),
        );
    }
    result
}
