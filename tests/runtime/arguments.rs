//! Arguments that take more than a copy of their bytes.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use warpweft::prelude::*;
use warpweft::{ErrorKind, Result};

use crate::{copy, delay, refused};

#[kernel]
fn pick(before: u8, table: [u32; 3000], after: u16, out: Out<u32>) {
    for (i, value) in out {
        *value += table[i * 1499] + u32::from(before) + u32::from(after);
    }
}

#[test]
fn an_argument_past_the_parameter_limit_lives_until_its_kernel_ends() -> Result<()> {
    let stream = Device::best()?.stream()?;
    let mut out = stream.zeroed(3)?;
    delay(&stream)?;
    for round in 1..=10 {
        pick(1, std::array::from_fn(|i| i as u32 * round), 2, &mut out)
            .launch(&stream, Grid::new(1, 3))?;
    }
    assert_eq!(out.to_vec()?, [30, 30 + 55 * 1499, 30 + 55 * 2998]);
    Ok(())
}

macro_rules! gather {
    ($($part:ident)*) => {
        /// Its entry has over 50 parameters, of which two are past the limit.
        #[kernel]
        #[allow(clippy::too_many_arguments)]
        fn gather(first: [u32; 1500], $($part: &[u32],)* last: [u16; 3000], out: Out<u32>) {
            for (i, value) in out {
                *value = [first[1499], $($part[$part.len() - 1],)* last[2999].into()][i];
            }
        }
    };
}

gather!(a b c d e f g h j k l m n o p q r s t u v w x y z);

#[test]
fn each_of_many_borrowed_and_given_arguments_reaches_its_parameter() -> Result<()> {
    let device = Device::best()?;
    let (all, mut out) = (device.upload(&Vec::from_iter(0..27))?, device.zeroed(27)?);
    let part = |last: usize| all.slice(..=last).unwrap();
    macro_rules! call {
        ($($given:literal $borrowed:literal)*) => {
            gather([0; 1500], $(part($given), &part($borrowed),)* part(25), [26; 3000], &mut out)
                .launch(&device, Grid::for_len(27))
        };
    }
    call!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24)?;
    assert_eq!(out.to_vec()?, all.to_vec()?);
    Ok(())
}

#[test]
fn a_call_that_is_never_launched_frees_nothing_and_can_outlive_its_buffers() -> Result<()> {
    let device = Device::best()?;
    let (from, mut to) = (device.upload(&[1, 2])?, device.upload(&[3, 4])?);
    drop(copy(&from, &mut to));
    let others = [device.upload(&[5u32, 6])?, device.upload(&[7, 8])?];
    assert_eq!((from.to_vec()?, to.to_vec()?), (vec![1, 2], vec![3, 4]));
    let _call = copy(&from, &mut to);
    drop((from, to, others));
    Ok(())
}

#[kernel]
fn count(step: &u32, total: &AtomicU32) {
    total.fetch_add(*step, Relaxed);
}

#[test]
fn a_reference_takes_a_buffer_of_exactly_one_element() -> Result<()> {
    let device = Device::best()?;
    let (steps, mut total) = (device.upload(&[2, 3])?, device.zeroed::<u32>(1)?);
    for len in [0, 2] {
        let launch = count(&steps.slice(..len)?, &mut total).launch(&device, Grid::new(1, 1));
        refused(launch, ErrorKind::InvalidInput, &["`step`", &format!("one element, not {len}")]);
    }
    count(&steps.slice(1..)?, &mut total).launch(&device, Grid::new(2, 5))?;
    assert_eq!(total.to_vec()?, [30]);
    Ok(())
}

/// Sums what the block's threads wrote to both ends of each part.
#[kernel]
fn use_shared(bytes: DynamicShared<u8>, words: DynamicShared<u64>, out: Out<u64>) {
    let fixed = shared!(u64);
    let (me, threads) = (thread::rank() as usize, block::thread_count() as usize);
    (me..bytes.len()).step_by(threads).for_each(|i| bytes[i].set(1));
    (me..words.len()).step_by(threads).for_each(|i| words[i].set(i as u64));
    fixed.set(1000);
    block::sync();
    for (_, sum) in out {
        let small: u64 = bytes.iter().map(|cell| u64::from(cell.get())).sum();
        *sum = fixed.get() + small + words.iter().map(DeviceCell::get).sum::<u64>();
    }
}

fn sum_shared(stream: &Stream, words: usize) -> Result<u64> {
    let mut out = stream.zeroed(1)?;
    use_shared(3, words, &mut out).launch(stream, Grid::new(1, 32))?;
    Ok(out.to_vec()?[0])
}

#[test]
fn threads_can_ask_for_any_dynamic_shared_memory_at_once() -> Result<()> {
    let device = Device::best()?;
    let most = device.properties().max_shared_memory / 8 - 128;
    std::thread::scope(|scope| {
        for words in [0, 100, 7000, most] {
            let stream = device.stream()?;
            let expected = 1003 + (0..words as u64).sum::<u64>();
            scope.spawn(move || {
                (0..5).for_each(|_| assert_eq!(sum_shared(&stream, words).unwrap(), expected))
            });
        }
        Ok(())
    })
}

#[test]
fn too_much_dynamic_shared_memory_names_the_limit() -> Result<()> {
    let stream = Device::best()?.default_stream();
    refused(sum_shared(&stream, 1 << 20), ErrorKind::Limit, &["8388616 bytes", "shared memory"]);
    refused(sum_shared(&stream, usize::MAX), ErrorKind::Limit, &["shared memory"]);
    Ok(())
}
