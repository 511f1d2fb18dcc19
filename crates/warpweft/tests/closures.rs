//! Closures that only plain cargo accepts, since they use the host's memory.

use std::sync::{Arc, Mutex};

use warpweft::Result;
use warpweft::prelude::*;

#[test]
fn what_a_closure_owns_is_dropped_once() -> Result<()> {
    let counted = Arc::new(());
    let owned = Mutex::new(vec![counted.clone(), counted.clone()]);
    Device::cpu()?.par_range(0..1).for_each(move |_| drop(owned.lock().unwrap().pop()))?;
    assert_eq!(Arc::strong_count(&counted), 1);
    Ok(())
}

#[test]
fn a_graph_records_a_closure_that_borrows_only_a_constant() -> Result<()> {
    let (device, table): (_, &'static [u32; 2]) = (Device::cpu()?, &[3, 4]);
    let mut out = device.zeroed(2)?;
    let graph = device.capture(|stream| {
        device.par_range(0..2).map(move |i| table[i]).on(stream).collect_into(&mut out)
    })?;
    graph.launch(&device)?;
    assert_eq!(out.to_vec()?, [3, 4]);
    Ok(())
}
