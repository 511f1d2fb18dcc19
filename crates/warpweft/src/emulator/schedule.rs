//! Decides which of a group's threads may run. Threads are ranked through the whole group, block by
//! block.

use std::collections::BTreeMap;

use super::barrier::Barrier;
use super::check::{JoinCache, ThreadClock, source};
use super::run_queue::{Ready, RunQueue};
use super::warp::{LANES, Shuffle, Warp, lanes};
use super::{Checks, Settings, Site};
use crate::abi::{Shape, volume};

/// The reason why a thread yields its worker.
#[derive(Clone, Copy, Debug)]
pub(super) enum Wait {
    /// The block's barrier, which returns the number of threads that voted `true`.
    Barrier(Option<bool>),
    /// A named barrier for this many threads, at which all the live lanes of a warp arrive together.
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
    /// Host code waits for one of the standard library's locks.
    Lock,
}

impl Wait {
    /// Whether the thread stays ready, and only lets the others run.
    pub fn is_spin(self) -> bool {
        matches!(self, Wait::Spin | Wait::Lock)
    }
}

/// The state of one group's threads.
pub(super) struct Schedule {
    /// How many threads a block, a cluster, the group and the launch have.
    in_block: usize,
    in_cluster: usize,
    threads: usize,
    in_grid: u64,
    checks: Checks,
    /// The number of threads that have not ended.
    live: usize,
    pub run_queue: RunQueue,
    warps: Vec<Warp>,
    blocks: Vec<Barrier>,
    /// The named barriers, keyed by block and id.
    named: BTreeMap<(usize, u32), Barrier>,
    clusters: Vec<Barrier>,
    grid: Barrier,
    /// With checks on: each thread's vector clock, and the source location at which it waits.
    pub clocks: Vec<ThreadClock>,
    sites: Vec<Option<Site>>,
    joins: JoinCache,
    /// The first block whose threads have diverged at a barrier or shuffle, and a description.
    pub divergence: Option<(usize, String)>,
}

impl Schedule {
    pub fn new(shape: &Shape, Settings { checks, seed }: Settings) -> Self {
        let [in_block, cluster, blocks] =
            [volume(shape.block), volume(shape.cluster), shape.group_size()]
                .map(|size| size as usize);
        let threads = blocks * in_block;
        Schedule {
            in_block,
            in_cluster: cluster * in_block,
            threads,
            in_grid: volume(shape.grid) * in_block as u64,
            checks,
            live: 0,
            run_queue: RunQueue::new(threads, seed),
            warps: vec![Warp::default(); blocks * in_block.div_ceil(LANES)],
            blocks: vec![Barrier::default(); blocks],
            named: BTreeMap::new(),
            clusters: vec![Barrier::default(); blocks / cluster],
            grid: Barrier::default(),
            clocks: Vec::new(),
            sites: vec![None; if checks == Checks::Off { 0 } else { threads }],
            joins: JoinCache::default(),
            divergence: None,
        }
    }

    /// Begins the group whose first block has this ordinal. The one before has finished.
    pub fn begin(&mut self, first: u64) {
        self.live = self.threads;
        self.run_queue.begin(first);
        self.grid.begin(self.threads);
        self.blocks.iter_mut().for_each(|block| block.begin(self.in_block));
        self.clusters.iter_mut().for_each(|cluster| cluster.begin(self.in_cluster));
        self.named.clear();
        for block in self.warps.chunks_mut(self.in_block.div_ceil(LANES)) {
            for (index, warp) in block.iter_mut().enumerate() {
                warp.live = u32::MAX >> ((index + 1) * LANES).saturating_sub(self.in_block);
                (warp.ended, warp.left) = Default::default();
            }
        }
        if self.checks != Checks::Off {
            let threads = (first * self.in_block as u64..).take(self.threads);
            self.clocks = threads.map(|thread| ThreadClock::new(thread, self.in_grid)).collect();
        }
    }

    pub fn is_finished(&self) -> bool {
        self.live == 0
    }

