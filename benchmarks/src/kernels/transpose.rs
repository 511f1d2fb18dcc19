//! Transposes a square matrix through tiles in shared memory, so that loads and stores both coalesce.

use super::prelude::*;

/// The side of a tile, which divides the side of the matrix.
const TILE: usize = 32;
/// A block has this many rows of threads.
const ROWS: usize = 8;

#[kernel(fp = "contract")]
fn transpose(n: usize, input: &[f32], out: &[DeviceCell<f32>]) {
    // The extra column puts a column's elements in different banks.
    let tile = shared!([[f32; TILE + 1]; TILE]);
    let (x, y) = (thread::index().x as usize, thread::index().y as usize);
    let (left, top) = (block::index().x as usize * TILE, block::index().y as usize * TILE);
    for row in (0..TILE).step_by(ROWS) {
        tile[y + row][x].set(input[(top + y + row) * n + left + x]);
    }
    block::sync();
    for row in (0..TILE).step_by(ROWS) {
        out[(left + y + row) * n + top + x].set(tile[x][y + row].get());
    }
}

pub struct Transpose {
    n: usize,
    input: Buffer<f32>,
}

impl Benchmark for Transpose {
    type Output = f32;
    const TOLERANCE: Tolerance = Tolerance::within(0.0);

    fn new(setup: &mut Setup) -> Result<Self> {
        let n = setup.size(8192, 64);
        Ok(Transpose { n, input: setup.floats(n * n)? })
    }

    fn grid(&self) -> Grid {
        Grid::new([self.n / TILE; 2], [TILE, ROWS])
    }

    fn initial_output(&self) -> Vec<f32> {
        vec![0.0; self.input.len()]
    }

    fn work(&self, out: &[f32]) -> Work {
        Work { bytes: 2 * size_of_val(out), flops: 0 }
    }

    fn rust<'a>(&'a self, out: &'a mut Buffer<f32>) -> Result<Launch<'a>> {
        Ok(transpose(self.n, &self.input, out))
    }

    fn twin<'a>(&'a self, call: Call<'a>, out: &'a mut Buffer<f32>) -> Call<'a> {
        call.value(self.n as u32).reads(&self.input).writes(out)
    }

    #[cfg(test)]
    fn reference(&self) -> Result<Vec<f32>> {
        let input = self.input.to_vec()?;
        Ok((0..self.n).flat_map(|x| input[x..].iter().step_by(self.n).copied()).collect())
    }
}
