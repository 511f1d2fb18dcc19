//! The kernel, and what it needs of its arguments.
//!
//! Each block stays on its multiprocessor and works through tiles of the result. One thread loads the
//! operands into a ring of stages, and two warpgroups multiply them. The two blocks of a cluster have
//! neighbouring rows and the same columns, so each loads half of their `b` for both.

use half::bf16;
use warpweft::num::Packed;
use warpweft::prelude::*;
use warpweft::tma::{self, OutTensorMap, Swizzle, TensorMap, Tiling};
use warpweft::wgmma::{self, Matrix};
use warpweft::{Mbarrier, Pod, Zeroable, hint, mma};

/// A block's tile of the result, and how much of `k` a stage holds.
const ROWS: u32 = 128;
const COLUMNS: u32 = 256;
const DEPTH: u32 = 64;
const STAGES: u32 = 4;
const CLUSTER: u32 = 2;
/// Tiles go down bands of this many clusters' rows, so that those in flight share data in the cache.
const BAND: u32 = 8;

/// The warps that multiply. A third warpgroup follows them, for the thread that loads.
const WARPS: u32 = 8;
const THREADS: u32 = (WARPS + 4) * warp::SIZE;
/// Each of those warps stores its 16 rows in pieces of this many columns, from a few buffers.
const PIECE: u32 = 64;
const BUFFERS: u32 = 2;

const SWIZZLE: Swizzle = Swizzle::Bytes128;

#[derive(Clone, Copy)]
#[repr(C, align(1024))]
pub struct Memory {
    a: [[bf16; (ROWS * DEPTH) as usize]; STAGES as usize],
    b: [[bf16; (COLUMNS * DEPTH) as usize]; STAGES as usize],
    c: [[bf16; (16 * PIECE) as usize]; (WARPS * BUFFERS) as usize],
}

// SAFETY: it holds only numbers, without padding.
unsafe impl Zeroable for Memory {}
// SAFETY: as above.
unsafe impl Pod for Memory {}

/// The tilings of `a`, `b` and `c`.
pub fn tilings() -> [Tiling<2>; 3] {
    [[ROWS, DEPTH], [COLUMNS / CLUSTER, DEPTH], [16, PIECE]]
        .map(|shape| Tiling::new(shape.map(|side| side as usize)).swizzle(SWIZZLE))
}

pub fn grid() -> Grid {
    Grid::resident().with_block(THREADS).with_cluster(CLUSTER)
}

/// `c = a * bᵀ`, where `a` is `m` by `k`, `b` is `n` by `k`, and all are in row-major order.
///
/// # Safety
///
/// The maps have the [`tilings`], `memory` has one element, and the launch is on the [`grid`].
#[kernel(max_threads = THREADS, min_blocks = 1)]
pub unsafe fn gemm(
    [m, n, k]: [u32; 3],
    a: TensorMap<bf16, 2>,
    b: TensorMap<bf16, 2>,
    c: OutTensorMap<bf16, 2>,
    memory: DynamicShared<Memory>,
) {
    let ring = Ring {
        memory: memory.as_ptr().cast::<Memory>().cast_mut(),
        full: shared!([Mbarrier; STAGES as usize]),
        empty: shared!([Mbarrier; STAGES as usize]),
        turn: 0,
    };
    // The shuffle tells the assembler that all lanes agree, so it keeps addresses in uniform registers.
    let warp = warp::shuffle(thread::index().x / warp::SIZE, 0);
    let steps = k.div_ceil(DEPTH);
    // SAFETY: the barriers are ready before any thread uses them, and no block ends while the other
    // may still reach it. Each branch takes whole warpgroups.
    unsafe {
        if warp == 0 && warp::elect() {
            ring.full.iter().for_each(|barrier| barrier.init(1));
            ring.empty.iter().for_each(|barrier| barrier.init(WARPS * CLUSTER));
            a.prepare();
            b.prepare();
        }
        cluster::sync();
        if warp >= WARPS {
            wgmma::release_registers::<40>();
            if warp == WARPS && warp::elect() {
                load(ring, tiles(m, n), steps, a, b);
            }
        } else {
            wgmma::claim_registers::<232>();
            multiply(ring, tiles(m, n), steps, warp, c);
        }
        cluster::sync();
    }
}

/// The first row and column of each of this block's tiles.
#[inline(always)]
fn tiles(m: u32, n: u32) -> impl Iterator<Item = [u32; 2]> {
    let (down, across) = (m.div_ceil(CLUSTER * ROWS), n.div_ceil(COLUMNS).max(1));
    let step = |&tile: &u32| Some(tile + cluster::grid_size().x);
    let own = std::iter::successors(Some(cluster::index().x), step);
    own.take_while(move |&tile| tile < down * across).map(move |tile| {
        let (band, within) = (tile / across / BAND, tile % (across * BAND).max(1));
        let height = (down - band * BAND).clamp(1, BAND);
        let (row, column) = (band * BAND + within % height, within / height);
        let column = if band % 2 == 0 { column } else { across - 1 - column };
        [(row * CLUSTER + cluster::block_rank()) * ROWS, column * COLUMNS]
    })
}

