use warpweft::prelude::*;

#[derive(Clone, Copy)]
struct Underived(u32);

#[kernel]
fn underived(_value: Underived) {}

#[derive(DeviceData)]
struct HoldsAVec {
    items: Vec<u32>,
}

#[derive(DeviceData)]
struct Borrows<'a>(&'a u32);

#[kernel]
fn call(f: impl Fn() -> usize) {
    f();
}

fn main() {
    let owned = std::collections::BTreeMap::<String, String>::new(); // A shorter name changes rustc's layout.
    let _ = call(move || owned.len());
}
