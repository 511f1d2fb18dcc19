//! A filter whose taps are in constant memory: a short fixed loop over a sliding window.

use super::prelude::*;

const TAP_COUNT: usize = 33;

#[constant]
static TAPS: Constant<[f32; TAP_COUNT]> = Constant::new([0.0; TAP_COUNT]);

#[kernel(fp = "contract")]
fn convolution(signal: &[f32], out: Out<f32>) {
    for (i, slot) in out {
        let mut sum = 0.0;
        for k in 0..TAP_COUNT {
            sum += TAPS.at(k) * signal[i + k];
        }
        *slot = sum;
    }
}

pub struct Convolution {
    len: usize,
    signal: Buffer<f32>,
    taps: [f32; TAP_COUNT],
}

impl Benchmark for Convolution {
    type Output = f32;
    const TOLERANCE: Tolerance = Tolerance::within(1e-5);

    fn new(setup: &mut Setup) -> Result<Self> {
        let len = setup.size(1 << 26, 1000);
        let signal = setup.floats(len + TAP_COUNT - 1)?;
        let taps = std::array::from_fn(|k| (-0.2 * k as f32).exp());
        TAPS.write(signal.device(), &taps)?;
        Ok(Convolution { len, signal, taps })
    }

    fn grid(&self) -> Grid {
        covering(self.len)
    }

    fn initial_output(&self) -> Vec<f32> {
        vec![0.0; self.len]
    }

    fn work(&self, out: &[f32]) -> Work {
        Work { bytes: bytes(&self.signal) + size_of_val(out), flops: 2 * TAP_COUNT * self.len }
    }

    fn rust<'a>(&'a self, out: &'a mut Buffer<f32>) -> Result<Launch<'a>> {
        Ok(convolution(&self.signal, out))
    }

    fn twin<'a>(&'a self, call: Call<'a>, out: &'a mut Buffer<f32>) -> Call<'a> {
        call.reads(&self.signal).writes(out).value(self.len)
    }

    fn twin_constant(&self) -> Option<(&str, &[f32])> {
        Some(("taps", &self.taps))
    }

    #[cfg(test)]
    fn reference(&self) -> Result<Vec<f32>> {
        let filter = |window: &[f32]| window.iter().zip(self.taps).map(|(x, tap)| x * tap).sum();
        Ok(self.signal.to_vec()?.windows(TAP_COUNT).map(filter).collect())
    }
}
