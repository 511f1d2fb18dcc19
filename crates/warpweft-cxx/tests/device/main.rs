//! Tests that run on a device. The algorithms run on any device, and the other tests need a GPU.
//!
//! With `WARPWEFT_WARM` set and no GPU, each test puts what it would compile into the cache.

mod algorithms;
mod jit;
mod nvrtc;
mod sorts;
mod stress;

use std::process::Command;

use bytemuck::{Pod, Zeroable};
use warpweft::DeviceData;

/// Lengths from zero to many tiles. Each nonzero one leaves its last tile partial.
const LENGTHS: [usize; 5] = [0, 1, 37, 5003, 200_001];

/// A struct whose size is no power of two.
#[derive(Clone, Copy, Debug, PartialEq, DeviceData, Pod, Zeroable)]
#[repr(C)]
struct Particle {
    id: u32,
    cell: i32,
    mass: f32,
}

fn numbers(len: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| random.u32(..)).collect()
}

fn particles(len: usize) -> Vec<Particle> {
    let particle =
        |(bits, id)| Particle { id, cell: bits as i32 % 50, mass: (bits >> 20) as f32 - 2000.5 };
    numbers(len).into_iter().zip(0..).map(particle).collect()
}

/// Offsets that cut `len` elements into empty, short and long segments.
fn offsets(len: usize) -> Vec<usize> {
    let mut random = fastrand::Rng::with_seed(7);
    let cuts = (0..len / 100 + 2).map(|_| random.usize(0..=len / 2));
    let mut offsets: Vec<_> = cuts.chain([0, 0, len]).collect();
    offsets.sort();
    offsets
}

/// Runs the calling test again in a process of its own, and tells whether this is that process.
fn is_in_own_process() -> bool {
    const MARKER: &str = "WARPWEFT_TEST_IN_OWN_PROCESS";
    if std::env::var_os(MARKER).is_some() {
        return true;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--include-ignored"]);
    let output = command.env(MARKER, "1").output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && said.contains(" 1 passed"), "{said}");
    false
}
