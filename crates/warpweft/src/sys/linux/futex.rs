//! Waits on futexes, with system calls that bypass the C library's `syscall`, which we replace.

use std::ffi::{c_int, c_long};
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use crate::sys::processor;

/// A word on which a thread sleeps for as long as it has a certain value.
#[derive(Clone, Copy)]
pub(crate) struct Futex {
    pub address: usize,
    expected: u32,
    private_flag: c_int,
}

impl Futex {
    /// The futex on which a system call waits without a timeout, if it does.
    pub(super) fn awaited_by(number: c_long, arguments: [usize; 6]) -> Option<Futex> {
        let [address, operation, expected, timeout, ..] = arguments;
        let (operation, expected) = (operation as c_int, expected as u32);
        let is_wait =
            matches!(operation & libc::FUTEX_CMD_MASK, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET);
        let futex = Futex { address, expected, private_flag: operation & libc::FUTEX_PRIVATE_FLAG };
        (number == processor::FUTEX && is_wait && timeout == 0).then_some(futex)
    }

    /// Sleeps, and returns whether that ended before the timeout.
    pub fn wait_for(self, timeout: Duration) -> bool {
        let operation = (self.private_flag | libc::FUTEX_WAIT) as usize;
        let timeout = libc::timespec {
            tv_sec: timeout.as_secs() as _,
            tv_nsec: timeout.subsec_nanos().into(),
        };
        let arguments = [
            self.address,
            operation,
            self.expected as usize,
            (&raw const timeout).expose_provenance(),
            0,
            0,
        ];
        // SAFETY: a wait changes nothing, and fails if the address is not mapped.
        unsafe {
            processor::system_call(processor::FUTEX, arguments) != -c_long::from(libc::ETIMEDOUT)
        }
    }

    /// # Safety
    ///
    /// The futex is still alive.
    pub unsafe fn has_changed(self) -> bool {
        // SAFETY: the caller's contract.
        unsafe { AtomicU32::from_ptr(ptr::with_exposed_provenance_mut(self.address)) }.load(Relaxed)
            != self.expected
    }
}

/// Does what the C library's `syscall` does.
///
/// # Safety
///
/// The system call's own contract applies.
pub(super) unsafe fn system_call(number: c_long, arguments: [usize; 6]) -> c_long {
    // SAFETY: the caller's contract.
    let result = unsafe { processor::system_call(number, arguments) };
    if !(-4095..0).contains(&result) {
        return result;
    }
    // SAFETY: this is the calling thread's `errno`.
    unsafe { libc::__errno_location().write(-result as c_int) };
    -1
}
