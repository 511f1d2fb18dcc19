//! Matte and mirrored spheres under a sky, on `glam`: nested loops whose threads diverge.

use std::f32::consts::TAU;

use glam::{Vec3, vec3};

use super::prelude::*;

const CAMERA: Vec3 = vec3(0.0, 2.0, 6.0);
const ZENITH: Vec3 = vec3(0.5, 0.7, 1.0);
const MAX_BOUNCES: usize = 6;

#[derive(Clone, Copy, DeviceData)]
#[repr(C, align(16))]
struct Sphere {
    centre: Vec3,
    radius: f32,
    albedo: Vec3,
    is_mirror: u32,
}

/// O'Neill's PCG, with 32 bits of state and the RXS M XS output.
struct Random(u32);

impl Random {
    /// A number in `[0, 1)`.
    fn next(&mut self) -> f32 {
        self.0 = self.0.wrapping_mul(747796405).wrapping_add(2891336453);
        let word = ((self.0 >> ((self.0 >> 28) + 4)) ^ self.0).wrapping_mul(277803737);
        (((word >> 22) ^ word) >> 8) as f32 / 16777216.0
    }

    fn direction(&mut self) -> Vec3 {
        let z = 2.0 * self.next() - 1.0;
        let radius = (1.0 - z * z).sqrt();
        let (sin, cos) = (TAU * self.next()).sin_cos();
        vec3(radius * cos, radius * sin, z)
    }
}

/// The first sphere that a ray meets, and how far away.
fn first_hit(spheres: &[Sphere], origin: Vec3, direction: Vec3) -> Option<(&Sphere, f32)> {
    let (mut hit, mut nearest) = (None, f32::INFINITY);
    for sphere in spheres {
        let offset = sphere.centre - origin;
        let along = offset.dot(direction);
        let squared = along * along - offset.length_squared() + sphere.radius * sphere.radius;
        if squared > 0.0 {
            let distance = along - squared.sqrt();
            if distance > 1e-3 && distance < nearest {
                (hit, nearest) = (Some(sphere), distance);
            }
        }
    }
    Some((hit?, nearest))
}

/// A pixel's colour, and in `w` the mean number of rays in its paths.
fn pixel(spheres: &[Sphere], samples: u32, [x, y]: [u32; 2], [width, height]: [u32; 2]) -> Float4 {
    let mut random = Random((y * width + x).wrapping_mul(0x9e3779b9));
    let (mut light, mut rays) = (Vec3::ZERO, 0u32);
    for _ in 0..samples {
        let u = (x as f32 + random.next()) / width as f32 - 0.5;
        let v = 0.25 - (y as f32 + random.next()) / height as f32;
        let (mut origin, mut direction) = (CAMERA, vec3(u, v, -1.0).normalize());
        let mut filter = Vec3::ONE;
        for _ in 0..MAX_BOUNCES {
            rays += 1;
            let Some((sphere, distance)) = first_hit(spheres, origin, direction) else {
                light += filter * Vec3::ONE.lerp(ZENITH, 0.5 * (direction.y + 1.0));
                break;
            };
            origin += direction * distance;
            let normal = (origin - sphere.centre).normalize();
            direction = if sphere.is_mirror != 0 {
                direction.reflect(normal)
            } else {
                (normal + random.direction() * 0.999).normalize()
            };
            filter *= sphere.albedo;
        }
    }
    let Vec3 { x, y, z } = light * (1.0 / samples as f32);
    Float4 { x, y, z, w: rays as f32 / samples as f32 }
}

#[kernel(fp = "contract")]
fn path_tracer(spheres: &[Sphere], samples: u32, image: Out2d<Float4>) {
    let size = [image.width() as u32, image.height() as u32];
    for ((x, y), slot) in image {
        *slot = pixel(spheres, samples, [x as u32, y as u32], size);
    }
}

pub struct PathTracer {
    side: usize,
    samples: u32,
    spheres: Buffer<Sphere>,
}

impl Benchmark for PathTracer {
    type Output = Float4;
    /// A ray that grazes a sphere hits it or not by one rounding, and the rest of its pixel follows.
    const TOLERANCE: Tolerance = Tolerance { error: 0.01, outliers: 0.05 };

    fn new(setup: &mut Setup) -> Result<Self> {
        let mut spheres = setup.random(32, |random| {
            let radius = 0.2 + 0.3 * random.f32();
            Sphere {
                centre: vec3(6.0 * random.f32() - 3.0, radius, 6.0 * random.f32() - 3.0),
                radius,
                albedo: 0.3 + 0.7 * vec3(random.f32(), random.f32(), random.f32()),
                is_mirror: random.bool().into(),
            }
        })?;
        let ground = Sphere {
            centre: -20.0 * Vec3::Y,
            radius: 20.0,
            albedo: Vec3::splat(0.5),
            is_mirror: 0,
        };
        spheres.slice_mut(..1)?.write(&[ground])?;
        Ok(PathTracer { side: setup.size(1024, 20), samples: setup.size(16, 2) as u32, spheres })
    }

    fn grid(&self) -> Grid {
        covering_square(self.side)
    }

    fn initial_output(&self) -> Vec<Float4> {
        vec![Float4::default(); self.side.pow(2)]
    }

    fn work(&self, image: &[Float4]) -> Work {
        let rays: usize = image.iter().map(|pixel| (pixel.w * self.samples as f32) as usize).sum();
        Work { bytes: size_of_val(image), flops: 17 * rays * self.spheres.len() }
    }

    fn rust<'a>(&'a self, image: &'a mut Buffer<Float4>) -> Result<Launch<'a>> {
        Ok(path_tracer(&self.spheres, self.samples, image.as_2d(self.side)?))
    }

    fn twin<'a>(&'a self, call: Call<'a>, image: &'a mut Buffer<Float4>) -> Call<'a> {
        let scene = call.reads(&self.spheres).value(self.spheres.len() as u32).value(self.samples);
        scene.writes(image).value(self.side as u32).value(self.side as u32)
    }

    #[cfg(test)]
    fn reference(&self) -> Result<Vec<Float4>> {
        let (spheres, side) = (self.spheres.to_vec()?, self.side as u32);
        let pixel = |i| pixel(&spheres, self.samples, [i % side, i / side], [side; 2]);
        Ok((0..side * side).map(pixel).collect())
    }
}
