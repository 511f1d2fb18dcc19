//! The operations that a kernel asks the emulator to perform in place of a GPU instruction.

use std::panic::Location;

use super::Event;

/// What a thread asks of the CPU or replay device. The answer replaces the question.
#[repr(C, u32)]
pub enum Request {
    /// Waits for the lanes of `mask`, each of which brings `values[0]`. Gives those that came, and
    /// their values.
    Gather {
        mask: u32,
        values: [u32; 32],
    },
    /// The block's barrier. Gives how many threads brought something other than zero.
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
    /// Gives whether no thread of the cluster has ended.
    ClusterIsWhole(bool),
    /// Gives the same place in the shared memory of the cluster's block `rank`, or else null.
    Map {
        address: *mut u8,
        rank: u32,
    },
    IsCooperative(bool),
    GridSync,
    Nanoseconds(u64),
    /// Tells the checks what happens where. Only the host's code makes this request.
    Note(Event, &'static Location<'static>),
}
