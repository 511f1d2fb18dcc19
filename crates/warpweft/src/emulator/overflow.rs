//! Turns a fibre's stack overflow into the end of its thread.
//!
//! A handler of `SIGSEGV` recognises a fault in the running fibre's guard, and makes the thread leave
//! for its worker. It passes every other fault to the handler that was there before, which is usually
//! the one that reports an overflow of Rust's own threads.
//!
//! The thread cannot unwind from an arbitrary instruction, so its frames are abandoned, as a GPU's are.
//! But the deepest frame of a recursion is often in `malloc` or `println!`, whose lock the process still
//! needs. So the handler opens part of the guard, lets the call that the recursive function has made
//! run to its end, and diverts its return.

use std::ffi::{c_int, c_void};
use std::sync::{Once, OnceLock};
use std::{mem, ptr};

use super::current::{BlockGroup, Pause};
use super::stacks::GUARD;

/// The upper part of the guard, which the thread gets for finishing a call and for leaving.
const RESERVE: usize = GUARD - (64 << 10);

/// The size of the stack that the handler runs on.
const SIGNAL_STACK: usize = 256 << 10;

/// A return address that occurs [`REPEATS`] times among the innermost [`FRAMES`] is part of a recursion.
const REPEATS: usize = 8;
const FRAMES: usize = 512;

static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

/// Prepares a new worker, which lasts as long as the process, for the overflows of its fibres.
pub(super) fn prepare_worker() {
    static INSTALL: Once = Once::new();
    // The standard library gives a thread a small signal stack, and in a shared library none.
    let memory = vec![0u8; SIGNAL_STACK].leak();
    let stack =
        libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: memory.len() };
    // SAFETY: the memory is never freed, and has no other use.
    unsafe { libc::sigaltstack(&stack, ptr::null_mut()) };
    // SAFETY: zeros are a valid action, and the handler takes what `SA_SIGINFO` gives.
    INSTALL.call_once(|| unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(libc::SIGSEGV, ptr::null(), &mut action);
        // The earlier handler keeps its mask and its flags, which `pass_on` completes.
        PREVIOUS.get_or_init(|| action);
        action.sa_sigaction = on_fault as Handler as usize;
        action.sa_flags =
            action.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGSEGV, &action, ptr::null_mut());
    });
}

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the operating system passes valid arguments, and the group is not kept.
    unsafe {
        let is_in_guard = |group: &&BlockGroup| {
            (*info).si_code > 0 && (*info).si_addr().addr().wrapping_sub(group.guard.get()) < GUARD
        };
        match BlockGroup::current().filter(is_in_guard) {
            Some(group) => divert(
                group,
                (*info).si_addr().addr(),
                &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext,
            ),
            None => pass_on(signal, info, context),
        }
    }
}

/// Makes the thread that has overflowed call [`leave`], at once or when its current call returns.
///
/// # Safety
///
/// `context` is that of the group's running thread, which a fault at `address` has interrupted.
#[inline(never)] // Its frame is too large for the signal stacks of other threads.
unsafe fn divert(group: &BlockGroup, address: usize, context: &mut libc::mcontext_t) {
    let reserve = group.guard.get() + GUARD - RESERVE;
    let leave = leave as unsafe extern "C" fn() -> ! as usize;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the reserve is part of the thread's stack.
    if unsafe { libc::mprotect(ptr::with_exposed_provenance_mut(reserve), RESERVE, access) } != 0 {
        std::process::abort();
    }
    group.has_overflowed.set(true);
    if address >= reserve {
        // A thread that unwinds is on its way to the worker, and needs its return addresses for that.
        if group.is_stopped.get() || std::thread::panicking() {
            return;
        }
        if let Some(slot) = return_into_recursion(context.gregs[libc::REG_RIP as usize] as usize) {
            // SAFETY: the slot holds a return address of the interrupted thread.
            return group.diverted.set(Some((slot, unsafe { slot.replace(leave) })));
        }
    }
    context.gregs[libc::REG_RSP as usize] = (reserve + RESERVE / 2) as i64;
    context.gregs[libc::REG_RIP as usize] = leave as i64;
}

