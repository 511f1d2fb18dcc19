//! Spreads work on a large buffer over the cores.

use std::ops::Range;
use std::sync::Mutex;

use rayon::prelude::*;

/// What `work` gives for each part of `0..len`, in order.
pub fn in_parts<T: Send>(len: usize, work: &(dyn Fn(Range<usize>) -> T + Sync)) -> Vec<T> {
    const PART: usize = 1 << 16;
    let results = Vec::from_iter((0..len.div_ceil(PART)).map(|_| Mutex::new(None)));
    for_each(results.len(), &|index| {
        *results[index].lock().expect("only this locks it") =
            Some(work(index * PART..len.min((index + 1) * PART)));
    });
    results.into_iter().filter_map(|result| result.into_inner().ok()?).collect()
}

/// This is not generic, since rayon's code would otherwise be most of the program's build time.
fn for_each(count: usize, work: &(dyn Fn(usize) + Sync)) {
    (0..count).into_par_iter().for_each(work);
}
