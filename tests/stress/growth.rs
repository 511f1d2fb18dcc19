//! Whether a process holds more and more as it repeats some work. The C++ tests include this too.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use warpweft::{Device, Error};

/// How often [`repeat`] does its work.
pub const ROUNDS: usize = 10;

/// How many series of rounds pools get to settle. On a busy machine they reach new peaks for longer.
const ATTEMPTS: usize = 4;

static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size() as isize, Relaxed);
        // SAFETY: the caller's contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: the caller's contract.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What is counted, and by how much that may differ between two rounds by chance.
const COUNTS: [(&str, isize); 5] = [
    ("bytes on the heap", 512),
    ("threads", 0),
    ("open files", 0),
    ("mappings", 8),
    ("bytes on the GPU", 8 << 20),
];

fn count(device: &Device) -> Result<[isize; 5], Error> {
    device.synchronize()?;
    let entries = |dir| fs::read_dir(dir).expect("Linux lists them").count() as isize;
    let mappings = fs::read_to_string("/proc/self/maps").expect("Linux lists them").lines().count();
    let free = if device.is_gpu() { device.free_memory()? } else { 0 };
    let (threads, files) = (entries("/proc/self/task"), entries("/proc/self/fd"));
    Ok([LIVE_BYTES.load(Relaxed), threads, files, mappings as isize, -(free as isize)])
}

/// Does `work` [`ROUNDS`] times or more, and fails if something keeps growing. Nothing else may run in the process.
///
/// Pools grow now and then to a new peak, and other processes use the GPU too. A leak shows in every
/// round, so this judges by the round with the third least growth. A list that doubles shows in few
/// rounds, so the heap may also grow by no more than `pools` bytes after the first.
pub fn repeat<E: From<Error>>(
    device: &Device,
    pools: isize,
    mut work: impl FnMut() -> Result<(), E>,
) -> Result<(), E> {
    let (mut counts, mut first_heap) = ([[0; 5]; ROUNDS], None);
    for attempt in 1..=ATTEMPTS {
        for counted in &mut counts {
            work()?;
            *counted = count(device)?;
        }
        let heap = counts.map(|[heap, ..]| heap);
        let first = *first_heap.get_or_insert(heap[0]);
        assert!(heap[ROUNDS - 1] - first <= pools, "the heap has grown from {first}: {heap:?}");
        let growing = COUNTS.into_iter().enumerate().find_map(|(index, (what, chance))| {
            let counts = counts.map(|counted| counted[index]);
            let mut growth = Vec::from_iter(counts.windows(2).map(|pair| pair[1] - pair[0]));
            growth.sort();
            (growth[2] > chance).then_some((what, counts))
        });
        let Some((what, counts)) = growing else { break };
        assert!(attempt < ATTEMPTS, "there are ever more {what}: {counts:?}");
    }
    Ok(())
}
