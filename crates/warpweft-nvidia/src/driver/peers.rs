//! Direct access by one GPU to another's memory.

use std::ffi::c_int;

use super::api::{AccessDescription, output};
use super::{Context, Pool, Result, Status, unless};

impl Context {
    /// Lets this GPU access the memory of `peer` directly, with that of its `pool`. Returns `false` if the machine has no
    /// path for that.
    pub fn enable_peer_access(self, peer: Context, pool: Option<&Pool>) -> Result<bool> {
        const ALREADY_ENABLED: Status = Status(704);
        const ON_DEVICE: c_int = 1;
        const READ_AND_WRITE: c_int = 3;
        let (api, own) = (self.gpu.api, self.gpu.id);
        // SAFETY: the pointer is valid.
        if output(|can| unsafe { api.cuDeviceCanAccessPeer(can, own, peer.gpu.id) })? == 0 {
            return Ok(false);
        }
        // SAFETY: the peer's context is alive.
        let enabled = self.call(|api| unsafe { api.cuCtxEnablePeerAccess(peer.as_raw(), 0) });
        unless(ALREADY_ENABLED, enabled)?;
        if let Some(pool) = pool {
            let access = AccessDescription {
                location_type: ON_DEVICE,
                location_id: own,
                flags: READ_AND_WRITE,
            };
            // SAFETY: the pool is alive, and the pointer is to one description.
            pool.0.call(|api, pool| unsafe { api.cuMemPoolSetAccess(pool, &access, 1) })?;
        }
        Ok(true)
    }
}
