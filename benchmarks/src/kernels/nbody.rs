//! The pull of all bodies on each: bound by arithmetic, with a root and a division for each pair.

use super::prelude::*;

const SOFTENING: f32 = 0.01;

/// A body's `w` is its mass.
#[kernel(fp = "contract")]
fn nbody(bodies: &[Float4], accelerations: Out<Float4>) {
    for (i, acceleration) in accelerations {
        let me = bodies[i];
        let mut sum = Float4::default();
        for other in bodies {
            let (dx, dy, dz) = (other.x - me.x, other.y - me.y, other.z - me.z);
            let inverse = 1.0 / (dx * dx + dy * dy + dz * dz + SOFTENING).sqrt();
            let pull = other.w * inverse * inverse * inverse;
            sum.x += dx * pull;
            sum.y += dy * pull;
            sum.z += dz * pull;
        }
        *acceleration = sum;
    }
}

pub struct Nbody {
    bodies: Buffer<Float4>,
}

impl Benchmark for Nbody {
    type Output = Float4;
    const TOLERANCE: Tolerance = Tolerance::within(1e-4);

    fn new(setup: &mut Setup) -> Result<Self> {
        Ok(Nbody { bodies: setup.vectors(setup.size(1 << 16, 300))? })
    }

    fn grid(&self) -> Grid {
        covering(self.bodies.len())
    }

    fn initial_output(&self) -> Vec<Float4> {
        vec![Float4::default(); self.bodies.len()]
    }

    fn work(&self, accelerations: &[Float4]) -> Work {
        Work { bytes: 2 * size_of_val(accelerations), flops: 20 * self.bodies.len().pow(2) }
    }

    fn rust<'a>(&'a self, accelerations: &'a mut Buffer<Float4>) -> Result<Launch<'a>> {
        Ok(nbody(&self.bodies, accelerations))
    }

    fn twin<'a>(&'a self, call: Call<'a>, accelerations: &'a mut Buffer<Float4>) -> Call<'a> {
        call.reads(&self.bodies).value(self.bodies.len()).writes(accelerations)
    }

    #[cfg(test)]
    fn reference(&self) -> Result<Vec<Float4>> {
        let bodies = self.bodies.to_vec()?;
        let along = |axis: usize, me: &Float4| {
            let pulls = bodies.iter().map(|other| {
                let offset = [other.x - me.x, other.y - me.y, other.z - me.z];
                let squared = offset.iter().map(|part| part * part).sum::<f32>() + SOFTENING;
                other.w * offset[axis] * squared.powf(-1.5)
            });
            pulls.sum()
        };
        Ok(bodies
            .iter()
            .map(|me| Float4 { x: along(0, me), y: along(1, me), z: along(2, me), w: 0.0 })
            .collect())
    }
}
