//! Which of a block's threads may run: the rules of `barrier.sync` and `shfl.sync`.

use std::collections::VecDeque;

use crate::warp;

const LANES: usize = warp::SIZE as usize;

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
    /// The lane that `lane` reads: its own, where the one asked for is out of range.
    fn source(&self, lane: usize) -> usize {
        let [own, b, clamp, segment] =
            [lane as u32, self.b, self.c, self.c >> 8].map(|field| (field % warp::SIZE) as i32);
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

/// What a thread gives up the worker for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Wait {
    Barrier,
    Shuffle(Shuffle),
    Spin,
}

#[derive(Clone, Default)]
struct Warp {
    /// The lanes that exist and have not ended.
    live: u32,
    /// The lanes that wait in a shuffle.
    waiting: u32,
    shuffles: [Shuffle; LANES],
}

/// A thread that may go on, and what its wait gives it.
pub(super) struct Ready {
    pub rank: usize,
    pub value: u32,
}

/// The state of one block's threads. It is fair: all start, in order, before any goes on from a wait,
/// and they go on in the order in which they became ready.
pub(super) struct Schedule {
    threads: usize,
    started: usize,
    /// How many have not ended.
    live: usize,
    at_barrier: Vec<usize>,
    ready: VecDeque<Ready>,
    warps: Vec<Warp>,
}

impl Schedule {
    pub fn new(threads: usize) -> Self {
        Schedule {
            threads,
            started: threads,
            live: 0,
            at_barrier: Vec::new(),
            ready: VecDeque::new(),
            warps: vec![Warp::default(); threads.div_ceil(LANES)],
        }
    }

    /// Begins a block. The one before has finished.
    pub fn begin(&mut self) {
        (self.started, self.live) = (0, self.threads);
        for (index, warp) in self.warps.iter_mut().enumerate() {
            warp.live = u32::MAX >> ((index + 1) * LANES).saturating_sub(self.threads);
        }
    }

    pub fn has_unstarted(&self) -> bool {
        self.started < self.threads
    }

    pub fn is_finished(&self) -> bool {
        self.live == 0
    }

    /// Starts the next thread, and gives its rank.
    pub fn start(&mut self) -> Option<usize> {
        self.has_unstarted().then(|| {
            self.started += 1;
            self.started - 1
        })
    }

    pub fn next_ready(&mut self) -> Option<Ready> {
        self.ready.pop_front()
    }

    pub fn wait(&mut self, rank: usize, wait: Wait) {
        match wait {
            Wait::Spin => self.ready.push_back(Ready { rank, value: 0 }),
            Wait::Barrier => {
                self.at_barrier.push(rank);
                self.release_barrier();
            }
            Wait::Shuffle(shuffle) => {
                let (index, lane) = (rank / LANES, rank % LANES);
                self.warps[index].shuffles[lane] = shuffle;
                self.warps[index].waiting |= 1 << lane;
                self.release_shuffle(index, lane);
            }
        }
    }

    /// Ends a thread. Nothing waits for it any longer.
    pub fn end(&mut self, rank: usize) {
        let index = rank / LANES;
        self.live -= 1;
        self.warps[index].live &= !(1 << (rank % LANES));
        if !self.at_barrier.is_empty() {
            self.release_barrier();
        }
        if self.warps[index].waiting != 0 {
            lanes(self.warps[index].waiting).for_each(|lane| self.release_shuffle(index, lane));
        }
    }

    fn release_barrier(&mut self) {
        if self.at_barrier.len() == self.live {
            self.ready.extend(self.at_barrier.drain(..).map(|rank| Ready { rank, value: 0 }));
        }
    }

    /// Completes the shuffle that `lane` waits in, if each live lane of its mask waits in one with the
    /// same mode and mask.
    fn release_shuffle(&mut self, index: usize, lane: usize) {
        let warp = &mut self.warps[index];
        let Shuffle { mode, mask, .. } = warp.shuffles[lane];
        let members = (mask | 1 << lane) & warp.live;
        let matches =
            |lane: usize| (warp.shuffles[lane].mode, warp.shuffles[lane].mask) == (mode, mask);
        if members & !warp.waiting != 0 || !lanes(members).all(matches) {
            return;
        }
        warp.waiting &= !members;
        self.ready.extend(lanes(members).map(|lane| {
            let source = warp.shuffles[lane].source(lane);
            let value = if members & 1 << source == 0 { 0 } else { warp.shuffles[source].value };
            Ready { rank: index * LANES + lane, value }
        }));
    }

    /// Says who waits for whom, when no thread can go on. Barriers alone cannot bring that about, so
    /// some warp is stuck in a shuffle.
    pub fn describe_deadlock(&self) -> String {
        let stuck = self.warps.iter().enumerate().find(|(_, warp)| warp.waiting != 0);
        let (index, warp) = stuck.expect("a barrier opens once every live thread is at it");
        let (shuffling, at_barrier) = (warp.waiting, warp.live & !warp.waiting);
        if at_barrier == 0 {
            format!("the lanes of warp {index} wait in shuffles of different kinds or masks")
        } else {
            format!(
                "lanes {shuffling:#010x} of warp {index} wait in a shuffle, \
                 while lanes {at_barrier:#010x} wait at a barrier"
            )
        }
    }
}

fn lanes(mask: u32) -> impl Iterator<Item = usize> {
    (0..LANES).filter(move |lane| mask & 1 << lane != 0)
}
