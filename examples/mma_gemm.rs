//! A matrix product in `f16` on the tensor cores of `sm_80` and later, or on the CPU. Asynchronous
//! copies fill one stage of shared memory while the warps multiply what is in the other.

use half::f16;
use warpweft::prelude::*;
use warpweft::{async_copy, hint, mma};

/// A block's tile of the result is this square. Each of its eight warps has 64 by 32 of it.
const SIDE: usize = 128;
const THREADS: usize = 256;
/// How much of `k` a stage holds.
const DEPTH: usize = 32;

/// The 16 bytes that one copy moves.
type Unit = [f16; 8];
/// A unit of padding puts the rows of a core matrix in different banks.
type Tile = [[Unit; DEPTH / 8 + 1]; SIDE];

/// Starts to copy a tile from `SIDE` rows of `k` elements.
///
/// # Safety
///
/// The rows are aligned and reach past the tile, and the thread will wait for the copies.
unsafe fn fetch(tile: &DeviceCell<Tile>, rows: &[f16], k: usize, step: usize) {
    let (row, unit) = (thread::index().x as usize / 4 % 64, thread::index().x as usize % 4);
    for row in [row, row + 64] {
        // SAFETY: the caller's contract.
        unsafe {
            let from = rows.as_ptr().add(row * k + step * DEPTH + unit * 8);
            async_copy::start(tile[row][unit].as_ptr(), from.cast());
        }
    }
}

/// `c = a * bᵀ`, where `a` is `m` by `k`, `b` is `n` by `k`, and all are in row-major order. The grid
/// has a block for each tile.
#[kernel(threads = THREADS, min_blocks = 2)]
fn gemm(n: usize, k: usize, a: &[f16], b: &[f16], c: &[DeviceCell<[f32; 2]>]) {
    assert!(block::size().x as usize == THREADS && k.is_multiple_of(DEPTH));
    assert!((a.as_ptr().addr() | b.as_ptr().addr()).is_multiple_of(16));
    let stages = shared!([[Tile; 2]; 2]);
    let (top, left) = (block::index().y as usize * SIDE, block::index().x as usize * SIDE);
    let (a, b) = (&a[top * k..][..SIDE * k], &b[left * k..][..SIDE * k]);
    let fetch_step = |step: usize| {
        if step < k / DEPTH {
            // SAFETY: the rows have been checked, and the next step waits.
            unsafe {
                fetch(&stages[step % 2][0], a, k, step);
                fetch(&stages[step % 2][1], b, k, step);
            }
        }
        async_copy::commit();
    };

    let (warp, lane) = (thread::index().x as usize / 32 % 8, thread::index().x as usize % 32);
    let (own_top, own_left) = (warp / 4 * 64, warp % 4 * 32);
    let mut sums = [[[0.0; 4]; 4]; 4];
    fetch_step(0);
    for step in 0..k / DEPTH {
        async_copy::wait::<0>();
        block::sync();
        fetch_step(step + 1);
        let [a, b] = &*stages[step % 2];
        for part in 0..DEPTH / 16 {
            hint::unroll_fully();
            let row_of_a =
                |i: usize| a[own_top + 16 * i + lane % 16][2 * part + lane / 16].as_ptr();
            let row_of_b =
                |j: usize| b[own_left + 8 * j + lane % 8][2 * part + lane / 8 % 2].as_ptr();
            // SAFETY: whole warps take one path, and each row is an aligned unit of shared memory.
            unsafe {
                let columns = [0, 1, 2, 3].map(|j| mma::load(row_of_b(j).cast::<f16>()));
                for (i, sums) in sums.iter_mut().enumerate() {
                    let rows = mma::load(row_of_a(i).cast::<f16>());
                    for (sums, columns) in sums.iter_mut().zip(columns) {
                        *sums = mma::multiply(rows, columns, *sums);
                    }
                }
            }
        }
    }

    for (i, sums) in sums.into_iter().enumerate() {
        for (j, [w, x, y, z]) in sums.into_iter().enumerate() {
            let (row, column) = (top + own_top + 16 * i + lane / 4, left + own_left + 8 * j);
            c[(row * n + column) / 2 + lane % 4].set([w, x]);
            c[((row + 8) * n + column) / 2 + lane % 4].set([y, z]);
        }
    }
}

fn main() -> warpweft::Result<()> {
    let device = Device::best()?;
    let (m, n, k) = if device.is_gpu() { (2048, 4096, 2048) } else { (128, 256, 96) };
    // Small integers, so that the product is exact.
    let value = |at: usize| (at * at % 1021 % 7) as i8 - 3;
    let matrix = |first: usize, len| Vec::from_iter((first..first + len).map(value).map(f16::from));
    let (a, b) = (device.upload(&matrix(0, m * k))?, device.upload(&matrix(5, n * k))?);
    let mut c = device.zeroed::<[f32; 2]>(m * n / 2)?;

    let (stream, grid) = (device.default_stream(), Grid::new([n / SIDE, m / SIDE], THREADS));
    gemm(n, k, &a, &b, &mut c).launch(&stream, grid)?;
    let start = stream.record()?;
    gemm(n, k, &a, &b, &mut c).launch(&stream, grid)?;
    let time = stream.record()?.since(&start)?;

    let c = c.to_vec()?;
    for (at, &found) in c.as_flattened().iter().enumerate().step_by(1 + m * n / 4099) {
        let terms = (0..k).map(|i| f32::from(value(at / n * k + i) * value(5 + at % n * k + i)));
        assert_eq!(found, terms.sum::<f32>(), "element {at}");
    }
    println!("{device} multiplied {m} x {n} x {k} in {time:.2?}");
    Ok(())
}
