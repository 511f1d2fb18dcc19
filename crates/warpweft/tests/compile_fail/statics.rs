use std::sync::atomic::AtomicU32;

use warpweft::prelude::*;

#[constant]
static WRONG_SPACE: Global<u32> = Global::new(0);

#[constant]
static WRITABLE: Constant<AtomicU32> = Constant::new(AtomicU32::new(0));

#[device]
static mut MUTABLE: Global<u32> = Global::new(0);

#[managed]
const NOT_STATIC: u32 = 0;

#[constant]
static TEXT: Constant<&str> = Constant::new("");

fn main() {
    _ = TEXT.write(&Device::best().unwrap(), &"in the host's memory");
}
