//! Puts a function of ours in front of `WaitOnAddress`, on which the standard library's locks sleep.
//!
//! A module calls the system through a table that the loader fills. This changes the entry of the executable or library
//! that Warpweft is linked into, and of no other. Destructors and aborts make no call that could be taken over.

use std::ffi::c_void;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Release};
use std::time::Duration;

use windows_sys::Win32::System::Memory::{PAGE_READWRITE, VirtualProtect};
use windows_sys::Win32::System::Threading::INFINITE;

use crate::sys::Hooks;

/// Whether the hooks for destructors and aborts are called.
pub(crate) const ARE_COMPLETE: bool = false;

type Wait = unsafe extern "system" fn(*const c_void, *const c_void, usize, u32) -> i32;

/// The hooks, and the system's own function.
static HOOKS: OnceLock<(Hooks, Wait)> = OnceLock::new();

unsafe extern "C" {
    /// The entry in the table. The standard library brings the import.
    static mut __imp_WaitOnAddress: *mut c_void;
}

/// Only the first call has an effect.
pub(crate) fn install(hooks: Hooks) {
    let entry = &raw mut __imp_WaitOnAddress;
    // SAFETY: the entry holds such a function, and only the one thread that stores the hooks changes it. Other threads
    // call either the old or the new one.
    unsafe {
        let mut access = 0;
        if HOOKS.get().is_none()
            && HOOKS
                .set((hooks, std::mem::transmute::<*mut c_void, Wait>(entry.read_volatile())))
                .is_ok()
            && VirtualProtect(entry.cast(), size_of::<Wait>(), PAGE_READWRITE, &mut access) != 0
        {
            AtomicPtr::from_ptr(entry).store(wait as Wait as *mut c_void, Release);
            VirtualProtect(entry.cast(), size_of::<Wait>(), access, &mut access);
        }
    }
}

/// # Safety
///
/// Both addresses have `len` bytes, and that is at most eight.
unsafe extern "system" fn wait(
    address: *const c_void,
    value: *const c_void,
    len: usize,
    milliseconds: u32,
) -> i32 {
    let Some((hooks, original)) = HOOKS.get() else { return 1 };
    let mut futex =
        Futex { address: address.expose_provenance(), expected: [0; 8], len, original: *original };
    // SAFETY: the caller's contract.
    unsafe {
        futex.expected[..len].copy_from_slice(std::slice::from_raw_parts(value.cast(), len));
        match milliseconds == INFINITE && (hooks.wait)(futex) {
            true => 1,
            false => original(address, value, len, milliseconds),
        }
    }
}

/// Some bytes on which a thread sleeps for as long as they have a certain value.
#[derive(Clone, Copy)]
pub(crate) struct Futex {
    pub address: usize,
    expected: [u8; 8],
    len: usize,
    original: Wait,
}

impl Futex {
    /// Sleeps, and returns whether that ended before the timeout.
    pub fn wait_for(self, timeout: Duration) -> bool {
        let (address, milliseconds) =
            (ptr::with_exposed_provenance(self.address), timeout.as_millis() as u32);
        // SAFETY: the thread that has asked to wait has not gone on, so it keeps the bytes alive.
        unsafe {
            (self.original)(address, self.expected.as_ptr().cast(), self.len, milliseconds) != 0
        }
    }

    /// # Safety
    ///
    /// The futex is still alive.
    pub unsafe fn has_changed(self) -> bool {
        // SAFETY: the caller's contract. The C library does the reading, so that Rust sees no race.
        unsafe {
            libc::memcmp(
                ptr::with_exposed_provenance(self.address),
                self.expected.as_ptr().cast(),
                self.len,
            ) != 0
        }
    }
}
