//! Hashes, curves and big integers.

use k256::elliptic_curve::ops::Reduce;
use k256::elliptic_curve::sec1::ToSec1Point;
use k256::{FieldBytes, ProjectivePoint, Scalar};
use num_bigint::{BigInt, BigUint};
use sha2::{Digest, Sha256, Sha512};

cases! {
    fn sha2[128](log, bytes: [u8; 300], len: u16) {
        let message = &bytes[..usize::from(len) % 301];
        same!(log; Sha256::digest(message)[..], Sha512::digest(message)[..]);
    }

    /// The inputs have up to six chunks, which the crate's assembly hashes several at a time.
    fn blake3[32](log, key: [u8; 32], len: u16) {
        let message = Vec::from_iter((0..usize::from(len) % 6000).map(|at| key[at % 31] ^ (at >> 8) as u8));
        let mut long = [0; 150];
        blake3::Hasher::new_keyed(&key).update(&message).finalize_xof().fill(&mut long);
        same!(log; blake3::hash(&message).as_bytes(), long);
    }

    fn crc32fast[128](log, bytes: [u8; 300], len: u16) {
        same!(log; crc32fast::hash(&bytes[..usize::from(len) % 301]));
    }

    fn k256[8](log, secret: [u8; 32]) {
        let secret = <Scalar as Reduce<FieldBytes>>::reduce(&secret.into());
        let public = (ProjectivePoint::GENERATOR * secret).to_affine();
        same!(log; public.to_sec1_point(true).as_bytes(), secret.square().to_bytes()[..]);
    }

    fn num_bigint[64](log, a: [u8; 70], b: [u8; 30], power: u8) {
        let (a, b) = (BigUint::from_bytes_le(&a), BigUint::from_bytes_le(&b) | BigUint::from(1u8));
        same!(log; &a * &b, &a / &b, &a % &b, &a + &b, &a << power, a.modpow(&power.into(), &b));
        same!(log; a.to_str_radix(10), BigInt::from(b) - BigInt::from(a));
    }
}
