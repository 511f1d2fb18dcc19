//! Memory that threads share: cells, atomics, shared memory and statics, with copies and cache hints.

pub mod async_copy;
pub mod atomic;
pub mod cache;
pub mod cell;
pub mod dynamic_shared;
pub mod mbarrier;
pub mod shared_memory;
pub mod statics;
