//! What each operation computes, and how it is ordered.

use half::{bf16, f16};
use warpweft::prelude::*;
use warpweft::{Communicator, ErrorKind, Reducible, Reduction, Result};

use super::on_ranks;
use crate::{add, delay, refused};

/// The values that `rank` contributes.
fn values(rank: usize, len: usize) -> Vec<u32> {
    (0..len).map(|index| (rank * 1000 + index) as u32).collect()
}

fn every_collective(comm: &Communicator, len: usize) -> Result<()> {
    let (device, rank, size) = (comm.device(), comm.rank(), comm.size());
    let (all, own, root) = (size * len, rank * len..(rank + 1) * len, size - 1);
    let sums = Vec::from_iter(
        (0..all).map(|index| (0..size).map(|rank| (rank * 1000 + index) as u32).sum::<u32>()),
    );
    // Both sides are parts of larger buffers, whose ends must stay as they are.
    let padded = |values: &[u32]| [&[7], values, &[7]].concat();
    let input = device.upload(&padded(&values(rank, all)))?;
    let from = input.slice(1..=all)?;
    let check = |expected: &[u32],
                 call: &dyn Fn(&mut warpweft::SliceMut<'_, u32>) -> Result<()>| {
        let mut output = device.filled(expected.len() + 2, 7)?;
        call(&mut output.slice_mut(1..=expected.len())?)?;
        assert!(output.to_vec()? == padded(expected), "on rank {rank}, with {len} elements");
        Result::Ok(())
    };

    check(&sums, &|to| comm.all_reduce(device, &from, to, Reduction::Sum))?;
    check(&values(root, all), &|to| {
        to.copy_from(&from).and_then(|()| comm.all_reduce_in_place(device, to, Reduction::Max))
    })?;
    check(if rank == root { &sums } else { &[7] }, &|to| {
        comm.reduce(device, &from, to, Reduction::Sum, root)
    })?;
    check(&sums[own.clone()], &|to| comm.reduce_scatter(device, &from, to, Reduction::Sum))?;
    check(&values(root, all), &|to| {
        to.copy_from(&from).and_then(|()| comm.broadcast(device, to, root))
    })?;
    let gathered = Vec::from_iter((0..size).flat_map(|rank| values(rank, len)));
    check(&gathered, &|to| comm.all_gather(device, &from.slice(..len)?, to))?;
    let transposed =
        Vec::from_iter((0..size).flat_map(|rank| values(rank, all)[own.clone()].to_vec()));
    check(&transposed, &|to| comm.all_to_all(device, &from, to))?;
    check(&transposed, &|to| {
        let mut group = comm.group();
        for peer in 0..size {
            let piece = peer * len..(peer + 1) * len;
            group
                .send(&from.slice(piece.clone())?, peer)?
                .receive(&mut to.slice_mut(piece)?, peer)?;
        }
        group.launch(device)
    })?;
    comm.barrier()?;
    assert_eq!(input.to_vec()?, padded(&values(rank, all)));
    Ok(())
}

#[test]
fn collectives_on_one_rank() -> Result<()> {
    every_collective(&Communicator::for_devices(&[Device::best()?])?[0], 5)
}

#[test]
fn collectives_on_two_ranks() -> Result<()> {
    on_ranks(2, |comm| [0, 1, 20_001].into_iter().try_for_each(|len| every_collective(comm, len)))
}

#[test]
fn collectives_on_four_ranks() -> Result<()> {
    on_ranks(4, |comm| every_collective(comm, 37))
}

