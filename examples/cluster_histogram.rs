//! A histogram with more bins than fit in one block's shared memory. The blocks of a cluster each keep
//! a share of the bins, and count into each other's. It needs `sm_90`, or runs on the CPU.

use warpweft::atomic::{ClusterScope, DeviceScope};
use warpweft::prelude::*;

const BINS: usize = 1 << 16;
const CLUSTER: usize = 8;
const SHARE: usize = BINS / CLUSTER;

#[kernel]
fn histogram(samples: &[u16], counts: &[DeviceCell<u32>]) {
    assert!(cluster::block_count() as usize == CLUSTER, "the bins are shared among eight blocks");
    let bins = shared!([u32; SHARE]);
    let own = (thread::rank() as usize..SHARE).step_by(block::thread_count() as usize);
    own.clone().for_each(|bin| bins[bin].set(0));
    cluster::sync();

    for i in grid::indices(samples.len()) {
        let bin = usize::from(samples[i]);
        // SAFETY: the cluster has that block, which is running between the two barriers.
        let theirs = unsafe { cluster::map(&bins[bin % SHARE], (bin / SHARE) as u32) };
        theirs.atomic(ClusterScope).accumulate(1);
    }
    cluster::sync();

    let counts = &counts[cluster::block_rank() as usize * SHARE..];
    for bin in own.filter(|&bin| bins[bin].get() > 0) {
        counts[bin].atomic(DeviceScope).accumulate(bins[bin].get());
    }
}

fn main() -> warpweft::Result<()> {
    let device = Device::best()?;
    let len: usize = if device.is_gpu() { 1 << 24 } else { 1 << 18 };
    let samples: Vec<u16> = (0..len).map(|i| (i * i / 7) as u16).collect();

    let mut counts = device.zeroed::<u32>(BINS)?;
    histogram(&device.upload(&samples)?, &mut counts)
        .launch(&device, Grid::resident().with_cluster(CLUSTER))?;

    let mut expected = vec![0; BINS];
    samples.iter().for_each(|&sample| expected[usize::from(sample)] += 1);
    assert!(counts.to_vec()? == expected);
    println!("{device} sorted {len} samples into {BINS} bins");
    Ok(())
}
