//! Detects the uses of thread-locals that swapping them cannot serve.
//!
//! The threads of a worker have their thread-locals at the same addresses. So a pointer that one thread gives to another
//! leads the other to its own variable, and a thread that sleeps on a futex in a thread-local cannot make room for the rest.

use std::ptr;

use super::Locals;
use crate::emulator::Stop;
use crate::emulator::check::{peek, statics_of};
use crate::emulator::spins::SPIN_TIMEOUT;

const LIMIT: &str = "the `cpu` device keeps the thread-locals of a block's threads at the same addresses, so run this kernel \
                     on the `replay` device or a GPU";

/// The most bytes of one static that are searched for an address.
const MOST_BYTES: usize = 4096;

/// Fails if a static of the kernel at `entry` points at a thread-local. The caller has seen a thread wait after changing some.
#[cold]
pub(in crate::emulator) fn check_statics(locals: &Locals, entry: usize) -> Result<(), Stop> {
    let mut copy = [0; MOST_BYTES];
    for range in statics_of(entry) {
        let start = range.start.next_multiple_of(size_of::<usize>());
        let copy = &mut copy[..range.end.saturating_sub(start).min(MOST_BYTES)];
        // SAFETY: the bytes are within a static.
        unsafe { peek(copy, ptr::with_exposed_provenance(start)) };
        if copy.as_chunks().0.iter().any(|&word| locals.contains(usize::from_ne_bytes(word))) {
            return Err(Stop::Exhausted(format!(
                "a thread waits while a static holds the address of its thread-local, and {LIMIT}"
            )));
        }
    }
    Ok(())
}

/// The error for a thread that has parked, and that no other wakes.
pub(in crate::emulator) fn never_unparked() -> Stop {
    Stop::Exhausted(format!(
        "a thread has been parked for {SPIN_TIMEOUT:?} while the others only waited, which is a deadlock unless it uses \
         `std::sync::mpsc`: that tells threads apart by the address of a thread-local, and {LIMIT}"
    ))
}

/// The error for a thread that sleeps on a futex in a thread-local, and that no other worker wakes.
pub(in crate::emulator) fn never_woken() -> Stop {
    Stop::Exhausted(format!(
        "a thread waits for a lock that queues it through a thread-local, as parking_lot's locks do, and the rest of \
         its block cannot run meanwhile: {LIMIT}"
    ))
}
