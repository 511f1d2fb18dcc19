//! Modules from other compilers, and raw handles.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use warpweft::prelude::*;
use warpweft::{ErrorKind, Module, Result};
use warpweft_nvidia::driver::{self, Context, Driver, Memory};
use warpweft_tests::Child;

use crate::{add, delay, refused};

const PTX: &str = include_str!("foreign.ptx");

fn load(ptx: &str) -> Result<Module> {
    // SAFETY: it is text.
    unsafe { Module::load(&Device::best()?, ptx) }
}

#[test]
#[ignore = "needs a GPU"]
fn a_modules_kernels_and_variables_are_found_by_name_and_outlive_it() -> Result<()> {
    let (module, stream) = (load(PTX)?, Device::best()?.stream()?);
    let (scale, mut values) = (module.function("scale")?, stream.upload(&[1u32, 2])?);
    // SAFETY: the variable is a `u32`, and the kernel takes a pointer to one for each thread.
    unsafe {
        let mut offset = module.variable::<u32>("offset")?;
        drop(module);
        assert_eq!(offset.to_vec()?, [7]);
        delay(&stream)?;
        scale.call().writes(&mut values).value(10u32).launch(&stream, Grid::new(1, 2))?;
        offset.write(&[1000])?;
        scale.call().writes(&mut values).value(2u32).launch(&stream, Grid::new(1, 2))?;
    }
    drop(scale);
    assert_eq!(values.to_vec()?, [1034, 1054]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn wrong_names_and_arguments_are_errors() -> Result<()> {
    let (module, device, invalid) = (load(PTX)?, Device::best()?, ErrorKind::InvalidInput);
    refused(module.function("scales"), invalid, &["`scales`", "nearest are `scale`"]);
    refused(module.function("a\0b"), invalid, &["no kernel"]);
    let (scale, mut values) = (module.function("scale")?, device.upload(&[1u32])?);
    // SAFETY: each is refused.
    unsafe {
        refused(module.variable::<u32>("absent"), invalid, &["`absent`"]);
        refused(module.variable::<u64>("offset"), invalid, &["4 bytes", "`u64`"]);
        let short = scale.call().writes(&mut values).launch(&device, Grid::new(1, 1));
        refused(short, invalid, &["`scale`", "2 arguments, not 1"]);
        let wide = scale.call().writes(&mut values).value(1u64).launch(&device, Grid::new(1, 1));
        refused(wide, invalid, &["argument 2 has 8 bytes", "has 4"]);
        let auto = scale.call().writes(&mut values).value(1u32).launch(&device, Grid::auto());
        refused(auto, invalid, &["`Grid::auto()` needs a Rust kernel"]);
    }
    assert_eq!(values.to_vec()?, [1]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_failed_load_says_why() {
    refused(load(""), ErrorKind::InvalidInput, &["empty"]);
    refused(load(&PTX.replace("mad.lo", "mud.lo")), ErrorKind::System, &["line 19", "mud"]);
    let newer = load(&PTX.replace("7.0", "99.0"));
    refused(newer, ErrorKind::NoDeviceCode, &["PTX 99.0", "for CUDA 1"]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_trap_in_foreign_code_says_that_the_device_is_lost() -> Result<()> {
    Child::new().run(|| {
        let (give_up, device) = (load(PTX)?.function("give_up")?, Device::best()?);
        // SAFETY: the kernel takes nothing, and touches no memory.
        unsafe { give_up.call().launch(&device, Grid::new(1, 1)) }?;
        refused(device.synchronize(), ErrorKind::Fault, &["faulted", "unusable"]);
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU"]
fn raw_handles_pass_both_ways() -> Result<()> {
    let device = Device::cuda(0)?;
    let context = Context::primary(Driver::get().unwrap().gpus().unwrap()[0]).unwrap();
    assert_eq!(device.as_raw()?, context.as_raw());
    let (theirs, memory) =
        (driver::Stream::new(context).unwrap(), Memory::device(context, 8).unwrap());
    let (address, memory) = (memory.address(), Arc::new(memory));
    let (ours, mut values) = (device.stream()?, device.upload(&[1u32, 2])?);

    // SAFETY: the stream and the memory outlive their uses, and the copy uses what it names.
    let copied = unsafe {
        let stream = Stream::from_raw(&device, theirs.as_raw())?;
        let mut adopted = Buffer::<u32>::from_raw(&device, address.cast(), 2, memory.clone())?;
        delay(&ours)?;
        add(10, &mut values).launch(&ours, Grid::for_len(2))?;
        stream.with_raw(|work| -> Result<()> {
            assert_eq!(work.stream(), theirs.as_raw());
            theirs.copy(work.writes(&mut adopted)?.cast(), work.reads(&values)?.cast(), 8).unwrap();
            Ok(())
        })??;
        add(100, &mut adopted).launch(&ours, Grid::for_len(2))?;
        adopted.to_vec()?
    };
    assert_eq!((copied, Arc::strong_count(&memory)), (vec![111, 112], 1));
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_launch_finds_its_context_after_another_library_has_cleared_it() -> Result<()> {
    let device = Device::best()?;
    let mut values = device.upload(&[1u32])?;
    add(1, &mut values).launch(&device, Grid::for_len(1))?;
    // SAFETY: the driver is loaded already, and that is the function's type.
    let status = unsafe {
        let driver = libloading::Library::new("libcuda.so.1").unwrap();
        driver.get::<unsafe extern "C" fn(usize) -> i32>("cuCtxSetCurrent").unwrap()(0)
    };
    assert_eq!(status, 0);
    add(1, &mut values).launch(&device, Grid::for_len(1))?;
    assert_eq!(values.to_vec()?, [3]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn another_librarys_context_is_current_again_after_raw_work_panics() -> Result<()> {
    // Under compute-sanitizer, a context that comes or goes breaks other tests' graph captures.
    Child::new().run(panic_in_raw_work_from_another_context)
}

fn panic_in_raw_work_from_another_context() -> Result<()> {
    let stream = Device::best()?.stream()?;
    // SAFETY: the driver is loaded already, those are the functions' types, and nothing is queued.
    unsafe {
        let driver = libloading::Library::new("libcuda.so.1").unwrap();
        let create =
            driver.get::<unsafe extern "C" fn(&mut usize, u32, i32) -> i32>("cuCtxCreate_v2");
        let get = driver.get::<unsafe extern "C" fn(&mut usize) -> i32>("cuCtxGetCurrent").unwrap();
        let destroy = driver.get::<unsafe extern "C" fn(usize) -> i32>("cuCtxDestroy_v2").unwrap();
        let (mut theirs, mut during, mut after) = (0, 0, 0);
        assert_eq!(create.unwrap()(&mut theirs, 0, 0), 0);
        let work = || stream.with_raw(|_| panic::resume_unwind(Box::new(get(&mut during))));
        let panic = panic::catch_unwind(AssertUnwindSafe(work)).unwrap_err();
        assert_eq!((panic.downcast_ref(), get(&mut after), destroy(theirs)), (Some(&0), 0, 0));
        assert_eq!((during, after), (stream.device().as_raw()? as usize, theirs));
    }
    Ok(())
}
