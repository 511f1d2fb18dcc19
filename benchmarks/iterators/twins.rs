//! Builds and calls the CUDA C++ twins.

use std::ffi::c_void;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use libloading::Library;
use warpweft::{Buffer, DeviceData, Stream};

use crate::nvcc;

type Twin =
    unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void, *mut c_void, *mut c_void, i32);

pub struct Twins {
    library: Library,
    stream: Stream,
}

impl Twins {
    pub fn build(stream: Stream) -> Result<Twins> {
        let folder = tempfile::tempdir()?;
        let (source, library) = (folder.path().join("twins.cu"), folder.path().join("twins.so"));
        std::fs::write(&source, include_str!("twins.cu"))?;
        let mut nvcc = Command::new(nvcc::find()?);
        nvcc.args([
            "-O3",
            "-arch=native",
            "--extended-lambda",
            "-shared",
            "-Xcompiler=-fPIC",
            "-o",
        ]);
        let status = nvcc.args([&library, &source]).status().context("cannot run nvcc")?;
        ensure!(status.success(), "nvcc could not build the twins ({status})");
        // SAFETY: the library's initialisers only register its kernels.
        Ok(Twins { library: unsafe { Library::new(library) }?, stream })
    }

    /// Calls a twin with the addresses of its two inputs and two outputs.
    ///
    /// # Safety
    ///
    /// Those are what the twin takes, for `len` elements. Only this stream uses them.
    pub unsafe fn call(
        &self,
        name: &str,
        [a, b, x, y]: [*mut c_void; 4],
        len: usize,
    ) -> warpweft::Result<()> {
        // SAFETY: the caller's contract, and every twin has this signature.
        unsafe {
            let twin = self.library.get::<Twin>(name.as_bytes()).expect("the twin is defined");
            self.stream.with_raw(|work| twin(work.stream(), a, b, x, y, len as i32))
        }
    }
}

pub const NONE: *mut c_void = std::ptr::null_mut();

pub fn address<T: DeviceData>(buffer: &Buffer<T>) -> *mut c_void {
    buffer.as_raw().cast()
}
