// A Lennard-Jones fluid in a periodic box, with a cell list. `rayon.rs` runs on the CPU, and `device.rs` is its port.
// The arguments are the number of particles along an edge, and the number of steps.

use glam::{IVec3, Vec3};
use rayon::prelude::*;

#[derive(Clone, Copy)]
struct Params {
    side: f32,
    cells: i32,
    dt: f32,
}

impl Params {
    fn cell(&self, p: Vec3) -> IVec3 {
        (p * (self.cells as f32 / self.side)).as_ivec3().min(IVec3::splat(self.cells - 1))
    }
    fn key(&self, c: IVec3) -> u32 {
        let c = c.rem_euclid(IVec3::splat(self.cells));
        ((c.z * self.cells + c.y) * self.cells + c.x) as u32
    }
    /// The force on particle `i`, and its half of the pair energies.
    fn interact(&self, i: usize, pos: &[Vec3], starts: &[u32]) -> (Vec3, f32) {
        let (home, mut force, mut energy) = (self.cell(pos[i]), Vec3::ZERO, 0.0);
        for n in 0..27 {
            let key = self.key(home + IVec3::new(n % 3 - 1, n / 3 % 3 - 1, n / 9 - 1)) as usize;
            for j in starts[key] as usize..starts[key + 1] as usize {
                let d = pos[i] - pos[j];
                let d = d - (d / self.side).round() * self.side;
                let r2 = d.length_squared();
                if j != i && r2 < 6.25 {
                    let s = (1.0 / r2).powi(3);
                    force += d * (24.0 * s * (2.0 * s - 1.0) / r2);
                    energy += 2.0 * s * (s - 1.0) + 0.008_158_446;
                }
            }
        }
        (force, energy)
    }
}

struct Sim {
    params: Params,
    pos: Vec<Vec3>,
    vel: Vec<Vec3>,
    force: Vec<Vec3>,
    potential: Vec<f32>,
    starts: Vec<u32>,
}

impl Sim {
    fn new(edge: usize) -> Self {
        let (n, side) = (edge.pow(3), edge as f32 * 1.1);
        let params = Params { side, cells: (side / 2.5) as i32, dt: 0.004 };
        let site = |i: usize| Vec3::new((i % edge) as f32, (i / edge % edge) as f32, (i / edge / edge) as f32);
        let noise = |i: usize| (i.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40) as f32 / (1 << 23) as f32 - 1.0;
        let pos: Vec<_> = (0..n).map(|i| (site(i) + 0.5) * 1.1).collect();
        let vel: Vec<_> = (0..n).map(|i| Vec3::from_array([0, 1, 2].map(|k| noise((3 * i + k).pow(2))))).collect();
        let mut sim = Sim { params, pos, vel, force: vec![Vec3::ZERO; n], potential: vec![0.0; n], starts: vec![] };
        sim.sort();
        sim.forces();
        sim
    }

    fn sort(&mut self) {
        let p = self.params;
        let mut order: Vec<(u32, u32)> = self.pos.par_iter().enumerate().map(|(i, &x)| (p.key(p.cell(x)), i as u32)).collect();
        order.par_sort_by_key(|&(key, _)| key);
        (self.pos, self.vel) = order.par_iter().map(|&(_, i)| (self.pos[i as usize], self.vel[i as usize])).unzip();
        let mut counts = vec![0u32; p.cells.pow(3) as usize + 1];
        order.iter().for_each(|&(key, _)| counts[key as usize] += 1);
        self.starts = counts.iter().scan(0, |sum, &c| Some(std::mem::replace(sum, *sum + c))).collect();
    }

    fn forces(&mut self) {
        self.force.par_iter_mut().zip(&mut self.potential).enumerate().for_each(|(i, (f, e))| {
            (*f, *e) = self.params.interact(i, &self.pos, &self.starts);
        });
    }

    fn step(&mut self) {
        let p = self.params;
        self.pos.par_iter_mut().zip(&mut self.vel).zip(&self.force).for_each(|((x, v), f)| {
            *v += *f * (0.5 * p.dt);
            *x = (*x + *v * p.dt).rem_euclid(Vec3::splat(p.side));
        });
        self.sort();
        self.forces();
        self.vel.par_iter_mut().zip(&self.force).for_each(|(v, f)| *v += *f * (0.5 * p.dt));
    }

    fn energy(&self) -> f64 {
        self.vel.par_iter().zip(&self.potential).map(|(v, e)| (0.5 * v.length_squared() + e) as f64).sum()
    }
}

fn main() {
    let arg = |i, or| std::env::args().nth(i).map_or(or, |a| a.parse().unwrap());
    let (mut sim, steps) = (Sim::new(arg(1, 8)), arg(2, 1000));
    let (first, start) = (sim.energy(), std::time::Instant::now());
    for step in 1..=steps {
        sim.step();
        if step % 100 == 0 {
            assert!(sim.energy().is_finite());
        }
    }
    let (last, time) = (sim.energy(), start.elapsed());
    let pos = &sim.pos;
    let hash = pos.iter().flat_map(|p| p.to_array()).fold(0u64, |h, x| h.wrapping_mul(31) ^ x.to_bits() as u64);
    println!("n {} energy {first:.6} -> {last:.6} hash {hash:016x} in {time:?}", pos.len());
}
