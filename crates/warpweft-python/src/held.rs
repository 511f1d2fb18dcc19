//! Holds the tensors of a framework that could free them while a call's work is still using them.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use smallvec::SmallVec;
use warpweft::{BorrowedStream, Event};

use crate::value::Place;
use crate::{Result, function};

/// The objects that keep some tensors' memory alive.
pub(crate) type Owners = SmallVec<[Py<PyAny>; 4]>;

/// The owners of each call, with the end of its work.
static HELD: Mutex<VecDeque<(Event, Owners)>> = Mutex::new(VecDeque::new());

/// Holds `owners` until the work that is in a stream has run, and returns the earlier ones whose work has.
///
/// # Safety
///
/// `stream` is a `CUstream` of the GPU at `place`.
pub(crate) unsafe fn hold(
    (place, stream): (Place, *mut c_void),
    owners: Owners,
) -> Result<Vec<Owners>> {
    let hold = |stream: &BorrowedStream| {
        let (end, finished) = (stream.stream().record()?, take_finished());
        HELD.lock().unwrap_or_else(PoisonError::into_inner).push_back((end, owners));
        Ok(finished)
    };
    // SAFETY: the caller's contract.
    unsafe { function::device(place)?.borrow_stream(stream, hold) }?
}

/// The owners whose work has run. The caller drops them, once it has the interpreter's lock.
pub(crate) fn take_finished() -> Vec<Owners> {
    let mut held = HELD.lock().unwrap_or_else(PoisonError::into_inner);
    let count = held.iter().take_while(|(end, _)| end.is_done().unwrap_or(false)).count();
    held.drain(..count).map(|(_, owners)| owners).collect()
}
