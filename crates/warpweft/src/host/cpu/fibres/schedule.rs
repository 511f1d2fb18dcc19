//! Which of a gang's threads may run. Ranks count through the gang, block by block.

use std::collections::{BTreeMap, VecDeque};

use super::meeting::Meeting;
use super::warp::{LANES, Shuffle, Warp, lanes};
use super::{Shape, volume};

/// What a thread gives up the worker for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Wait {
    /// The block's barrier, which gives the number of threads that came with `true`.
    Barrier(bool),
    /// A named barrier for this many threads, to which its warp's live lanes all come.
    Named {
        id: u32,
        threads: u32,
        waits: bool,
    },
    /// The two halves of the cluster's barrier.
    ClusterArrive,
    Cluster,
    Grid,
    Shuffle(Shuffle),
    Spin,
}

/// A thread that may go on, and what its wait gives it.
pub(super) struct Ready {
    pub rank: usize,
    pub value: u32,
}

/// The state of one gang's threads. It is fair: all start, in order, before any goes on from a wait,
/// and they go on in the order in which they became ready.
pub(super) struct Schedule {
    /// How many threads a block, a cluster and the gang have.
    in_block: usize,
    in_cluster: usize,
    threads: usize,
    started: usize,
    /// How many have not ended.
    live: usize,
    ready: VecDeque<Ready>,
    warps: Vec<Warp>,
    blocks: Vec<Meeting>,
    /// By block and id.
    named: BTreeMap<(usize, u32), Meeting>,
    clusters: Vec<Meeting>,
    grid: Meeting,
}

impl Schedule {
    pub fn new(shape: &Shape) -> Self {
        let [in_block, cluster, blocks] =
            [volume(shape.block), volume(shape.cluster), shape.gang()].map(|it| it as usize);
        Schedule {
            in_block,
            in_cluster: cluster * in_block,
            threads: blocks * in_block,
            started: blocks * in_block,
            live: 0,
            ready: VecDeque::new(),
            warps: vec![Warp::default(); blocks * in_block.div_ceil(LANES)],
            blocks: vec![Meeting::default(); blocks],
            named: BTreeMap::new(),
            clusters: vec![Meeting::default(); blocks / cluster],
            grid: Meeting::default(),
        }
    }

    /// Begins a gang. The one before has finished.
    pub fn begin(&mut self) {
        (self.started, self.live, self.grid.expected) = (0, self.threads, self.threads);
        self.blocks.iter_mut().for_each(|block| block.expected = self.in_block);
        self.clusters.iter_mut().for_each(|cluster| cluster.expected = self.in_cluster);
        self.named.clear();
        for block in self.warps.chunks_mut(self.in_block.div_ceil(LANES)) {
            for (index, warp) in block.iter_mut().enumerate() {
                warp.live = u32::MAX >> ((index + 1) * LANES).saturating_sub(self.in_block);
            }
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

    /// A thread's cluster, block, warp and lane.
    fn place(&self, rank: usize) -> [usize; 4] {
        if rank < self.in_block {
            return [0, 0, rank / LANES, rank % LANES];
        }
        let (block, within) = (rank / self.in_block, rank % self.in_block);
        let warp = block * self.in_block.div_ceil(LANES) + within / LANES;
        [rank / self.in_cluster, block, warp, within % LANES]
    }

    pub fn wait(&mut self, rank: usize, wait: Wait) {
        let ([cluster, block, warp, lane], ready) = (self.place(rank), &mut self.ready);
        let goes_on = Ready { rank, value: 0 };
        match wait {
            Wait::Spin => ready.push_back(goes_on),
            Wait::Barrier(vote) => {
                self.blocks[block].votes += u32::from(vote);
                self.blocks[block].arrive(rank, true, ready);
            }
            Wait::Named { id, threads, waits } => {
                let live = self.warps[warp].live;
                let meeting = self.named.entry((block, id)).or_default();
                meeting.expected = threads as usize;
                if lane == live.trailing_zeros() as usize {
                    meeting.absent += live.count_zeros() as usize;
                }
                ready.extend((!waits).then_some(goes_on));
                meeting.arrive(rank, waits, ready);
            }
            Wait::ClusterArrive => {
                ready.push_back(goes_on);
                self.clusters[cluster].arrive(rank, false, ready);
            }
            Wait::Cluster => self.clusters[cluster].wait(rank, ready),
            Wait::Grid => self.grid.arrive(rank, true, ready),
            Wait::Shuffle(shuffle) => {
                self.warps[warp].arrive(lane, shuffle);
                self.complete(warp, lane, rank - lane);
            }
        }
    }

    /// What a thread's last gather found.
    pub fn gathered(&self, rank: usize) -> [u32; LANES] {
        let [.., warp, lane] = self.place(rank);
        self.warps[warp].gathered.get(lane).copied().unwrap_or_default()
    }

    /// Ends a thread. Its warp, block and cluster no longer wait for it.
    pub fn end(&mut self, rank: usize) {
        let [cluster, block, warp, lane] = self.place(rank);
        self.live -= 1;
        self.warps[warp].live &= !(1 << lane);
        self.blocks[block].excuse(rank, &mut self.ready);
        self.clusters[cluster].excuse(rank, &mut self.ready);
        if self.warps[warp].waiting != 0 {
            lanes(self.warps[warp].waiting).for_each(|it| self.complete(warp, it, rank - lane));
        }
    }

    fn complete(&mut self, warp: usize, lane: usize, first_rank: usize) {
        let release = |lane, value| self.ready.push_back(Ready { rank: first_rank + lane, value });
        self.warps[warp].complete(lane, release);
    }

    /// When no thread can go on: a block of the gang that is stuck, and who waits for whom there.
    pub fn describe_deadlock(&self) -> (usize, String) {
        let Some(index) = self.warps.iter().position(|warp| warp.waiting != 0) else {
            let named = |((_, id), it): (&(_, u32), &Meeting)| it.stuck(&format!("barrier {id}"));
            let stuck = (self.named.iter().find_map(named))
                .or_else(|| self.blocks.iter().find_map(|it| it.stuck("the block's barrier")))
                .or_else(|| self.clusters.iter().find_map(|it| it.stuck("the cluster's barrier")))
                .or_else(|| self.grid.stuck("the grid's barrier"));
            let (rank, cause) = stuck.expect("a thread that is not ready waits somewhere");
            return (rank / self.in_block, cause);
        };
        let (warp, warps) = (&self.warps[index], self.in_block.div_ceil(LANES));
        let (block, index) = (index / warps, index % warps);
        let (shuffling, at_barrier) = (warp.waiting, warp.live & !warp.waiting);
        let cause = if at_barrier == 0 {
            format!("the lanes of warp {index} wait in shuffles of different kinds or masks")
        } else {
            format!(
                "lanes {shuffling:#010x} of warp {index} wait in a shuffle, \
                 while lanes {at_barrier:#010x} wait at a barrier"
            )
        };
        (block, cause)
    }
}
