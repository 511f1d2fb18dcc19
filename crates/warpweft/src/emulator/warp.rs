//! The lanes of one warp: the rules of `shfl.sync`, and of the other instructions that take a mask.

use super::check::{Clock, Past, Pool};
use crate::abi::WARP_SIZE;

pub(super) const LANES: usize = WARP_SIZE as usize;

/// The operands of one lane's `shfl.sync`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Shuffle {
    /// 0 to 3 for `idx`, `up`, `down` and `bfly`.
    pub mode: u32,
    /// The lanes that take part.
    pub mask: u32,
    pub value: u32,
    /// The lane, distance or bits, as the mode has it.
    pub b: u32,
    /// The clamp in bits 0 to 4, and the segment mask in bits 8 to 12.
    pub c: u32,
}

impl Shuffle {
    /// The mode that is no shuffle: each lane learns who took part, and may read all their values.
    pub(super) const GATHER: u32 = 4;

    /// The lane that `lane` reads: its own, where the one asked for is out of range.
    fn source(&self, lane: usize) -> usize {
        let [own, b, clamp, segment] =
            [lane as u32, self.b, self.c, self.c >> 8].map(|field| (field % WARP_SIZE) as i32);
        let first = own & segment;
        let limit = first | (clamp & !segment);
        let source = match self.mode {
            0 => first | (b & !segment),
            1 => own - b,
            2 => own + b,
            _ => own ^ b,
        };
        let in_range = if self.mode == 1 { source >= limit } else { source <= limit };
        if in_range { source as usize } else { lane }
    }
}

#[derive(Clone, Default)]
pub(super) struct Warp {
    /// The lanes that exist and have not ended.
    pub live: u32,
    /// Those that have ended, and what they did.
    pub ended: u32,
    pub left: Pool,
    /// The lanes that wait in a shuffle.
    pub waiting: u32,
    shuffles: [Shuffle; LANES],
    /// By lane, the values of its last gather.
    pub gathered: Vec<[u32; LANES]>,
}

impl Warp {
    pub fn arrive(&mut self, lane: usize, shuffle: Shuffle) {
        self.shuffles[lane] = shuffle;
        self.waiting |= 1 << lane;
    }

    /// Completes the shuffle that `lane` waits in, if each live lane of its mask waits in one with the
    /// same mode and mask. `release` gets each of those lanes, its result and what it learns. Gives
    /// the lanes of the mask that have ended instead. `pasts` starts with the lanes', or is empty.
    pub fn complete(
        &mut self,
        lane: usize,
        pasts: &mut [Past],
        mut release: impl FnMut(usize, u32, Clock),
    ) -> u32 {
        let Shuffle { mode, mask, .. } = self.shuffles[lane];
        let members = (mask | 1 << lane) & self.live;
        let matches = |it: usize| (self.shuffles[it].mode, self.shuffles[it].mask) == (mode, mask);
        if members & !self.waiting != 0 || !lanes(members).all(matches) {
            return 0;
        }
        self.waiting &= !members;
        let mut pool = self.left.clone();
        if !pasts.is_empty() {
            lanes(members).for_each(|it| pool.publish(&mut pasts[it]));
        }
        let mut release = |lane, value| release(lane, value, pool.clock.clone());
        let value = |it: usize| if members & 1 << it == 0 { 0 } else { self.shuffles[it].value };
        if mode != Shuffle::GATHER {
            lanes(members).for_each(|it| release(it, value(self.shuffles[it].source(it))));
            return mask & self.ended;
        }
        let values = std::array::from_fn(value);
        self.gathered.resize(LANES, values);
        for lane in lanes(members) {
            self.gathered[lane] = values;
            release(lane, members);
        }
        mask & self.ended
    }
}

pub(super) fn lanes(mask: u32) -> impl Iterator<Item = usize> {
    (0..LANES).filter(move |lane| mask & 1 << lane != 0)
}
