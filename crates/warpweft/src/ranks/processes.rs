//! Launches the ranks of a job as processes on this machine.

use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use super::Communicator;
use super::id::Token;
use super::launcher::{JOB, variable};
use super::start::require_size;
use crate::error::{Result, ensure, error};
use crate::runtime::Device;

/// How long the other processes may take to end by themselves after one has failed.
const GRACE: Duration = Duration::from_secs(30);

impl Communicator {
    /// Runs `command` in `size` processes on this machine, in which [`from_env`](Self::from_env) gives the ranks, and waits
    /// for them. If one fails, the others have 30 seconds to end before they are killed.
    ///
    /// If there are fewer GPUs than ranks, the ranks share them. NCCL is then told that they are on separate hosts, and
    /// sends their data through the loopback interface, which is slow and suits only tests.
    pub fn run_processes(size: usize, command: &mut Command) -> Result<()> {
        require_size(size)?;
        let is_pinned = variable("WARPWEFT_DEVICE").is_some_and(|name| name.starts_with("cuda:"));
        let (job, shares_gpus) = (Token::random(), is_pinned || Device::gpus()?.len() < size);
        command
            .env(JOB, job.to_string())
            .envs(["WORLD_SIZE", "LOCAL_WORLD_SIZE"].map(|name| (name, size.to_string())));
        let mut processes = Processes(Vec::new());
        for rank in 0..size {
            command.envs(["RANK", "LOCAL_RANK"].map(|name| (name, rank.to_string())));
            if shares_gpus {
                command.env("NCCL_HOSTID", format!("{job}-{rank}"));
                command.envs([("NCCL_SOCKET_IFNAME", "lo"), ("NCCL_IB_DISABLE", "1")]);
            }
            let child = command
                .spawn()
                .map_err(|why| error!(System, "cannot start {:?}: {why}", command.get_program()))?;
            processes.0.push((rank, child));
        }
        let (mut failures, mut first_failure) = (Vec::new(), None::<Instant>);
        while !processes.0.is_empty() && first_failure.is_none_or(|time| time.elapsed() < GRACE) {
            thread::sleep(Duration::from_millis(10));
            processes.0.retain_mut(|(rank, child)| {
                match child.try_wait() {
                    Ok(None) => return true,
                    Ok(Some(status)) if status.success() => return false,
                    Ok(Some(status)) => failures.push(format!("rank {rank} ended with {status}")),
                    Err(why) => failures.push(format!("cannot wait for rank {rank}: {why}")),
                }
                first_failure.get_or_insert_with(Instant::now);
                false
            });
        }
        failures.extend(
            processes.0.iter().map(|(rank, _)| format!("rank {rank} did not end, and was killed")),
        );
        ensure!(failures.is_empty(), RankFailed, "{}", failures.join("; "));
        Ok(())
    }
}

/// The ranks whose processes are running. They are killed on drop.
struct Processes(Vec<(usize, Child)>);

impl Drop for Processes {
    fn drop(&mut self) {
        for (_, child) in &mut self.0 {
            _ = child.kill().and_then(|()| child.wait());
        }
    }
}
