use warpweft::prelude::*;

#[device]
static TABLE: GlobalArray<u32> = GlobalArray::new();

#[kernel]
fn add(from: View<u32, 2>, to: OutView<u32, 2>) {
    to.into_iter().for_each(|(index, value)| *value += from[index]);
}

#[kernel]
fn keep_the_table() {
    let _kept: &[u32] = TABLE.with(|elements| elements);
}

fn transpose_in_place(device: &Device, matrix: &mut Buffer<u32>) -> warpweft::Result<()> {
    add(matrix.view([2, 2])?.transpose(), matrix.view_mut([2, 2])?).launch(device, Grid::for_len(4))
}

fn write_while_the_host_reads(device: &Device) -> warpweft::Result<u32> {
    let mut values = device.managed::<u32>(1)?;
    let held = values.host()?;
    values.fill(1)?;
    Ok(held[0])
}

fn free_before_the_guard_ends(device: &Device) -> warpweft::Result<()> {
    let mut values = device.pinned::<u32>(1)?;
    let _held = values.host_mut()?;
    drop(values);
    Ok(())
}

fn main() {
    _ = (transpose_in_place, write_while_the_host_reads, free_before_the_guard_ends);
}
