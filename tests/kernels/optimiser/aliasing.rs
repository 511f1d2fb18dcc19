//! References that are apart within one iteration, but not from one iteration to the next.

use warpweft::Result;
use warpweft::prelude::*;

#[test]
fn an_iteration_reads_what_an_earlier_one_wrote() -> Result<()> {
    fn mix(to: &mut u32, from: &u32) {
        *to = from.wrapping_mul(3) ^ 1;
    }

    fn spread(row: &mut [u32], lag: usize, len: usize, mix: fn(&mut u32, &u32)) {
        for i in 0..len {
            let row = row.as_mut_ptr();
            // SAFETY: the test keeps `lag` above zero, and `len + lag` within the row.
            unsafe { mix(&mut *row.add(i.wrapping_add(lag) % 64), &*row.add(i)) };
        }
    }

    #[kernel]
    fn spread_rows(lag: usize, len: usize, rows: Out<[u32; 64]>) {
        for (_, row) in rows {
            spread(row, lag, len, mix);
        }
    }

    let stream = Device::best()?.stream()?;
    for lag in 1..10 {
        let mut row: [u32; 64] = std::array::from_fn(|i| i as u32);
        let mut rows = stream.upload(&[row])?;
        spread_rows(lag, 50, &mut rows).launch(&stream, Grid::new(1, 1))?;
        spread(&mut row, lag, 50, mix);
        assert_eq!(rows.to_vec()?, [row], "with a lag of {lag}");
    }
    Ok(())
}
