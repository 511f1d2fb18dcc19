//! Carry-less products, GF(2⁸) arithmetic, and the steps of AES (FIPS 197) and SHA (FIPS 180).

use super::Vector;

stand_ins! {
    pclmulqdq(u64) |i, a: [T], b: [T], halves: usize| {
        let (a, b) = (a[i & !1 | halves & 1], b[i & !1 | halves >> 4 & 1]);
        match i & 1 {
            0 => carryless(a, b),
            _ => carryless(a.reverse_bits(), b.reverse_bits()).reverse_bits() >> 1,
        }
    };

    vgf2p8mulb(u8) |i, a: [T], b: [T]| multiply(a[i], b[i]);
    vgf2p8affineqb(u8) |i, x: [T], matrix: [u64], constant: T| transform(matrix[i / 8], x[i]) ^ constant;
    vgf2p8affineinvqb(u8) |i, x: [T], matrix: [u64], constant: T|
        transform(matrix[i / 8], INVERSE[x[i] as usize]) ^ constant;

    // An element is two columns of the state.
    aesenc(u64) |i, state: [u8], key: [T]| mix(substitute(state, i, 1, &S_BOX)) ^ key[i];
    aesenclast(u64) |i, state: [u8], key: [T]| substitute(state, i, 1, &S_BOX) ^ key[i];
    aesdec(u64) |i, state: [u8], key: [T]| unmix(substitute(state, i, 3, &INVERSE_S_BOX)) ^ key[i];
    aesdeclast(u64) |i, state: [u8], key: [T]| substitute(state, i, 3, &INVERSE_S_BOX) ^ key[i];
    aesimc(u64) |i, key: [T]| unmix(key[i]);
    aeskeygenassist(u64) |i, key: [u8], constant: u8| {
        let word = (substitute(key, i, 0, &S_BOX) >> 32) as u32;
        word as T | ((word.rotate_right(8) ^ constant as u32) as T) << 32
    };

    // SHA-1 has its first word in the last element.
    sha1msg1(u32) |i, a: [T], b: [T]| a[i] ^ if i < 2 { b[i + 2] } else { a[i - 2] };
    sha1msg2(u32) |i, a: [T], b: [T]| {
        let earlier = if i == 0 { (a[3] ^ b[2]).rotate_left(1) } else { b[i - 1] };
        (a[i] ^ earlier).rotate_left(1)
    };
    sha1nexte(u32) |i, a: [T], b: [T]| if i == 3 { b[i].wrapping_add(a[i].rotate_left(30)) } else { b[i] };
    sha1rnds4(u32) |i, state: [T], words: [T], stage: u8| {
        let start = [0, state[0], state[1], state[2], state[3]];
        fold!(state = start, for j in 4 => sha1_round(state, words[3 - j], stage))[i + 1]
    };

    sha256msg1(u32) |i, a: [T], b: [T]| {
        let next = if i < 3 { a[i + 1] } else { b[0] };
        a[i].wrapping_add(next.rotate_right(7) ^ next.rotate_right(18) ^ next >> 3)
    };
    sha256msg2(u32) |i, a: [T], b: [T]| {
        let add = |sum: T, word: T| sum.wrapping_add(word.rotate_right(17) ^ word.rotate_right(19) ^ word >> 10);
        add(a[i], if i < 2 { b[i + 2] } else { add(a[i - 2], b[i]) })
    };
    sha256rnds2(u32) |i, cdgh: [T], abef: [T], words: [T]| {
        let start = [abef[3], abef[2], cdgh[3], cdgh[2], abef[1], abef[0], cdgh[1], cdgh[0]];
        let [a, b, _, _, e, f, _, _] = sha256_round(sha256_round(start, words[0]), words[1]);
        [f, e, b, a][i]
    };
}

/// The low half of a carry-less product. Among every fourth bit of the operands, an ordinary
/// product's carries do not reach the next bit that counts.
#[inline(always)]
fn carryless(a: u64, b: u64) -> u64 {
    let class = |of: u64, index: usize| of & 0x1111_1111_1111_1111 << (index % 4);
    fold!(product = 0, for i in 4 => {
        product | class(fold!(sum = 0, for j in 4 => sum ^ class(a, j).wrapping_mul(class(b, 4 + i - j))), i)
    })
}

