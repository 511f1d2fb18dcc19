use warpweft::prelude::*;

#[kernel]
fn two_walks(mut out: Out<u32>) {
    for (_pair, _same) in out.iter_mut().zip(out.iter_mut()) {}
}

#[kernel]
fn copy(input: &[u32], out: Out<u32>) {
    out.into_iter().for_each(|(i, slot)| *slot = input[i]);
}

fn in_place(buffer: &mut Buffer<u32>) {
    let _ = copy(&*buffer, buffer);
}

fn send(_: impl Send) {}

#[kernel]
fn to_another_thread(out: Out<u32>) {
    send(out);
}

fn main() {}