/// Hands control to the worker for good. It is jumped to, so it has no caller and aligns the stack.
#[unsafe(naked)]
unsafe extern "C" fn leave() -> ! {
    extern "C" fn pause() {
        // SAFETY: the group is not kept.
        unsafe { BlockGroup::current() }.inspect(|group| _ = group.pause(Pause::Exit));
    }
    std::arch::naked_asm!("and rsp, -16", "call {pause}@PLT", "ud2", pause = sym pause)
}

/// If the instruction at `pc` is in a call that a recursion has made to other code, where that call's
/// return address is stored.
fn return_into_recursion(pc: usize) -> Option<*mut usize> {
    unsafe extern "C" {
        fn _Unwind_Backtrace(visit: Visit, trace: *mut c_void) -> c_int;
        fn _Unwind_GetIP(frame: *mut c_void) -> usize;
        fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
    }
    type Visit = unsafe extern "C" fn(frame: *mut c_void, trace: *mut c_void) -> c_int;
    /// From the interrupted frame outwards, where each goes on, and its stack pointer.
    struct Trace {
        frames: [(usize, usize); FRAMES],
        len: usize,
    }
    unsafe extern "C" fn visit(frame: *mut c_void, trace: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes one of its frames, and the trace below.
        let (trace, pc, sp) =
            unsafe { (&mut *trace.cast::<Trace>(), _Unwind_GetIP(frame), _Unwind_GetCFA(frame)) };
        // The handler's own frames come first.
        if trace.len > 0 || pc == trace.frames[0].0 {
            trace.frames[trace.len] = (pc, sp);
            trace.len += 1;
        }
        (trace.len == FRAMES).into()
    }

    let mut trace = Trace { frames: [(pc, 0); FRAMES], len: 0 };
    // SAFETY: `visit` takes a trace. The unwinder allocates nothing, so it can run in a handler.
    unsafe { _Unwind_Backtrace(visit, (&raw mut trace).cast()) };
    let callers = trace.frames[..trace.len].get(1..)?;
    let recurs =
        |(pc, _): &(usize, usize)| callers.iter().filter(|other| other.0 == *pc).count() >= REPEATS;
    // The frame inside the innermost recursive call is the last of the recursion.
    let (pc, sp) = callers[callers.iter().position(recurs)?.checked_sub(1)?];
    let slot = ptr::with_exposed_provenance_mut::<usize>(sp - size_of::<usize>());
    // SAFETY: the word below a caller's stack pointer is in its callee's frame.
    (unsafe { slot.read() } == pc).then_some(slot)
}

/// Does what would have happened without our handler.
///
/// # Safety
///
/// The arguments are those of a handler.
unsafe fn pass_on(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(&libc::sigaction { sa_sigaction: handler, sa_flags: flags, .. }) = PREVIOUS.get()
    else {
        return;
    };
    // SAFETY: the caller's contract, and the flags say which type the handler has.
    unsafe {
        let was_sent = (*info).si_code <= 0;
        if handler == libc::SIG_IGN && was_sent {
            return;
        }
        let has_none = matches!(handler, libc::SIG_DFL | libc::SIG_IGN);
        if has_none || flags & libc::SA_RESETHAND != 0 {
            libc::signal(signal, libc::SIG_DFL);
        }
        if has_none {
            // A fault comes again when its instruction is retried.
            if was_sent {
                libc::raise(signal);
            }
        } else if flags & libc::SA_SIGINFO != 0 {
            mem::transmute::<usize, Handler>(handler)(signal, info, context);
        } else {
            mem::transmute::<usize, unsafe extern "C" fn(c_int)>(handler)(signal);
        }
    }
}
