//! Each kernel is compiled and loaded by itself, and all of them still share one program's state.

use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};
use warpweft_tests::Child;

use crate::statics::evaluated;
use crate::{Gate, refused};

#[test]
fn a_kernel_that_only_reads_a_static_sees_what_another_wrote() -> Result<()> {
    static COUNT: AtomicU32 = AtomicU32::new(5);
    let device = Device::best()?;
    let read = |_| COUNT.load(Relaxed);
    assert_eq!(evaluated(&device, 1, read)?, [5]);
    evaluated(&device, 100, |_| COUNT.fetch_add(1, Relaxed))?;
    assert_eq!(evaluated(&device, 1, read)?, [105]);
    Ok(())
}

#[test]
fn a_kernel_calls_and_frees_a_closure_that_another_stored() -> Result<()> {
    type Task = Box<dyn FnOnce(usize) -> u32 + Send>;
    static TASK: Mutex<Option<Task>> = Mutex::new(None);
    let device = Device::best()?;
    evaluated(&device, 1, |_| {
        let values = black_box(vec![7, 8, 9]);
        TASK.lock().unwrap().replace(Box::new(move |i| values[i + 2])).is_some().into()
    })?;
    let call = |i| TASK.lock().unwrap().take().map_or(0, |task| task(i));
    assert_eq!([evaluated(&device, 1, call)?, evaluated(&device, 1, call)?], [[9], [0]]);
    Ok(())
}

#[test]
fn a_function_whose_address_came_through_the_host_can_allocate_and_panic() -> Result<()> {
    type Function = fn(usize) -> u64;
    #[kernel]
    fn lend(out: Out<usize>) {
        let function: Function = |index| black_box(vec![5, 6, 7])[index];
        out.into_iter().for_each(|(_, slot)| *slot = function as usize);
    }
    #[kernel]
    fn call(address: usize, index: usize, out: Out<u64>) {
        // SAFETY: `lend` made the address from a `Function`, on this device.
        let function = unsafe { std::mem::transmute::<usize, Function>(address) };
        out.into_iter().for_each(|(_, slot)| *slot = function(index));
    }

    let (device, grid) = (Device::best()?, Grid::for_len(1));
    let (stream, mut address, mut out) = (device.stream()?, device.zeroed(1)?, device.zeroed(1)?);
    lend(&mut address).launch(&stream, grid)?;
    let address = address.to_vec()?[0];
    call(address, 2, &mut out).launch(&stream, grid)?;
    assert_eq!(out.to_vec()?, [7]);
    call(address, 3, &mut out).launch(&stream, grid)?;
    refused(stream.synchronize(), ErrorKind::Panic, &["the len is 3 but the index is 3"]);
    Ok(())
}

const LEN: usize = 30_000;

const fn multiples(factor: u32) -> [u32; LEN] {
    let (mut table, mut i) = ([0; LEN], 0);
    while i < LEN {
        (table[i], i) = (i as u32 * factor, i + 1);
    }
    table
}

#[test]
fn large_tables_have_their_values() -> Result<()> {
    static PLAIN: [u32; LEN] = multiples(3);
    const CONSTANT: &[u32; LEN] = &multiples(5);
    static UPDATED: Mutex<[u32; LEN]> = Mutex::new(multiples(7));

    let device = Device::best()?;
    assert!(evaluated(&device, LEN, |i| PLAIN[i])? == PLAIN);
    assert!(evaluated(&device, LEN, |i| CONSTANT[i] + PLAIN[i])? == multiples(8));
    let take = |_| std::mem::take(&mut UPDATED.lock().unwrap()[LEN - 1]);
    assert_eq!(evaluated(&device, 1, take)?, [7 * (LEN as u32 - 1)]);
    let read = |i| UPDATED.lock().unwrap()[LEN - 1 - i];
    assert_eq!(evaluated(&device, 2, read)?, [0, 7 * (LEN as u32 - 2)]);
    Ok(())
}

#[test]
fn a_module_with_a_table_can_be_loaded_during_a_capture() -> Result<()> {
    static TABLE: [u32; LEN] = multiples(11);
    #[kernel]
    fn look_up(out: Out<u32>) {
        out.into_iter().for_each(|(i, slot)| *slot = TABLE[i]);
    }

    let device = Device::best()?;
    let mut out = device.zeroed(LEN)?;
    let graph = device.capture(|stream| look_up(&mut out).launch(stream, Grid::for_len(LEN)))?;
    graph.launch(&device)?;
    assert!(out.to_vec()? == TABLE);
    Ok(())
}

#[test]
fn a_first_launch_beside_a_spinning_kernel_ends_once_that_does() -> Result<()> {
    Child::new().env("RAYON_NUM_THREADS", "2").run(|| {
        let device = Device::best()?;
        let stuck = device.stream()?;
        let gate = Gate::shut(&stuck)?;
        std::thread::scope(|scope| {
            let launch = scope.spawn(|| evaluated(&device, 2, |i| i as u32 + 41));
            // The driver may make the load wait for the kernel at the gate.
            std::thread::sleep(std::time::Duration::from_millis(200));
            drop(gate);
            assert_eq!(launch.join().unwrap()?, [41, 42]);
            Ok(())
        })
    })
}
