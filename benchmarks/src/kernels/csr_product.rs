//! A sparse matrix in compressed rows times a vector: loop bounds and indices that come from data.

use super::prelude::*;

/// One warp sums each row.
#[kernel(fp = "contract")]
fn csr_product(starts: &[u32], columns: &[u32], values: &[f32], x: &[f32], y: &[DeviceCell<f32>]) {
    let (row, lane) = (thread::global_rank() / WARP, warp::lane() as usize);
    if row >= y.len() {
        return;
    }
    let mut sum = 0.0;
    for k in (starts[row] as usize + lane..starts[row + 1] as usize).step_by(WARP) {
        sum += values[k] * x[columns[k] as usize];
    }
    for delta in [16, 8, 4, 2, 1] {
        sum += warp::shuffle_down(sum, delta);
    }
    if lane == 0 {
        y[row].set(sum);
    }
}

pub struct CsrProduct {
    starts: Buffer<u32>,
    columns: Buffer<u32>,
    values: Buffer<f32>,
    x: Buffer<f32>,
}

impl Benchmark for CsrProduct {
    type Output = f32;
    const TOLERANCE: Tolerance = Tolerance::within(1e-5);

    fn new(setup: &mut Setup) -> Result<Self> {
        let rows = setup.size(1 << 18, 100);
        let mut random = fastrand::Rng::with_seed(2);
        let (mut starts, mut columns) = (vec![0], Vec::new());
        // A row's entries follow the diagonal, with gaps, as those of a mesh do.
        for mut column in 0..rows as u32 {
            for _ in 0..random.u32(32..=224) {
                columns.push(column % rows as u32);
                column += random.u32(1..16);
            }
            starts.push(columns.len() as u32);
        }
        let (values, x) = (setup.floats(columns.len())?, setup.floats(rows)?);
        let device = x.device();
        Ok(CsrProduct {
            starts: device.upload(&starts)?,
            columns: device.upload(&columns)?,
            values,
            x,
        })
    }

    fn grid(&self) -> Grid {
        covering(self.x.len() * WARP)
    }

    fn initial_output(&self) -> Vec<f32> {
        vec![0.0; self.x.len()]
    }

    fn work(&self, y: &[f32]) -> Work {
        let matrix = bytes(&self.starts) + bytes(&self.columns) + bytes(&self.values);
        Work { bytes: matrix + 2 * size_of_val(y), flops: 2 * self.values.len() }
    }

    fn rust<'a>(&'a self, y: &'a mut Buffer<f32>) -> Result<Launch<'a>> {
        Ok(csr_product(&self.starts, &self.columns, &self.values, &self.x, y))
    }

    fn twin<'a>(&'a self, call: Call<'a>, y: &'a mut Buffer<f32>) -> Call<'a> {
        let matrix = call.reads(&self.starts).reads(&self.columns).reads(&self.values);
        matrix.reads(&self.x).writes(y).value(self.x.len() as u32)
    }

    #[cfg(test)]
    fn reference(&self) -> Result<Vec<f32>> {
        let (columns, values, x) =
            (self.columns.to_vec()?, self.values.to_vec()?, self.x.to_vec()?);
        let term = |k: u32| values[k as usize] * x[columns[k as usize] as usize];
        Ok(self.starts.to_vec()?.windows(2).map(|row| (row[0]..row[1]).map(term).sum()).collect())
    }
}
