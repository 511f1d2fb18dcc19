//! Catches segmentation faults. One that is not handled goes to the previous signal handler, which is
//! usually the one that reports a stack overflow in Rust's own threads.

use std::ffi::{c_int, c_void};
use std::sync::{Once, OnceLock};
use std::{mem, ptr};

use crate::sys::fault::{Fault, FaultHandler};
use crate::sys::processor::pc_and_sp;

/// The signal for an access to a page that is mapped but forbidden.
const SIGNAL: c_int = if cfg!(target_os = "macos") { libc::SIGBUS } else { libc::SIGSEGV };

/// The size of the stack that the handler runs on.
const SIGNAL_STACK: usize = 256 << 10;

static HANDLERS: OnceLock<(FaultHandler, libc::sigaction)> = OnceLock::new();

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

impl Fault {
    /// Stores, from the interrupted frame outwards, where each goes on and its stack pointer. Returns their number.
    pub fn trace(&self, frames: &mut [(usize, usize)]) -> usize {
        unsafe extern "C" {
            fn _Unwind_Backtrace(visit: Visit, trace: *mut c_void) -> c_int;
            fn _Unwind_GetIP(frame: *mut c_void) -> usize;
            fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
        }
        type Visit = unsafe extern "C" fn(frame: *mut c_void, trace: *mut c_void) -> c_int;
        struct Trace<'a> {
            first: usize,
            frames: &'a mut [(usize, usize)],
            len: usize,
        }
        unsafe extern "C" fn visit(frame: *mut c_void, trace: *mut c_void) -> c_int {
            // SAFETY: the unwinder passes one of its frames, and the trace below.
            let (trace, pc, sp) = unsafe {
                (&mut *trace.cast::<Trace>(), _Unwind_GetIP(frame), _Unwind_GetCFA(frame))
            };
            // The handler's own frames come first.
            if trace.len > 0 || pc == trace.first {
                trace.frames[trace.len] = (pc, sp);
                trace.len += 1;
            }
            (trace.len == trace.frames.len()).into()
        }
        // SAFETY: the context is the system's, and `visit` takes a trace. The unwinder allocates nothing, so it can run in
        // a handler.
        unsafe {
            let mut trace = Trace { first: pc_and_sp(self.context)[0].read(), frames, len: 0 };
            _Unwind_Backtrace(visit, (&raw mut trace).cast());
            trace.len
        }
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
        libc::sigaction(SIGNAL, ptr::null(), &mut action);
        // The previous handler keeps its mask and its flags, which `on_signal` honours.
        HANDLERS.get_or_init(|| (handler, action));
        action.sa_sigaction = on_signal as Handler as usize;
        action.sa_flags =
            action.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(SIGNAL, &action, ptr::null_mut());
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
        let is_done = match was_sent {
            true => previous == libc::SIG_IGN,
            false => handle(&mut Fault { address: (*info).si_addr().addr(), context }),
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
