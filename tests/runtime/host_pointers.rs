//! Addresses of host memory that reach a kernel as integers, where the compiler cannot see them.

use std::hint::black_box;

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};
use warpweft_tests::Child;

use crate::refused;

#[kernel]
unsafe fn smuggler(how: u32, address: usize, out: Out<[u32; 16]>) {
    for (_, slot) in out {
        // SAFETY: the caller passes the address of such an array, or for the last case of a function.
        unsafe {
            match how {
                0 => slot[0] = *(address as *const u32),
                1 => *(address as *mut u32) = 7,
                2 => (address as *const u32).copy_to(slot.as_mut_ptr(), black_box(16)),
                _ => slot[0] = std::mem::transmute::<usize, fn() -> u32>(address)(),
            }
        }
    }
}

fn smuggle(device: &Device, how: u32, address: usize) -> Result<u32> {
    let mut out = device.zeroed(1)?;
    // SAFETY: a device that cannot reach the address says so.
    unsafe { smuggler(how, address, &mut out) }.launch(device, Grid::for_len(1))?;
    Ok(out.to_vec()?[0][0])
}

#[test]
fn the_address_of_a_buffer_works_anywhere() -> Result<()> {
    let device = Device::best()?;
    let buffer = device.upload(&[5u32; 16])?;
    device.synchronize()?;
    assert_eq!([0, 2].map(|how| smuggle(&device, how, buffer.as_raw() as usize).unwrap()), [5; 2]);
    Ok(())
}

#[test]
fn only_the_cpu_device_reaches_host_memory() -> Result<()> {
    static TABLE: [u32; 16] = [5; 16];
    Child::new().run(|| {
        let device = Device::best()?;
        let (mut local, mut boxed) = ([5u32; 16], Box::new([5u32; 16]));
        let cases = [
            (0, boxed.as_ptr() as usize, "read"),
            (0, TABLE.as_ptr() as usize, "read"),
            (2, local.as_ptr() as usize, "read"),
            (3, (|| 5) as fn() -> u32 as usize, "called"),
            (1, local.as_mut_ptr() as usize, "wrote"),
            (1, boxed.as_mut_ptr() as usize, "wrote"),
        ];
        for (how, address, verb) in cases {
            let result = smuggle(&device, how, address);
            if device.is_gpu() {
                // With heterogeneous memory management, a GPU can read the host's pages.
                if result.as_ref().is_ok_and(|&value| value == 5) {
                    break;
                }
                refused(result, ErrorKind::Fault, &["`smuggler`"]);
                break;
            } else if device == Device::cpu()? {
                assert_eq!(result?, if how == 1 { 0 } else { 5 });
            } else {
                refused(result, ErrorKind::Fault, &["kernel `smuggler`", verb, "host memory"]);
            }
        }
        Ok(())
    })
}
