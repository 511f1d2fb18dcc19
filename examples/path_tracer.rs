//! A path tracer that writes a PNG, to `path_tracer.png` or to the path given. It uses `glam` and
//! `fastrand` unchanged. A tile of lanes shares each pixel's samples, and then sums them.

use std::error::Error;
use std::fs::File;

use fastrand::Rng;
use glam::{Vec3, vec3};
use warpweft::prelude::*;

const LANES: u32 = 8;
const BOUNCES: u32 = 12;

#[derive(Clone, Copy, DeviceData)]
enum Material {
    Matte(Vec3),
    Metal { colour: Vec3, roughness: f32 },
    Glass { index: f32 },
    Light(Vec3),
}

#[derive(Clone, Copy, DeviceData)]
struct Sphere {
    centre: Vec3,
    radius: f32,
    material: Material,
}

impl Sphere {
    /// How far along the ray it is.
    fn distance(&self, origin: Vec3, direction: Vec3) -> Option<f32> {
        let along = (self.centre - origin).dot(direction);
        let half_chord =
            self.radius.powi(2) - (origin + along * direction).distance_squared(self.centre);
        let half_chord = (half_chord > 0.0).then(|| half_chord.sqrt())?;
        [along - half_chord, along + half_chord].into_iter().find(|&distance| distance > 1e-3)
    }
}

fn any_direction(random: &mut Rng) -> Vec3 {
    let (z, (sin, cos)) =
        (2.0 * random.f32() - 1.0, (std::f32::consts::TAU * random.f32()).sin_cos());
    let radius = (1.0 - z * z).max(0.0).sqrt();
    vec3(radius * cos, radius * sin, z)
}

/// Where a ray goes from the surface of glass.
fn through_glass(direction: Vec3, outwards: Vec3, index: f32, random: &mut Rng) -> Vec3 {
    let (normal, ratio) =
        if direction.dot(outwards) < 0.0 { (outwards, 1.0 / index) } else { (-outwards, index) };
    let head_on = ((1.0 - ratio) / (1.0 + ratio)).powi(2);
    let reflects = head_on + (1.0 - head_on) * (1.0 + direction.dot(normal)).powi(5);
    match direction.refract(normal, ratio) {
        refracted if refracted != Vec3::ZERO && random.f32() > reflects => refracted,
        _ => direction.reflect(normal),
    }
}

/// The light that comes back along a ray.
fn trace(scene: &[Sphere], mut origin: Vec3, mut direction: Vec3, random: &mut Rng) -> Vec3 {
    let mut kept = Vec3::ONE;
    for _ in 0..BOUNCES {
        direction = direction.normalize_or(Vec3::Y);
        let hits =
            scene.iter().filter_map(|sphere| Some((sphere.distance(origin, direction)?, sphere)));
        let Some((distance, sphere)) = hits.min_by(|a, b| a.0.total_cmp(&b.0)) else {
            return kept
                * vec3(0.8, 0.7, 0.6).lerp(vec3(0.15, 0.3, 0.7), direction.y.max(0.0).sqrt());
        };
        origin += distance * direction;
        let normal = (origin - sphere.centre) / sphere.radius;
        (kept, direction) = match sphere.material {
            Material::Light(colour) => return kept * colour,
            Material::Matte(colour) => (kept * colour, normal + any_direction(random)),
            Material::Glass { index } => (kept, through_glass(direction, normal, index, random)),
            Material::Metal { colour, roughness } => {
                (kept * colour, direction.reflect(normal) + roughness * any_direction(random))
            }
        };
    }
    Vec3::ZERO
}

/// Each lane takes `samples` samples.
#[kernel(fp = "fast")]
fn render(
    scene: &[Sphere],
    [width, height]: [u32; 2],
    samples: u32,
    image: &[DeviceCell<[u8; 3]>],
) {
    let (tile, pixel) = (warp::tile::<LANES>(), thread::global_rank() / LANES as usize);
    let Some(slot) = image.get(pixel) else { return };
    let (x, y) = ((pixel as u32 % width) as f32, (pixel as u32 / width) as f32);
    let mut random = Rng::with_seed(thread::global_rank() as u64);
    let sample = |_| {
        let (right, down) =
            (x + random.f32() - width as f32 / 2.0, y + random.f32() - height as f32 * 0.4);
        trace(scene, vec3(0.0, 1.6, 7.0), vec3(right, -down, -1.6 * height as f32), &mut random)
    };
    let sum = tile.reduce((0..samples).map(sample).sum::<Vec3>(), |a, b| a + b);
    if tile.rank() == 0 {
        let mean = sum / (samples * LANES) as f32;
        slot.set(mean.to_array().map(|light| (255.0 * light.powf(1.0 / 2.2)) as u8));
    }
}

fn scene() -> Vec<Sphere> {
    let on_ground =
        |x, z, radius, material| Sphere { centre: vec3(x, radius, z), radius, material };
    let ground = Material::Matte(Vec3::splat(0.5));
    vec![
        Sphere { centre: vec3(0.0, -300.0, 0.0), radius: 300.0, material: ground },
        on_ground(-2.1, -0.3, 1.0, Material::Matte(vec3(0.7, 0.15, 0.1))),
        on_ground(0.0, 0.0, 1.0, Material::Glass { index: 1.5 }),
        on_ground(
            2.1,
            -0.3,
            1.0,
            Material::Metal { colour: vec3(0.9, 0.75, 0.4), roughness: 0.05 },
        ),
        on_ground(-1.0, 1.7, 0.3, Material::Light(vec3(6.0, 5.0, 3.0))),
        on_ground(1.2, 1.8, 0.35, Material::Matte(vec3(0.1, 0.3, 0.7))),
    ]
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).unwrap_or("path_tracer.png".into());
    let device = Device::best()?;
    let (width, height, samples) = if device.is_gpu() { (1280, 720, 128) } else { (240, 135, 1) };
    let pixels = (width * height) as usize;
    let mut image = device.zeroed::<[u8; 3]>(pixels)?;
    render(&device.upload(&scene())?, [width, height], samples, &mut image)
        .launch(&device, Grid::for_len(pixels * LANES as usize))?;
    let image = image.to_vec()?;

    let file = File::create(&path).map_err(|error| format!("cannot create `{path}`: {error}"))?;
    let mut encoder = png::Encoder::new(file, width, height);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(image.as_flattened())?;
    writer.finish()?;
    println!("{device} wrote {path}: {width} x {height}, {} samples a pixel", samples * LANES);
    Ok(())
}
