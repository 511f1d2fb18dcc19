//! The sizes of the heap and the stack. The CPU device has the host's, and so no such limits.

use std::hint::black_box;

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};
use warpweft_tests::Child;

use crate::refused;

#[kernel]
fn allocate(bytes: usize, out: Out<usize>) {
    for (_, value) in out {
        *value = black_box(Vec::<u8>::with_capacity(bytes)).capacity();
    }
}

fn depth(levels: usize) -> usize {
    if levels == 0 { 0 } else { black_box(depth(black_box(levels - 1))) + 1 }
}

#[kernel]
fn recurse(levels: usize, out: Out<usize>) {
    for (_, value) in out {
        *value = depth(levels);
    }
}

fn run(call: fn(&mut Buffer<usize>) -> warpweft::Launch<'_>) -> Result<usize> {
    let device = Device::best()?;
    let mut out = device.zeroed(1)?;
    call(&mut out).launch(&device, Grid::new(1, 1))?;
    Ok(out.to_vec()?[0])
}

#[test]
fn the_heap_has_the_size_that_was_set() -> Result<()> {
    Child::new().run(|| {
        let device = Device::best()?;
        // Only a kernel that allocates makes the heap.
        assert_eq!(run(|out| recurse(10, out))?, 10);
        device.set_heap_size(64 << 20)?;
        for _ in 0..4 {
            assert_eq!(run(|out| allocate(24 << 20, out))?, 24 << 20);
        }
        if device != Device::cpu()? {
            let words = ["`allocate`", "heap", "set_heap_size"];
            refused(run(|out| allocate(128 << 20, out)), ErrorKind::OutOfHeap, &words);
            refused(device.set_heap_size(128 << 20), ErrorKind::InvalidInput, &["before"]);
            device.set_heap_size(64 << 20)?;
        }
        Ok(())
    })
}

#[test]
fn the_stack_has_the_size_that_was_set() -> Result<()> {
    Child::new().run(|| {
        let device = Device::best()?;
        assert_eq!(run(|out| recurse(10, out))?, 10);
        device.set_stack_size(32 << 10)?;
        assert_eq!(run(|out| recurse(400, out))?, 400);
        refused(device.set_stack_size(1 << 30), ErrorKind::Limit, &["524288"]);
        if device != Device::cpu()? {
            let words = ["`recurse`", "stack", "set_stack_size"];
            refused(run(|out| recurse(1 << 20, out)), ErrorKind::OutOfStack, &words);
        }
        Ok(())
    })
}

#[test]
fn a_graph_can_hold_the_first_launch_that_needs_a_larger_stack() -> Result<()> {
    Child::new().run(|| {
        let device = Device::best()?;
        let mut out = device.zeroed(1)?;
        device.set_stack_size(32 << 10)?;
        let graph = device.capture(|on| recurse(400, &mut out).launch(on, Grid::new(1, 1)))?;
        graph.launch(&device)?;
        assert_eq!(out.to_vec()?, [400]);
        Ok(())
    })
}
