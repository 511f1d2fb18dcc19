//! The paths by which code of the `warpweft` crate is recognised in symbols.
//!
//! rustc cannot check a path in a string, so a test of the compiler checks that each is still defined.

macro_rules! paths {
    ($($(#[$doc:meta])* $name:ident = $path:literal;)*) => {
        $($(#[$doc])* pub const $name: &str = concat!("warpweft::", $path);)*

        /// Every path in this module.
        pub const ALL: &[&str] = &[$($name),*];
    };
}

paths! {
    /// The module of stand-ins, which kernels have in place of an operating system.
    SUPPORT = "support";
    /// The intrinsics that kernels call.
    KERNEL_INTRINSICS = "kernel::intrinsics";
    /// The intrinsics that only stand-ins call.
    SUPPORT_INTRINSICS = "support::intrinsics";
    /// The two allocators.
    HEAP = "support::heap";
    /// The transcendental functions.
    MATHS = "support::maths";
    /// Warpweft's own transcendental functions, which give the same results on every device.
    PORTABLE_MATHS = "support::maths::portable";
    /// The stand-ins for `print!` and `eprint!`.
    PRINT = "support::print";
    /// The code that writes a launch's report.
    REPORT = "support::report";
    /// The checks for a stack overflow.
    STACK = "support::stack";

    /// Writes a panic to the report, and ends the thread.
    WRITE_AND_STOP = "support::report::write_and_stop";
    /// Writes printed text to the report.
    CONSOLE = "support::report::console";
    /// Waits for a lock.
    FUTEX_WAIT = "support::waits::futex_wait";
    /// Ends a thread that waits at a grid's barrier in a failed launch.
    LEAVE_GRID_BARRIER = "support::waits::leave_grid_barrier";
    /// Ends a thread that waits for anything else in a failed launch.
    GIVE_UP = "support::waits::give_up";
    /// Panics with a fully formatted message.
    PANIC_IN_FULL = "support::panic::in_full";
    /// Panics for an index that is out of bounds.
    PANIC_INDEX = "support::panic::index";
    /// Panics for a range that is out of bounds.
    PANIC_RANGE = "support::panic::range";
    /// Tells which device the code is running on.
    TARGET = "kernel::intrinsics::target";
    /// Reads one of a launch's arguments in a kernel's entry.
    READ_ARGUMENT = "kernel::params::describe::Arguments::value";

    /// The parallel iterators, whose kernels only Warpweft's runtime can launch.
    ITERATORS = "iter";
    /// The host's side of buffers and arrays.
    BUFFERS = "runtime::memory";
    /// The type of a handle that reads a buffer, or shares its cells.
    SHARED_HANDLE = "kernel::params::handle::DeviceSlice";
    /// The type of a handle that gives each of a buffer's elements to one thread.
    EXCLUSIVE_HANDLE = "kernel::params::handle::Elements";

    /// The CPU device.
    EMULATOR = "emulator";
    /// The code that drives each kind of device.
    BACKEND = "backend";
    /// The runtime's calls of the operating system.
    SYS = "sys";
}
