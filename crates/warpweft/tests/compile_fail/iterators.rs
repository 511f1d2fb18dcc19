use warpweft::prelude::*;

#[derive(KernelArg)]
struct Owner {
    values: Buffer<u32>,
}

fn indexed(buffer: &Buffer<u32>) {
    _ = buffer.par_iter().map(|&i| buffer[i as usize]).count();
}

fn referenced(buffer: &Buffer<u32>) {
    _ = buffer.par_iter().max();
}

fn stored(device: &Device, buffer: &Buffer<u32>) {
    _ = device.upload(&[buffer.device_slice()]);
}

fn main() {}
