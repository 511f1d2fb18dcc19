//! Helpers for the `cpu` bodies of this library's inline PTX.

use super::intrinsics;
use crate::abi::Request;

/// Sends a request to the emulator, and extracts the answer with a pattern.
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

/// Returns the lanes of `mask` that have not ended, and the `value` of each. The other lanes' values are
/// zero.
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

/// Yields to other threads on the CPU device. The compiler adds such yields to replay code itself.
#[inline]
pub(super) fn yield_on_cpu() {
    if intrinsics::target() == 0 {
        intrinsics::spin();
    }
}

/// The `cpu` body of an operation that only a GPU can perform.
macro_rules! needs_gpu {
    ($what:literal) => {
        panic!(concat!($what, " needs a GPU: the CPU and replay devices cannot run it"))
    };
}

pub(super) use needs_gpu;
