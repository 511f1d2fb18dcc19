use warpweft::prelude::*;

#[kernel]
fn not_valid_for_any_bits() {
    let _flags = shared!([bool; 4]);
}

fn main() {}
