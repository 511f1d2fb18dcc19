//! The fuzz targets, on a fixed set of mutations of their seeds.

#[path = "../../../../fuzz/src/lib.rs"]
mod readers;

use std::path::Path;
use std::{fs, panic};

use fastrand::Rng;

const MUTATIONS: u64 = 1000;

/// Edge values for lengths and offsets.
const EDGES: [u64; 7] = [0, 1, 0x7f, 0xffff, 1 << 30, 1 << 40, u64::MAX];

fn mutate(seed: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..=bytes.len());
        let run = at..bytes.len().min(at + rng.usize(1..64));
        match rng.u8(..6) {
            0 => bytes.truncate(at),
            1 => drop(bytes.drain(run)),
            2 => drop(bytes.splice(at..at, bytes[run].to_vec())),
            3 => bytes[run].iter_mut().take(1).for_each(|byte| *byte = rng.u8(..)),
            _ => {
                let edge = EDGES[rng.usize(..EDGES.len())].to_le_bytes();
                let field = bytes[at & !3..].iter_mut().take(1 << rng.usize(1..4));
                field.zip(edge).for_each(|(byte, new)| *byte = new);
            }
        }
    }
    bytes
}

fn survives(name: &str, read: fn(&[u8]) -> bool) {
    let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/seeds").join(name);
    for file in fs::read_dir(seeds).unwrap().map(|entry| entry.unwrap().path()) {
        let seed = fs::read(&file).unwrap();
        assert!(read(&seed), "{file:?} is refused");
        let is_refused = |&number: &u64| {
            let bytes = mutate(&seed, &mut Rng::with_seed(number));
            !panic::catch_unwind(|| read(&bytes))
                .unwrap_or_else(|_| panic!("mutation {number} of {file:?} panics"))
        };
        assert_ne!((0..MUTATIONS).filter(is_refused).count(), 0, "{file:?}");
    }
}

#[test]
fn no_damage_to_an_image_or_a_manifest_panics() {
    survives("image", readers::image);
    survives("manifest", readers::manifest);
}

#[test]
fn no_damage_to_device_code_panics() {
    survives("ptx", readers::ptx);
    survives("cubin", readers::cubin);
    survives("fatbin", readers::fatbin);
    survives("ltoir", readers::ltoir);
    survives("object", readers::object);
}

#[test]
fn no_damage_to_a_host_program_panics() {
    survives("program", readers::program);
}

#[test]
fn a_huge_section_with_no_contents_is_not_read() {
    const NO_CONTENTS: u32 = 8;
    let seed = include_bytes!("../../../../fuzz/seeds/program/counter.elf");
    let table = usize::from_le_bytes(seed[40..48].try_into().unwrap());
    let is_read = |header: &usize| {
        let mut bytes = seed.to_vec();
        bytes[header + 4..][..4].copy_from_slice(&NO_CONTENTS.to_le_bytes());
        bytes[header + 32..][..8].copy_from_slice(&(1u64 << 40).to_le_bytes());
        readers::program(&bytes)
    };
    assert_ne!((table..seed.len()).step_by(64).filter(is_read).count(), 0);
}
