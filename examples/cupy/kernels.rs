//! Kernels for Python. From the repository's root:
//!
//! ```text
//! cargo warpweft export --release --package warpweft-cupy-example --out-dir target/cupy
//! python3 examples/cupy/run.py target/cupy
//! ```

use warpweft::prelude::*;

/// The most steps that [`collatz`] follows.
#[constant]
pub static LIMIT: Constant<u32> = Constant::new(1000);

/// Counts the steps in which each start reaches 1.
#[kernel]
pub fn collatz(starts: &[u64], steps: Out<u32>) {
    let next = |&n: &u64| (n > 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
    for (i, steps) in steps {
        let orbit = std::iter::successors(Some(starts[i]), next);
        *steps = orbit.skip(1).take(LIMIT.get() as usize).count() as u32;
    }
}
