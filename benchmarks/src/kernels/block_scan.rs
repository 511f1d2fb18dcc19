//! Running sums within each block: four numbers a thread, then shuffles, then shared memory.

use super::prelude::*;

/// The grid has exactly one thread for each element.
#[kernel(fp = "contract")]
fn block_scan(input: &[[u32; 4]], out: Out<[u32; 4]>) {
    let totals = shared!([u32; WARPS]);
    let (lane, warp) = (warp::lane(), thread::index().x as usize / WARP);
    let mut sums = input[thread::global_rank()];
    for k in 1..4 {
        sums[k] += sums[k - 1];
    }
    let mut through = sums[3];
    for delta in [1, 2, 4, 8, 16] {
        let below = warp::shuffle_up(through, delta);
        if lane >= delta {
            through += below;
        }
    }
    if lane == 31 {
        totals[warp].set(through);
    }
    block::sync();
    let earlier_warps: u32 =
        (0..WARPS).filter(|&other| other < warp).map(|other| totals[other].get()).sum();
    let before = earlier_warps + through - sums[3];
    if let Some((_, slot)) = out.into_iter().next() {
        *slot = sums.map(|sum| sum + before);
    }
}

pub struct BlockScan {
    input: Buffer<[u32; 4]>,
}

impl Benchmark for BlockScan {
    type Output = [u32; 4];
    const TOLERANCE: Tolerance = Tolerance::within(0.0);

    fn new(setup: &mut Setup) -> Result<Self> {
        let len = setup.size(1 << 24, 3 * THREADS);
        Ok(BlockScan { input: setup.random(len, |random| [(); 4].map(|()| random.u32(..1000)))? })
    }

    fn grid(&self) -> Grid {
        covering(self.input.len())
    }

    fn initial_output(&self) -> Vec<[u32; 4]> {
        vec![[0; 4]; self.input.len()]
    }

    fn work(&self, out: &[[u32; 4]]) -> Work {
        Work { bytes: 2 * size_of_val(out), flops: 0 }
    }

    fn rust<'a>(&'a self, out: &'a mut Buffer<[u32; 4]>) -> Result<Launch<'a>> {
        Ok(block_scan(&self.input, out))
    }

    fn twin<'a>(&'a self, call: Call<'a>, out: &'a mut Buffer<[u32; 4]>) -> Call<'a> {
        call.reads(&self.input).writes(out)
    }

    #[cfg(test)]
    fn reference(&self) -> Result<Vec<[u32; 4]>> {
        let mut out = self.input.to_vec()?;
        for block in out.as_flattened_mut().chunks_mut(4 * THREADS) {
            (1..block.len()).for_each(|i| block[i] += block[i - 1]);
        }
        Ok(out)
    }
}
