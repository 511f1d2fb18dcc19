//! Puts functions of ours in front of some of the C library's.
//!
//! The standard library offers no hook for a thread that blocks, registers a destructor or aborts, but it
//! calls the C library for each. A hidden symbol of the same name takes those calls from the executable
//! or shared library that Warpweft is linked into, and from no other. The symbol is weak, so a program
//! that defines it too still links.

use std::ffi::{CStr, c_int, c_long, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub(crate) use super::futex::Futex;
use super::futex::system_call;
use crate::sys::{Hooks, processor};

/// Whether the hooks for destructors and aborts are called. A static C library has no second definition to pass calls on to.
pub(crate) const ARE_COMPLETE: bool =
    cfg!(all(target_env = "gnu", not(target_feature = "crt-static")));

static HOOKS: OnceLock<Hooks> = OnceLock::new();

/// Only the first call has an effect.
pub(crate) fn install(hooks: Hooks) {
    _ = HOOKS.set(hooks);
}

/// Sends the program's calls of the C function `$name` to `$function`, which has the same signature.
macro_rules! interpose {
    ($name:literal, $function:path) => {
        #[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
        std::arch::global_asm!(
            concat!(".weak ", $name),
            concat!(".hidden ", $name),
            concat!(".type ", $name, ", @function"),
            ".p2align 2",
            concat!($name, ":"),
            processor::jump!(),
            sym $function,
        );
        const _: () = _ = $function;
    };
}

/// The address of the C library's own function, or null. Ours is hidden, so the loader does not find it.
fn original(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
}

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
    match Futex::awaited_by(number, arguments).zip(HOOKS.get()) {
        Some((futex, hooks)) if (hooks.wait)(futex) => 0,
        // SAFETY: the caller's contract.
        _ => unsafe { system_call(number, arguments) },
    }
}

interpose!("__cxa_thread_atexit_impl", register_destructor);

/// # Safety
///
/// `destructor` can be called with `value` when the thread ends.
unsafe extern "C" fn register_destructor(
    destructor: unsafe extern "C" fn(*mut c_void),
    value: *mut c_void,
    library: *mut c_void,
) -> c_int {
    type Register =
        unsafe extern "C" fn(unsafe extern "C" fn(*mut c_void), *mut c_void, *mut c_void) -> c_int;
    // A `OnceLock` could be inherited half done by a forked child.
    static ORIGINAL: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

    if HOOKS.get().is_some_and(|hooks| (hooks.keep_destructor)((destructor, value))) {
        return 0;
    }
    if ORIGINAL.load(Relaxed).is_null() {
        ORIGINAL.store(original(c"__cxa_thread_atexit_impl"), Relaxed);
    }
    // SAFETY: the C library's function has this type, and the caller's contract.
    unsafe {
        let original = std::mem::transmute::<*mut c_void, Option<Register>>(ORIGINAL.load(Relaxed));
        original.map_or(-1, |register| register(destructor, value, library))
    }
}

#[cfg(panic = "abort")]
interpose!("abort", abort);

#[cfg(panic = "abort")]
extern "C" fn abort() -> ! {
    HOOKS.get().inspect(|hooks| (hooks.abort)());
    // SAFETY: `abort` has this type, and `_exit` has no preconditions.
    unsafe {
        let abort = std::mem::transmute::<*mut c_void, Option<extern "C" fn()>>(original(c"abort"));
        abort.inspect(|abort| abort());
        libc::_exit(128 + libc::SIGABRT)
    }
}
