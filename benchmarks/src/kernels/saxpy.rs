//! `y += a * x`: bound by memory bandwidth.

use super::prelude::*;

#[kernel(fp = "contract")]
fn saxpy(a: f32, x: &[f32], y: Out<f32>) {
    for (i, y) in y {
        *y += a * x[i];
    }
}

const A: f32 = 1.5;

pub struct Saxpy {
    x: Buffer<f32>,
}

impl Benchmark for Saxpy {
    type Output = f32;
    const TOLERANCE: Tolerance = Tolerance::within(1e-6);

    fn new(setup: &mut Setup) -> Result<Self> {
        Ok(Saxpy { x: setup.floats(setup.size(1 << 27, 1000))? })
    }

    fn grid(&self) -> Grid {
        covering(self.x.len())
    }

    fn initial_output(&self) -> Vec<f32> {
        (0..self.x.len()).map(|i| (i % 1009) as f32 / 1009.0).collect()
    }

    fn work(&self, y: &[f32]) -> Work {
        Work { bytes: 3 * size_of_val(y), flops: 2 * y.len() }
    }

    fn rust<'a>(&'a self, y: &'a mut Buffer<f32>) -> Result<Launch<'a>> {
        Ok(saxpy(A, &self.x, y))
    }

    fn twin<'a>(&'a self, call: Call<'a>, y: &'a mut Buffer<f32>) -> Call<'a> {
        call.value(A).reads(&self.x).writes(y).value(self.x.len())
    }

    #[cfg(test)]
    fn reference(&self) -> Result<Vec<f32>> {
        Ok(self.x.to_vec()?.iter().zip(self.initial_output()).map(|(x, y)| A * x + y).collect())
    }
}
