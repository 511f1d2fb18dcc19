//! The compiler's interface to the allocator in `warpweft::support::heap`.

/// The bytes that a kernel's entry reserves for its thread's allocator state, aligned to 8.
pub const OWNER_SIZE: u64 = 88;
