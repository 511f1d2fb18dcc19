//! The steps that each point takes to escape: a tight loop that a warp's threads leave at different times.

use super::prelude::*;

#[kernel(fp = "contract")]
fn mandelbrot(width: u32, limit: u32, steps: Out<u32>) {
    for (i, steps) in steps {
        let cr = (i as u32 % width) as f32 / width as f32 * 3.0 - 2.0;
        let ci = (i as u32 / width) as f32 / width as f32 * 3.0 - 1.5;
        let (mut zr, mut zi) = (0.0, 0.0);
        let mut step = 0;
        while step < limit {
            (zr, zi) = (zr * zr - zi * zi + cr, zr * zi + zi * zr + ci);
            if zr * zr + zi * zi > 4.0 {
                break;
            }
            step += 1;
        }
        *steps = step;
    }
}

const LIMIT: u32 = 512;

pub struct Mandelbrot {
    width: usize,
}

impl Benchmark for Mandelbrot {
    type Output = u32;
    /// At the set's edge, one rounding changes the step at which a point escapes.
    const TOLERANCE: Tolerance = Tolerance { error: 0.0, outliers: 0.01 };

    fn new(setup: &mut Setup) -> Result<Self> {
        Ok(Mandelbrot { width: setup.size(4096, 50) })
    }

    fn grid(&self) -> Grid {
        covering(self.width.pow(2))
    }

    fn initial_output(&self) -> Vec<u32> {
        vec![0; self.width.pow(2)]
    }

    fn work(&self, steps: &[u32]) -> Work {
        let turns: usize = steps.iter().map(|&steps| LIMIT.min(steps + 1) as usize).sum();
        Work { bytes: size_of_val(steps), flops: 8 * turns }
    }

    fn rust<'a>(&'a self, steps: &'a mut Buffer<u32>) -> Result<Launch<'a>> {
        Ok(mandelbrot(self.width as u32, LIMIT, steps))
    }

    fn twin<'a>(&'a self, call: Call<'a>, steps: &'a mut Buffer<u32>) -> Call<'a> {
        call.value(self.width as u32).value(LIMIT).writes(steps).value(self.width.pow(2))
    }

    #[cfg(test)]
    fn reference(&self) -> Result<Vec<u32>> {
        let axis =
            |from: f64| (0..self.width).map(move |i| from + 3.0 * i as f64 / self.width as f64);
        let steps = |(cr, ci): (f64, f64)| {
            let orbit = std::iter::successors(Some((cr, ci)), |(r, i)| {
                Some((r * r - i * i + cr, 2.0 * r * i + ci))
            });
            orbit.take(LIMIT as usize).take_while(|(r, i)| r * r + i * i <= 4.0).count() as u32
        };
        Ok(axis(-1.5).flat_map(|ci| axis(-2.0).map(move |cr| (cr, ci))).map(steps).collect())
    }
}
