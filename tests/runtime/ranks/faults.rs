//! Calls that do not match, and ranks that fail.

use std::time::{Duration, Instant};

use warpweft::prelude::*;
use warpweft::{Communicator, CommunicatorId, ErrorKind, Reduction, Result};
use warpweft_tests::Child;

use super::on_ranks;
use crate::{add, copy, refused};

/// Makes `call` on part of a buffer, and checks that it fails on every rank, at once or at the next wait.
fn fails(
    comm: &Communicator,
    kind: ErrorKind,
    words: &[&str],
    call: impl FnOnce(&mut Buffer<u32>) -> Result<()>,
) -> Result<()> {
    let (device, mut values) = (comm.device(), comm.device().filled(1 << 16, 1)?);
    refused(call(&mut values).and_then(|()| device.synchronize()), kind, words);
    refused(comm.barrier(), kind, words);
    refused(comm.group().launch(device), kind, words);
    // The device is still usable.
    _ = device.synchronize();
    values.fill(1)?;
    add(1, &mut values.slice_mut(..1)?).launch(device, Grid::for_len(1))?;
    assert_eq!(values.to_vec()?[0], 2);
    Ok(())
}

fn sum(comm: &Communicator, values: &mut Buffer<u32>, len: usize) -> Result<()> {
    comm.all_reduce_in_place(comm.device(), &mut values.slice_mut(..len)?, Reduction::Sum)
}

#[test]
fn lengths_that_differ_are_named_with_both_ranks() -> Result<()> {
    on_ranks(2, |comm| {
        let words = ["rank 0 is `all_reduce` of 4 `u32`", "rank 1 is `all_reduce` of 60000 `u32`"];
        fails(comm, ErrorKind::Mismatch, &words, |values| {
            sum(comm, values, [4, 60_000][comm.rank()])
        })
    })
}

/// NCCL would complete this call, with a wrong sum.
#[test]
fn types_that_differ_are_named_on_every_rank() -> Result<()> {
    on_ranks(3, |comm| {
        fails(
            comm,
            ErrorKind::Mismatch,
            &["`u32`", "rank 2 is `all_reduce` of 4 `f32`"],
            |values| match comm.rank() {
                2 => comm.all_reduce_in_place(
                    comm.device(),
                    &mut comm.device().zeroed::<f32>(4)?,
                    Reduction::Sum,
                ),
                _ => sum(comm, values, 4),
            },
        )
    })
}

#[test]
fn operations_that_differ_are_named() -> Result<()> {
    on_ranks(2, |comm| {
        fails(comm, ErrorKind::Mismatch, &["`broadcast`", "`receive`"], |values| {
            match comm.rank() {
                0 => comm.broadcast(comm.device(), values, 0),
                _ => comm.receive(comm.device(), values, 0),
            }
        })
    })
}

#[test]
fn sends_that_wait_for_each_other_are_named() -> Result<()> {
    on_ranks(2, |comm| {
        fails(comm, ErrorKind::Mismatch, &["to rank 0", "to rank 1", "`group`"], |values| {
            comm.send(comm.device(), values, 1 - comm.rank())
        })
    })
}

#[test]
fn graphs_that_differ_are_named() -> Result<()> {
    on_ranks(2, |comm| {
        fails(comm, ErrorKind::Mismatch, &["of 4 `u32`", "of 8 `u32`"], |values| {
            let mut capture = |len| {
                comm.device().capture(|stream| {
                    comm.all_reduce_in_place(stream, &mut values.slice_mut(..len)?, Reduction::Sum)
                })
            };
            [capture(4)?, capture(8)?][comm.rank()].launch(comm.device())
        })
    })
}

/// Both ranks capture the same sum twice. Rank 0 launches the first graph, and rank 1 the second or no graph.
fn pairs_a_graph_wrongly(has_graph: bool, words: &str) -> Result<()> {
    on_ranks(2, |comm| {
        fails(comm, ErrorKind::Mismatch, &["rank 0", "rank 1", words], |values| {
            let mut capture = || {
                comm.device()
                    .capture(|stream| comm.all_reduce_in_place(stream, values, Reduction::Sum))
            };
            let graphs = [capture()?, capture()?];
            match comm.rank() == 0 || has_graph {
                true => graphs[comm.rank()].launch(comm.device()),
                false => comm.all_reduce_in_place(comm.device(), values, Reduction::Sum),
            }
        })
    })
}

#[test]
fn a_call_in_a_graph_does_not_match_one_outside() -> Result<()> {
    pairs_a_graph_wrongly(false, "only one of them is in a graph")
}

#[test]
fn graphs_from_different_captures_do_not_match() -> Result<()> {
    pairs_a_graph_wrongly(true, "different captures")
}

