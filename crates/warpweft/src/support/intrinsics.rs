//! Functions that only the compiler can supply. It replaces their calls by path.

use warpweft_image::report::{Failures, Report};

macro_rules! intrinsics {
    ($($(#[$doc:meta])* fn $name:ident($($param:ident: $ty:ty),*) $(-> $result:ty)?;)*) => {$(
        $(#[$doc])*
        #[inline(never)]
        pub fn $name($($param: $ty),*) $(-> $result)? {
            $(let _ = $param;)*
            unreachable!(concat!("`", stringify!($name), "` exists only in device code"))
        }
    )*};
}

intrinsics! {
    /// Whether the kernel is exported, and so has no report.
    fn is_exported() -> bool;
    /// Whether panics format their arguments.
    fn formats_panics() -> bool;
    /// This launch's report.
    fn report() -> *mut Report;
    /// The module's record of failed launches.
    fn failures() -> *mut Failures;
    /// The lowest address that this thread's stack may reach.
    fn stack_limit() -> usize;
    /// This thread's `heap::Owner`, or null in a kernel that has no heap.
    fn heap_owner() -> *mut u8;
    /// Has the thread call `destructor` with `value` when it returns from its kernel. The newest runs first, except that one
    /// whose `value` is a constant null runs last.
    fn at_thread_end(value: *mut u8, destructor: unsafe extern "C" fn(*mut u8));
    /// Ends this thread.
    fn exit() -> !;
    /// Ends the launch, and with it the device's context.
    fn trap() -> !;
    /// Orders this thread's writes as the host sees them.
    fn system_fence();
    /// The driver's allocator, which aligns to 16 and returns null when the heap is used up.
    fn malloc(size: usize) -> *mut u8;
    fn free(block: *mut u8);
    /// The driver's `printf`.
    fn vprintf(format: *const u8, arguments: *const u8);
    /// Has no device body, so the compiler reports each call that the optimiser leaves.
    fn system_call() -> isize;
}
