//! Runs random arithmetic before and after the pass, as inline PTX and as the replay device's IR.

mod interpreter;
mod piles;
mod programs;

use std::collections::HashSet;

use fastrand::Rng;

use super::super::{COMBINE, Passes};
use crate::target::Target;
use crate::testing;

const SEEDS: u64 = 120;
const RUNS: usize = 12;

/// Words that are mostly all ones or zero, so that carries travel far.
fn inputs(random: &mut Rng) -> Vec<u128> {
    let ones = random.u32(..=10);
    let mut word = || match random.u32(..10) < ones {
        true => u32::MAX,
        false => {
            [0, 0, 1, u32::MAX - 1, 1 << 31, random.u32(..), random.u32(..)][random.usize(..7)]
        }
    };
    (0..64).map(|_| (0..4).fold(0, |input, _| input << 32 | u128::from(word()))).collect()
}

/// Returns whether the pass has made any chain, and the program could be run.
fn compare(seed: u64) -> bool {
    let mut random = Rng::with_seed(seed);
    let mut device = testing::device_module(&programs::program(&mut random), "sm_80");
    device.module.verify().unwrap();
    let function = device.module.get("test").unwrap();
    if random.bool() {
        Passes::new(&device, function).run(&format!("early-cse,reassociate,{COMBINE}")).unwrap();
    }
    let old = function.to_string();
    let runs = Vec::from_iter((0..RUNS).map(|_| inputs(&mut random)));
    let expected = Vec::from_iter(runs.iter().map(|inputs| interpreter::run(function, inputs)));
    if random.u32(..4) == 0 {
        device.target = Target::Replay;
    }
    // The result must be right whatever the cost model leaves alone.
    let passes = Passes::new(&device, function);
    match random.u32(..4) {
        0 => super::rewrite(&passes).unwrap(),
        share => {
            let is_left = |_: &_| share == 1 && random.u32(..10) == 0;
            let left_alone =
                HashSet::from_iter(function.instructions().into_iter().filter(is_left));
            super::replace(function, &left_alone, device.target);
        }
    }
    device
        .module
        .verify()
        .unwrap_or_else(|fault| panic!("seed {seed}: {fault}\n{old}\n{function}"));
    passes.run("dce").unwrap();
    for (inputs, expected) in runs.iter().zip(&expected).filter(|(_, expected)| expected.is_some())
    {
        let found = interpreter::run(function, inputs);
        assert!(
            found == *expected,
            "seed {seed}: {found:x?}, not {expected:x?}\n{old}\n{function}"
        );
    }
    expected[0].is_some() && function.to_string().contains(".cc.u32")
}

#[test]
fn chains_give_the_same_bits_as_the_arithmetic_that_they_replace() {
    let seeds = testing::seeds(SEEDS);
    let count = seeds.clone().filter(|&seed| compare(seed)).count();
    assert!(2 * count >= seeds.count(), "only {count} programs had chains of PTX");
}

/// `%mixed` asks for only the low digit of `%pair`. `%term` could join the chain of `%first` if it moved up, but it needs the
/// other digit.
#[test]
fn an_input_that_is_made_from_a_dropped_digit_is_not_moved_up() {
    let inputs = ["a", "b", "high", "c", "d", "e"].into_iter().enumerate().map(|(index, name)| {
        format!(
            "%{name}.whole = call i128 @input(i32 {index})
             %{name}.word = trunc i128 %{name}.whole to i32
             %{name} = zext i32 %{name}.word to i128\n"
        )
    });
    let program = format!(
        "declare i128 @input(i32)
         declare void @output(i128)
         define void @test() {{
           {}
           %sum = add i32 %a.word, %b.word
           %low = zext i32 %sum to i128
           %shifted = shl i128 %high, 32
           %pair = or i128 %low, %shifted
           %mixed = and i128 %pair, 255
           call void @output(i128 %mixed)
           %first = add i128 %c, %d
           %digit = and i128 %first, 4294967295
           call void @output(i128 %digit)
           %top = lshr i128 %pair, 32
           %term = xor i128 %top, 5
           %carry = lshr i128 %first, 32
           %partial = add i128 %term, %e
           %second = add i128 %partial, %carry
           call void @output(i128 %second)
           ret void
         }}",
        String::from_iter(inputs)
    );
    let device = testing::device_module(&program, "sm_80");
    let (function, inputs) = (device.module.get("test").unwrap(), [1, 2, 0x300, 4, 5, 6]);
    super::replace(function, &HashSet::new(), device.target);
    device.module.verify().unwrap();
    assert_eq!(interpreter::run(function, &inputs), Some(vec![3, 9, 0x305 + 6]), "{function}");
}