    /// Whether all threads but the running one have ended.
    pub fn is_alone(&self) -> bool {
        self.live == 1
    }

    /// Whether some threads wait for others, once all have started and none is running.
    pub fn has_blocked(&self) -> bool {
        self.run_queue.ready.len() < self.live
    }

    /// The rank of the next thread to resume, and the result of its wait.
    #[inline]
    pub fn next_ready(&mut self) -> Option<(usize, u32)> {
        let Ready { rank, value, acquired } = self.run_queue.next_ready()?;
        if let Some(clock) = self.clocks.get_mut(rank) {
            self.joins.join_into(clock, &acquired);
            self.sites[rank] = None;
        }
        Some((rank, value))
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

    #[inline]
    pub fn wait(&mut self, rank: usize, wait: Wait, site: Option<Site>) {
        let [cluster, block, warp, lane] = self.place(rank);
        if let Some(own) = self.sites.get_mut(rank) {
            *own = site;
        }
        if self.checks == Checks::Strict && matches!(wait, Wait::Barrier(_)) {
            let first = self.blocks[block].first();
            if self.blocks[block].expected < self.in_block {
                self.fail_strictly(
                    block,
                    "some threads have ended, and others wait at the block's barrier",
                );
            } else if first.is_some_and(|first| self.sites[first] != site) {
                self.fail_strictly(
                    block,
                    "threads wait for the block's barrier at different calls",
                );
            }
        }
        if let Wait::Barrier(vote) = wait {
            let barrier = &mut self.blocks[block];
            let counted = std::mem::replace(&mut barrier.counts, vote.is_some());
            if counted != vote.is_some() && barrier.first().is_some() {
                self.fail(block, "some threads wait in `block::sync`, and others count votes");
            }
        }
        let (clock, ready) = (self.clocks.get_mut(rank), &mut self.run_queue.ready);
        let goes_on = Ready::alone(rank);
        match wait {
            Wait::Spin | Wait::Lock => ready.push_back(goes_on),
            Wait::Barrier(vote) => {
                self.blocks[block].votes += u32::from(vote == Some(true));
                self.blocks[block].arrive(rank, true, clock, ready);
            }
            Wait::Named { id, threads, waits } => {
                let live = self.warps[warp].live;
                let barrier = self.named.entry((block, id)).or_default();
                barrier.expected = threads as usize;
                if lane == live.trailing_zeros() as usize {
                    barrier.absent += live.count_zeros() as usize;
                }
                ready.extend((!waits).then_some(goes_on));
                barrier.arrive(rank, waits, clock, ready);
            }
            Wait::ClusterArrive => {
                ready.push_back(goes_on);
                self.clusters[cluster].arrive(rank, false, clock, ready);
            }
            Wait::Cluster => self.clusters[cluster].wait(rank, ready),
            Wait::Grid => self.grid.arrive(rank, true, clock, ready),
            Wait::Shuffle(shuffle) => {
                self.warps[warp].arrive(lane, shuffle);
                self.complete(warp, lane, rank - lane);
            }
        }
    }

    /// Whether no thread in the cluster of thread `rank` has ended.
    pub fn is_cluster_whole(&self, rank: usize) -> bool {
        self.clusters[self.place(rank)[0]].expected == self.in_cluster
    }

    /// Returns the lanes' values from a thread's last gather.
    pub fn gathered(&self, rank: usize) -> [u32; LANES] {
        let [.., warp, lane] = self.place(rank);
        self.warps[warp].gathered.get(lane).copied().unwrap_or_default()
    }

    /// Ends a thread. Its warp, block and cluster no longer wait for it.
    pub fn end(&mut self, rank: usize) {
        let [cluster, block, warp, lane] = self.place(rank);
        self.live -= 1;
        self.warps[warp].live &= !(1 << lane);
        self.warps[warp].ended |= 1 << lane;
        if self.checks == Checks::Strict && self.blocks[block].first().is_some() {
            self.fail_strictly(
                block,
                "some threads have ended, and others wait at the block's barrier",
            );
        }
        if let Some(clock) = self.clocks.get_mut(rank) {
            self.warps[warp].left.publish(clock);
        }
        self.blocks[block].remove_thread(
            rank,
            self.clocks.get_mut(rank),
            &mut self.run_queue.ready,
        );
        self.clusters[cluster].remove_thread(
            rank,
            self.clocks.get_mut(rank),
            &mut self.run_queue.ready,
        );
        if self.warps[warp].waiting != 0 {
            lanes(self.warps[warp].waiting)
                .for_each(|waiter| self.complete(warp, waiter, rank - lane));
        }
    }

    fn complete(&mut self, warp: usize, lane: usize, first_rank: usize) {
        let (clocks, ready) = (self.clocks.get_mut(first_rank..), &mut self.run_queue.ready);
        let release = |lane, value, acquired| {
            ready.push_back(Ready { rank: first_rank + lane, value, acquired })
        };
        let ended = self.warps[warp].complete(lane, clocks.unwrap_or_default(), release);
        if self.checks == Checks::Strict && ended != 0 {
            let index = first_rank % self.in_block / LANES;
            let cause =
                format!("lanes {ended:#010x} of warp {index} have ended, and others wait for them");
            self.fail_strictly(first_rank / self.in_block, &cause);
        }
    }

    fn fail_strictly(&mut self, block: usize, cause: &str) {
        self.fail(block, &format!("{cause}, which WARPWEFT_CHECK=strict forbids"));
    }

    fn fail(&mut self, block: usize, cause: &str) {
        if self.divergence.is_none() {
            self.divergence = Some((block, format!("{cause}{}", self.describe_waits(block))));
        }
    }

    /// A line for each call at which a block's threads wait, where the checks know that.
    fn describe_waits(&self, block: usize) -> String {
        let sites = self.sites.chunks(self.in_block).nth(block).unwrap_or_default();
        let mut calls = BTreeMap::new();
        for (rank, site) in
            sites.iter().enumerate().filter_map(|(rank, site)| Some((rank, (*site)?)))
        {
            calls.entry(site).or_insert((rank, 0)).1 += 1;
        }
        let line = |(site, (first, count))| {
            format!("\n  at {}: {count} thread(s), from rank {first}", source(site))
        };
        calls.into_iter().map(line).collect()
    }

    /// Finds a deadlocked block of the group, and describes which threads wait for which.
    pub fn describe_deadlock(&self) -> (usize, String) {
        let (block, cause) = self.find_deadlock();
        (block, cause + &self.describe_waits(block))
    }

    fn find_deadlock(&self) -> (usize, String) {
        let Some(index) = self.warps.iter().position(|warp| warp.waiting != 0) else {
            let named =
                |((_, id), barrier): (&(_, u32), &Barrier)| barrier.stuck(&format!("barrier {id}"));
            let stuck = (self.named.iter().find_map(named))
                .or_else(|| {
                    self.blocks.iter().find_map(|barrier| barrier.stuck("the block's barrier"))
                })
                .or_else(|| {
                    self.clusters.iter().find_map(|barrier| barrier.stuck("the cluster's barrier"))
                })
                .or_else(|| self.grid.stuck("the grid's barrier"));
            let (rank, cause) = stuck.expect("a thread that is not ready waits somewhere");
            return (rank / self.in_block, cause);
        };
        let (warp, warps) = (&self.warps[index], self.in_block.div_ceil(LANES));
        let (block, index) = (index / warps, index % warps);
        let (shuffling, others) = (warp.waiting, warp.live & !warp.waiting);
        let cause = if others == 0 {
            format!("the lanes of warp {index} wait in shuffles of different kinds or masks")
        } else {
            format!(
                "lanes {shuffling:#010x} of warp {index} wait in a shuffle, \
                 while lanes {others:#010x} wait elsewhere"
            )
        };
        (block, cause)
    }
}
