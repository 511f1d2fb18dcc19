//! The port ends with the positions that rayon's program does.

#[expect(dead_code, reason = "the test does not run `main`")]
mod on_rayon {
    include!("rayon.rs");

    pub fn positions(steps: usize) -> Vec<Vec3> {
        let mut sim = Sim::new(8);
        (0..steps).for_each(|_| sim.step());
        sim.pos
    }
}

#[expect(dead_code, reason = "the test does not run `main`")]
mod on_device {
    include!("device.rs");

    pub fn positions(steps: usize) -> Result<Vec<Vec3>> {
        let mut sim = Sim::new(&Device::best()?, 8)?;
        (0..steps).try_for_each(|_| sim.step())?;
        sim.pos.to_vec()
    }
}

#[test]
fn the_port_moves_each_particle_as_rayons_program_does() -> warpweft::Result<()> {
    assert_eq!(on_device::positions(5)?, on_rayon::positions(5));
    Ok(())
}
