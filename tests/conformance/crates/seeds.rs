//! Hash tables whose hashers take a seed from the clock or from the system.

use std::collections::HashMap;
use std::hash::{BuildHasher, DefaultHasher, Hasher};
use std::hint::black_box;
use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use crate::harness::Log;

/// A hasher that the compiler cannot know by name.
struct Salted(u128);

impl Default for Salted {
    fn default() -> Self {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        let date = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap();
        let age = Instant::now().saturating_duration_since(*START);
        Salted((date + age).as_nanos() ^ u128::from(std::process::id()))
    }
}

impl BuildHasher for Salted {
    type Hasher = DefaultHasher;

    fn build_hasher(&self) -> DefaultHasher {
        let mut hasher = DefaultHasher::new();
        hasher.write_u128(self.0);
        hasher
    }
}

fn count<S: BuildHasher + Default>(log: &mut Log<'_>, keys: [u8; 40]) {
    let mut counts = HashMap::<u8, u32, S>::default();
    // Loops of a known length would be unrolled, which takes long to compile.
    let keys = black_box(&keys[..]);
    keys.iter().for_each(|key| *counts.entry(key % 16).or_default() += 1);
    keys.iter().for_each(|key| same!(log; counts.get(&(key % 20))));
}

cases! {
    fn foldhash[128](log, keys: [u8; 40]) {
        count::<foldhash::fast::RandomState>(log, keys);
    }

    fn ahash[128](log, keys: [u8; 40]) {
        count::<ahash::RandomState>(log, keys);
        // This hasher's keys are the same throughout a process.
        let [first, second] = [(); 2].map(|()| {
            let mut hasher = ahash::AHasher::default();
            hasher.write(&keys);
            hasher.finish()
        });
        same!(log; first == second);
    }

    fn a_hasher_of_the_programs_own[128](log, keys: [u8; 40]) {
        count::<Salted>(log, keys);
    }
}
