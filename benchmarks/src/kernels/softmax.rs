//! The softmax of each row of a matrix: three strided passes, with a block's reductions between them.

use super::prelude::*;

/// Combines a value from each thread of the block, and gives all of them the result.
fn block_reduce(
    mut value: f32,
    partials: &[DeviceCell<f32>; WARPS],
    combine: impl Fn(f32, f32) -> f32,
) -> f32 {
    for mask in [16, 8, 4, 2, 1] {
        value = combine(value, warp::shuffle_xor(value, mask));
    }
    if warp::lane() == 0 {
        partials[thread::index().x as usize / WARP].set(value);
    }
    block::sync();
    partials[1..].iter().map(DeviceCell::get).fold(partials[0].get(), combine)
}

/// One block takes each row.
#[kernel(fp = "contract")]
fn softmax(width: usize, logits: &[f32], out: &[DeviceCell<f32>]) {
    let (maxima, sums) = (shared!([f32; WARPS]), shared!([f32; WARPS]));
    let start = block::index().x as usize * width;
    let (logits, out) = (&logits[start..start + width], &out[start..start + width]);
    let mine = || (thread::index().x as usize..width).step_by(THREADS);

    let max = mine().map(|i| logits[i]).fold(f32::NEG_INFINITY, f32::max);
    let max = block_reduce(max, maxima, f32::max);
    let sum = mine().map(|i| (logits[i] - max).exp()).sum();
    let scale = 1.0 / block_reduce(sum, sums, |a, b| a + b);
    for i in mine() {
        out[i].set((logits[i] - max).exp() * scale);
    }
}

pub struct Softmax {
    width: usize,
    logits: Buffer<f32>,
}

impl Benchmark for Softmax {
    type Output = f32;
    const TOLERANCE: Tolerance = Tolerance::within(1e-5);

    fn new(setup: &mut Setup) -> Result<Self> {
        let (width, rows) = (setup.size(4096, 600), setup.size(1 << 14, 3));
        Ok(Softmax { width, logits: setup.random(width * rows, |random| 8.0 * random.f32())? })
    }

    fn grid(&self) -> Grid {
        Grid::new(self.logits.len() / self.width, THREADS)
    }

    fn initial_output(&self) -> Vec<f32> {
        vec![0.0; self.logits.len()]
    }

    fn work(&self, out: &[f32]) -> Work {
        Work { bytes: 2 * size_of_val(out), flops: 5 * out.len() }
    }

    fn rust<'a>(&'a self, out: &'a mut Buffer<f32>) -> Result<Launch<'a>> {
        Ok(softmax(self.width, &self.logits, out))
    }

    fn twin<'a>(&'a self, call: Call<'a>, out: &'a mut Buffer<f32>) -> Call<'a> {
        call.value(self.width as u32).reads(&self.logits).writes(out)
    }

    #[cfg(test)]
    fn reference(&self) -> Result<Vec<f32>> {
        let powers: Vec<f64> = self.logits.to_vec()?.iter().map(|&x| f64::from(x).exp()).collect();
        let rows = powers.chunks(self.width).flat_map(|row| {
            let sum: f64 = row.iter().sum();
            row.iter().map(move |power| (power / sum) as f32)
        });
        Ok(rows.collect())
    }
}
