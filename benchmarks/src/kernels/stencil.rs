//! One step of heat flow on a plate whose edges are fixed: five neighbouring loads for each point.

use super::prelude::*;

#[kernel(fp = "contract")]
fn stencil(input: &[f32], out: Out2d<f32>) {
    let (width, height) = (out.width(), out.height());
    for ((x, y), slot) in out {
        let i = y * width + x;
        let mut value = input[i];
        if x > 0 && y > 0 && x < width - 1 && y < height - 1 {
            value =
                0.2 * (value + input[i - 1] + input[i + 1] + input[i - width] + input[i + width]);
        }
        *slot = value;
    }
}

pub struct Stencil {
    side: usize,
    input: Buffer<f32>,
}

impl Benchmark for Stencil {
    type Output = f32;
    const TOLERANCE: Tolerance = Tolerance::within(1e-6);

    fn new(setup: &mut Setup) -> Result<Self> {
        let side = setup.size(8192, 50);
        Ok(Stencil { side, input: setup.floats(side * side)? })
    }

    fn grid(&self) -> Grid {
        covering_square(self.side)
    }

    fn initial_output(&self) -> Vec<f32> {
        vec![0.0; self.input.len()]
    }

    fn work(&self, out: &[f32]) -> Work {
        Work { bytes: 2 * size_of_val(out), flops: 5 * (self.side - 2).pow(2) }
    }

    fn rust<'a>(&'a self, out: &'a mut Buffer<f32>) -> Result<Launch<'a>> {
        Ok(stencil(&self.input, out.as_2d(self.side)?))
    }

    fn twin<'a>(&'a self, call: Call<'a>, out: &'a mut Buffer<f32>) -> Call<'a> {
        call.reads(&self.input).writes(out).value(self.side as u32).value(self.side as u32)
    }

    #[cfg(test)]
    fn reference(&self) -> Result<Vec<f32>> {
        let mut out = self.input.to_vec()?;
        let rows: Vec<_> = out.chunks(self.side).map(<[f32]>::to_vec).collect();
        for y in 1..self.side - 1 {
            for x in 1..self.side - 1 {
                let across: f32 = rows[y][x - 1..=x + 1].iter().sum();
                out[y * self.side + x] = (rows[y - 1][x] + across + rows[y + 1][x]) / 5.0;
            }
        }
        Ok(out)
    }
}
