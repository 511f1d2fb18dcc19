//! System calls that bypass the C library's `syscall`, for code that has replaced that function.

use std::arch::asm;
use std::ffi::{c_int, c_long};
use std::time::Duration;

/// Whether a system call waits on a futex without a timeout. The futex is its first argument.
pub(crate) fn is_endless_futex_wait(number: c_long, arguments: [usize; 6]) -> bool {
    let (command, timeout) = (arguments[1] as c_int & libc::FUTEX_CMD_MASK, arguments[3]);
    number == libc::SYS_futex
        && matches!(command, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET)
        && timeout == 0
}

/// Makes such a wait with a timeout, and returns `None` if that passes.
///
/// # Safety
///
/// The arguments are those of a futex wait.
pub(crate) unsafe fn futex_wait_for(arguments: [usize; 6], timeout: Duration) -> Option<c_long> {
    let [futex, operation, expected, ..] = arguments;
    let operation = (operation as c_int & libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_WAIT) as usize;
    let timeout =
        libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos().into() };
    let timeout = (&raw const timeout).expose_provenance();
    // SAFETY: the caller's contract.
    let result = unsafe { raw(libc::SYS_futex, [futex, operation, expected, timeout, 0, 0]) };
    (result != -c_long::from(libc::ETIMEDOUT)).then(|| with_errno(result))
}

/// Does what the C library's `syscall` does.
///
/// # Safety
///
/// The system call's own contract applies.
pub(crate) unsafe fn system_call(number: c_long, arguments: [usize; 6]) -> c_long {
    // SAFETY: the caller's contract.
    with_errno(unsafe { raw(number, arguments) })
}

/// Converts a negated error number to the C library's convention.
fn with_errno(result: c_long) -> c_long {
    if !(-4095..0).contains(&result) {
        return result;
    }
    // SAFETY: this is the calling thread's `errno`.
    unsafe { libc::__errno_location().write(-result as c_int) };
    -1
}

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
