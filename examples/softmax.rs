//! The softmax of each row of an `f16` matrix, in one kernel. A block finds its row's greatest value
//! and the sum of its exponentials together, in one pass and one reduction.

use half::f16;
use warpweft::approx;
use warpweft::num::Packed;
use warpweft::prelude::*;

/// Joins two parts of a row. Each is its greatest value, and its sum of `exp(x - greatest)`.
fn join([a, a_sum]: [f32; 2], [b, b_sum]: [f32; 2]) -> [f32; 2] {
    let greatest = a.max(b);
    [greatest, a_sum * approx::exp(a - greatest) + b_sum * approx::exp(b - greatest)]
}

/// Each block takes a row of pairs.
#[kernel(fp = "contract")]
fn softmax(input: &[Packed<f16>], output: BlockRows<Packed<f16>>) {
    for (row, output) in output {
        let input = &input[row * output.width()..][..output.width()];

        let values = output.columns().flat_map(|at| input[at].to_f32());
        let part = values.fold([f32::MIN, 0.0], |part, x| join(part, [x.max(f32::MIN), 1.0]));
        let [greatest, sum] = block::reduce(part, join);

        let scale = approx::recip(sum);
        for (at, slot) in output {
            *slot = Packed::from_f32(input[at].to_f32().map(|x| approx::exp(x - greatest) * scale));
        }
    }
}

fn main() -> warpweft::Result<()> {
    let device = Device::best()?;
    let (rows, pairs) = (if device.is_gpu() { 1024 } else { 16 }, 1500);
    let value = |at: usize| (at * at % 1013) as f32 / 50.0 + (at / (2 * pairs)) as f32;
    let input: Vec<_> =
        (0..rows * pairs).map(|at| Packed::from_f32([value(2 * at), value(2 * at + 1)])).collect();

    let mut output = device.zeroed::<Packed<f16>>(input.len())?;
    softmax(&device.upload(&input)?, output.as_2d(pairs)?).launch(&device, Grid::auto())?;

    let widen = |row: &[Packed<f16>]| {
        Vec::from_iter(row.iter().flat_map(|pair| pair.to_f32()).map(f64::from))
    };
    for (row, found) in input.chunks(pairs).map(widen).zip(output.to_vec()?.chunks(pairs)) {
        let sum: f64 = row.iter().map(|x| (x - row[0]).exp()).sum();
        for (x, found) in row.iter().zip(widen(found)) {
            let exact = (x - row[0]).exp() / sum;
            assert!((found - exact).abs() < exact * 1e-3 + 1e-7, "{found} is not {exact}");
        }
    }
    println!("{device} took the softmax of {rows} rows of {} values", 2 * pairs);
    Ok(())
}
