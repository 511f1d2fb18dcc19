//! What a handler of faults is given. Each system's `faults` installs the handler, and traces the stack.

use std::ffi::c_void;

use super::processor::pc_and_sp;

/// Returns whether it has handled the fault.
pub(crate) type FaultHandler = fn(&mut Fault) -> bool;

/// An invalid access, and the registers of the thread that made it.
pub(crate) struct Fault {
    pub address: usize,
    pub(super) context: *mut c_void,
}

impl Fault {
    /// # Safety
    ///
    /// The thread can continue at `pc` with the stack pointer `sp`.
    pub unsafe fn resume_at(&mut self, pc: usize, sp: usize) {
        // SAFETY: the context is the system's.
        unsafe {
            pc_and_sp(self.context)
                .into_iter()
                .zip([pc, sp])
                .for_each(|(place, value)| place.write(value))
        }
    }
}
