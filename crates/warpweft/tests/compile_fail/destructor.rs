use warpweft::prelude::*;

#[derive(DeviceData)]
struct Handle(u32);

impl Drop for Handle {
    fn drop(&mut self) {}
}

fn main() {}
