//! The functions that BLAKE3's C library has in assembly, once for each x86 extension.
//!
//! The `blake3` crate links them by default, and always takes those for SSE2 or better, since every x86-64
//! processor has that. Each function has the C library's contract.

type ChainingValue = [u32; 8];
type Block = [u8; 64];

/// The first words of the initial value, which start the third row of the state.
const IV: [u32; 4] = [0x6a09_e667, 0xbb67_ae85, 0x3c6e_f372, 0xa54f_f53a];

/// The order in which a round takes the message words of the round before.
const PERMUTATION: [usize; 16] = [2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8];

/// The compression function. The first half of its result is the next chaining value.
#[inline(never)]
fn compress_blake3_block(
    value: &ChainingValue,
    block: &Block,
    len: u8,
    counter: u64,
    flags: u8,
) -> [u32; 16] {
    let last_row = [counter as u32, (counter >> 32) as u32, len.into(), flags.into()];
    let mut state: [u32; 16] = std::array::from_fn(|at| match at {
        0..8 => value[at],
        8..12 => IV[at - 8],
        _ => last_row[at - 12],
    });
    let mut words: [u32; 16] =
        std::array::from_fn(|at| u32::from_le_bytes(block.as_chunks().0[at]));
    for _round in 0..7 {
        // The four columns are mixed first, and then the four diagonals.
        for step in 0..8 {
            let [a, b, c, d] = [0, 1, 2, 3].map(|row| 4 * row + (step + row * (step / 4)) % 4);
            for (word, [first, second]) in
                [(words[2 * step], [16, 12]), (words[2 * step + 1], [8, 7])]
            {
                state[a] = state[a].wrapping_add(state[b]).wrapping_add(word);
                state[d] = (state[d] ^ state[a]).rotate_right(first);
                state[c] = state[c].wrapping_add(state[d]);
                state[b] = (state[b] ^ state[c]).rotate_right(second);
            }
        }
        words = PERMUTATION.map(|from| words[from]);
    }
    std::array::from_fn(|at| state[at] ^ if at < 8 { state[at + 8] } else { value[at - 8] })
}

#[inline(always)]
fn chain(value: &mut ChainingValue, block: &Block, len: u8, counter: u64, flags: u8) {
    let result = compress_blake3_block(value, block, len, counter, flags);
    *value = std::array::from_fn(|at| result[at]);
}

/// Writes `words` as the `index`th run of that many words at `out`, which must have room for it.
#[inline(always)]
unsafe fn write<const N: usize>(out: *mut u8, index: usize, words: [u32; N]) {
    // SAFETY: the caller promises the room, and bytes need no alignment.
    unsafe { out.cast::<[[u8; 4]; N]>().add(index).write(words.map(u32::to_le_bytes)) }
}

/// Defines one function under each of several names.
macro_rules! variants {
    ($($name:ident)*: $params:tt $body:block) => {$(
        #[inline(never)]
        #[allow(clippy::too_many_arguments)]
        pub unsafe fn $name $params $body
    )*};
}

variants! {
    blake3_compress_in_place_sse2 blake3_compress_in_place_sse41 blake3_compress_in_place_avx512:
    (value: &mut ChainingValue, block: &Block, len: u8, counter: u64, flags: u8) {
        chain(value, block, len, counter, flags);
    }
}

variants! {
    blake3_compress_xof_sse2 blake3_compress_xof_sse41 blake3_compress_xof_avx512:
    (value: &ChainingValue, block: &Block, len: u8, counter: u64, flags: u8, out: *mut u8) {
        // SAFETY: `out` has room for a block.
        unsafe { write(out, 0, compress_blake3_block(value, block, len, counter, flags)) }
    }
}

variants! {
    blake3_xof_many_avx512:
    (value: &ChainingValue, block: &Block, len: u8, counter: u64, flags: u8, out: *mut u8, blocks: usize) {
        for index in 0..blocks {
            let counter = counter.wrapping_add(index as u64);
            // SAFETY: `out` has room for that many blocks.
            unsafe { write(out, index, compress_blake3_block(value, block, len, counter, flags)) }
        }
    }
}

variants! {
    blake3_hash_many_sse2 blake3_hash_many_sse41 blake3_hash_many_avx2 blake3_hash_many_avx512 blake3_hash_many_neon:
    (
        inputs: *const *const Block, count: usize, blocks: usize, key: &ChainingValue, counter: u64,
        increments: bool, flags: u8, first_flags: u8, last_flags: u8, out: *mut u8
    ) {
        for input in 0..count {
            let mut value = *key;
            let counter = counter.wrapping_add(if increments { input as u64 } else { 0 });
            for index in 0..blocks {
                let first = if index == 0 { first_flags } else { 0 };
                let last = if index == blocks - 1 { last_flags } else { 0 };
                // SAFETY: there are `count` inputs, each of `blocks` blocks.
                let block = unsafe { &*inputs.add(input).read().add(index) };
                chain(&mut value, block, 64, counter, flags | first | last);
            }
            // SAFETY: `out` has room for a chaining value for each input.
            unsafe { write(out, input, value) }
        }
    }
}
