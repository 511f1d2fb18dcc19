//! Adds up random piles whose terms are at their greatest values, where a carry that was ruled out wrongly shows.

use fastrand::Rng;

use super::super::chains::{Addend, Adder, Pile};
use super::interpreter;
use crate::llvm::Builder;
use crate::testing;

const SEEDS: u64 = 1500;

const EMPTY: &str =
    "declare i32 @input(i32)\ndeclare void @output(i32)\ndefine void @test() {\nret void\n}";

/// Sums and products of these often end just below or at a power of two.
const VALUES: [u32; 8] = [1, 1, 2, 0xffff, 0x1_0001, u32::MAX - 1, u32::MAX, u32::MAX];

fn compare(seed: u64) {
    let (mut random, device) = (Rng::with_seed(seed), testing::device_module(EMPTY, "sm_80"));
    let [function, input, output] =
        ["test", "input", "output"].map(|name| device.module.get(name).unwrap());
    let (builder, word) = (Builder::at_start(function), device.module.context().int(32));
    let addend = |index: usize| {
        Addend::new(builder.call(input, &[word.constant(index as u64)]), VALUES[index])
    };
    let (mut piles, mut expected, mut total) = (Vec::new(), Vec::new(), 0);
    for _ in 0..random.usize(1..8) {
        let mut pile = Pile::default();
        for _ in 0..random.usize(..7) {
            let [a, b] = [(); 2].map(|()| random.usize(..VALUES.len()));
            if random.bool() {
                pile.words.push(addend(a));
                total += u128::from(VALUES[a]);
            } else {
                pile.products.push([a, b].map(addend));
                total += u128::from(VALUES[a]) * u128::from(VALUES[b]);
            }
        }
        piles.push(pile);
        expected.push(total & 0xffff_ffff);
        total >>= 32;
    }
    for count in [random.usize(..piles.len()), piles.len()] {
        Adder::new(&builder, device.target, word.zero(), &mut piles).resolve(count);
    }
    for pile in &piles {
        builder.call(output, &[pile.words.first().map_or(word.zero(), |digit| digit.value)]);
    }
    let found = interpreter::run(function, &VALUES.map(u128::from));
    assert_eq!(found, Some(expected), "seed {seed}\n{function}");
}

#[test]
fn no_carry_is_lost_when_every_term_is_at_its_bound() {
    testing::seeds(SEEDS).for_each(compare);
}
