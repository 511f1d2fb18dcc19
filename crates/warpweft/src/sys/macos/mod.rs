//! macOS.

pub(crate) mod memory;
mod modules;

pub(super) use modules::thread_local_block;

pub(crate) use super::unix::thread::run_on_fresh_thread;
pub(crate) use super::unix::{faults, stack};
pub(crate) use super::without_elf as process;

pub(crate) mod hooks {
    //! The standard library's locks are the C library's here, and a program cannot put functions in front of those.

    use std::time::Duration;

    pub(crate) const ARE_COMPLETE: bool = false;

    pub(crate) fn install(_: crate::sys::Hooks) {}

    /// No wait is passed to the hook, so there is no value of this type.
    #[derive(Clone, Copy)]
    pub(crate) struct Futex {
        pub address: usize,
        never: std::convert::Infallible,
    }

    impl Futex {
        pub fn wait_for(self, _: Duration) -> bool {
            match self.never {}
        }

        pub unsafe fn has_changed(self) -> bool {
            match self.never {}
        }
    }
}

pub(crate) mod net {
    //! The calls about sockets that the standard library lacks.

    pub(crate) use crate::sys::unix::net::*;

    /// MPICH's ranks need this on GPUs alone, and macOS has none.
    pub(crate) fn peer_process(_: Socket) -> Option<i32> {
        None
    }
}

/// The contents of the program's named section, as a slice of the given type.
macro_rules! section {
    ($name:literal, $item:ty) => {{
        // The anchor aligns the section, even where the build added nothing.
        #[used]
        #[unsafe(link_section = concat!("__DATA,", $name))]
        static ANCHOR: [u64; 0] = [];
        // The first byte keeps LLVM from adding an underscore.
        unsafe extern "C" {
            #[link_name = concat!("\x01section$start$__DATA$", $name)]
            static START: [u8; 0];
            #[link_name = concat!("\x01section$end$__DATA$", $name)]
            static STOP: [u8; 0];
        }
        std::hint::black_box(&raw const ANCHOR);
        // SAFETY: the section is aligned as the anchor is, holds such items, and never changes.
        unsafe {
            $crate::sys::items_between::<$item>((&raw const START).cast(), (&raw const STOP).cast())
        }
    }};
}
pub(crate) use section;
