//! A kernel that hashes each prefix of a message.

use sha2::{Digest, Sha256};
use warpweft::prelude::*;

#[kernel]
fn hash(message: &[u8], out: Out<[u8; 32]>) {
    for (i, slot) in out {
        *slot = Sha256::digest(&message[..=i]).into();
    }
}

fn main() -> warpweft::Result<()> {
    let device = Device::best()?;
    let mut out = device.zeroed(3)?;
    hash(&device.upload(b"abc")?, &mut out).launch(&device, Grid::for_len(3))?;
    assert_eq!(out.to_vec()?[2][..], Sha256::digest(b"abc")[..]);
    Ok(())
}
