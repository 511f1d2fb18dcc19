//! What the `cpu` bodies of this library's PTX stand on.

use std::panic::Location;

use super::check::Event;
use super::intrinsics;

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

/// Makes a request, and takes the answer from the fields named.
macro_rules! ask {
    ($request:expr $(, $pattern:pat => $answer:expr)?) => {{
        let mut request = $request;
        $crate::kernel::intrinsics::emulate(&mut request);
        $(
            let $pattern = request else { unreachable!() };
            $answer
        )?
    }};
}

pub(super) use ask;

/// Which lanes of `mask` have not ended, and the `value` of each. The others' is zero.
pub(super) fn gather(mask: u32, value: u32) -> (u32, [u32; 32]) {
    ask!(Request::Gather { mask, values: [value; 32] }, Request::Gather { mask, values } => (mask, values))
}

/// The lanes of `mask` whose `value` passes a test.
pub(super) fn lanes_where(mask: u32, value: u32, test: impl Fn(u32) -> bool) -> u32 {
    let (present, values) = gather(mask, value);
    present & values.iter().rfold(0, |lanes, &value| lanes << 1 | u32::from(test(value)))
}

/// Each lane's `value`, for an instruction that takes a whole warp.
pub(super) fn gather_warp(what: &str, value: u32) -> [u32; 32] {
    let (present, values) = gather(u32::MAX, value);
    assert!(present == u32::MAX, "{what} needs all 32 lanes of a warp");
    values
}

/// Lets other threads run, where nothing else would. Replay code has its own such calls.
#[inline]
pub(super) fn give_way() {
    if intrinsics::target() == 0 {
        intrinsics::spin();
    }
}

/// The `cpu` body of what only a GPU can do.
macro_rules! needs_gpu {
    ($what:literal) => {
        panic!(concat!($what, " needs a GPU: the CPU and replay devices cannot run it"))
    };
}

pub(super) use needs_gpu;
