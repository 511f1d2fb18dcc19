//! The inner steps of the radix sort's ranking, which decide its speed. LLVM would make more instructions of each, or keep more
//! registers, so they are written in PTX.

use crate::{hint, ptx, warp};

/// The digits of a thread's elements, four to a register.
#[derive(Default)]
pub struct Digits([u32; 8]);

impl Digits {
    #[inline(always)]
    pub fn set(&mut self, item: usize, digit: u32) {
        let place = item as u32 % 4 * 4;
        self.0[item / 4] = permute(self.0[item / 4], digit, 0x3210 & !(0xf << place) | 4 << place);
    }

    #[inline(always)]
    pub fn get(&self, item: usize) -> u32 {
        permute(self.0[item / 4], 0, 0x4440 | (item as u32 % 4))
    }
}

/// Makes a word of four of the eight bytes of `low` and `high`, each chosen by a nibble of `selector`.
#[inline(always)]
fn permute(low: u32, high: u32, selector: u32) -> u32 {
    let word;
    // SAFETY: it only computes its output.
    unsafe {
        ptx!(
            "prmt.b32 {}, {}, {}, {};", out(u32) word, in(u32) low, in(u32) high, in(u32) selector, options(pure, nomem),
            cpu = {
                let bytes = u64::from(high) << 32 | u64::from(low);
                word = u32::from_le_bytes([0, 4, 8, 12].map(|place| (bytes >> ((selector >> place & 7) * 8)) as u8));
            },
        );
    }
    word
}

/// The lanes that have the same digit as this one. Eight votes are faster than the hardware's `match`.
#[inline(always)]
pub fn peers(digit: u32) -> u32 {
    let mut peers = u32::MAX;
    for bit in 0..8 {
        hint::unroll_fully();
        let alike: u32;
        macro_rules! vote {
            ($isolate:tt, $test:tt, $by:expr) => {
                ptx!(
                    "{{ .reg .pred is_set;", $isolate, $test,
                    "vote.sync.ballot.b32 {alike}, is_set, 0xffffffff;",
                    "@!is_set mad.lo.s32 {alike}, {alike}, -1, -1; }}",
                    alike = out(u32) alike, digit = in(u32) digit, by = in(u32) $by, options(nomem, nohang),
                    cpu = {
                        let is_set = digit >> bit & 1 == 1;
                        alike = warp::ballot(is_set) ^ if is_set { 0 } else { u32::MAX };
                    },
                )
            };
        }
        // From masks alone, ptxas sets all seven predicates at once, and then has none for a key that can panic.
        // SAFETY: it only votes, and a vote does not wait for a lane that has ended.
        unsafe {
            if bit < 4 {
                vote!(
                    "and.b32 {alike}, {digit}, {by};",
                    "setp.ne.u32 is_set, {alike}, 0;",
                    1 << bit
                );
            } else {
                vote!(
                    "shl.b32 {alike}, {digit}, {by};",
                    "setp.lt.s32 is_set, {alike}, 0;",
                    31 - bit
                );
            }
        }
        peers &= alike;
    }
    peers
}
