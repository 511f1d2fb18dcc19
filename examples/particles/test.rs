//! The port ends with the positions that rayon's program does.

#![expect(dead_code, reason = "the test does not run either `main`")]

#[path = "device.rs"]
mod on_device;
#[path = "rayon.rs"]
mod on_rayon;

#[test]
fn the_port_moves_each_particle_as_rayons_program_does() -> warpweft::Result<()> {
    let (mut port, mut original) = (on_device::Sim::new(&warpweft::Device::best()?, 8)?, on_rayon::Sim::new(8));
    for _ in 0..5 {
        port.step()?;
        original.step();
    }
    assert_eq!(port.pos.to_vec()?, original.pos);
    Ok(())
}
