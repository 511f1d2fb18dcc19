//! The x86-64 processor.

pub(crate) mod code;
#[cfg(test)]
mod tests;

use std::ffi::{c_long, c_void};

/// What C's `lround` and its like give for a value that does not fit, if they do not saturate.
pub(crate) const INVALID_LONG: Option<c_long> = Some(c_long::MIN);

/// The number of Linux's system call for futexes.
pub(crate) const FUTEX: c_long = 202;

/// The body of a naked function that has been jumped to, and that calls `$function` for good.
macro_rules! call_without_caller {
    ($function:path) => {
        // Windows lets a function use the 32 bytes above its return address.
        std::arch::naked_asm!("and rsp, -16", "sub rsp, 32", "call {}", "ud2", sym $function)
    };
}
pub(crate) use call_without_caller;

/// The instruction that jumps to the operand of a block of assembly.
#[cfg(target_os = "linux")]
macro_rules! jump {
    () => {
        "jmp {}@PLT"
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
        #[cfg(target_os = "linux")]
        let registers = [libc::REG_RIP, libc::REG_RSP].map(|at| {
            &raw mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs[at as usize]
        });
        #[cfg(target_os = "macos")]
        let registers = {
            let state = &raw mut (*(*context.cast::<libc::ucontext_t>()).uc_mcontext).__ss;
            [&raw mut (*state).__rip, &raw mut (*state).__rsp]
        };
        #[cfg(windows)]
        let registers = {
            let state = context.cast::<windows_sys::Win32::System::Diagnostics::Debug::CONTEXT>();
            [&raw mut (*state).Rip, &raw mut (*state).Rsp]
        };
        registers.map(<*mut _>::cast)
    }
}

/// The calling thread's environment block, in which Windows keeps the bounds of its stack and its thread-locals.
#[cfg(windows)]
pub(crate) fn thread_environment() -> *mut u8 {
    let block;
    // SAFETY: the block holds its own address there.
    unsafe {
        std::arch::asm!("mov {}, gs:[0x30]", out(reg) block, options(nostack, readonly, preserves_flags))
    };
    block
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