/// Doubles each byte in AES's field.
#[inline(always)]
const fn double(bytes: u64) -> u64 {
    const LOW: u64 = 0x0101_0101_0101_0101;
    (bytes & !(LOW << 7)) << 1 ^ (bytes >> 7 & LOW).wrapping_mul(0x1b)
}

#[inline(always)]
const fn multiply(a: u8, b: u8) -> u8 {
    fold!(product = 0, for j in 8 => double(product) ^ (a * (b >> (7 - j) & 1)) as u64) as u8
}

/// Multiplies a matrix of bits, whose last byte is its first row, by a column.
#[inline(always)]
const fn transform(matrix: u64, column: u8) -> u8 {
    fold!(result = 0, for j in 8 => result << 1 | ((matrix >> (8 * j)) as u8 & column).count_ones() as u8 & 1)
}

/// Each byte's inverse. Every byte but zero is a power of 3, whose own inverse is 0xf6.
static INVERSE: [u8; 256] = {
    let (mut table, mut power, mut inverse) = ([0; 256], 1, 1);
    while table[power as usize] == 0 {
        table[power as usize] = inverse;
        (power, inverse) = (multiply(power, 3), multiply(inverse, 0xf6));
    }
    table
};

static S_BOX: [u8; 256] = fold!(table = [0; 256], for byte in 256 => {
    table[byte] = transform(0xf1e3_c78f_1f3e_7cf8, INVERSE[byte]) ^ 0x63;
    table
});

static INVERSE_S_BOX: [u8; 256] = fold!(table = [0; 256], for byte in 256 => {
    table[S_BOX[byte] as usize] = byte as u8;
    table
});

/// The `pair`th two columns, once each row has moved left by `shift` times its number and each byte
/// has been looked up.
#[inline(always)]
fn substitute(state: Vector<u8>, pair: usize, shift: usize, table: &[u8; 256]) -> u64 {
    fold!(columns = 0, for j in 8 => {
        let from = pair / 2 * 16 + (pair * 8 + j + j % 4 * 4 * shift) % 16;
        columns | (table[state[from] as usize] as u64) << (8 * j)
    })
}

/// Moves the bytes of two columns up by some rows.
#[inline(always)]
fn rotate(columns: u64, rows: u32) -> u64 {
    let [low, high] = [columns as u32, (columns >> 32) as u32];
    low.rotate_right(8 * rows) as u64 | (high.rotate_right(8 * rows) as u64) << 32
}

#[inline(always)]
fn mix(columns: u64) -> u64 {
    let pairs = columns ^ rotate(columns, 1);
    double(pairs) ^ rotate(columns, 1) ^ rotate(pairs, 2)
}

/// The inverse of `mix` is `mix` after a product with 4x² + 5.
#[inline(always)]
fn unmix(columns: u64) -> u64 {
    mix(columns ^ double(double(columns ^ rotate(columns, 2))))
}

#[inline(always)]
fn sha1_round([e, d, c, b, a]: [u32; 5], word: u32, stage: u8) -> [u32; 5] {
    let (mixed, constant) = match stage & 3 {
        0 => (b & c | !b & d, 0x5a82_7999),
        1 => (b ^ c ^ d, 0x6ed9_eba1),
        2 => (b & c | b & d | c & d, 0x8f1b_bcdc),
        _ => (b ^ c ^ d, 0xca62_c1d6),
    };
    let sum = mixed.wrapping_add(a.rotate_left(5)).wrapping_add(word).wrapping_add(e);
    [d, c, b.rotate_left(30), a, sum.wrapping_add(constant)]
}

#[inline(always)]
fn sha256_round([a, b, c, d, e, f, g, h]: [u32; 8], word: u32) -> [u32; 8] {
    let from_e =
        (e.rotate_right(6) ^ e.rotate_right(11) ^ e.rotate_right(25)).wrapping_add(e & f | !e & g);
    let from_a = (a.rotate_right(2) ^ a.rotate_right(13) ^ a.rotate_right(22))
        .wrapping_add(a & b | a & c | b & c);
    let sum = from_e.wrapping_add(word).wrapping_add(h);
    [sum.wrapping_add(from_a), a, b, c, sum.wrapping_add(d), e, f, g]
}