#[test]
fn each_type_is_reduced_in_each_way() -> Result<()> {
    fn check<T: Reducible + PartialEq + std::fmt::Debug>(
        comm: &Communicator,
        terms: [T; 3],
        expected: [T; 4],
    ) -> Result<()> {
        for (reduction, expected) in
            [Reduction::Sum, Reduction::Product, Reduction::Min, Reduction::Max]
                .into_iter()
                .zip(expected)
        {
            let mut value = comm.device().upload(&[terms[comm.rank()]])?;
            comm.all_reduce_in_place(comm.device(), &mut value, reduction)?;
            assert_eq!(value.to_vec()?, [expected], "{reduction:?}");
        }
        Ok(())
    }
    on_ranks(3, |comm| {
        let (floats, results) = ([1.5, -2.0, 4.0], [3.5, -12.0, -2.0, 4.0]);
        check::<i8>(comm, [100, 100, -3], [-59, -48, -3, 100])?;
        check::<u8>(comm, [200, 100, 3], [47, 96, 3, 200])?;
        check::<i32>(comm, [-5, 2, 3], [0, -30, -5, 3])?;
        check::<u32>(comm, [u32::MAX, 2, 1], [2, u32::MAX - 1, 1, u32::MAX])?;
        check::<i64>(comm, [-1 << 40, 2, 1], [3 - (1 << 40), -1 << 41, -1 << 40, 2])?;
        check::<usize>(comm, [1 << 63, 2, 1], [3 + (1 << 63), 0, 1, 1 << 63])?;
        check::<f32>(comm, floats, results)?;
        check(comm, floats.map(f64::from), results.map(f64::from))?;
        check(comm, floats.map(f16::from_f32), results.map(f16::from_f32))?;
        check(comm, floats.map(bf16::from_f32), results.map(bf16::from_f32))?;
        check::<[i32; 2]>(comm, [[1, 6], [2, 5], [3, 4]], [[6, 15], [6, 120], [1, 4], [3, 6]])?;
        let mut value = comm.device().upload(&[[f32::NAN, 2.0, 1.0][comm.rank()]])?;
        comm.all_reduce_in_place(comm.device(), &mut value, Reduction::Min)?;
        assert_eq!(value.to_vec()?, [1.0]);
        Ok(())
    })
}

#[test]
fn calls_are_ordered_against_kernels_on_other_streams() -> Result<()> {
    on_ranks(2, |comm| {
        let (device, grid) = (comm.device(), Grid::for_len(4));
        let (compute, transfers) = (device.stream()?, device.stream()?);
        let (mut own, mut total) = (device.zeroed::<u32>(4)?, device.zeroed::<u32>(4)?);
        if comm.rank() == 0 {
            delay(&compute)?;
        }
        add(1, &mut own).launch(&compute, grid)?;
        comm.all_reduce(&transfers, &own, &mut total, Reduction::Sum)?;
        add(100, &mut own).launch(&compute, grid)?;
        add(10, &mut total).launch(&compute, grid)?;
        drop(own);
        assert_eq!(total.to_vec()?, [12; 4]);
        Ok(())
    })
}

