//! The 64-bit Arm processor.

pub(crate) mod code;

use std::ffi::{c_long, c_void};

/// What C's `lround` and its like give for a value that does not fit, if they do not saturate.
pub(crate) const INVALID_LONG: Option<c_long> = None;

/// The number of Linux's system call for futexes.
pub(crate) const FUTEX: c_long = 98;

/// The body of a naked function that has been jumped to, and that calls `$function` for good.
macro_rules! call_without_caller {
    ($function:path) => {
        // The stack pointer is always aligned. The frame pointer ends a backtrace here.
        std::arch::naked_asm!("mov x29, xzr", "bl {}", "brk #1", sym $function)
    };
}
pub(crate) use call_without_caller;

/// The instruction that jumps to the operand of a block of assembly.
#[cfg(target_os = "linux")]
macro_rules! jump {
    () => {
        "b {}"
    };
}
#[cfg(target_os = "linux")]
pub(crate) use jump;

/// The places of the program counter and the stack pointer of an interrupted thread.
///
/// # Safety
///
/// `context` is what the system has passed to a handler of faults.
pub(crate) unsafe fn pc_and_sp(context: *mut c_void) -> [*mut usize; 2] {
    // SAFETY: the caller's contract.
    unsafe {
        let state = &raw mut (*context.cast::<libc::ucontext_t>()).uc_mcontext;
        #[cfg(target_os = "linux")]
        let registers = [&raw mut (*state).pc, &raw mut (*state).sp];
        #[cfg(target_os = "macos")]
        let registers = [&raw mut (**state).__ss.__pc, &raw mut (**state).__ss.__sp];
        registers.map(<*mut _>::cast)
    }
}

/// Makes a system call, and returns its result or a negated error number.
///
/// # Safety
///
/// The system call's own contract applies.
#[cfg(target_os = "linux")]
pub(crate) unsafe fn system_call(number: c_long, arguments: [usize; 6]) -> c_long {
    let result;
    // SAFETY: the caller's contract, and Linux's calling convention.
    unsafe {
        std::arch::asm!(
            "svc #0",
            in("x8") number,
            inlateout("x0") arguments[0] => result,
            in("x1") arguments[1],
            in("x2") arguments[2],
            in("x3") arguments[3],
            in("x4") arguments[4],
            in("x5") arguments[5],
            options(nostack),
        );
    }
    result
}
