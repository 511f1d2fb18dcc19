//! Communicators. On a GPU each rank is a process with NCCL, and elsewhere a thread.

mod collectives;
mod faults;
mod halos;
mod threads;

use std::sync::Mutex;

use warpweft::prelude::*;
use warpweft::{Communicator, Result};
use warpweft_tests::Child;

/// Runs `test` on each of `size` ranks.
fn on_ranks(size: usize, test: impl Fn(&Communicator) -> Result<()> + Sync) -> Result<()> {
    /// Ranks that share a GPU take turns on it, so several tests at once would come near their timeouts.
    static GPU: Mutex<()> = Mutex::new(());
    if Child::is_running() {
        return test(&Communicator::from_env()?);
    }
    if !Device::best()?.is_gpu() {
        return Communicator::run(size, test).map(drop);
    }
    let _alone = GPU.lock();
    Communicator::run_processes(size, Child::new().env("WARPWEFT_TIMEOUT", "60").command())
}
