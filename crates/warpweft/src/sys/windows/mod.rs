//! Windows.

pub(crate) mod faults;
pub(crate) mod hooks;
pub(crate) mod memory;
pub(crate) mod net;
pub(crate) mod stack;
mod thread;

pub(crate) use thread::{run_on_fresh_thread, thread_local_block};

pub(crate) use super::without_elf as process;

/// The contents of the program's named section, as a slice of the given type.
macro_rules! section {
    ($name:literal, $item:ty) => {{
        // The linker joins the sections of one name, in the order of what follows the dollar sign. It drops an empty
        // one, so each end has a value.
        #[used]
        #[unsafe(link_section = concat!($name, "$a"))]
        static START: u64 = 0;
        #[used]
        #[unsafe(link_section = concat!($name, "$z"))]
        static STOP: u8 = 0;
        // SAFETY: the section is aligned as its start is, holds such items, and never changes.
        unsafe { $crate::sys::items_between::<$item>((&raw const START).add(1).cast(), &raw const STOP) }
    }};
}
pub(crate) use section;
