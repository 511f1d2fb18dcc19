//! Counts bytes with atomics, first in shared memory and then in global memory.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::prelude::*;

/// A block has one thread for each bin.
#[kernel(fp = "contract")]
fn histogram(bytes: &[u8], counts: &[AtomicU32]) {
    let local = shared!([u32; 256]);
    let bin = thread::index().x as usize;
    local[bin].set(0);
    block::sync();
    for i in grid::indices(bytes.len()) {
        local[usize::from(bytes[i])].as_atomic().fetch_add(1, Relaxed);
    }
    block::sync();
    counts[bin].fetch_add(local[bin].get(), Relaxed);
}

pub struct Histogram {
    bytes: Buffer<u8>,
    blocks: usize,
}

impl Benchmark for Histogram {
    type Output = u32;
    const TOLERANCE: Tolerance = Tolerance::within(0.0);

    fn new(setup: &mut Setup) -> Result<Self> {
        let bytes = setup.random(setup.size(1 << 28, 10_000), |random| random.u8(..))?;
        Ok(Histogram { bytes, blocks: setup.resident_blocks() })
    }

    fn grid(&self) -> Grid {
        Grid::new(self.blocks, THREADS)
    }

    fn initial_output(&self) -> Vec<u32> {
        vec![0; 256]
    }

    fn work(&self, counts: &[u32]) -> Work {
        Work { bytes: self.bytes.len() + size_of_val(counts), flops: 0 }
    }

    fn rust<'a>(&'a self, counts: &'a mut Buffer<u32>) -> Result<Launch<'a>> {
        Ok(histogram(&self.bytes, counts))
    }

    fn twin<'a>(&'a self, call: Call<'a>, counts: &'a mut Buffer<u32>) -> Call<'a> {
        call.reads(&self.bytes).value(self.bytes.len()).writes(counts)
    }

    #[cfg(test)]
    fn reference(&self) -> Result<Vec<u32>> {
        let mut counts = self.initial_output();
        self.bytes.to_vec()?.into_iter().for_each(|byte| counts[usize::from(byte)] += 1);
        Ok(counts)
    }
}
