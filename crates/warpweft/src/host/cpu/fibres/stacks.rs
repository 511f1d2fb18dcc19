//! The fibres' stacks, which are kept between launches because mapping one costs system calls.

use std::sync::{Mutex, PoisonError};

use corosensei::stack::DefaultStack;

use super::Stop;

/// How many stacks one launch may use, and how many are kept. Each is two mappings, of which Linux
/// allows a process 65,530 by default.
pub(super) const BUDGET: u64 = 16_384;

/// What each stack has beyond the size asked for: unoptimised frames are large, and so are those of a
/// panic. A page costs nothing until it is touched.
const HEADROOM: usize = 1 << 20;

/// Each with the size that it was asked for.
static SPARE: Mutex<Vec<(usize, DefaultStack)>> = Mutex::new(Vec::new());

/// A stack of at least `size` bytes, above a guard page.
pub(super) fn take(size: usize) -> Result<DefaultStack, Stop> {
    let spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner).pop();
    match spare {
        Some((spare_size, stack)) if spare_size >= size => Ok(stack),
        _ => DefaultStack::new(size.min(isize::MAX as usize) + HEADROOM).map_err(|error| {
            Stop::Exhausted(format!("cannot map a stack of {size} bytes for a thread: {error}"))
        }),
    }
}

/// Takes back stacks that [`take`] gave for `size`.
pub(super) fn give_back(size: usize, stacks: impl Iterator<Item = DefaultStack>) {
    let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
    spare.extend(stacks.map(|stack| (size, stack)));
    spare.truncate(BUDGET as usize);
}
