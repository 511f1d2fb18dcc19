//! Puts a function of ours in front of one of the C library's.
//!
//! The standard library offers no hook for a thread that blocks or that registers a destructor, but it
//! calls the C library for both. A hidden symbol of the same name takes those calls from the executable
//! or shared library that Warpweft is linked into, and from no other. The symbol is weak, so a program
//! that defines it too still links.

use std::ffi::{CStr, c_void};

/// The address of the C library's own function, or null. Ours is hidden, so the loader does not find it.
pub(crate) fn original(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
}

/// Calls the C library's own `abort`.
pub(crate) fn original_abort() -> ! {
    // SAFETY: `abort` has this type, and `_exit` has no preconditions.
    unsafe {
        let abort = std::mem::transmute::<*mut c_void, Option<extern "C" fn()>>(original(c"abort"));
        abort.inspect(|abort| abort());
        libc::_exit(128 + libc::SIGABRT)
    }
}

/// Sends the program's calls of the C function `$name` to `$function`, which has the same signature.
macro_rules! interpose {
    ($name:literal, $function:path) => {
        // A static C library has no second definition to pass calls on to.
        #[cfg(all(target_arch = "x86_64", target_env = "gnu", not(target_feature = "crt-static")))]
        std::arch::global_asm!(
            concat!(".weak ", $name),
            concat!(".hidden ", $name),
            concat!(".type ", $name, ", @function"),
            concat!($name, ":"),
            "jmp {function}@PLT",
            function = sym $function,
        );
        const _: () = _ = $function;
    };
}

pub(crate) use interpose;
