//! One sum for each warp: wide loads in a grid-stride loop, then shuffles.

use super::prelude::*;

#[kernel(fp = "contract")]
fn reduce(x: &[Float4], sums: &[DeviceCell<f32>]) {
    let mut sum = 0.0;
    for i in grid::indices(x.len()) {
        let v = x[i];
        sum += v.x + v.y + v.z + v.w;
    }
    for delta in [16, 8, 4, 2, 1] {
        sum += warp::shuffle_down(sum, delta);
    }
    if warp::lane() == 0 {
        sums[thread::global_rank() / WARP].set(sum);
    }
}

pub struct Reduce {
    x: Buffer<Float4>,
    blocks: usize,
}

impl Benchmark for Reduce {
    type Output = f32;
    const TOLERANCE: Tolerance = Tolerance::within(1e-5);

    fn new(setup: &mut Setup) -> Result<Self> {
        Ok(Reduce { x: setup.vectors(setup.size(1 << 25, 2000))?, blocks: setup.resident_blocks() })
    }

    fn grid(&self) -> Grid {
        Grid::new(self.blocks, THREADS)
    }

    fn initial_output(&self) -> Vec<f32> {
        vec![0.0; self.blocks * THREADS / WARP]
    }

    fn work(&self, sums: &[f32]) -> Work {
        Work { bytes: bytes(&self.x) + size_of_val(sums), flops: 4 * self.x.len() }
    }

    fn rust<'a>(&'a self, sums: &'a mut Buffer<f32>) -> Result<Launch<'a>> {
        Ok(reduce(&self.x, sums))
    }

    fn twin<'a>(&'a self, call: Call<'a>, sums: &'a mut Buffer<f32>) -> Call<'a> {
        call.reads(&self.x).value(self.x.len()).writes(sums)
    }

    #[cfg(test)]
    fn reference(&self) -> Result<Vec<f32>> {
        let mut sums = self.initial_output();
        for (i, v) in self.x.to_vec()?.iter().enumerate() {
            sums[i % (self.blocks * THREADS) / WARP] += v.x + v.y + v.z + v.w;
        }
        Ok(sums)
    }
}
