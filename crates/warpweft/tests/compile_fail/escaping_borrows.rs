use warpweft::prelude::*;

fn keep<T: 'static>(_: T) {}

#[kernel]
fn slice(input: &[u32]) {
    keep(input);
}

#[kernel]
fn through_a_bound<'a: 'static>(input: &'a [u32]) {
    keep(input);
}

type Forever<'a> = &'static [u32];

#[kernel]
fn through_an_alias(input: Forever<'_>) {
    keep(input);
}

#[kernel]
fn shared_memory() {
    let cell = shared!(u32);
    keep(cell);
}

fn main() {}
