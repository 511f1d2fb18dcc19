use warpweft::prelude::*;

#[kernel]
fn apply(f: impl Fn(usize) -> u32, out: Out<u32>) {
    out.into_iter().for_each(|(i, slot)| *slot = f(i));
}

fn read_while_written(buffer: &mut Buffer<u32>) {
    let values = buffer.device_slice();
    _ = buffer.par_iter_mut().for_each(|x| *x = values[0]);
}

fn launched_after_its_borrow(device: &Device, out: &mut Buffer<u32>) {
    let call = {
        let value = 1;
        apply(|_| value, out)
    };
    _ = call.launch(device, Grid::auto());
}

type Table<'a> = DeviceSlice<'a, u32>;

#[kernel]
fn read(_table: Table) {}

fn launched_after_its_buffer(device: &Device, buffer: Buffer<u32>) {
    let call = read(buffer.device_slice());
    drop(buffer);
    _ = call.launch(device, Grid::for_len(1));
}

fn main() {}
