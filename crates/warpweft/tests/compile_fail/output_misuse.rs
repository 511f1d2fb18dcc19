use warpweft::prelude::*;

#[kernel]
fn two_passes_at_once(rows: WarpRows<u32>) {
    for (_, mut row) in rows {
        let _both = (row.iter_mut(), row.get_mut(0));
    }
}

#[kernel]
fn one_output_twice(mut out: Out<u32>) {
    let _both = (&mut out, &mut out).zipped();
}

#[kernel]
fn different_owners(warps: WarpRows<u32>, blocks: BlockRows<u32>) {
    let _both = warpweft::Zip::zipped((warps, blocks));
}

fn main() {}
