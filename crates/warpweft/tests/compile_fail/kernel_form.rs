use warpweft::prelude::*;

#[kernel]
fn mutable_slice(out: &mut [f32]) {}

#[kernel]
fn static_borrow(input: &'static [f32]) {}

#[kernel]
fn returns() -> u32 {
    0
}

#[kernel]
async fn asynchronous() {}

#[kernel]
fn nested_impl(input: &[impl Copy]) {}

#[kernel(fp = "quick")]
fn unknown_mode() {}

#[kernel(streams = 32)]
fn unknown_option() {}

#[kernel(min_blocks = 2)]
fn blocks_of_no_size() {}

#[kernel]
struct NotAFunction;

#[kernel]
#[target_feature(enable = "avx512f")]
fn needs_more_than_the_host_may_have() {}

fn main() {}
