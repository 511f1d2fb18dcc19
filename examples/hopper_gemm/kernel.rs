//! The kernel, and what it needs of its arguments.
//!
//! Each block stays on its multiprocessor and works through tiles of the result. One thread loads the
//! operands into a ring of stages, and two warpgroups multiply them. The two blocks of a cluster have
//! neighbouring rows and the same columns, so each loads half of their `b` for both. A tile
//! is stored while the tensor cores are at work on the next.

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
const PIECES: u32 = COLUMNS / PIECE;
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
    Grid::resident().with_cluster(CLUSTER)
}

/// `c = a * bᵀ`, where `a` is `m` by `k`, `b` is `n` by `k`, and all are in row-major order.
///
/// # Safety
///
/// The maps have the [`tilings`], `memory` has one element, and the launch is on the [`grid`].
#[kernel(threads = THREADS, min_blocks = 1)]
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
    // What lies past the end of `k` loads as zeros.
    let steps = k.div_ceil(DEPTH).max(PIECES);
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
                load(ring, [m, n], steps, a, b);
            }
        } else {
            wgmma::claim_registers::<232>();
            multiply(ring, [m, n], steps, warp, c);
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
    [m, n]: [u32; 2],
    steps: u32,
    a: TensorMap<bf16, 2>,
    b: TensorMap<bf16, 2>,
) {
    let own_rows = cluster::block_rank() % CLUSTER * (COLUMNS / CLUSTER);
    for [row, column] in tiles(m, n) {
        for step in 0..steps {
            let ((stage, round), depth) = (ring.advance(), step.wrapping_mul(DEPTH) as i32);
            // SAFETY: after the wait, both blocks have finished with the stage. They will wait for its bytes.
            unsafe {
                ring.empty[stage].wait(round.wrapping_sub(1));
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
unsafe fn multiply(ring: Ring, [m, n]: [u32; 2], steps: u32, warp: u32, c: OutTensorMap<bf16, 2>) {
    let memory = ring.memory;
    let mut product = Product { ring, warp, stage: 0, sums: [0.0; _] };
    // At first there is nothing to store, so it goes past the end of the array.
    let mut done = Finished { pairs: [Packed::default(); _], row: m, column: 0 };
    // SAFETY: the warpgroup takes one path, and the sums are read after the last wait.
    unsafe {
        for [row, column] in tiles(m, n) {
            for step in 0..PIECES {
                hint::unroll_fully();
                product.step(step == 0);
                done.store(step, memory, warp, c);
            }
            for _ in PIECES..steps {
                product.step(false);
            }
            wgmma::wait::<0>(&mut product.sums);
            product.release();
            for (pair, sums) in done.pairs.iter_mut().zip(product.sums.as_chunks().0) {
                hint::unroll_fully();
                *pair = Packed::from_f32(*sums);
            }
            (done.row, done.column) = (row + 16 * warp, column);
        }
        for piece in 0..PIECES {
            hint::unroll_fully();
            done.store(piece, memory, warp, c);
        }
    }
    tma::wait::<0>();
}

/// A warp's part in multiplying a tile.
struct Product<'a> {
    ring: Ring<'a>,
    warp: u32,
    /// The one that its latest products read.
    stage: usize,
    sums: [f32; COLUMNS as usize / 2],
}

impl Product<'_> {
    /// Starts the next stage's products. They keep the tensor cores busy while the last one is freed.
    #[inline(always)]
    unsafe fn step(&mut self, is_first: bool) {
        let (stage, round) = self.ring.advance();
        // SAFETY: the warpgroup takes one path, and reads the stage between its two barriers.
        unsafe {
            let [a, b] = self.ring.operands(stage).map(|first| Matrix::swizzled(first, SWIZZLE));
            let a = a.skip(self.warp / 4 % 2 * 64 * DEPTH);
            self.ring.full[stage].wait(round);
            wgmma::fence(&mut self.sums);
            for part in 0..DEPTH / 16 {
                hint::unroll_fully();
                let (a, b) = (a.skip(16 * part), b.skip(16 * part));
                wgmma::multiply(&mut self.sums, a, b, !is_first || part > 0);
            }
            wgmma::commit();
            if !is_first {
                wgmma::wait::<1>(&mut self.sums);
                self.release();
            }
        }
        self.stage = stage;
    }

    /// Tells both blocks that this warp has finished with its stage.
    #[inline(always)]
    unsafe fn release(&self) {
        if lane() < CLUSTER {
            // SAFETY: each warp arrives once a round in each block.
            unsafe { self.ring.empty[self.stage % STAGES as usize].arrive_in(lane()) };
        }
    }
}

/// A warp's 16 rows of a tile, rounded.
struct Finished {
    pairs: [Packed<bf16>; COLUMNS as usize / 4],
    row: u32,
    column: u32,
}

impl Finished {
    /// Stores one piece, through shared memory.
    #[inline(always)]
    unsafe fn store(&self, piece: u32, memory: *mut Memory, warp: u32, c: OutTensorMap<bf16, 2>) {
        tma::wait_read::<{ BUFFERS - 1 }>();
        warp::sync();
        // SAFETY: the buffer is the warp's own, and the store that last used it has read it.
        unsafe {
            let buffer = (warp % WARPS * BUFFERS + piece % BUFFERS) as usize;
            let buffer = (&raw mut (*memory).c[buffer]).cast::<bf16>();
            for part in 0..PIECE / 16 {
                hint::unroll_fully();
                let matrices = self.pairs.as_chunks::<4>().0[(piece * PIECE / 16 + part) as usize];
                let offset = SWIZZLE.apply(lane() % 16 * 2 * PIECE + part * 32 + lane() / 16 * 16);
                mma::store(buffer.byte_add(offset as usize), matrices);
            }
            tma::fence();
            warp::sync();
            if warp::elect() {
                c.store([self.row as i32, (self.column | (piece * PIECE)) as i32], buffer);
            }
            tma::commit();
        }
    }
}

/// In a block of one dimension, this is cheaper than `warp::lane`.
#[inline(always)]
fn lane() -> u32 {
    thread::index().x % warp::SIZE
}
