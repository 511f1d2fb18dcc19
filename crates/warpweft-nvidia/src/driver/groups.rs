//! Launches whose blocks run together: in clusters, or all at once.

use std::ptr;

use super::api::{Handle, LaunchAttribute, LaunchConfig};
use super::{Function, Result, Stream};

/// The geometry of such a launch.
#[derive(Clone, Copy, Debug)]
pub struct Grouped {
    /// The grid's size in blocks.
    pub grid: [u32; 3],
    /// The block's size in threads.
    pub block: [u32; 3],
    /// The cluster's size in blocks. All ones means a launch without clusters.
    pub cluster: [u32; 3],
    /// Whether every block runs at once.
    pub cooperative: bool,
    /// The bytes of dynamic shared memory for each block.
    pub dynamic_shared: u32,
}

impl Grouped {
    fn with_config<R>(&self, stream: Handle, call: impl FnOnce(&LaunchConfig) -> R) -> R {
        const COOPERATIVE: u64 = 2;
        const CLUSTER_DIMENSION: u64 = 4;
        let all = [(COOPERATIVE, [1, 0, 0]), (CLUSTER_DIMENSION, self.cluster)]
            .map(|(id, value)| LaunchAttribute { id, value, unused: [0; _] });
        let wanted = &all[usize::from(!self.cooperative)..1 + usize::from(self.cluster != [1; 3])];
        let &Grouped { grid, block, dynamic_shared, .. } = self;
        let (attributes, count) = (wanted.as_ptr(), wanted.len() as u32);
        call(&LaunchConfig { grid, block, dynamic_shared, stream, attributes, count })
    }
}

impl Stream {
    /// Queues a kernel whose blocks run together. This needs CUDA 11.8.
    ///
    /// # Safety
    ///
    /// The contract of [`launch`](Self::launch) applies.
    pub unsafe fn launch_grouped(
        &self,
        function: Function,
        shape: &Grouped,
        params: &[*const u8],
    ) -> Result<()> {
        self.0.call(|api, stream| {
            // SAFETY: the caller's promise, and the attributes outlive the call.
            shape.with_config(stream, |config| unsafe {
                api.cuLaunchKernelEx(config, function.as_raw(), params.as_ptr(), ptr::null_mut())
            })
        })
    }
}

impl Function {
    /// How many such clusters the GPU runs at once.
    ///
    /// # Safety
    ///
    /// See [`Function`].
    pub unsafe fn resident_clusters(self, shape: &Grouped) -> Result<u32> {
        let one = Grouped { grid: shape.cluster, cooperative: false, ..*shape };
        let clusters = self.context.get(|api, clusters| {
            // SAFETY: the function is loaded and the pointers are valid.
            one.with_config(ptr::null_mut(), |config| unsafe {
                api.cuOccupancyMaxActiveClusters(clusters, self.as_raw(), config)
            })
        });
        Ok(clusters? as u32)
    }
}
