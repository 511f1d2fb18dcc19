//! Turns a fibre's stack overflow into the end of its thread.
//!
//! A fault handler recognises a fault in the running fibre's guard, and makes the thread return control
//! to its worker.
//!
//! The thread cannot unwind from an arbitrary instruction, so its frames are abandoned, as a GPU's are.
//! But the deepest frame of a recursion is often in `malloc` or `println!`, whose lock the process still
//! needs. So the handler opens part of the guard, lets the call that the recursive function has made
//! run to its end, and diverts its return.

use std::ffi::{c_int, c_void};
use std::ptr;

use super::current::{BlockGroup, Pause};
use super::stacks::GUARD;
use crate::sys::memory;
use crate::sys::signals::{self, Fault};

/// The upper part of the guard, which the thread gets for finishing a call and for leaving.
const RESERVE: usize = GUARD - (64 << 10);

/// A return address that occurs [`REPEATS`] times among the innermost [`FRAMES`] is part of a recursion.
const REPEATS: usize = 8;
const FRAMES: usize = 512;

/// Prepares a new worker, which lasts as long as the process, for the overflows of its fibres.
pub(super) fn prepare_worker() {
    signals::catch_faults(|fault| {
        // SAFETY: the group is not kept.
        let group = unsafe { BlockGroup::current() };
        let group = group.filter(|group| fault.address.wrapping_sub(group.guard.get()) < GUARD);
        // SAFETY: the fault has interrupted this worker, and so the group's running thread.
        group.inspect(|group| unsafe { divert(group, fault) }).is_some()
    });
}

/// Makes the thread that has overflowed call [`leave`], at once or when its current call returns.
///
/// # Safety
///
/// The fault has interrupted the group's running thread.
#[inline(never)] // Its frame is too large for the signal stacks of other threads.
unsafe fn divert(group: &BlockGroup, fault: &mut Fault) {
    let reserve = group.guard.get() + GUARD - RESERVE;
    let leave = leave as unsafe extern "C" fn() -> ! as usize;
    // SAFETY: the reserve is part of the thread's stack.
    if unsafe { memory::commit(ptr::with_exposed_provenance_mut(reserve), RESERVE) }.is_err() {
        std::process::abort();
    }
    group.has_overflowed.set(true);
    if fault.address >= reserve {
        // A thread that unwinds is on its way to the worker, and needs its return addresses for that.
        if group.is_stopped.get() || std::thread::panicking() {
            return;
        }
        if let Some(slot) = return_into_recursion(fault.pc()) {
            // SAFETY: the slot holds a return address of the interrupted thread.
            return group.diverted.set(Some((slot, unsafe { slot.replace(leave) })));
        }
    }
    // SAFETY: `leave` needs only a stack, and the reserve is now one.
    unsafe { fault.resume_at(leave, reserve + RESERVE / 2) };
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
