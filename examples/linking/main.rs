//! Rust kernels that call CUDA C++, which calls Rust again.
//!
//! ```text
//! nvcc -dlto -rdc=true --ltoir reduce.cu particles.cu
//! cargo warpweft run --example linking --features linking --link reduce.ltoir,particles.ltoir
//! ```

use warpweft::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, DeviceData)]
#[repr(C)]
struct Particle {
    position: f32,
    bounces: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, DeviceData)]
#[repr(C)]
struct Colour([u8; 3]);

#[warpweft::foreign]
unsafe extern "C" {
    /// CUB's. Without a `cpu` function, a call on the CPU panics.
    fn warp_sum(value: i32) -> i32;
    #[cpu(advance_on_cpu)]
    fn advance(particle: Particle, step: f32) -> Particle;
    #[link_name = "tint"]
    fn tinted(colour: Colour, shift: i8, swap: bool, green: &i32) -> Colour;
}

#[warpweft::export]
fn bounce(particle: Particle, wall: f32) -> Particle {
    Particle { position: 2.0 * wall - particle.position, bounces: particle.bounces + 1 }
}

fn advance_on_cpu(particle: Particle, step: f32) -> Particle {
    let moved = Particle { position: particle.position + step, ..particle };
    if moved.position > 10.0 { bounce(moved, 10.0) } else { moved }
}

#[constant]
static STEP: Constant<f32> = Constant::new(0.0);

#[kernel]
fn simulate(particles: Out<Particle>) {
    for (_, particle) in particles {
        // SAFETY: it only computes.
        *particle = unsafe { advance(*particle, STEP.get()) };
    }
}

#[kernel]
fn sum_warps(values: Out<i32>) {
    for (_, value) in values {
        // SAFETY: there is a value for each thread of whole warps, so every lane makes this call.
        *value = unsafe { warp_sum(*value) };
    }
}

#[kernel]
fn recolour(shift: i8, colours: Out<Colour>) {
    for (i, colour) in colours {
        // SAFETY: it only computes.
        *colour = unsafe { tinted(*colour, shift, i % 2 == 1, &(i as i32)) };
    }
}

fn main() -> warpweft::Result<()> {
    let device = Device::best()?;
    let particle = |position, bounces| Particle { position, bounces };
    let mut particles = device.upload(&[particle(1.0, 0), particle(8.0, 5)])?;
    for step in [1.0, 2.5] {
        STEP.write(&device, &step)?;
        simulate(&mut particles).launch(&device, Grid::for_len(2))?;
    }
    assert_eq!(particles.to_vec()?, [particle(4.5, 0), particle(8.5, 6)]);
    println!("particles: {:?}", particles.to_vec()?);

    let mut values = device.upload(&Vec::from_iter(0..64))?;
    sum_warps(&mut values).launch(&device, Grid::new(1, 64))?;
    let sums = Vec::from_iter(values.to_vec()?.into_iter().step_by(32));
    assert_eq!(sums, [496, 1520]);
    println!("sums: {sums:?}");

    let mut colours = device.upload(&[Colour([10, 20, 30]); 2])?;
    recolour(-6, &mut colours).launch(&device, Grid::for_len(2))?;
    assert_eq!(colours.to_vec()?, [Colour([7, 20, 30]), Colour([30, 1, 7])]);
    println!("colours: {:?}", colours.to_vec()?);
    Ok(())
}
