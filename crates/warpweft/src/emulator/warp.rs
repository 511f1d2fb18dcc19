//! The lanes of one warp: the rules of `shfl.sync`, and of the other instructions that take a mask.

use super::check::{Clock, SyncClock, ThreadClock};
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
    /// The source lane, the distance or the XOR mask, depending on the mode.
    pub b: u32,
    /// The clamp in bits 0 to 4, and the segment mask in bits 8 to 12.
    pub c: u32,
}

impl Shuffle {
    /// An extra mode, in which each lane receives the mask of the participants and all their values.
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
    /// The lanes that have ended, and their joined clocks.
    pub ended: u32,
    pub left: SyncClock,
    /// The lanes that wait in a shuffle.
    pub waiting: u32,
    shuffles: [Shuffle; LANES],
    /// The values that each lane received in its last gather.
    pub gathered: Vec<[u32; LANES]>,
}

impl Warp {
    pub fn arrive(&mut self, lane: usize, shuffle: Shuffle) {
        self.shuffles[lane] = shuffle;
        self.waiting |= 1 << lane;
    }

    /// Completes the shuffle that `lane` waits in, if each live lane of its mask waits in one with the
    /// same mode and mask. `release` is called with each of those lanes, its result and the clock that
    /// it acquires. Returns the lanes of the mask that had already ended. `clocks` starts with this
    /// warp's clocks, and is empty if checks are off.
    pub fn complete(
        &mut self,
        lane: usize,
        clocks: &mut [ThreadClock],
        mut release: impl FnMut(usize, u32, Clock),
    ) -> u32 {
        let Shuffle { mode, mask, .. } = self.shuffles[lane];
        let members = (mask | 1 << lane) & self.live;
        let matches =
            |lane: usize| (self.shuffles[lane].mode, self.shuffles[lane].mask) == (mode, mask);
        if members & !self.waiting != 0 || !lanes(members).all(matches) {
            return 0;
        }
        self.waiting &= !members;
        let mut sync = self.left.clone();
        if !clocks.is_empty() {
            lanes(members).for_each(|lane| sync.publish(&mut clocks[lane]));
        }
        let mut release = |lane, value| release(lane, value, sync.clock.clone());
        let value =
            |lane: usize| if members & 1 << lane == 0 { 0 } else { self.shuffles[lane].value };
        if mode != Shuffle::GATHER {
            lanes(members).for_each(|lane| release(lane, value(self.shuffles[lane].source(lane))));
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
