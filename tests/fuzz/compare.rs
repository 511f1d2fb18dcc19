//! Launches a kernel on the device under test and on the CPU, which runs rustc's own code.

use std::sync::LazyLock;

use warpweft::prelude::*;
use warpweft::{Panic, Result};

use crate::inputs::{Buffers, LONG, Number, Setting};
use crate::support::{CELLS, EVERY_THREAD};

static HOST: LazyLock<Result<Buffers>> = LazyLock::new(|| Buffers::new(Device::cpu()?));
static TESTED: LazyLock<Result<Buffers>> = LazyLock::new(|| Buffers::new(Device::best()?));

/// A kernel, and how to launch it.
pub struct Case {
    pub(crate) seed: u64,
    /// Whether its threads wait for each other.
    pub(crate) waits: bool,
    pub(crate) run: fn(&Run<'_>) -> Result<Outcome>,
}

/// One launch.
pub struct Run<'a> {
    pub setting: &'a Setting,
    pub buffers: &'a Buffers,
    pub stream: Stream,
    /// The rank of the only thread that the CPU is to run.
    pub only: u32,
}

/// The digests, the cells and the atomics.
type Outcome = Result<[Vec<u64>; 3], Panic>;

type Launcher<T> = fn(&Run<'_>, &mut Buffer<T>, &mut Buffer<u32>, &mut Buffer<u64>) -> Result<()>;

impl Run<'_> {
    pub fn outcome<T: Number>(&self, launch: Launcher<T>) -> Result<Outcome> {
        let (stream, len) = (&self.stream, self.setting.len);
        let (mut cells, mut sums) = (stream.zeroed(len * CELLS)?, stream.zeroed(13)?);
        let mut out = stream.zeroed(len)?;
        match launch(self, &mut cells, &mut sums, &mut out).and_then(|()| stream.synchronize()) {
            Ok(()) => Ok(Ok([
                out.to_vec()?,
                cells.to_vec()?.into_iter().map(|cell| cell.mix(0)).collect(),
                sums.to_vec()?.into_iter().map(u64::from).collect(),
            ])),
            Err(error) => error.panic().cloned().map(Err).ok_or(error),
        }
    }
}

impl Case {
    fn settings(&self) -> impl Iterator<Item = Setting> {
        (0..Setting::COUNT).map(|round| Setting::new(self.seed, round, self.waits))
    }

    /// Launches with the shortest slice that does not panic on the host, and with one element less. A precondition
    /// that is too weak by one shows only there.
    fn tight_settings(&self) -> Result<Vec<Setting>> {
        let mut all = Vec::new();
        for (round, setting) in self.settings().enumerate().filter(|_| !self.waits) {
            let (which, mut too_short, mut enough) = (usize::from(round % 5 == 4), 0, LONG);
            let panics = |len| {
                let outcome = self.launch(&HOST, &setting.with_len(which, len), EVERY_THREAD);
                outcome.map(|outcome| outcome.is_err())
            };
            if !panics(LONG)? {
                while too_short + 1 < enough {
                    let middle = too_short.midpoint(enough);
                    *if panics(middle)? { &mut too_short } else { &mut enough } = middle;
                }
                all.push(setting.with_len(which, too_short));
            }
            all.push(setting.with_len(which, enough));
        }
        Ok(all)
    }

    fn launch(&self, on: &Result<Buffers>, setting: &Setting, only: u32) -> Result<Outcome> {
        let buffers = on.as_ref().map_err(Clone::clone)?;
        (self.run)(&Run { setting, buffers, stream: buffers.device.stream()?, only })
    }

    /// How many of its launches finish on the host, and how many panic.
    pub fn tally(&self) -> Result<[usize; 2]> {
        let mut counts = [0; 2];
        for setting in self.settings() {
            for setting in [setting.with_len(0, LONG), setting] {
                counts[usize::from(self.launch(&HOST, &setting, EVERY_THREAD)?.is_err())] += 1;
            }
        }
        Ok(counts)
    }

    /// Panics unless each launch on the chosen device ends as it does on the host.
    pub fn compare(&self) -> Result<()> {
        let device = Device::best()?;
        assert!(device != Device::cpu()?, "the CPU would be compared with itself");
        for setting in self.settings().chain(self.tight_settings()?) {
            let expected = self.launch(&HOST, &setting, EVERY_THREAD)?;
            match (self.launch(&TESTED, &setting, EVERY_THREAD)?, expected) {
                (Ok(found), Ok(expected)) => assert_same_values(&found, &expected, &setting),
                (Err(found), Err(expected)) => {
                    self.assert_host_panics(found, expected, &setting)?
                }
                (Err(found), Ok(_)) => panic!("only on the device, {found}, for {setting:?}"),
                (Ok(_), Err(expected)) => panic!("only on the host, {expected}, for {setting:?}"),
            }
        }
        Ok(())
    }

    /// Any thread's panic may be the one that is reported, so the host runs that thread alone.
    fn assert_host_panics(&self, found: Panic, first: Panic, setting: &Setting) -> Result<()> {
        let expected = if (found.block, found.thread) == (first.block, first.thread) {
            first
        } else if self.waits {
            return Ok(());
        } else {
            let ([width, height], [x, y, _]) = (setting.threads, found.thread);
            let alone = self.launch(&HOST, setting, (found.block[0] * height + y) * width + x)?;
            alone.err().unwrap_or_else(|| panic!("only on the device, {found}, for {setting:?}"))
        };
        // A release build leaves some of a message's arguments out.
        let start = found.message.split("{}").next().unwrap_or_default();
        let is_same = match start == found.message {
            true => expected.message == start,
            false => expected.message.starts_with(start),
        };
        assert!(is_same && found.source == expected.source, "{found}\n{expected}\n{setting:?}");
        Ok(())
    }
}

fn assert_same_values(found: &[Vec<u64>; 3], expected: &[Vec<u64>; 3], setting: &Setting) {
    for (name, (found, expected)) in ["out", "cells", "sums"].iter().zip(found.iter().zip(expected))
    {
        let wrong: Vec<_> = (0..expected.len()).filter(|&at| found[at] != expected[at]).collect();
        if let Some(&first) = wrong.first() {
            let (count, found, expected) = (wrong.len(), found[first], expected[first]);
            panic!(
                "{name}[{first}] is {found:#x}, and {expected:#x} on the host; {count} differ, for \
                 {setting:?}"
            );
        }
    }
}
