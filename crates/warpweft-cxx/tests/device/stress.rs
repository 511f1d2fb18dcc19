//! Repeated use of libraries and algorithms must not leak memory.

#[path = "../../../../tests/stress/growth.rs"]
mod growth;

use growth::{ROUNDS, repeat};
use warpweft::Device;
use warpweft_cxx::algorithms::reduce;
use warpweft_cxx::{Jit, Result, Source};

use crate::is_in_own_process;
use crate::jit::target;

/// The ballast makes a library that stays loaded show in the GPU's free memory.
const COUNTERS: &str = r#"
    __device__ int on_device = 7, ballast[1 << 18];
    __global__ void add(int step) { on_device += step + ballast[step]++; }
    extern "C" int count_on_device(int step) {
        int result = -1;
        add<<<1, 1>>>(step);
        cudaMemcpyFromSymbol(&result, on_device, sizeof result);
        return result;
    }
    static int on_host = 7;
    extern "C" int count_on_host(int step) { return on_host += step; }"#;

#[test]
fn a_thousand_libraries_start_afresh_and_leave_nothing_behind() -> Result<()> {
    if !is_in_own_process() {
        return Ok(());
    }
    let (device, mut jit) = (Device::best()?, Jit::new(Source::new("counters.cu", COUNTERS)));
    if device.is_gpu() || std::env::var_os("WARPWEFT_WARM").is_some() {
        jit = jit.arch(target()?.1);
    }
    let library = jit.library()?;
    let name = if device.is_gpu() { "count_on_device" } else { "count_on_host" };
    repeat(&device, 64 << 10, || {
        for step in 0..(1000 / ROUNDS) as i32 {
            // SAFETY: that is the functions' type, and they wait for their work.
            unsafe {
                let loaded = library.load()?;
                assert_eq!(loaded.get::<unsafe extern "C" fn(i32) -> i32>(name)?(step), 7 + step);
            }
        }
        Ok(())
    })
}

#[test]
fn an_algorithm_leaves_nothing_behind() -> Result<()> {
    if !is_in_own_process() {
        return Ok(());
    }
    let device = Device::best()?;
    let values = device.upload(&[3u32, 9, 4])?;
    repeat(&device, 256 << 10, || {
        (0..100).try_for_each(|_| {
            reduce(&device, &values, 0, u32::max).map(|largest| assert_eq!(largest, 9))
        })
    })
}
