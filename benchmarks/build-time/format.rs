//! A kernel that formats integers, floats and text.

use warpweft::prelude::*;

#[kernel]
fn describe(values: &[f64], out: Out<[u8; 32]>) {
    for (i, slot) in out {
        let text = format!("{i:>4}: {:.3} {}", values[i], if i % 2 == 0 { "even" } else { "odd" });
        slot.iter_mut().zip(text.bytes()).for_each(|(slot, byte)| *slot = byte);
    }
}

fn main() -> warpweft::Result<()> {
    let device = Device::best()?;
    let mut out = device.zeroed(1)?;
    describe(&device.upload(&[0.5])?, &mut out).launch(&device, Grid::for_len(1))?;
    assert!(out.to_vec()?[0].starts_with(b"   0: 0.500 even"));
    Ok(())
}
