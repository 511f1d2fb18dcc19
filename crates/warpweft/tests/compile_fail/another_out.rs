use warpweft::kernel;

type Out<'a, T> = warpweft::Out<'a, [T; 100]>;

#[kernel]
fn past_the_end(_out: Out<u8>) {}

fn main() {}
