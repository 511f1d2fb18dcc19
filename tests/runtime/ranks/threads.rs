//! Ranks as threads, and the devices that they get. Each test has a process of its own, since it needs a CPU device.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use warpweft::prelude::*;
use warpweft::{Communicator, CommunicatorId, ErrorKind, Result};
use warpweft_tests::Child;

use crate::{Gate, add, copy, refused};

fn on_the_cpu(test: impl FnOnce() -> Result<()>) -> Result<()> {
    Child::new().env("WARPWEFT_DEVICE", "cpu").env("WARPWEFT_TIMEOUT", "20").run(test)
}

#[constant]
static OFFSET: Constant<u32> = Constant::new(5);
#[device]
static LAUNCHES: Global<AtomicU32> = Global::new(AtomicU32::new(100));

#[kernel]
fn read_statics(out: Out<u32>) {
    for (_, slot) in out {
        *slot = OFFSET.get() + LAUNCHES.with(|count| count.fetch_add(1, Relaxed));
    }
}

#[test]
fn each_rank_has_its_own_statics() -> Result<()> {
    if Device::replay().is_ok() && !Child::is_running() && Device::best()? == Device::replay()? {
        let written = Communicator::run(1, |comm| OFFSET.write(comm.device(), &1));
        refused(written, ErrorKind::Unsupported, &["`OFFSET`", "WARPWEFT_DEVICE=cpu"]);
    }
    on_the_cpu(|| {
        OFFSET.write(&Device::cpu()?, &77)?;
        let seen = Communicator::run(3, |comm| {
            let mut out = comm.device().zeroed(1)?;
            if comm.rank() > 0 {
                OFFSET.write(comm.device(), &(comm.rank() as u32))?;
            }
            comm.barrier()?;
            read_statics(&mut out).launch(comm.device(), Grid::for_len(1))?;
            Ok(out.to_vec()?[0])
        })?;
        assert_eq!(seen, [105, 101, 102]);
        Ok(())
    })
}

#[test]
fn a_run_gives_the_failure_that_caused_the_others() -> Result<()> {
    on_the_cpu(|| {
        let fail_or_wait = |comm: &Communicator| match comm.rank() {
            1 => comm.device().zeroed::<u8>(1)?.slice(..2).map(drop),
            _ => comm.barrier(),
        };
        refused(Communicator::run(3, fail_or_wait), ErrorKind::InvalidInput, &["0..2"]);
        let panicked = std::panic::catch_unwind(|| {
            Communicator::run(2, |comm| {
                assert_eq!(comm.rank(), 0, "on purpose");
                refused(comm.barrier(), ErrorKind::RankFailed, &["rank 1 panicked"]);
                Ok(())
            })
        });
        assert!(panicked.unwrap_err().downcast_ref::<String>().unwrap().contains("on purpose"));
        assert_eq!(
            Communicator::run(3, |comm| comm.barrier().map(|()| comm.share(7)))?,
            [0..3, 3..5, 5..7]
        );
        let names = Communicator::run(3, |comm| Ok(comm.device().to_string()))?;
        assert!(names.iter().all(|name| name.as_str() <= "cpu#3"), "a run has kept its devices");
        Ok(())
    })
}

/// On a GPU, each of the sends would wait for its receive until the timeout.
#[test]
fn sends_in_a_ring_without_a_group_are_named() -> Result<()> {
    on_the_cpu(|| {
        let passed = Communicator::run(3, |comm| {
            let (device, mut value) = (comm.device(), comm.device().zeroed::<u8>(1)?);
            comm.send(device, &value, (comm.rank() + 1) % 3)?;
            comm.receive(device, &mut value, (comm.rank() + 2) % 3)
        });
        let words =
            ["of rank 0 is `send`", "of rank 1 is `send`", "of rank 2 is `send`", "`group`"];
        refused(passed, ErrorKind::Mismatch, &words);
        Ok(())
    })
}

#[test]
fn one_thread_cannot_make_both_sides_of_a_call() -> Result<()> {
    on_the_cpu(|| {
        let ranks = Communicator::for_devices(&[Device::for_rank(0)?, Device::for_rank(1)?])?;
        let share = |comm: &Communicator| {
            let mut value = comm.device().zeroed::<u8>(1)?;
            comm.broadcast(comm.device(), &mut value, 0).map(|()| value)
        };
        let first = share(&ranks[0])?;
        let words = ["rank 0 and of rank 1", "a thread of its own"];
        refused(share(&ranks[1]), ErrorKind::Unsupported, &words);
        refused(first.device().synchronize(), ErrorKind::RankFailed, &words);
        Ok(())
    })
}

#[test]
fn wrong_ways_to_start_are_refused() -> Result<()> {
    let child = Child::new().env("WARPWEFT_DEVICE", "cpu").env("WARPWEFT_TIMEOUT", "0.05");
    child.env("RANK", "1").env("WORLD_SIZE", "2").run(|| {
        let (cpu, wrong) = (Device::cpu()?, ErrorKind::InvalidInput);
        refused(
            Communicator::from_env(),
            ErrorKind::Unsupported,
            &["rank 1 of 2", "threads of one process"],
        );
        refused(Communicator::run(0, |_| Ok(())), wrong, &["not 0"]);
        refused(
            Communicator::for_devices(&[cpu.clone(), cpu.clone()]),
            wrong,
            &["rank 0 and rank 1", "for_rank"],
        );
        assert!(!CommunicatorId::new()?.to_string().contains('@'), "threads need no listener");
        refused("12".parse::<CommunicatorId>(), wrong, &["\"12\""]);
        refused(
            Communicator::join(&cpu, "0123456789abcdef".repeat(2).parse()?, 0, 2),
            wrong,
            &["another process"],
        );
        refused(Communicator::join(&cpu, CommunicatorId::new()?, 2, 2), wrong, &["no rank 2"]);
        // The second rank comes after the first has given up.
        let id = CommunicatorId::new()?;
        for rank in 0..2 {
            let joined = Communicator::join(&Device::for_rank(rank)?, id, rank, 2);
            refused(joined, ErrorKind::Timeout, &["rank 1 to join"]);
        }
        Ok(())
    })
}

#[test]
fn a_copy_between_peers_is_ordered_and_does_not_hold_up_the_host() -> Result<()> {
    on_the_cpu(|| {
        let (first, second, grid) = (Device::for_rank(0)?, Device::for_rank(1)?, Grid::for_len(2));
        let (mut source, mut copied) = (first.upload(&[1, 2])?, second.zeroed::<u32>(2)?);
        let (stream, other_stream) = (first.stream()?, second.stream()?);
        let gates = [Gate::shut(&stream)?, Gate::shut(&other_stream)?];
        add(10, &mut source).launch(&stream, grid)?;
        other_stream.copy(&source, &mut copied)?;
        add(100, &mut source).launch(&first, grid)?;
        let later = source.to_device(&second)?;
        drop((source, gates));
        assert_eq!([copied.to_vec()?, later.to_vec()?], [[11, 12], [111, 112]]);

        let mut spoilt = first.zeroed(2)?;
        copy(&first.zeroed(1)?, &mut spoilt).launch(&first, grid)?;
        copied.copy_from(&spoilt)?;
        refused(copied.to_device(&first)?.to_vec(), ErrorKind::Panic, &["kernel `copy`"]);
        Ok(())
    })
}
