//! Choosing a device, and opening each one once.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use warpweft_nvidia::driver::{self, Driver, Gpu};
use warpweft_nvidia::fork::Origin;

use super::Device;
use crate::backend::cpu::Cpu;
use crate::backend::cuda::{self, Cuda};
use crate::backend::{Backend, Properties};
use crate::error::{DriverResult, ErrorKind, Result, error};
use crate::log::{announce_if_slow, log};
use crate::sys::lock;

/// A device, as `WARPWEFT_DEVICE` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Id {
    Cpu,
    Replay,
    Cuda(usize),
    /// One more CPU or replay device, which stands for a rank's GPU. They are numbered from 1.
    ForRank {
        replays: bool,
        number: usize,
    },
}

/// The devices of ranks that have ended, for later ones to use. A device's threads and memory are never freed.
static SPARE: Mutex<Vec<Device>> = Mutex::new(Vec::new());

impl Id {
    /// The first device of the same kind.
    #[inline]
    pub fn kind(self) -> Id {
        match self {
            Id::Cpu | Id::ForRank { replays: false, .. } => Id::Cpu,
            Id::Replay | Id::ForRank { replays: true, .. } => Id::Replay,
            Id::Cuda(_) => Id::Cuda(0),
        }
    }

    /// The device that `WARPWEFT_DEVICE` names, or else the best.
    fn best() -> Result<Id> {
        let Some(name) = std::env::var_os("WARPWEFT_DEVICE").filter(|name| !name.is_empty()) else {
            return Ok(if gpus()?.is_empty() { Id::Cpu } else { Id::Cuda(0) });
        };
        name.to_str().and_then(Id::parse).ok_or_else(|| {
            error!(NoDevice, "WARPWEFT_DEVICE is {name:?}; it can be cpu, replay, cuda or cuda:N")
        })
    }

    fn parse(text: &str) -> Option<Id> {
        match text {
            "cpu" => Some(Id::Cpu),
            "replay" => Some(Id::Replay),
            "cuda" => Some(Id::Cuda(0)),
            _ => text.strip_prefix("cuda:")?.parse().ok().map(Id::Cuda),
        }
    }

    fn open(self) -> Result<Device> {
        type Family = (Origin, Mutex<BTreeMap<Id, Device>>);
        // The CPU and replay devices share their threads. A forked child can use a family of devices
        // only if its parent did not.
        static ON_HOST: Family = (Origin::new(), Mutex::new(BTreeMap::new()));
        static GPUS: Family = (Origin::new(), Mutex::new(BTreeMap::new()));
        let (origin, open) = if matches!(self, Id::Cuda(_)) { &GPUS } else { &ON_HOST };
        origin.claim().lift()?;
        let mut open = lock(open);
        if let Some(device) = open.get(&self) {
            return Ok(device.clone());
        }
        let device = self.backend().and_then(|backend| Device::start(self, backend));
        let device = device.map_err(|why| why.context(format_args!("cannot open {self}")))?;
        open.insert(self, device.clone());
        drop(open);
        log!(DEBUG, "opened {self}: {}", device.properties().name);
        Ok(device)
    }

    fn backend(self) -> Result<Box<dyn Backend>> {
        Ok(match self {
            Id::Cpu => Box::new(Cpu::native()?),
            Id::Replay => Box::new(Cpu::replay()?),
            Id::ForRank { replays, .. } => Box::new(Cpu::another(replays)?),
            Id::Cuda(index) => {
                let open = || Cuda::open(gpu(index)?);
                Box::new(announce_if_slow(format_args!("opening {self}"), open)?)
            }
        })
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Id::Cpu => f.write_str("cpu"),
            Id::Replay => f.write_str("replay"),
            Id::Cuda(index) => write!(f, "cuda:{index}"),
            Id::ForRank { number, .. } => write!(f, "{}#{number}", self.kind()),
        }
    }
}

const USE_THE_CPU: &str = "WARPWEFT_DEVICE=cpu runs kernels on the CPU";

