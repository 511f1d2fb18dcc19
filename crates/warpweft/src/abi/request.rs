//! The operations that a kernel asks the emulator to perform in place of a GPU instruction.

use std::panic::Location;

use super::Event;

/// A request to the CPU or replay device, which writes its answer into the same fields.
#[repr(C, u32)]
pub enum Request {
    /// Waits for the lanes of `mask`, each of which contributes `values[0]`. Returns the lanes that took
    /// part, and their values.
    Gather {
        mask: u32,
        values: [u32; 32],
    },
    /// Waits at the block's barrier. Returns how many threads passed a value other than zero.
    Count(u32),
    /// A named barrier.
    Named {
        id: u32,
        threads: u32,
        waits: bool,
    },
    ClusterArrive,
    ClusterWait,
    ClusterSize([u32; 3]),
    /// Returns whether all the cluster's threads are still running.
    ClusterIsWhole(bool),
    /// Returns the corresponding address in the shared memory of the cluster's block `rank`, or null.
    Map {
        address: *mut u8,
        rank: u32,
    },
    IsCooperative(bool),
    GridSync,
    Nanoseconds(u64),
    /// Reports an event and its location to the race checker. Only host code makes this request.
    Note(Event, &'static Location<'static>),
}
