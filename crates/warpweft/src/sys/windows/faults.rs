//! Catches overflows of a stack. One that is not handled goes to the next handler, which is usually the one that reports
//! an overflow in Rust's own threads.

use std::ptr;
use std::sync::OnceLock;

use windows_sys::Win32::Foundation::EXCEPTION_STACK_OVERFLOW;
use windows_sys::Win32::System::Diagnostics::Debug::{
    AddVectoredExceptionHandler, CONTEXT, EXCEPTION_CONTINUE_EXECUTION, EXCEPTION_CONTINUE_SEARCH,
    EXCEPTION_POINTERS, RtlLookupFunctionEntry, RtlVirtualUnwind, UNW_FLAG_NHANDLER,
};

use crate::sys::fault::{Fault, FaultHandler};
use crate::sys::processor::pc_and_sp;

static HANDLER: OnceLock<FaultHandler> = OnceLock::new();

impl Fault {
    /// Stores, from the interrupted frame outwards, where each goes on and its stack pointer. Returns their number.
    pub fn trace(&self, frames: &mut [(usize, usize)]) -> usize {
        /// The unwinder needs more alignment than the declaration has.
        #[repr(align(16))]
        struct Aligned(CONTEXT);
        // SAFETY: the context is the system's, and the unwinder follows the tables of the functions on the stack.
        unsafe {
            let mut context = Aligned(self.context.cast::<CONTEXT>().read());
            let context = &raw mut context.0;
            let [pc, sp] = pc_and_sp(context.cast());
            for (index, frame) in frames.iter_mut().enumerate() {
                *frame = (pc.read(), sp.read());
                let (mut module, mut data, mut base) = (0, ptr::null_mut(), 0);
                let function = RtlLookupFunctionEntry(frame.0 as u64, &mut module, ptr::null_mut());
                if !function.is_null() {
                    RtlVirtualUnwind(
                        UNW_FLAG_NHANDLER,
                        module,
                        frame.0 as u64,
                        function,
                        context,
                        &mut data,
                        &mut base,
                        ptr::null_mut(),
                    );
                } else if index == 0 {
                    // A function that has no table has only its return address on the stack.
                    pc.write(ptr::with_exposed_provenance::<usize>(frame.1).read());
                    sp.write(frame.1 + size_of::<usize>());
                }
                if sp.read() <= frame.1 {
                    return index + 1;
                }
            }
        }
        frames.len()
    }
}

/// The first call installs `handler`, for all threads.
pub(crate) fn catch_faults(handler: FaultHandler) {
    HANDLER.get_or_init(|| {
        // SAFETY: the function has the type that the system expects, and is never unloaded while a kernel runs.
        unsafe { AddVectoredExceptionHandler(1, Some(on_exception)) };
        handler
    });
}

unsafe extern "system" fn on_exception(info: *mut EXCEPTION_POINTERS) -> i32 {
    // SAFETY: the system passes valid pointers.
    let (record, context) = unsafe { (&*(*info).ExceptionRecord, (*info).ContextRecord.cast()) };
    let mut fault = Fault { address: record.ExceptionInformation[1], context };
    match record.ExceptionCode == EXCEPTION_STACK_OVERFLOW
        && HANDLER.get().is_some_and(|handle| handle(&mut fault))
    {
        true => EXCEPTION_CONTINUE_EXECUTION,
        false => EXCEPTION_CONTINUE_SEARCH,
    }
}