/// Rank 0 launches a kernel that panics, and passes on its output. `call` must then poison every rank's buffer.
fn after_a_panic(
    comm: &Communicator,
    call: impl Fn(&Stream, &mut Buffer<u32>) -> Result<()>,
) -> Result<()> {
    let (device, stream) = (comm.device(), comm.device().default_stream());
    let mut values = device.zeroed(8)?;
    call(&stream, &mut values)?;
    // On a GPU, a slow rank may learn of the failure before it has confirmed the barrier.
    let passed = comm.barrier();
    copy(&device.zeroed(if comm.rank() == 0 { 4 } else { 8 })?, &mut values)
        .launch(device, Grid::for_len(8))?;
    let result = passed.and_then(|()| call(&stream, &mut values)).and_then(|()| values.to_vec());
    match comm.rank() {
        0 => refused(result, ErrorKind::Panic, &["kernel `copy` panicked"]),
        _ => refused(result, ErrorKind::RankFailed, &["rank 0 failed", "kernel `copy` panicked"]),
    };
    _ = device.synchronize();
    Ok(())
}

#[test]
fn a_kernels_panic_spoils_the_sum_on_every_rank() -> Result<()> {
    on_ranks(3, |comm| {
        after_a_panic(comm, |stream, values| {
            comm.all_reduce_in_place(stream, values, Reduction::Sum)
        })
    })
}

#[test]
fn a_kernels_panic_follows_its_data_from_rank_to_rank() -> Result<()> {
    on_ranks(3, |comm| {
        after_a_panic(comm, |stream, values| {
            comm.rank()
                .checked_sub(1)
                .map_or(Ok(()), |previous| comm.receive(stream, values, previous))?;
            if comm.rank() < 2 { comm.send(stream, values, comm.rank() + 1) } else { Ok(()) }
        })
    })
}

#[test]
fn a_panic_inside_a_graph_reaches_the_other_rank() -> Result<()> {
    on_ranks(2, |comm| {
        let (device, mut values) = (comm.device(), comm.device().zeroed::<u32>(8)?);
        let input = device.zeroed([4, 8][comm.rank()])?;
        let graph = device.capture(|stream| {
            copy(&input, &mut values).launch(stream, Grid::for_len(8))?;
            comm.all_reduce_in_place(stream, &mut values, Reduction::Sum)
        })?;
        let kind = [ErrorKind::Panic, ErrorKind::RankFailed][comm.rank()];
        refused(
            graph.launch(device).and_then(|()| values.to_vec()),
            kind,
            &["kernel `copy` panicked"],
        );
        refused(graph.launch(device), kind, &["kernel `copy` panicked"]);
        _ = device.synchronize();
        Ok(())
    })
}

#[test]
fn a_panic_that_no_call_depends_on_stays_on_its_rank() -> Result<()> {
    on_ranks(2, |comm| {
        let (device, stream) = (comm.device(), comm.device().stream()?);
        let mut values = device.filled(1, 1)?;
        copy(&device.zeroed(1)?, &mut device.zeroed(2)?).launch(&stream, Grid::for_len(2))?;
        refused(stream.synchronize(), ErrorKind::Panic, &[]);
        sum(comm, &mut values, 1)?;
        assert_eq!(values.to_vec()?, [2]);
        Ok(())
    })
}

#[test]
fn a_rank_that_leaves_early_is_named() -> Result<()> {
    on_ranks(2, |comm| match comm.rank() {
        0 => fails(comm, ErrorKind::RankFailed, &["rank 1 left", "`all_reduce`"], |values| {
            sum(comm, values, 4)
        }),
        _ => Ok(()),
    })
}

#[test]
fn a_new_communicator_works_after_a_failure() -> Result<()> {
    on_ranks(2, |comm| {
        let mut bytes = comm.device().upload(&CommunicatorId::new()?.to_bytes())?;
        comm.broadcast(comm.device(), &mut bytes, 0)?;
        let id = CommunicatorId::from_bytes(&bytes.to_vec()?)?;
        fails(comm, ErrorKind::Mismatch, &[], |values| sum(comm, values, 1 + comm.rank()))?;
        let second = Communicator::join(comm.device(), id, comm.rank(), 2)?;
        let mut values = comm.device().filled(1, 3)?;
        sum(&second, &mut values, 1)?;
        assert_eq!(values.to_vec()?, [6]);
        Ok(())
    })
}

/// Rank 1 makes no call until the communicator has failed.
fn times_out(comm: &Communicator) -> Result<()> {
    if comm.rank() == 0 {
        comm.set_timeout(Duration::from_millis(300));
    }
    fails(comm, ErrorKind::Timeout, &["rank 0 waited 300ms for rank 1", "`all_reduce`"], |values| {
        while comm.rank() == 1 {
            comm.check()?;
            std::thread::sleep(Duration::from_millis(5));
        }
        sum(comm, values, 4)
    })
}

