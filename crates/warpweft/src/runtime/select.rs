//! Choosing a device, and opening each one once.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;

use warpweft_nvidia::driver::{self, Driver, Gpu};
use warpweft_nvidia::fork::Origin;

use super::Device;
use crate::backend::cpu::Cpu;
use crate::backend::cuda::{self, Cuda};
use crate::backend::{Backend, Properties};
use crate::error::{DriverResult, Result, error};
use crate::log::{announce_if_slow, log};
use crate::sys::lock;

/// A device, as `WARPWEFT_DEVICE` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Id {
    Cpu,
    Replay,
    Cuda(usize),
}

impl Id {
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
        let Some(name) = std::env::var_os("WARPWEFT_DEVICE").filter(|name| !name.is_empty()) else {
            return if gpus()?.is_empty() { Id::Cpu } else { Id::Cuda(0) }.open();
        };
        let id = name.to_str().and_then(Id::parse).ok_or_else(|| {
            error!(NoDevice, "WARPWEFT_DEVICE is {name:?}; it can be cpu, replay, cuda or cuda:N")
        })?;
        id.open()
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
