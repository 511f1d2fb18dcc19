//! The product of square matrices, with tiles in shared memory and without.

use super::prelude::*;

/// The side of a block, which divides the side of the matrices.
const TILE: usize = 32;

#[kernel(fp = "contract")]
fn matmul_tiled(a: &[f32], b: &[f32], c: Out2d<f32>) {
    let (tile_a, tile_b) = (shared!([[f32; TILE]; TILE]), shared!([[f32; TILE]; TILE]));
    let (x, y) = (thread::index().x as usize, thread::index().y as usize);
    let n = c.width();
    for ((col, row), c) in c {
        let mut sum = 0.0;
        for tile in 0..n / TILE {
            tile_a[y][x].set(a[row * n + tile * TILE + x]);
            tile_b[y][x].set(b[(tile * TILE + y) * n + col]);
            block::sync();
            for k in 0..TILE {
                sum += tile_a[y][k].get() * tile_b[k][x].get();
            }
            block::sync();
        }
        *c = sum;
    }
}

#[kernel(fp = "contract")]
fn matmul_naive(a: &[f32], b: &[f32], c: Out2d<f32>) {
    let n = c.width();
    for ((col, row), c) in c {
        let mut sum = 0.0;
        for k in 0..n {
            sum += a[row * n + k] * b[k * n + col];
        }
        *c = sum;
    }
}

pub struct Matmul<const TILED: bool> {
    n: usize,
    a: Buffer<f32>,
    b: Buffer<f32>,
}

impl<const TILED: bool> Benchmark for Matmul<TILED> {
    type Output = f32;
    const TOLERANCE: Tolerance = Tolerance::within(1e-5);

    fn new(setup: &mut Setup) -> Result<Self> {
        let n = setup.size(4096, 64);
        Ok(Matmul { n, a: setup.floats(n * n)?, b: setup.floats(n * n)? })
    }

    fn grid(&self) -> Grid {
        Grid::new([self.n / TILE; 2], [TILE; 2])
    }

    fn initial_output(&self) -> Vec<f32> {
        vec![0.0; self.n * self.n]
    }

    fn work(&self, c: &[f32]) -> Work {
        Work { bytes: 3 * size_of_val(c), flops: 2 * self.n.pow(3) }
    }

    fn rust<'a>(&'a self, c: &'a mut Buffer<f32>) -> Result<Launch<'a>> {
        let c = c.as_2d(self.n)?;
        Ok(if TILED {
            matmul_tiled(&self.a, &self.b, c)
        } else {
            matmul_naive(&self.a, &self.b, c)
        })
    }

    fn twin<'a>(&'a self, call: Call<'a>, c: &'a mut Buffer<f32>) -> Call<'a> {
        call.value(self.n).reads(&self.a).reads(&self.b).writes(c)
    }

    #[cfg(test)]
    fn reference(&self) -> Result<Vec<f32>> {
        let (n, a, b) = (self.n, self.a.to_vec()?, self.b.to_vec()?);
        let dot =
            |row: &[f32], col| row.iter().zip(b[col..].iter().step_by(n)).map(|(a, b)| a * b).sum();
        Ok(a.chunks(n).flat_map(|row| (0..n).map(move |col| dot(row, col))).collect())
    }
}
