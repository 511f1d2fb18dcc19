//! The order of work across streams, events, and `.await`.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::task::{Context, Poll, Wake, Waker};

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};
use warpweft_tests::Child;

use crate::{Gate, add, copy, delay, refused};

const LEN: usize = 1000;

#[test]
fn a_read_on_one_stream_follows_a_write_on_another() -> Result<()> {
    let device = Device::best()?;
    let (writer, reader) = (device.stream()?, device.stream()?);
    let (mut values, mut out) = (device.zeroed(LEN)?, device.zeroed(LEN)?);
    delay(&writer)?;
    add(7, &mut values).launch(&writer, Grid::for_len(LEN))?;
    copy(&values, &mut out).launch(&reader, Grid::for_len(LEN))?;
    assert_eq!(out.to_vec()?, [7; LEN]);
    Ok(())
}

#[test]
fn a_write_follows_the_reads_on_every_other_stream() -> Result<()> {
    let device = Device::best()?;
    let streams = [device.stream()?, device.stream()?];
    for len in [LEN, 20 * LEN] {
        let mut values = device.filled(len, 1)?;
        let mut outs = [device.zeroed(LEN)?, device.zeroed(LEN)?];
        for (stream, out) in streams.iter().zip(&mut outs) {
            delay(stream)?;
            copy(&values, out).launch(stream, Grid::for_len(LEN))?;
        }
        values.write(&vec![2; len])?;
        assert_eq!([outs[0].to_vec()?, outs[1].to_vec()?], [[1; LEN]; 2]);
    }
    Ok(())
}

#[test]
fn a_buffer_that_is_dropped_in_use_is_not_given_to_another() -> Result<()> {
    let device = Device::best()?;
    let streams = [device.stream()?, device.stream()?];
    for readers in 1..=2 {
        let values = device.filled(LEN, 5)?;
        let mut outs = [device.filled(LEN, 5)?, device.filled(LEN, 5)?];
        for (stream, out) in streams.iter().zip(&mut outs).take(readers) {
            delay(stream)?;
            copy(&values, out).launch(stream, Grid::for_len(LEN))?;
        }
        drop(values);
        let _others: Vec<_> = (0..8).map(|_| device.filled(LEN, 9u32)).collect();
        assert_eq!([outs[0].to_vec()?, outs[1].to_vec()?], [[5; LEN]; 2]);
    }
    Ok(())
}

/// Makes a call, past the unread panics of dropped streams that come back instead.
fn queue(mut launch: impl FnMut() -> Result<()>) -> Result<()> {
    let is_panic =
        |result: &Result<()>| result.as_ref().is_err_and(|error| error.panic().is_some());
    (0..6).map(|_| launch()).find(|result| !is_panic(result)).expect("few panics are unread")
}

#[test]
fn work_on_random_streams_gives_the_result_of_running_in_order() -> Result<()> {
    let device = Device::best()?;
    let mut random = fastrand::Rng::with_seed(4);
    let mut streams: Vec<_> = (0..4).map(|_| device.stream()).collect::<Result<_>>()?;
    let mut buffers: Vec<_> = (0..5).map(|_| device.zeroed::<u32>(8)).collect::<Result<_>>()?;
    // `None` stands for a buffer that a panic has marked.
    let mut model = [Some(0u32); 5];
    let (grid, empty) = (Grid::new(1, 8), device.zeroed(0)?);
    for step in 0..3000 {
        let (a, b, on) = (random.usize(..5), random.usize(..5), random.usize(..4));
        let stream = &streams[on];
        match (random.u8(..32), buffers.get_disjoint_mut([a, b])) {
            (0..8, Ok([from, to])) => {
                queue(|| copy(&*from, to).launch(stream, grid))?;
                model[b] = model[b].and(model[a]);
            }
            (8..14, Ok([from, to])) => {
                stream.copy(from, to)?;
                model[b] = model[a];
            }
            (14..17, _) => {
                stream.fill(&mut buffers[a], step)?;
                model[a] = Some(step);
            }
            (17, _) => (buffers[a], model[a]) = (stream.filled(8, step)?, Some(step)),
            (18, _) => streams[on] = device.stream()?,
            (19, _) => {
                queue(|| copy(&empty, &mut buffers[a]).launch(stream, grid))?;
                model[a] = None;
            }
            (20, _) => {
                // The first read may report an unrelated panic of the stream that it waits for.
                let read = (0..6).find_map(|_| buffers[a].to_vec().ok());
                assert_eq!(read, model[a].map(|value| vec![value; 8]), "step {step}");
            }
            _ => {
                queue(|| add(1, &mut buffers[a]).launch(stream, grid))?;
                model[a] = model[a].map(|value| value + 1);
            }
        }
    }
    // No panic is left for another test to find.
    drop(streams);
    queue(|| device.stream()?.synchronize())
}

