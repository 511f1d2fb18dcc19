//! Catches segmentation faults. One that is not handled goes to the previous signal handler, which is
//! usually the one that reports a stack overflow in Rust's own threads.

use std::ffi::{c_int, c_void};
use std::sync::{Once, OnceLock};
use std::{mem, ptr};

/// The size of the stack that the handler runs on.
const SIGNAL_STACK: usize = 256 << 10;

static HANDLERS: OnceLock<(FaultHandler, libc::sigaction)> = OnceLock::new();

/// Returns whether it has handled the fault.
type FaultHandler = fn(&mut Fault) -> bool;
type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// An invalid access, and the registers of the thread that made it.
pub(crate) struct Fault<'a> {
    pub address: usize,
    context: &'a mut libc::mcontext_t,
}

impl Fault<'_> {
    /// The address of the instruction that faulted.
    pub fn pc(&self) -> usize {
        self.context.gregs[libc::REG_RIP as usize] as usize
    }

    /// # Safety
    ///
    /// The thread can continue at `pc` with the stack pointer `sp`.
    pub unsafe fn resume_at(&mut self, pc: usize, sp: usize) {
        self.context.gregs[libc::REG_RSP as usize] = sp as i64;
        self.context.gregs[libc::REG_RIP as usize] = pc as i64;
    }
}

/// Gives the calling thread a signal stack that is never freed. The first call also installs `handler`.
pub(crate) fn catch_faults(handler: FaultHandler) {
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
        // The previous handler keeps its mask and its flags, which `on_signal` honours.
        HANDLERS.get_or_init(|| (handler, action));
        action.sa_sigaction = on_signal as Handler as usize;
        action.sa_flags =
            action.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGSEGV, &action, ptr::null_mut());
    });
}

unsafe extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(&(handle, libc::sigaction { sa_sigaction: previous, sa_flags: flags, .. })) =
        HANDLERS.get()
    else {
        return;
    };
    // SAFETY: the operating system passes valid arguments, and the flags say which type the previous
    // handler has.
    unsafe {
        let was_sent = (*info).si_code <= 0;
        let registers = &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext;
        let is_done = match was_sent {
            true => previous == libc::SIG_IGN,
            false => handle(&mut Fault { address: (*info).si_addr().addr(), context: registers }),
        };
        if is_done {
            return;
        }
        let has_none = matches!(previous, libc::SIG_DFL | libc::SIG_IGN);
        if has_none || flags & libc::SA_RESETHAND != 0 {
            libc::signal(signal, libc::SIG_DFL);
        }
        if has_none {
            // A fault comes again when its instruction is retried.
            if was_sent {
                libc::raise(signal);
            }
        } else if flags & libc::SA_SIGINFO != 0 {
            mem::transmute::<usize, Handler>(previous)(signal, info, context);
        } else {
            mem::transmute::<usize, unsafe extern "C" fn(c_int)>(previous)(signal);
        }
    }
}
