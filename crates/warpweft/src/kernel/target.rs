//! Where code is running.

use super::intrinsics;

/// Where code is running. In device code it is a constant, so a branch on it costs nothing, and the arm
/// that is not taken may contain code that the device could not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// On the host, as rustc compiled it: on the CPU device, or outside any kernel.
    Host,
    /// On the replay device.
    Replay,
    /// On a GPU.
    #[non_exhaustive]
    Gpu {
        /// The architecture that the code was compiled for, such as 90 for `sm_90`.
        sm: u32,
        /// Whether that is an `a` variant, such as `sm_90a`, whose instructions later ones may lack.
        specific: bool,
        /// Whether it has the instructions of its family, as an `f` variant and an `a` variant do.
        family: bool,
    },
}

impl Target {
    /// Where the caller is running.
    #[inline(always)]
    pub fn current() -> Self {
        match intrinsics::target() {
            0 => Target::Host,
            1 => Target::Replay,
            code => Target::Gpu { sm: code % 1000, specific: code >= 2000, family: code >= 1000 },
        }
    }

    /// Whether the target is a GPU, and the code was compiled for architecture `sm` or a later one.
    #[inline(always)]
    pub fn is_at_least(self, sm: u32) -> bool {
        matches!(self, Target::Gpu { sm: own, .. } if own >= sm)
    }

    /// Whether the target is a GPU, and the code was compiled for the `a` variant of architecture `sm`.
    #[inline(always)]
    pub fn is_exactly(self, sm: u32) -> bool {
        matches!(self, Target::Gpu { sm: own, specific: true, .. } if own == sm)
    }

    /// Whether the target is a GPU, and the code was compiled for an architecture that has the instructions
    /// of the `f` variant of `sm`. For 100, those include `sm_100f`, `sm_100a` and `sm_103a`.
    #[inline(always)]
    pub fn is_in_family(self, sm: u32) -> bool {
        matches!(self, Target::Gpu { sm: own, family: true, .. } if own >= sm && own / 10 == sm / 10)
    }

    /// Whether the target is a GPU.
    #[inline(always)]
    pub fn is_gpu(self) -> bool {
        matches!(self, Target::Gpu { .. })
    }
}