fn gpu(index: usize) -> Result<Gpu> {
    let gpus = Driver::get().and_then(Driver::gpus).or_else(|why| match why {
        driver::Error::Forked(_) => Err(why).lift(),
        _ => Err(error!(NoDevice, "it needs an NVIDIA GPU and its driver ({why}); {USE_THE_CPU}")),
    })?;
    gpus.get(index)
        .copied()
        .ok_or_else(|| error!(NoDevice, "this machine has {} GPU(s), numbered from 0", gpus.len()))
}

/// Lists the GPUs. A driver that is installed but broken is an error, so that a program never falls back
/// to the CPU unnoticed.
fn gpus() -> Result<Vec<Gpu>> {
    match Driver::get() {
        Ok(driver) => driver.gpus().lift(),
        Err(why) if why.is_absence() => {
            log!(DEBUG, "found no GPU: {why}");
            Ok(Vec::new())
        }
        Err(why @ driver::Error::Forked(_)) => Err(why).lift(),
        Err(why) => Err(error!(System, "NVIDIA's driver does not start: {why}; {USE_THE_CPU}")),
    }
}

impl Device {
    /// The first GPU, or the CPU where there is none.
    ///
    /// The variable `WARPWEFT_DEVICE` overrides this with `cpu`, `replay`, `cuda` or `cuda:N`. It is
    /// an error if the device that it names is missing.
    pub fn best() -> Result<Device> {
        Id::best()?.open()
    }

    /// The device for the rank with this index among those of one machine: that GPU, counting round again if there are fewer.
    /// `WARPWEFT_DEVICE=cuda:N` gives every rank GPU `N`.
    ///
    /// Where [`best`](Self::best) is the CPU or replay device, each call gives another device of that kind, with its own
    /// streams and buffers. It prints with a number, as in `cpu#2`.
    pub fn for_rank(local_rank: usize) -> Result<Device> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let best = Id::best()?;
        if let Id::Cuda(_) = best {
            let is_named =
                std::env::var("WARPWEFT_DEVICE").is_ok_and(|name| name.starts_with("cuda:"));
            return if is_named { best } else { Id::Cuda(local_rank % gpus()?.len().max(1)) }
                .open();
        }
        best.open()?;
        let spare = lock(&SPARE).pop_if(|spare| spare.id().kind() == best);
        let number = || COUNT.fetch_add(1, Relaxed) + 1;
        spare.map_or_else(
            || Id::ForRank { replays: best == Id::Replay, number: number() }.open(),
            Ok,
        )
    }

    /// Lets [`for_rank`](Self::for_rank) give out again a device that it has made, without its unread failures.
    pub(crate) fn recycle(self) {
        if let Id::ForRank { .. } = self.id() {
            while self
                .synchronize()
                .is_err_and(|why| !why.has_lost_device() && why.kind() != ErrorKind::Forked)
            {
            }
            lock(&SPARE).push(self);
        }
    }

    /// Whether both are GPUs, or both stand for GPUs in the same way, so that one can wait for the other's work.
    pub(crate) fn is_peer_of(&self, other: &Device) -> bool {
        self.id().kind() == other.id().kind()
    }

    /// The CPU, which runs kernels as rustc compiled them for the host.
    pub fn cpu() -> Result<Device> {
        Id::Cpu.open()
    }

    /// The replay device, which runs the optimised device code on the CPU. A program has that code
    /// only if its build saw `WARPWEFT_DEVICE=replay`.
    pub fn replay() -> Result<Device> {
        Id::Replay.open()
    }

    /// The GPU with this index, through its primary context.
    pub fn cuda(index: usize) -> Result<Device> {
        Id::Cuda(index).open()
    }

    /// Describes each GPU, in the order of [`Device::cuda`], without opening any. The list is empty
    /// on a machine without a driver.
    pub fn gpus() -> Result<Vec<Properties>> {
        gpus()?.into_iter().map(cuda::properties).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_back_and_others_are_refused() {
        for id in [Id::Cpu, Id::Replay, Id::Cuda(0), Id::Cuda(12)] {
            assert_eq!(Id::parse(&id.to_string()), Some(id));
        }
        assert_eq!(Id::parse("cuda"), Some(Id::Cuda(0)));
        for text in ["gpu", "cuda:", "cuda:-1", "cuda:one", "cpu:0"] {
            assert_eq!(Id::parse(text), None, "{text}");
        }
    }
}
