//! Choosing devices, and keeping them apart.

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};
use warpweft_tests::Child;

use crate::{add, copy, other_device, refused};

#[test]
fn every_handle_is_the_same_device() -> Result<()> {
    let mut buffer = Device::best()?.upload(&[1])?;
    let elsewhere = std::thread::spawn(Device::best).join().unwrap()?;
    assert_eq!(buffer.device(), &elsewhere);
    add(1, &mut buffer).launch(&elsewhere, Grid::for_len(1))?;
    assert_eq!(buffer.to_vec()?, [2]);
    Ok(())
}

#[test]
fn the_variable_chooses_the_device() -> Result<()> {
    Child::new().env("WARPWEFT_DEVICE", "cpu").run(|| {
        assert_eq!(Device::best()?, Device::cpu()?);
        assert_eq!(Device::best()?.to_string(), "cpu");
        Ok(())
    })
}

#[test]
fn without_the_variable_a_gpu_is_preferred() -> Result<()> {
    Child::new().env("WARPWEFT_DEVICE", "").run(|| {
        assert_eq!(Device::best()?.is_gpu(), !Device::gpus()?.is_empty());
        Ok(())
    })
}

#[test]
fn an_unknown_device_is_an_error() -> Result<()> {
    Child::new().env("WARPWEFT_DEVICE", "gpu").run(|| {
        refused(Device::best(), ErrorKind::NoDevice, &["WARPWEFT_DEVICE", "\"gpu\"", "cuda:N"]);
        Ok(())
    })
}

#[test]
fn a_missing_device_is_an_error() -> Result<()> {
    Child::new().env("WARPWEFT_DEVICE", "cuda:99").run(|| {
        refused(Device::best(), ErrorKind::NoDevice, &["cuda:99", "GPU"]);
        Ok(())
    })
}

#[test]
fn properties_describe_the_device() -> Result<()> {
    let device = Device::best()?;
    let properties = device.properties();
    assert!(!properties.name.is_empty() && properties.multiprocessors > 0);
    assert!((1..=properties.total_memory).contains(&device.free_memory()?));
    assert_eq!(properties.compute_capability.is_some(), device.is_gpu());
    assert_eq!(Device::gpus()?.contains(properties), device.is_gpu());
    Ok(())
}

#[test]
fn things_of_another_device_are_refused() -> Result<()> {
    let device = Device::best()?;
    let Some(other) = other_device(&device) else {
        refused(Device::replay(), ErrorKind::NoDevice, &["WARPWEFT_DEVICE=replay"]);
        return Ok(());
    };
    let (foreign, mut own) = (other.upload(&[1])?, device.upload(&[2])?);
    let (stream, wrong) = (device.default_stream(), ErrorKind::WrongDevice);
    let names = [&*device.to_string(), &*other.to_string()];
    let launch = copy(&foreign, &mut own).launch(&device, Grid::for_len(1));
    refused(launch, wrong, &["`copy`", "`from`", names[0], names[1]]);
    refused(stream.copy(&foreign, &mut own), wrong, &names);
    refused(stream.wait_for(&other.default_stream().record()?), wrong, &names);
    refused(other.capture(|_| Ok(()))?.launch(&device), wrong, &names);
    assert_eq!(own.to_vec()?, [2]);
    Ok(())
}

#[test]
fn modules_and_raw_handles_say_that_they_need_a_gpu() -> Result<()> {
    let cpu = Device::cpu()?;
    refused(cpu.as_raw(), ErrorKind::Unsupported, &["needs a GPU"]);
    // SAFETY: the text is no cubin.
    refused(unsafe { warpweft::Module::load(&cpu, "x") }, ErrorKind::Unsupported, &["needs a GPU"]);
    Ok(())
}
