//! Linux.

mod futex;
pub(crate) mod hooks;
pub(crate) mod memory;
mod modules;
pub(crate) mod net;
pub(crate) mod process;

pub(super) use modules::thread_local_block;

pub(crate) use super::unix::thread::run_on_fresh_thread;
pub(crate) use super::unix::{faults, stack};

/// The contents of the program's named section, as a slice of the given type.
macro_rules! section {
    ($name:literal, $item:ty) => {{
        // The anchor makes the linker define both symbols, even where the build added nothing.
        #[used]
        #[unsafe(link_section = $name)]
        static ANCHOR: [u64; 0] = [];
        unsafe extern "C" {
            #[link_name = concat!("__start_", $name)]
            static START: [u8; 0];
            #[link_name = concat!("__stop_", $name)]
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