#[test]
fn many_threads_share_a_device() -> Result<()> {
    let device = Device::best()?;
    let shared = device.filled(4, 3)?;
    let work = |own: bool| -> Result<Vec<u32>> {
        let stream = if own { device.stream()? } else { device.default_stream() };
        let mut out = stream.zeroed(4)?;
        copy(&shared, &mut out).launch(&stream, Grid::new(1, 4))?;
        (0..1500).try_for_each(|_| add(1, &mut out).launch(&stream, Grid::new(1, 4)))?;
        out.to_vec()
    };
    std::thread::scope(|scope| {
        let threads = [0, 1, 2, 3, 4, 5].map(|index| scope.spawn(move || work(index % 2 == 0)));
        threads.into_iter().try_for_each(|thread| {
            assert_eq!(thread.join().unwrap()?, [1503; 4]);
            Ok(())
        })
    })
}

#[test]
fn the_host_waits_for_no_stream_that_it_does_not_need() -> Result<()> {
    Child::new().env("RAYON_NUM_THREADS", "2").run(|| {
        let device = Device::best()?;
        let (stuck, free) = (device.stream()?, device.stream()?);
        let (shared, mut late, mut early) =
            (device.filled(1, 4)?, stuck.zeroed(1)?, free.zeroed(1)?);
        let gate = Gate::shut(&stuck)?;
        copy(&shared, &mut late).launch(&stuck, Grid::for_len(1))?;
        let event = stuck.record()?;
        copy(&shared, &mut early).launch(&free, Grid::for_len(1))?;
        drop(shared);
        assert_eq!((early.to_vec()?, event.is_done()?), (vec![4], false));

        free.wait_for(&event)?;
        let after = free.record()?;
        assert!(!after.is_done()?);
        drop(gate);
        after.synchronize()?;
        assert_eq!((event.is_done()?, late.to_vec()?), (true, vec![4]));
        Ok(())
    })
}

#[test]
fn events_time_the_work_between_them() -> Result<()> {
    let stream = Device::best()?.stream()?;
    let start = stream.record()?;
    delay(&stream)?;
    let middle = stream.record()?;
    delay(&stream)?;
    let end = stream.record()?;
    assert!(end.since(&start)? > middle.since(&start)? && !middle.since(&start)?.is_zero());
    assert!(start.since(&end)?.is_zero());
    Ok(())
}

struct Signal(Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        _ = self.0.send(());
    }
}

/// The smallest executor. It calls `idle` whenever the future is pending.
fn block_on<T>(future: impl Future<Output = T>, mut idle: impl FnMut()) -> T {
    let (sender, woken) = mpsc::channel();
    let (waker, mut future) = (Waker::from(Arc::new(Signal(sender))), std::pin::pin!(future));
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return value;
        }
        idle();
        woken.recv().unwrap();
    }
}

#[test]
fn awaiting_an_event_yields_until_it_happens_and_reports_panics() -> Result<()> {
    Child::new().run(|| {
        let stream = Device::best()?.stream()?;
        let (empty, mut values) = (stream.zeroed(0)?, stream.zeroed(1)?);
        let mut gate = Some(Gate::shut(&stream)?);
        let task = async {
            add(2, &mut values).launch(&stream, Grid::for_len(1))?;
            stream.record()?.await?;
            assert_eq!(values.to_vec()?, [2]);
            copy(&empty, &mut values).launch(&stream, Grid::for_len(1))?;
            stream.record()?.await
        };
        let task: Box<dyn Future<Output = _> + Send> = Box::new(task);
        refused(block_on(Box::into_pin(task), || gate = None), ErrorKind::Panic, &["`copy`"]);
        Ok(())
    })
}
