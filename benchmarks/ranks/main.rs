//! Compares the cost of a communicator's calls with that of NCCL's own, on the same stream and buffers.
//!
//! `cargo warpweft run --release -p warpweft-benchmarks --bin ranks-cost`
//!
//! It starts two ranks, unless a launcher has started it as one of several.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use warpweft::{Communicator, Reduction};
use warpweft_nvidia::nccl::{DataType, Nccl, Operation, RedOp, Transfer, UniqueId};

const ROUNDS: usize = 9;
const CALLS: usize = 30;

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn microseconds(action: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    action().map(|()| start.elapsed().as_secs_f64() * 1e6)
}

fn main() -> Result<()> {
    let comm = Communicator::from_env()?;
    ensure!(comm.device().is_gpu(), "this benchmark needs a GPU");
    if comm.size() == 1 {
        return Ok(Communicator::run_processes(2, &mut Command::new(std::env::current_exe()?))?);
    }
    let (device, rank, size, nccl) = (comm.device(), comm.rank(), comm.size(), Nccl::get()?);
    let stream = device.stream()?;
    let mut id = device.upload(&[if rank == 0 { nccl.unique_id()?.0 } else { [0; 128] }])?;
    comm.broadcast(device, &mut id, 0)?;
    let id = UniqueId(id.to_vec()?[0]);
    // SAFETY: it queues nothing. The device's context then stays current on this thread.
    let raw = unsafe { stream.with_raw(|_| nccl.join(id, rank, size)) }??;
    let (raw_stream, next, previous) =
        (stream.as_raw()?, (rank + 1) % size, (rank + size - 1) % size);

    if rank == 0 {
        println!("{size} ranks, on {}, with NCCL {}\n", device.properties().name, nccl.version());
        println!(
            "| Call | Bytes | Time for each | Warpweft | NCCL | Ratio |\n|---|--:|---|--:|--:|--:|"
        );
    }
    for (is_ring, len) in [(false, 2), (false, 1 << 20), (true, 1 << 16)] {
        let (from, mut to) = (device.zeroed::<f32>(len)?, device.zeroed::<f32>(len)?);
        device.synchronize()?;
        let transfer = |operation| Transfer {
            operation,
            from: from.as_raw().cast(),
            to: to.as_raw().cast(),
            count: len,
            data: DataType::F32,
        };
        let transfers = match is_ring {
            true => vec![
                transfer(Operation::Send { peer: next }),
                transfer(Operation::Recv { peer: previous }),
            ],
            false => vec![transfer(Operation::AllReduce(RedOp::Sum))],
        };
        let mut call = |is_raw: bool| -> Result<()> {
            match (is_raw, is_ring) {
                // SAFETY: the buffers have that length, and only this stream uses them until it has been waited for.
                (true, _) => unsafe { raw.enqueue(transfers.iter().copied(), raw_stream) }?,
                (false, true) => {
                    comm.group().send(&from, next)?.receive(&mut to, previous)?.launch(&stream)?
                }
                (false, false) => comm.all_reduce(&stream, &from, &mut to, Reduction::Sum)?,
            }
            Ok(())
        };
        // For Warpweft and for NCCL: the times to queue, to run, and to run with a wait after each call.
        let mut times: [[Vec<f64>; 3]; 2] = Default::default();
        for is_raw in [false, true].repeat(ROUNDS) {
            comm.barrier()?;
            let [queuing, running, waiting] = &mut times[usize::from(is_raw)];
            let start = Instant::now();
            for _ in 0..CALLS {
                queuing.push(microseconds(|| call(is_raw))?);
            }
            stream.synchronize()?;
            running.push(start.elapsed().as_secs_f64() * 1e6 / CALLS as f64);
            for _ in 0..CALLS / 3 {
                waiting
                    .push(microseconds(|| call(is_raw).and_then(|()| Ok(stream.synchronize()?)))?);
            }
        }
        let [own, raw] = times.map(|times| times.map(median));
        for (index, what) in
            ["to queue", "to run", "to run and wait"].into_iter().enumerate().filter(|_| rank == 0)
        {
            let (name, own, raw) =
                (if is_ring { "Send and receive" } else { "All-reduce" }, own[index], raw[index]);
            println!(
                "| {name} | {} | {what} | {own:.1} µs | {raw:.1} µs | {:.2} |",
                len * 4,
                own / raw
            );
        }
    }
    // SAFETY: its work has run, and nothing uses it again.
    Ok(unsafe { raw.destroy() }?)
}