/// Rank 1 makes its call only after rank 0 has finished a kernel that it launched later than its own call.
#[test]
fn a_call_that_waits_holds_up_neither_the_host_nor_other_streams() -> Result<()> {
    let signal = std::env::temp_dir().join(format!(
        "warpweft-overlap-{}",
        std::env::var("WARPWEFT_JOB").unwrap_or(std::process::id().to_string())
    ));
    on_ranks(2, |comm| {
        let (device, grid) = (comm.device(), Grid::for_len(1));
        let (transfers, mut total, mut other) =
            (device.stream()?, device.filled(1, 1u32)?, device.zeroed(1)?);
        // The first call connects the ranks, and the first launch loads the kernel. Both may wait.
        comm.all_reduce_in_place(&transfers, &mut total, Reduction::Sum)?;
        add(1, &mut other).launch(device, grid)?;
        device.synchronize()?;
        while comm.rank() == 1 && std::fs::remove_file(&signal).is_err() {
            comm.check()?;
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        comm.all_reduce_in_place(&transfers, &mut total, Reduction::Sum)?;
        if comm.rank() == 0 {
            add(1, &mut other).launch(device, grid)?;
            assert_eq!(other.to_vec()?, [2]);
            assert!(!transfers.record()?.is_done()?);
            std::fs::write(&signal, "").unwrap();
        }
        assert_eq!(total.to_vec()?, [4]);
        Ok(())
    })
}

#[test]
fn a_graph_replays_its_calls_among_others() -> Result<()> {
    on_ranks(2, |comm| {
        let (device, peer) = (comm.device(), 1 - comm.rank());
        let (mut own, mut other) = (device.zeroed::<u32>(3)?, device.zeroed::<u32>(3)?);
        let graph = device.capture(|stream| {
            comm.all_reduce_in_place(stream, &mut own, Reduction::Sum)?;
            add(comm.rank() as u32, &mut own).launch(stream, Grid::for_len(3))?;
            comm.group().send(&own, peer)?.receive(&mut other, peer)?.launch(stream)
        })?;
        for round in 1..=10 {
            graph.launch(device)?;
            if round == 5 {
                comm.barrier()?;
            }
        }
        assert_eq!(
            [own.to_vec()?, other.to_vec()?],
            [comm.rank(), peer].map(|rank| [511 + rank as u32; 3])
        );
        Ok(())
    })
}

#[test]
fn a_rank_can_run_far_ahead_and_leave_without_waiting() -> Result<()> {
    on_ranks(2, |comm| {
        let (device, mut value) =
            (comm.device(), comm.device().filled(1, 5u32 + comm.rank() as u32)?);
        for _ in 0..1400 {
            if comm.rank() == 0 {
                comm.send(device, &value, 1)
            } else {
                comm.receive(device, &mut value, 0)
            }?;
        }
        if comm.rank() == 1 {
            assert_eq!(value.to_vec()?, [5]);
        }
        Ok(())
    })
}

#[test]
fn a_rank_can_leave_with_a_graph_in_flight() -> Result<()> {
    on_ranks(2, |comm| {
        let (device, mut value) = (comm.device(), comm.device().filled(1, 1u32)?);
        let graph = device
            .capture(|stream| comm.all_reduce_in_place(stream, &mut value, Reduction::Sum))?;
        (0..3).try_for_each(|_| graph.launch(device))?;
        if comm.rank() == 0 {
            assert_eq!(value.to_vec()?, [8]);
        }
        Ok(())
    })
}

#[test]
fn wrong_arguments_are_refused_and_leave_the_communicator_usable() -> Result<()> {
    on_ranks(2, |comm| {
        let (device, rank, wrong) = (comm.device(), comm.rank(), ErrorKind::InvalidInput);
        let (three, mut four) = (device.zeroed::<u32>(3)?, device.filled(4, 1u32)?);
        refused(
            comm.all_reduce(device, &three, &mut four, Reduction::Sum),
            wrong,
            &["3 elements in `to`", "has 4"],
        );
        refused(comm.all_gather(device, &three, &mut four), wrong, &["6 elements in `to`"]);
        refused(
            comm.reduce_scatter(device, &three, &mut four, Reduction::Sum),
            wrong,
            &["8 elements in `from`"],
        );
        refused(comm.all_to_all(device, &three, &mut four.slice_mut(..3)?), wrong, &["evenly"]);
        refused(comm.broadcast(device, &mut four, 2), wrong, &["the root is rank 2", "0 to 1"]);
        refused(comm.send(device, &three, 9), wrong, &["rank 9"]);
        refused(
            comm.group().send(&four.slice(..2)?, 1 - rank)?.receive(&mut four, 1 - rank),
            wrong,
            &["the same memory"],
        );
        refused(comm.send(device, &three, rank), ErrorKind::Mismatch, &["same group"]);
        refused(
            comm.group().send(&three, rank)?.receive(&mut four, rank)?.launch(device),
            ErrorKind::Mismatch,
            &["its own"],
        );
        let cpu = Device::cpu()?;
        refused(comm.broadcast(&cpu, &mut four, 0), ErrorKind::WrongDevice, &["the stream"]);
        refused(
            comm.broadcast(device, &mut cpu.zeroed::<u32>(1)?, 0),
            ErrorKind::WrongDevice,
            &["the buffer"],
        );
        comm.all_reduce_in_place(device, &mut four, Reduction::Sum)?;
        assert_eq!(four.to_vec()?, [2; 4]);
        Ok(())
    })
}
