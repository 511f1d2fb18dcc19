//! Reads of shared memory that nothing has written.

use std::sync::atomic::Ordering::Relaxed;

use warpweft::ErrorKind::UnwrittenRead;
use warpweft::Result;
use warpweft::atomic::BlockScope;
use warpweft::prelude::*;

use crate::{found, run};

#[test]
fn the_read_is_named_and_an_earlier_blocks_write_does_not_count() {
    const LINE: u32 = line!();
    let result = run(Grid::new(2, 8), |me, out| {
        let tile = shared!([u8; 8]);
        if me != 14 {
            tile[me % 8].set(me as u8);
        }
        block::sync();
        out[me].set(tile[7 - me % 8].get().into());
    });
    let error = found(result, UnwrittenRead, &["byte 6 of"]);
    let [read] = error.accesses() else { panic!("{error}") };
    assert_eq!((read.source.line, read.block, read.thread), (LINE + 7, [1, 0, 0], [1, 0, 0]));
}

#[test]
fn dynamic_shared_memory_starts_unwritten() -> Result<()> {
    #[kernel]
    fn read(tile: DynamicShared<f32>) {
        tile[3].get();
    }

    let stream = Device::cpu()?.stream()?;
    read(4).launch(&stream, Grid::new(1, 1))?;
    found(stream.synchronize(), UnwrittenRead, &["`read`", "byte 12 of"]);
    Ok(())
}

#[test]
fn an_atomic_sum_reads_and_an_atomic_store_does_not() -> Result<()> {
    let result = run(Grid::new(1, 1), |_, _| shared!(f32).atomic(BlockScope).accumulate(1.0));
    found(result, UnwrittenRead, &[]);
    run(Grid::new(1, 1), |_, _| shared!(f32).atomic(BlockScope).store(1.0, Relaxed)).map(drop)
}

#[test]
fn any_way_of_writing_counts_whatever_the_value() -> Result<()> {
    let out = run(Grid::new(1, 1), |_, out| {
        let (plain, atomic, raw) = (shared!(u8), shared!(u8), shared!([u8; 4]));
        plain.set(0xA5);
        atomic.as_atomic().store(0xA5, Relaxed);
        // SAFETY: no other thread is running.
        unsafe { raw.as_ptr().write([1, 0xA5, 2, 3]) };
        out[0].set([plain, atomic, &raw[1]].map(|cell| u32::from(cell.get())).iter().sum());
    })?;
    assert_eq!(out[0], 3 * 0xA5);
    Ok(())
}
