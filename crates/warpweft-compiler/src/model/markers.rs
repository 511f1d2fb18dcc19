//! The names and attributes in the IR through which one stage passes information to a later one.

/// Marks the function that a kernel's entries call.
pub(crate) const KERNEL_BODY: &str = "warpweft-kernel-body";

/// Starts the name of an undefined function that replaces unsupported host assembly. The assembly's text follows.
pub(crate) const UNKNOWN_ASSEMBLY: &str = "warpweft.assembly.";

/// Starts the name of an undefined function that marks code which leads to the clock or to randomness, by way of
/// a function that a hasher's constructor uses too. The path of the clock or the randomness follows.
pub(crate) const SEED_SOURCE: &str = "warpweft.seed_source.";

/// Starts the name of an undefined function that marks a use of a static in which a hasher's constructor could
/// leave its fixed seed. The static's path follows.
pub(crate) const SEEDED_STATIC: &str = "warpweft.seeded_static.";

/// Marks the declaration of a function that other device code defines.
pub(crate) const FOREIGN: &str = "warpweft-foreign";

/// Marks the entries of a unit that has several kernels, which may pass each other pointers to functions.
pub(crate) const MERGED: &str = "warpweft-merged";

/// The function that gives the number of axes of the running fast entry, or zero in a general one.
pub(crate) const FAST_AXES: &str = "warpweft.implicit.fast_axes";

/// The function that registers a thread-local's destructor. It takes the destructor's argument, and then the destructor.
pub(crate) const AT_THREAD_END: &str = "warpweft.at_thread_end";

/// The property of an exported loop that the next compiler must not unroll. NVVM IR gets no other hints.
pub(crate) const STAYS_ROLLED: &str = "warpweft.stays_rolled";

/// Follows a kernel's symbol in that of its fast entry.
pub(crate) const FAST_SUFFIX: &str = "$covered";

/// Follows a kernel's symbol in that of its checked entry.
pub(crate) const CHECKED_SUFFIX: &str = "$checked";
