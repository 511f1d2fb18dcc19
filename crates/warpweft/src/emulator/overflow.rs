//! Turns a fibre's stack overflow into the end of its thread.
//!
//! A fault handler recognises a fault in the running fibre's guard, and makes the thread return control
//! to its worker.
//!
//! The thread cannot unwind from an arbitrary instruction, so its frames are abandoned, as a GPU's are.
//! But the deepest frame of a recursion is often in `malloc` or `println!`, whose lock the process still
//! needs. So the handler opens part of the guard, lets the call that the recursive function has made
//! run to its end, and diverts its return.

use std::ptr;

use super::current::{BlockGroup, Pause};
use super::stacks::GUARD;
use crate::sys::fault::Fault;
use crate::sys::{faults, processor, stack};

/// The upper part of the guard, which the thread gets for finishing a call and for leaving.
const RESERVE: usize = GUARD - (64 << 10);

/// A return address that occurs [`REPEATS`] times among the innermost [`FRAMES`] is part of a recursion.
const REPEATS: usize = 8;
const FRAMES: usize = 512;

/// The most words that a function saves at the top of its frame.
const SAVED_REGISTERS: usize = 20;

/// Prepares a new worker, which lasts as long as the process, for the overflows of its fibres.
pub(super) fn prepare_worker() {
    faults::catch_faults(|fault| {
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
    if unsafe { stack::extend(ptr::with_exposed_provenance_mut(reserve), RESERVE) }.is_err() {
        std::process::abort();
    }
    group.has_overflowed.set(true);
    if fault.address >= reserve {
        // A thread that unwinds is on its way to the worker, and needs its return addresses for that.
        if group.is_stopped.get() || std::thread::panicking() {
            return;
        }
        if let Some(slot) = return_into_recursion(fault) {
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
    processor::call_without_caller!(pause)
}

/// If the fault is in a call that a recursion has made to other code, where that call's return address is stored.
fn return_into_recursion(fault: &Fault) -> Option<*mut usize> {
    let mut frames = [(0, 0); FRAMES];
    let len = fault.trace(&mut frames);
    let callers = frames[..len].get(1..)?;
    let recurs =
        |(pc, _): &(usize, usize)| callers.iter().filter(|other| other.0 == *pc).count() >= REPEATS;
    // The frame inside the innermost recursive call is the last of the recursion.
    let callee = callers.iter().position(recurs)?.checked_sub(1)?;
    let ((_, bottom), (pc, top)) = (frames[callee], callers[callee]);
    // On x86-64 it is the top word of the callee's frame. On Arm it is among the registers that are saved there.
    let slots = (bottom..top).step_by(size_of::<usize>()).rev().take(SAVED_REGISTERS);
    // SAFETY: the words are in the callee's frame.
    slots
        .map(ptr::with_exposed_provenance_mut::<usize>)
        .find(|slot| unsafe { slot.read_volatile() } == pc)
}