/// The stages, and how far one thread has come through them.
struct Ring<'a> {
    memory: *mut Memory,
    /// For each stage, one barrier that says it has been loaded, and one that it has been used.
    full: &'a [Mbarrier; STAGES as usize],
    empty: &'a [Mbarrier; STAGES as usize],
    turn: u32,
}

impl Ring<'_> {
    /// The next stage, and how often it has come round before.
    #[inline(always)]
    fn advance(&mut self) -> (usize, u32) {
        let turn = self.turn;
        self.turn = turn.wrapping_add(1) % (2 * STAGES);
        ((turn % STAGES) as usize, turn / STAGES)
    }

    #[inline(always)]
    unsafe fn operands(&self, stage: usize) -> [*mut bf16; 2] {
        // SAFETY: the pointer is valid.
        unsafe {
            [(&raw mut (*self.memory).a[stage]).cast(), (&raw mut (*self.memory).b[stage]).cast()]
        }
    }
}

#[inline(always)]
unsafe fn load(
    mut ring: Ring,
    tiles: impl Iterator<Item = [u32; 2]>,
    steps: u32,
    a: TensorMap<bf16, 2>,
    b: TensorMap<bf16, 2>,
) {
    let own_rows = cluster::block_rank() % CLUSTER * (COLUMNS / CLUSTER);
    for [row, column] in tiles {
        for step in 0..steps {
            let ((stage, round), depth) = (ring.advance(), step.wrapping_mul(DEPTH) as i32);
            ring.empty[stage].wait(round.wrapping_sub(1));
            // SAFETY: both blocks have finished with the stage, and will wait for its bytes.
            unsafe {
                let ([to_a, to_b], full) = (ring.operands(stage), &ring.full[stage]);
                full.arrive_expecting((ROWS + COLUMNS) * DEPTH * size_of::<bf16>() as u32);
                a.load(to_a, [row as i32, depth], full);
                let (to_b, from) = (to_b.add((own_rows * DEPTH) as usize), column + own_rows);
                b.multicast(to_b, [from as i32, depth], full, (1 << CLUSTER) - 1);
            }
        }
    }
}

#[inline(always)]
unsafe fn multiply(
    mut ring: Ring,
    tiles: impl Iterator<Item = [u32; 2]>,
    steps: u32,
    warp: u32,
    c: OutTensorMap<bf16, 2>,
) {
    let (lane, empty) = (thread::index().x % warp::SIZE, ring.empty);
    let release = |stage: usize| {
        if lane < CLUSTER {
            // SAFETY: each warp arrives once a round in each block.
            unsafe { empty[stage % STAGES as usize].arrive_in(lane) };
        }
    };
    let mut sums = [0.0; COLUMNS as usize / 2];
    // SAFETY: the warpgroup takes one path. A stage is read between its two barriers, and the sums
    // after the last wait.
    unsafe {
        for [row, column] in tiles {
            let mut previous = 0;
            for step in 0..steps {
                let (stage, round) = ring.advance();
                let [a, b] = ring.operands(stage).map(|first| Matrix::swizzled(first, SWIZZLE));
                let a = a.skip(warp / 4 % 2 * 64 * DEPTH);
                ring.full[stage].wait(round);
                wgmma::fence(&mut sums);
                for part in 0..DEPTH / 16 {
                    hint::unroll_fully();
                    wgmma::multiply(
                        &mut sums,
                        a.skip(16 * part),
                        b.skip(16 * part),
                        step | part != 0,
                    );
                }
                wgmma::commit();
                // This step's products keep the tensor cores busy while the last one's stage is freed.
                wgmma::wait::<1>(&mut sums);
                if step > 0 {
                    release(previous);
                }
                previous = stage;
            }
            wgmma::wait::<0>(&mut sums);
            if steps > 0 {
                release(previous);
            }
            store(&sums, ring.memory, warp, lane, c, [row + 16 * warp, column]);
        }
    }
    tma::wait::<0>();
}

/// Rounds a warp's sums, and stores them through shared memory.
#[inline(always)]
unsafe fn store(
    sums: &[f32; COLUMNS as usize / 2],
    memory: *mut Memory,
    warp: u32,
    lane: u32,
    c: OutTensorMap<bf16, 2>,
    [row, column]: [u32; 2],
) {
    for piece in 0..COLUMNS / PIECE {
        hint::unroll_fully();
        tma::wait_read::<{ BUFFERS - 1 }>();
        warp::sync();
        // SAFETY: the buffer is the warp's own, and the store that last used it has read it.
        unsafe {
            let buffer = (warp % WARPS * BUFFERS + piece % BUFFERS) as usize;
            let buffer = (&raw mut (*memory).c[buffer]).cast::<bf16>();
            for part in 0..PIECE / 16 {
                hint::unroll_fully();
                let first = ((piece * PIECE + part * 16) / 2) as usize;
                let pair = |at: usize| Packed::from_f32([sums[first + at], sums[first + at + 1]]);
                let offset = SWIZZLE.apply(lane % 16 * 2 * PIECE + part * 32 + lane / 16 * 16);
                mma::store(buffer.byte_add(offset as usize), [pair(0), pair(2), pair(4), pair(6)]);
            }
            tma::fence();
            warp::sync();
            if warp::elect() {
                c.store([row as i32, (column + piece * PIECE) as i32], buffer);
            }
            tma::commit();
        }
    }
}
