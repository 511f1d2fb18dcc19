//! The properties and limits of a device.

/// The properties and limits of a device. The CPU and replay devices have the launch limits of an H100.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Properties {
    /// The product name, such as `NVIDIA H100 80GB HBM3`.
    pub name: String,
    /// The major and minor compute capability of a GPU.
    pub compute_capability: Option<(u32, u32)>,
    /// The size of the device's memory, in bytes.
    pub total_memory: usize,
    /// How many multiprocessors, or CPU threads, run blocks.
    pub multiprocessors: u32,
    /// The most threads in a block.
    pub max_threads_per_block: u32,
    /// The largest block along each axis, in threads.
    pub max_block_size: [u32; 3],
    /// The largest grid along each axis, in blocks.
    pub max_grid_size: [u32; 3],
    /// The most shared memory for one block, static and dynamic together, in bytes.
    pub max_shared_memory: usize,
    /// Whether the host can touch managed memory while kernels run. Jetson and WSL cannot, and
    /// `WARPWEFT_CONCURRENT_MANAGED=0` makes any device behave as they do.
    pub concurrent_managed_access: bool,
}

/// Whether the environment leaves concurrent managed access on.
pub(crate) fn concurrent_managed_allowed() -> bool {
    std::env::var_os("WARPWEFT_CONCURRENT_MANAGED").is_none_or(|value| value != "0")
}
