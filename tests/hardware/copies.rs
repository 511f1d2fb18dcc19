//! `cp.async`, and shared memory that is aligned for larger copies.

use warpweft::prelude::*;
use warpweft::{Pod, Result, Zeroable, async_copy};

use crate::noise;

/// Each thread fetches two values, the second only in part, and gives out its mirror image's.
#[kernel]
fn mirror<const WORDS: usize>(from: &[[u32; WORDS]], to: Out<[[u32; WORDS]; 2]>) {
    let tiles = shared!([[[u32; WORDS]; 64]; 2]);
    for (i, slot) in to {
        tiles[1][i].set([!0; WORDS]);
        // SAFETY: the arrays are aligned, and the thread waits for both copies.
        unsafe {
            async_copy::start(tiles[0][i].as_ptr(), &from[i]);
            async_copy::commit();
            async_copy::start_partial(
                tiles[1][i].as_ptr(),
                &from[64 + i],
                (i % (WORDS + 1) * 4) as u32,
            );
            async_copy::commit();
        }
        async_copy::wait::<1>();
        block::sync();
        slot[0] = tiles[0][63 - i].get();
        async_copy::wait::<0>();
        block::sync();
        slot[1] = tiles[1][63 - i].get();
    }
}

#[test]
fn copies_of_each_size_arrive_in_groups_and_fill_with_zeros() -> Result<()> {
    fn check<const WORDS: usize>() -> Result<()> {
        let value = |i: usize| std::array::from_fn(|word| noise((i * WORDS + word) as u32));
        let stream = Device::best()?.stream()?;
        let (from, mut to) =
            (stream.upload(&Vec::from_iter((0..128).map(value)))?, stream.zeroed(64)?);
        mirror::<WORDS>(&from, &mut to).launch(&stream, Grid::new(1, 64))?;
        for (i, found) in to.to_vec()?.into_iter().rev().enumerate() {
            let mut partial: [u32; WORDS] = value(64 + i);
            partial[i % (WORDS + 1)..].fill(0);
            assert_eq!(found, [value(i), partial]);
        }
        Ok(())
    }
    check::<1>().and(check::<2>()).and(check::<4>())
}

#[test]
fn dynamic_shared_memory_has_any_alignment() -> Result<()> {
    #[derive(Clone, Copy)]
    #[repr(C, align(1024))]
    struct Page([u8; 1024]);
    // SAFETY: it holds only bytes.
    unsafe impl Zeroable for Page {}
    // SAFETY: as above.
    unsafe impl Pod for Page {}
    // SAFETY: as above.
    unsafe impl DeviceData for Page {
        const INTERIOR_MUTABLE: bool = false;
    }

    #[kernel]
    fn places(
        a: DynamicShared<u8>,
        b: DynamicShared<Page>,
        c: DynamicShared<u8>,
        out: Out<[usize; 3]>,
    ) {
        for (_, slot) in out {
            *slot = std::hint::black_box([a.as_ptr().addr(), b.as_ptr().addr(), c.as_ptr().addr()]);
        }
    }

    let stream = Device::best()?.stream()?;
    let mut out = stream.zeroed(1)?;
    places(5, 2, 1, &mut out).launch(&stream, Grid::new(1, 1))?;
    let [a, b, c] = out.to_vec()?[0];
    assert!(b % 1024 == 0 && a + 5 <= b && b + 2048 <= c, "{a:#x} {b:#x} {c:#x}");
    Ok(())
}
