//! The SHA-256 of many 64-byte messages: integer arithmetic, on a local array of 64 words.

use super::prelude::*;

const INITIAL_STATE: [u32; 8] = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];

const ROUND_CONSTANTS: [u32; 64] = [
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
];

/// What follows a message of 512 bits.
const PADDING: [u32; 16] = [1 << 31, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 512];

fn compress(state: &mut [u32; 8], block: &[u32; 16]) {
    let mut w = [0u32; 64];
    w[..16].copy_from_slice(block);
    for t in 16..64 {
        let s0 = w[t - 15].rotate_right(7) ^ w[t - 15].rotate_right(18) ^ (w[t - 15] >> 3);
        let s1 = w[t - 2].rotate_right(17) ^ w[t - 2].rotate_right(19) ^ (w[t - 2] >> 10);
        w[t] = w[t - 16].wrapping_add(s0).wrapping_add(w[t - 7]).wrapping_add(s1);
    }
    let [mut a, mut b, mut c, mut d, mut e, mut f, mut g, mut h] = *state;
    for t in 0..64 {
        let t1 = h
            .wrapping_add(e.rotate_right(6) ^ e.rotate_right(11) ^ e.rotate_right(25))
            .wrapping_add((e & f) ^ (!e & g))
            .wrapping_add(ROUND_CONSTANTS[t])
            .wrapping_add(w[t]);
        let t2 = (a.rotate_right(2) ^ a.rotate_right(13) ^ a.rotate_right(22))
            .wrapping_add((a & b) ^ (a & c) ^ (b & c));
        (a, b, c, d, e, f, g, h) = (t1.wrapping_add(t2), a, b, c, d.wrapping_add(t1), e, f, g);
    }
    for (word, new) in state.iter_mut().zip([a, b, c, d, e, f, g, h]) {
        *word = word.wrapping_add(new);
    }
}

#[kernel(fp = "contract")]
fn sha256(messages: &[[u32; 16]], digests: Out<[u32; 8]>) {
    for (i, digest) in digests {
        let mut state = INITIAL_STATE;
        compress(&mut state, &messages[i].map(u32::from_be));
        compress(&mut state, &PADDING);
        *digest = state;
    }
}

pub struct Sha256 {
    messages: Buffer<[u32; 16]>,
}

impl Benchmark for Sha256 {
    type Output = [u32; 8];
    const TOLERANCE: Tolerance = Tolerance::within(0.0);

    fn new(setup: &mut Setup) -> Result<Self> {
        let len = setup.size(1 << 22, 300);
        Ok(Sha256 { messages: setup.random(len, |random| [(); 16].map(|()| random.u32(..)))? })
    }

    fn grid(&self) -> Grid {
        covering(self.messages.len())
    }

    fn initial_output(&self) -> Vec<[u32; 8]> {
        vec![[0; 8]; self.messages.len()]
    }

    fn work(&self, digests: &[[u32; 8]]) -> Work {
        Work { bytes: bytes(&self.messages) + size_of_val(digests), flops: 0 }
    }

    fn rust<'a>(&'a self, digests: &'a mut Buffer<[u32; 8]>) -> Result<Launch<'a>> {
        Ok(sha256(&self.messages, digests))
    }

    fn twin<'a>(&'a self, call: Call<'a>, digests: &'a mut Buffer<[u32; 8]>) -> Call<'a> {
        call.reads(&self.messages).writes(digests).value(self.messages.len())
    }

    #[cfg(test)]
    fn reference(&self) -> Result<Vec<[u32; 8]>> {
        use sha2::Digest;
        let digest = |message: [u32; 16]| {
            let digest = sha2::Sha256::digest(message.map(u32::to_ne_bytes).as_flattened());
            std::array::from_fn(|k| u32::from_be_bytes(digest.as_chunks().0[k]))
        };
        Ok(self.messages.to_vec()?.into_iter().map(digest).collect())
    }
}
