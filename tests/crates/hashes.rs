//! Checksums, hashes and a cipher.

use std::hash::{BuildHasher, Hasher};

use aes::cipher::BlockCipherEncrypt;
use hmac::{KeyInit, Mac};
use sha1::Digest;

cases! {
    fn adler2[32](log, bytes: [u8; 100]) {
        same!(log; adler2::adler32_slice(&bytes));
    }

    fn aes[32](log, key: [u8; 16], block: [u8; 16]) {
        let mut block = block.into();
        aes::Aes128::new(&key.into()).encrypt_block(&mut block);
        same!(log; block[..]);
    }

    fn fnv[32](log, bytes: [u8; 20]) {
        same!(log; fnv::FnvBuildHasher::default().hash_one(bytes));
    }

    fn hmac[32](log, key: [u8; 20], bytes: [u8; 70]) {
        let mac = hmac::Hmac::<md5::Md5>::new_from_slice(&key).unwrap();
        same!(log; mac.chain_update(bytes).finalize().into_bytes()[..]);
    }

    fn md5[32](log, bytes: [u8; 70]) {
        same!(log; md5::Md5::digest(bytes)[..]);
    }

    fn rustc_hash[32](log, bytes: [u8; 40]) {
        same!(log; rustc_hash::FxBuildHasher.hash_one(bytes));
    }

    fn sha1[32](log, bytes: [u8; 70]) {
        same!(log; sha1::Sha1::digest(bytes)[..]);
    }

    fn sha3[32](log, bytes: [u8; 150]) {
        same!(log; sha3::Sha3_256::digest(bytes)[..]);
    }

    fn siphasher[32](log, key: [u8; 16], bytes: [u8; 20]) {
        let mut hasher = siphasher::sip::SipHasher24::new_with_key(&key);
        hasher.write(&bytes);
        same!(log; hasher.finish());
    }

    /// The crate's `RandomState` takes its seed from `rand`.
    fn twox_hash[32](log, bytes: [u8; 250]) {
        let state = twox_hash::xxhash64::RandomState::default();
        same!(log; twox_hash::XxHash3_64::oneshot(&bytes), state.hash_one(bytes[0]) == state.hash_one(bytes[1]));
    }
}
