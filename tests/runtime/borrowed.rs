//! Streams and memory that another library lends for one call.

use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};

use warpweft::prelude::*;
use warpweft::{BorrowedStream, ErrorKind, RawArray, Result};
use warpweft_tests::Child;

use crate::{add, copy, delay, refused};

/// Plays the other library. On a GPU its memory may have work in flight on its stream.
struct Lender {
    stream: Stream,
    memory: Buffer<u32>,
}

impl Lender {
    fn new(values: &[u32]) -> Result<Lender> {
        let stream = Device::best()?.stream()?;
        Ok(Lender { memory: stream.upload(values)?, stream })
    }

    fn raw<const N: usize>(
        &self,
        first: usize,
        shape: [usize; N],
        strides: [isize; N],
    ) -> RawArray<u32, N> {
        RawArray { name: "theirs", first: self.memory.as_raw().wrapping_add(first), shape, strides }
    }

    fn lend<R>(&self, body: impl FnOnce(&BorrowedStream) -> Result<R>) -> Result<R> {
        let device = self.stream.device();
        let raw: *mut c_void = match device.is_gpu() {
            true => self.stream.as_raw()?,
            false => self.stream.synchronize().map(|()| std::ptr::null_mut())?,
        };
        // SAFETY: the stream is alive, and is not capturing.
        unsafe { device.borrow_stream(raw, body) }?
    }

    fn values(&self) -> Result<Vec<u32>> {
        self.stream.synchronize().and_then(|()| self.memory.to_vec())
    }
}

#[test]
fn work_on_any_stream_comes_between_the_lenders() -> Result<()> {
    let mut lender = Lender::new(&[1, 2, 3])?;
    let other = lender.stream.device().stream()?;
    delay(&lender.stream)?;
    add(10, &mut lender.memory).launch(&lender.stream, Grid::auto())?;
    lender.lend(|stream| {
        // SAFETY: the memory outlives the lender's stream's work.
        let mut array = unsafe { stream.array_mut(lender.raw(0, [3], [1])) }?;
        array.par_iter_mut().on(stream).for_each(|value| *value *= 2)?;
        add(1, &mut array).launch(&other, Grid::auto())?;
        add(100, &mut array).launch(stream.stream().device(), Grid::auto())?;
        delay(&other)?;
        add(1000, &mut array).launch(&other, Grid::auto())
    })?;
    assert_eq!(lender.values()?, [1123, 1125, 1127]);
    Ok(())
}

#[test]
fn interleaved_arrays_are_borrowed_and_overlapping_ones_refused() -> Result<()> {
    let lender = Lender::new(&[1, 0, 2, 0, 3, 0])?;
    // SAFETY: each array that is not refused lies within the memory.
    lender.lend(|stream| unsafe {
        let even = stream.array(lender.raw(4, [3], [-2]))?;
        let mut odd = stream.array_mut(RawArray { name: "odd", ..lender.raw(1, [3], [2]) })?;
        odd.par_iter_mut().zip(&even).for_each(|(odd, even)| *odd = 10 * even)?;
        assert_eq!(odd.to_vec()?, [30, 20, 10]);

        let invalid = ErrorKind::InvalidInput;
        refused(
            stream.array(lender.raw(2, [2], [3])),
            invalid,
            &["`odd` is written, and overlaps `theirs`"],
        );
        refused(stream.array_mut(lender.raw(0, [2, 2], [1, 1])), invalid, &["overlaps itself"]);
        let mut misaligned = lender.raw(0, [1], [1]);
        misaligned.first = misaligned.first.wrapping_byte_add(1);
        refused(stream.array(misaligned), invalid, &["aligned to 4 bytes"]);
        refused(
            add(1, &mut odd).launch(stream, Grid::auto()),
            invalid,
            &["`odd` must be contiguous"],
        );
        assert!(panic::catch_unwind(AssertUnwindSafe(|| even.into_buffer())).is_err());
        Ok(())
    })?;
    assert_eq!(lender.values()?, [1, 30, 2, 20, 3, 10]);
    Ok(())
}

#[test]
fn nothing_of_a_borrow_outlasts_it() -> Result<()> {
    let lender = Lender::new(&[1])?;
    let device = lender.stream.device();
    let (kept, mut made) = lender.lend(|stream| {
        // SAFETY: the memory outlives the lender's stream's work.
        let mut array = unsafe { stream.array_mut(lender.raw(0, [1], [1])) }?;
        let captured = device.capture(|stream| add(1, &mut array).launch(stream, Grid::auto()));
        refused(captured, ErrorKind::Unsupported, &["a graph cannot use `theirs`"]);
        delay(stream.stream())?;
        Ok((device.default_stream(), device.filled(2, 7u32)?))
    })?;
    let words = &["belongs to another library"];
    refused(add(1, &mut made).launch(&kept, Grid::auto()), ErrorKind::InvalidInput, words);
    refused(kept.zeroed::<u8>(1), ErrorKind::InvalidInput, words);
    refused(kept.synchronize(), ErrorKind::InvalidInput, words);
    add(1, &mut made).launch(device, Grid::auto())?;
    assert_eq!(made.to_vec()?, [8, 8]);

    assert!(
        panic::catch_unwind(AssertUnwindSafe(|| lender.lend::<()>(|_| panic!("in the body"))))
            .is_err()
    );
    device.default_stream().synchronize()
}

#[test]
fn a_panic_is_returned_once() -> Result<()> {
    // `poll` would take the panics of other tests.
    Child::new().run(|| {
        let lender = Lender::new(&[1, 2, 3])?;
        // SAFETY: the memory outlives the lender's stream's work.
        let lent = lender.lend(|stream| unsafe {
            let (from, mut to) = (
                stream.array(lender.raw(0, [1], [1]))?,
                stream.array_mut(lender.raw(1, [2], [1]))?,
            );
            copy(&from, &mut to).launch(stream, Grid::auto())
        });
        let device = lender.stream.device();
        assert_eq!(lent.is_ok(), device.is_gpu());
        let returned = lent.and_then(|()| lender.stream.synchronize()).and_then(|()| device.poll());
        refused(returned, ErrorKind::Panic, &["`copy` panicked"]);
        device.poll().and_then(|()| device.synchronize())
    })
}
