//! The heat equation in a cube whose planes are shared out among ranks. Each step exchanges the outermost planes on one
//! stream while it updates the interior on another. The checksum is the same for any number of ranks.
//!
//! ```sh
//! cargo warpweft run --release --example heat_ranks -- --ranks 4 --size 256 --steps 100
//! torchrun --nproc-per-node 4 --no-python target/warpweft/release/examples/heat_ranks
//! ```

use std::error::Error;
use std::process::{Command, ExitCode};

use warpweft::prelude::*;
use warpweft::{Communicator, Halo, Reduction};

/// The diffusivity times the time step, over the square of the spacing. The method is stable up to a sixth.
const RATE: f32 = 0.125;

/// Starts with a hot block off the centre, over some ripples. The rank's planes start at `first`.
#[kernel]
fn initialise(first: usize, size: usize, field: OutView<f32, 3>) {
    for ([z, y, x], cell) in field {
        let z = first + z;
        let is_hot = [z, y, x].iter().all(|at| (size / 4..size * 2 / 3).contains(at));
        *cell = if is_hot { 100.0 } else { ((z * 7 + y * 3 + x) % 11) as f32 };
    }
}

/// Updates some planes, given those that are one before and one after each. Outside the cube, the temperature is zero.
#[kernel]
fn step(before: View<f32, 3>, middle: View<f32, 3>, after: View<f32, 3>, next: OutView<f32, 3>) {
    for ([z, y, x], cell) in next {
        let at = |y, x| middle.get([z, y, x]).copied().unwrap_or(0.0);
        let around =
            at(y, x.wrapping_sub(1)) + at(y, x + 1) + at(y.wrapping_sub(1), x) + at(y + 1, x);
        let own = middle[[z, y, x]];
        *cell = own + RATE * (around + before[[z, y, x]] + after[[z, y, x]] - 6.0 * own);
    }
}

/// Sums a hash of each cell's place and value. Unlike a sum of floats, that does not depend on the order.
#[kernel]
fn hash_rows(first_row: usize, field: View<f32, 2>, sums: Out<u64>) {
    let [_, width] = field.shape();
    for (row, sum) in sums {
        *sum = (0..width).fold(0, |sum: u64, x| {
            let place = ((first_row + row) * width + x) as u64;
            let mixed = (place << 32 ^ u64::from(field[[row, x]].to_bits()))
                .wrapping_mul(0x9e37_79b9_7f4a_7c15);
            sum.wrapping_add(mixed ^ mixed >> 29)
        });
    }
}

/// Runs one rank's share of a cube with `size` cells on a side, and returns the checksum of the whole.
fn solve(comm: &Communicator, size: usize, steps: usize) -> warpweft::Result<u64> {
    let (device, planes) = (comm.device(), comm.share(size));
    let (depth, plane) = (planes.len(), [1, size, size]);
    let field = || device.zeroed::<f32>(depth * size * size)?.into_array([depth, size, size]);
    let (mut current, mut next) = (field()?, field()?);
    // The halos have buffers of their own, so that filling them does not hold up a kernel that reads the field. Those at the
    // ends of the cube stay zero.
    let (mut before, mut after) = (device.zeroed(size * size)?, device.zeroed(size * size)?);
    let transfers = device.stream()?;

    initialise(planes.start, size, &mut current).launch(device, Grid::auto())?;
    for _ in 0..steps {
        comm.exchange_faces(&transfers, &current, &mut before, &mut after, Halo::new(0, 1))?;
        let part = |first: usize, count: usize| current.view().slice(0, first..first + count);
        if depth > 2 {
            let inner = depth - 2;
            step(
                part(0, inner)?,
                part(1, inner)?,
                part(2, inner)?,
                next.view_mut().slice(0, 1..=inner)?,
            )
            .launch(device, Grid::auto())?;
        }
        // These launches read the halos, and so wait for the exchange.
        for z in (0..depth).filter(|&z| z == 0 || z == depth - 1) {
            let low = if z == 0 { before.view(plane)? } else { part(z - 1, 1)? };
            let high = if z == depth - 1 { after.view(plane)? } else { part(z + 1, 1)? };
            step(low, part(z, 1)?, high, next.view_mut().slice(0, z..=z)?)
                .launch(device, Grid::auto())?;
        }
        std::mem::swap(&mut current, &mut next);
    }

    let mut sums = device.zeroed::<u64>(depth * size)?;
    hash_rows(planes.start * size, current.view().reshape([depth * size, size])?, &mut sums)
        .launch(device, Grid::auto())?;
    let mut checksum = device.upload(&[sums.to_vec()?.into_iter().fold(0, u64::wrapping_add)])?;
    comm.all_reduce_in_place(device, &mut checksum, Reduction::Sum)?;
    Ok(checksum.to_vec()?[0])
}

fn run() -> Result<(), Box<dyn Error>> {
    const USAGE: &str = "usage: heat_ranks [--ranks N] [--size CELLS] [--steps STEPS]";
    let (mut ranks, mut size, mut steps) = (None, 48, 20);
    let mut arguments = std::env::args().skip(1);
    while let Some(flag) = arguments.next() {
        match (&*flag, arguments.next().and_then(|value| value.parse().ok())) {
            ("--ranks", Some(value)) => ranks = Some(value),
            ("--size", Some(value @ ..=65_536)) => size = value,
            ("--steps", Some(value)) => steps = value,
            _ => return Err(USAGE.into()),
        }
    }
    let check = |ranks: usize| match ranks <= size {
        true => Ok(()),
        false => Err(format!("{size} planes are too few for {ranks} ranks; raise --size")),
    };
    let rank = |comm: &Communicator| {
        let checksum = solve(comm, size, steps)?;
        if comm.rank() == 0 {
            println!("checksum {checksum:016x} after {steps} steps on {size}x{size}x{size} cells");
        }
        Ok(())
    };

    let Some(ranks) = ranks else {
        let comm = Communicator::from_env()?;
        check(comm.size())?;
        return Ok(rank(&comm)?);
    };
    check(ranks)?;
    if Device::best()?.is_gpu() {
        // Unlike threads, processes can share a GPU if there are too few.
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--size", &size.to_string(), "--steps", &steps.to_string()]);
        Communicator::run_processes(ranks, &mut command)?;
    } else {
        Communicator::run(ranks, rank)?;
    }
    Ok(())
}

fn main() -> ExitCode {
    match run().inspect_err(|why| eprintln!("error: {why}")) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}

#[test]
fn the_checksum_does_not_depend_on_the_number_of_ranks() -> warpweft::Result<()> {
    let checksum = |ranks, steps| Ok(Communicator::run(ranks, |comm| solve(comm, 7, steps))?[0]);
    let alone = checksum(1, 4)?;
    for ranks in [2, 3, 7] {
        assert_eq!(checksum(ranks, 4)?, alone, "with {ranks} ranks");
    }
    assert_ne!(checksum(1, 3)?, alone);
    Ok(())
}
