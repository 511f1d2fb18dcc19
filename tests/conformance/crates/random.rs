//! Random numbers from seeds.

use rand::rngs::{SmallRng, StdRng};
use rand::seq::SliceRandom;
use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, Exp, Gamma, Normal, Poisson};

cases! {
    fn rand[128](log, seed: u64) {
        let (mut rng, mut cards) = (StdRng::seed_from_u64(seed), [1u8, 2, 3, 4, 5, 6, 7, 8, 9]);
        cards.shuffle(&mut rng);
        same!(log; cards, rng.random::<u128>(), rng.random_range(-5..1000), rng.random_bool(0.3));
        exact!(log; rng.random::<f64>(), SmallRng::seed_from_u64(seed).random_range(1.0..3f32));
    }

    fn rand_chacha[128](log, seed: [u8; 32], stream: u64) {
        let (mut rng, mut bytes) = (ChaCha8Rng::from_seed(seed), [0; 300]);
        rng.set_stream(stream);
        rng.fill_bytes(&mut bytes);
        same!(log; bytes, rng.next_u64());
    }

    fn rand_distr[1024](log, seed: u64) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        // Their tails take logarithms.
        within!(log, 4; Normal::new(0.0, 2.0f64).unwrap().sample(rng), Exp::new(2f32).unwrap().sample(rng));
        within!(log, 4; Gamma::new(3.0, 2.0f64).unwrap().sample(rng));
        exact!(log; Poisson::new(4.5f64).unwrap().sample(rng));
    }
}
