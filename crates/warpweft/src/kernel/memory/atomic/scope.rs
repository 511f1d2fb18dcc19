//! Scopes, and their fences.

use std::sync::atomic::Ordering::{self, AcqRel, Relaxed, SeqCst};

use crate::abi::Span;
use crate::kernel::check::note;
use crate::ptx;

/// The threads among which an operation is atomic, and orders memory. A narrower scope can be faster.
/// Threads outside it race as on a plain cell.
pub trait Scope: Copy + Named {}

/// Seals [`Scope`]: this trait is not exported, so no other crate can implement it.
#[doc(hidden)]
pub trait Named {
    const NAME: &str;
    const ARCH: &str;
    const SPAN: Span;
}

macro_rules! scopes {
    ($($(#[$doc:meta])* $scope:ident: $name:literal, $arch:literal, $span:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $scope;

        impl Scope for $scope {}

        impl Named for $scope {
            const NAME: &str = $name;
            const ARCH: &str = $arch;
            const SPAN: Span = Span::$span;
        }
    )*};
}

scopes! {
    /// The threads of one block.
    BlockScope: "cta", "", Block;
    /// The threads of one cluster. It needs `sm_90`.
    ClusterScope: "cluster", "sm_90", Cluster;
    /// The threads of one device.
    DeviceScope: "gpu", "", Device;
    /// The threads of every device, and of the host, where they share the memory.
    SystemScope: "sys", "", Device;
}

/// Like [`std::sync::atomic::fence`], among the threads of a scope.
///
/// # Panics
///
/// If the ordering is `Relaxed`.
#[inline(always)]
#[track_caller]
pub fn fence<S: Scope>(_scope: S, ordering: Ordering) {
    assert!(ordering != Relaxed, "there is no such thing as a relaxed fence");
    note!(Fences);
    match ordering {
        SeqCst => fence_as::<S, true>(),
        _ => fence_as::<S, false>(),
    }
}

#[inline(always)]
pub(super) fn fence_as<S: Scope, const SEQUENTIAL: bool>() {
    // SAFETY: it only orders memory.
    unsafe {
        ptx!(
            "fence.{}.{};", text if SEQUENTIAL { "sc" } else { "acq_rel" }, text S::NAME,
            options(nowait), arch = S::ARCH,
            cpu = { std::sync::atomic::fence(if SEQUENTIAL { SeqCst } else { AcqRel }) },
        );
    }
}
