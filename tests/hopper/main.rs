//! The families that only a GPU runs, each against a reference that the host works out.

mod barriers;
mod products;
mod tiles;

use warpweft::prelude::*;
use warpweft::{Mbarrier, Pod, Result, Zeroable};

/// Shared memory that suits any tile.
#[derive(Clone, Copy)]
#[repr(C, align(1024))]
struct Room([u32; 4096]);

// SAFETY: it holds only numbers.
unsafe impl Zeroable for Room {}
// SAFETY: as above.
unsafe impl Pod for Room {}

fn words(room: &DeviceCell<Room>) -> &[DeviceCell<u32>; 4096] {
    // SAFETY: cells are transparent.
    unsafe { &*room.as_ptr().cast() }
}

/// Readies a barrier for the whole cluster.
fn start(barrier: &Mbarrier, arrivals: u32) {
    if thread::rank() == 0 {
        // SAFETY: one thread does it, once.
        unsafe { barrier.init(arrivals) };
    }
    cluster::sync();
}

fn stream() -> Result<Stream> {
    Device::best()?.stream()
}

#[test]
fn the_cpu_says_what_needs_a_gpu() -> Result<()> {
    #[kernel]
    fn waits() {
        start(shared!(Mbarrier), 1);
    }

    let stream = Device::cpu()?.stream()?;
    waits().launch(&stream, Grid::new(1, 32))?;
    let error = stream.synchronize().unwrap_err();
    assert!(error.to_string().contains("an `Mbarrier` needs a GPU"), "{error}");
    Ok(())
}
