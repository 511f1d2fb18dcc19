//! Code that uses rayon or counts the processors, which does its work on the calling thread.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

fn sum_by_halves(values: &[u16]) -> u32 {
    if let [value] = values {
        return u32::from(*value);
    }
    let (left, right) = values.split_at(values.len() / 2);
    let (left, right) = rayon::join(|| sum_by_halves(left), || sum_by_halves(right));
    left + right
}

cases! {
    fn parallel_iterators[128](log, values: [u16; 24]) {
        let mut odd: Vec<_> = values.par_iter().filter(|&value| value % 2 == 1).copied().collect();
        odd.par_chunks_mut(3).for_each(|chunk| chunk.reverse());
        let share = values.len().div_ceil(rayon::current_num_threads());
        same!(log; odd, values.par_chunks(share).map(<[u16]>::len).sum::<usize>());
    }

    /// With one processor the threads are dead code.
    fn a_pool_that_is_sized_by_the_processors[16](log, values: [u16; 8]) {
        let sum = move || values.into_iter().map(u32::from).sum::<u32>();
        let total = match std::thread::available_parallelism().map_or(1, usize::from) {
            1 => sum(),
            _ => std::thread::spawn(sum).join().unwrap(),
        };
        same!(log; total);
    }

    fn joins_and_scopes[128](log, values: [u16; 8]) {
        let total = &AtomicU32::new(0);
        rayon::scope(|scope| {
            for value in values {
                scope.spawn(move |_| _ = total.fetch_add(value.into(), Relaxed));
            }
        });
        same!(log; total.load(Relaxed), sum_by_halves(&values));
    }
}
