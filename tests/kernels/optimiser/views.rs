//! Views and volumes in the fast entry: strides of either sign, three axes, and shapes that fall just short.

use fastrand::Rng;
use warpweft::Result;
use warpweft::prelude::*;

use super::compare::panic_in;
use super::entries::{Entry, has_fast_entries, note_entry, with_entry};
use crate::collect;

/// Each element is the sum of a column of the view that starts at its own place.
#[kernel]
fn columns(from: View<u32, 3>, reach: usize, entry: &[DeviceCell<u32>], out: Out3d<u32>) {
    note_entry(entry);
    for ((x, y, z), slot) in out {
        *slot = (0..=reach).map(|k| from[[z, y + k, x]]).sum();
    }
}

#[test]
fn a_view_may_be_reversed_stepped_and_turned_along_each_axis() -> Result<()> {
    const SIDE: usize = 8;
    let (device, mut random) = (Device::best()?, Rng::with_seed(4));
    let buffer = device.upload(&Vec::from_iter(0..SIDE.pow(3) as u32))?;
    let [usual, checked] = match has_fast_entries(&device)? {
        true => [Entry::Fast, Entry::Checked],
        false => [Entry::General; 2],
    };
    for round in 0..60 {
        let (mut view, mut order) = (buffer.view([SIDE; 3])?, [0, 1, 2]);
        for axis in 0..3 {
            let step = [1, 2, -1, -3][random.usize(..4)];
            view = view.slice(axis, random.usize(..3)..SIDE)?.step(axis, step)?;
        }
        random.shuffle(&mut order);
        let view = view.permute(order)?;
        let (elements, [depth, rows, width]) = (view.to_ndarray()?, view.shape());
        let reach = random.usize(..rows);
        let run = |[width, height, depth]: [usize; 3]| {
            with_entry(&device, |entry| {
                collect(&device, width * height * depth, |out, on| {
                    columns(&view, reach, entry, out.as_3d(width, height)?).launch(on, Grid::auto())
                })
            })
        };

        let mut sizes = [width, rows - reach, depth];
        let column = |(z, y, x)| (0..=reach).map(|k| elements[[z, y + k, x]]).sum();
        let expected = ndarray::indices([depth, rows - reach, width]).into_iter().map(column);
        let (found, entry) = run(sizes)?;
        assert_eq!((found?, entry), (expected.collect(), usual), "round {round}");

        let len = [width, rows, depth][round % 3];
        sizes[round % 3] += 1;
        let (found, entry) = run(sizes)?;
        let message = format!("index out of bounds: the len is {len} but the index is {len}");
        assert_eq!((panic_in(&found.unwrap_err()).0, entry), (message, checked), "round {round}");
    }
    Ok(())
}