/// On a GPU, NCCL itself blocks the host here, while it connects the ranks.
#[test]
fn a_first_call_that_is_never_matched_times_out() -> Result<()> {
    on_ranks(2, times_out)
}

#[test]
fn a_later_call_that_is_never_matched_times_out() -> Result<()> {
    on_ranks(2, |comm| comm.barrier().and_then(|()| times_out(comm)))
}

/// Rank 2 is killed while all ranks are queuing sums as fast as they can.
fn survive_a_kill(uses_graph: bool) -> Result<()> {
    let result = on_ranks(3, |comm| {
        let (device, mut values) = (comm.device(), comm.device().zeroed::<u32>(1 << 16)?);
        let mut queue =
            |stream: &Stream| comm.all_reduce_in_place(stream, &mut values, Reduction::Sum);
        let graph = uses_graph
            .then(|| device.capture(|stream| (0..20).try_for_each(|_| queue(stream))))
            .transpose()?;
        let mut step = || {
            graph
                .as_ref()
                .map_or_else(|| queue(&device.default_stream()), |graph| graph.launch(device))
        };
        step().and_then(|()| comm.barrier())?;
        if comm.rank() == 2 {
            std::thread::spawn(|| {
                std::thread::sleep(Duration::from_millis(300));
                // Windows, where NCCL does not run, has no name for this signal.
                const KILL: libc::c_int = 9;
                // SAFETY: it only ends this process.
                unsafe { libc::raise(KILL) }
            });
        }
        let start = Instant::now();
        refused(
            std::iter::repeat_with(step).collect::<Result<()>>(),
            ErrorKind::RankFailed,
            &["rank 2"],
        );
        let error = refused(values.to_vec(), ErrorKind::RankFailed, &["rank 2"]);
        println!("rank {} has its stream back after {:?}: {error}", comm.rank(), start.elapsed());
        Ok(())
    });
    if Child::is_running() {
        return result;
    }
    assert_eq!(result.unwrap_err().to_string(), "rank 2 ended with signal: 9 (SIGKILL)");
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_killed_rank_fails_the_calls_of_the_others() -> Result<()> {
    survive_a_kill(false)
}

#[test]
#[ignore = "needs a GPU"]
fn a_killed_rank_fails_the_graphs_of_the_others() -> Result<()> {
    survive_a_kill(true)
}

#[test]
#[ignore = "needs a GPU"]
fn a_rank_can_exit_without_dropping_its_communicator() -> Result<()> {
    on_ranks(2, |comm| {
        let mut values = comm.device().filled(1, 1)?;
        sum(comm, &mut values, 1)?;
        if comm.rank() == 1 {
            comm.device().synchronize()?;
            std::process::exit(0);
        }
        std::thread::sleep(Duration::from_secs(1));
        assert_eq!(values.to_vec()?, [2]);
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU"]
fn a_missing_library_says_how_to_get_it() -> Result<()> {
    let child = Child::new()
        .env("WARPWEFT_NCCL", "/absent/libnccl.so.2")
        .env("RANK", "0")
        .env("WORLD_SIZE", "2");
    child.run(|| {
        refused(
            Communicator::from_env(),
            ErrorKind::NoLibrary,
            &["/absent/libnccl.so.2", "setup --nccl", "pip install"],
        );
        Ok(())
    })
}

/// The id and the GPU are the caller's here. The ranks of a first communicator pass the id round.
#[test]
fn a_panic_passes_from_one_communicator_to_another() -> Result<()> {
    on_ranks(3, |comm| {
        let (device, rank) = (comm.device(), comm.rank());
        let own =
            if rank == 1 { CommunicatorId::new()?.to_bytes() } else { [0; CommunicatorId::BYTES] };
        let mut bytes = device.upload(&own)?;
        comm.broadcast(device, &mut bytes, 1)?;
        let id = CommunicatorId::from_bytes(&bytes.to_vec()?)?;
        let pair = (rank > 0).then(|| Communicator::join(device, id, rank - 1, 2)).transpose()?;
        let mut values = device.filled(8, rank as u32)?;
        let pass = |values: &mut Buffer<u32>| {
            match rank {
                0 => comm.send(device, values, 1),
                1 => comm.receive(device, values, 0),
                _ => Ok(()),
            }?;
            pair.iter().try_for_each(|pair| pair.broadcast(device, values, 0))?;
            values.to_vec()
        };
        assert_eq!(pass(&mut values)?, [0; 8]);
        _ = comm.barrier();
        if rank == 0 {
            copy(&device.zeroed(4)?, &mut values).launch(device, Grid::for_len(8))?;
        }
        let kind = if rank == 0 { ErrorKind::Panic } else { ErrorKind::RankFailed };
        refused(pass(&mut values), kind, &["kernel `copy` panicked"]);
        _ = device.synchronize();
        Ok(())
    })
}
