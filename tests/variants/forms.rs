//! Every form of variant gives the values and the panics of the fast entry.

use std::cell::Cell;

use fastrand::Rng;
use warpweft::Result;
use warpweft::prelude::*;
use warpweft_image::Binding;

use crate::{log, with_setting};

const LOOPS: [&str; 2] = ["rolled loops", "unrolled loops"];
const ALONG_X: [&str; 2] =
    ["4 adjacent elements a thread along x", "4 strided elements a thread along x"];
const ALONG_Y: [&str; 2] =
    ["4 adjacent elements a thread along y", "2 adjacent elements a thread along y"];

/// Lengths around those at which a thread, or a block, has only some of its elements.
const LENGTHS: [usize; 9] = [1, 3, 4, 5, 95, 96, 383, 384, 1001];

/// Enough launches for each template to have its turn.
const TURNS: usize = 4;

fn words(len: usize) -> Vec<u32> {
    let mut random = Rng::with_seed(len as u64);
    (0..len).map(|_| random.u32(..1 << 20)).collect()
}

/// Requires the same words of the device under test, on each of several launches, as of the CPU.
fn compare(run: impl Fn(&Device) -> Result<Vec<u32>>) -> Result<()> {
    let (device, expected) = (Device::best()?, run(&Device::cpu()?)?);
    (0..TURNS).try_for_each(|turn| {
        run(&device).map(|found| assert_eq!(found, expected, "in turn {turn}"))
    })
}

#[kernel]
fn filter(signal: &[u32], taps: &[u32], out: Out<u32>) {
    for (i, slot) in out {
        *slot = (0..taps.len())
            .fold(*slot, |sum, k| sum.wrapping_add(signal[i + k].wrapping_mul(taps[k])));
    }
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn a_shared_loop_updates_each_element_once() -> Result<()> {
    with_setting("eager", || {
        for (len, taps) in LENGTHS.into_iter().zip([0, 1, 2, 7, 33].into_iter().cycle()) {
            compare(|device| {
                let (signal, taps) =
                    (device.upload(&words(len + taps))?, device.upload(&words(taps))?);
                let mut out = device.upload(&words(len))?;
                filter(&signal, &taps, &mut out).launch(device, Grid::new(len.div_ceil(96), 96))?;
                out.to_vec()
            })?;
        }
        log::assert_forms("filter", &[LOOPS, ALONG_X].concat());
        Ok(())
    })
    .map(drop)
}

/// Has a loop whose count differs between neighbours, inside one whose count does not, and a store on only one side of
/// a branch.
#[kernel]
fn branches(rounds: u32, input: &[u32], out: Out<u32>) {
    for (i, slot) in out {
        let mut value = input[i];
        for round in 0..rounds {
            while value % 4 > round % 3 {
                value = value / 2 + round % 2 * 4;
                if value < 16 {
                    break;
                }
            }
            value ^= input[i] >> 3;
        }
        if !value.is_multiple_of(3) {
            *slot = value;
        }
    }
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn neighbours_may_take_different_paths() -> Result<()> {
    with_setting("eager", || {
        for (len, rounds) in LENGTHS.into_iter().zip([0, 1, 5].into_iter().cycle()) {
            compare(|device| {
                let (input, mut out) = (device.upload(&words(len))?, device.zeroed(len)?);
                branches(rounds, &input, &mut out)
                    .launch(device, Grid::new(len.div_ceil(32), 32))?;
                out.to_vec()
            })?;
        }
        log::assert_forms("branches", &[LOOPS, ALONG_X].concat());
        Ok(())
    })
    .map(drop)
}

#[kernel]
fn blur(input: &[u32], out: Out2d<u32>) {
    let (width, height) = (out.width(), out.height());
    for ((x, y), slot) in out {
        *slot = input[y.saturating_sub(1) * width + x]
            + 2 * input[y * width + x]
            + input[(y + 1).min(height - 1) * width + x];
    }
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn an_image_is_coarsened_along_its_columns() -> Result<()> {
    with_setting("eager", || {
        for [width, height] in [[1, 1], [5, 3], [8, 16], [13, 37usize]] {
            compare(|device| {
                let (input, mut out) =
                    (device.upload(&words(width * height))?, device.zeroed(width * height)?);
                let grid = Grid::new([width.div_ceil(8), height.div_ceil(3)], [8, 3]);
                blur(&input, out.as_2d(width)?).launch(device, grid)?;
                out.to_vec()
            })?;
        }
        log::assert_forms("blur", &[LOOPS[1], ALONG_Y[0], ALONG_Y[1]]);
        Ok(())
    })
    .map(drop)
}

/// Treats its border in another way, and skips one neighbour in a column.
#[kernel]
fn bordered(input: &[u32], out: Out2d<u32>) {
    let (width, height) = (out.width(), out.height());
    for ((x, y), slot) in out {
        let at = y * width + x;
        *slot = if y == 0 || y + 1 >= height {
            *slot + 1
        } else {
            input[at - width]
                + input[at + width]
                + if x > 0 { input[at - 1] ^ input[at] } else { 5 }
        };
    }
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn a_thread_on_the_border_runs_its_elements_in_turn() -> Result<()> {
    with_setting("eager", || {
        for [width, height] in [[1, 1], [5, 3], [8, 16], [13, 37usize]] {
            compare(|device| {
                let input = device.upload(&words(width * (height + 1)))?;
                let mut out = device.upload(&words(width * height))?;
                bordered(&input, out.as_2d(width)?).launch(device, Grid::auto())?;
                out.to_vec()
            })?;
        }
        log::assert_forms("bordered", &[LOOPS[1], ALONG_Y[0], ALONG_Y[1]]);
        Ok(())
    })
    .map(drop)
}

/// Leaves a mark for each thread of the launch, and for no other.
#[kernel]
fn mark(marks: &[DeviceCell<u32>]) {
    if let Some(mark) = marks.get(thread::global_rank()) {
        mark.set(mark.get() + grid::size().x);
    }
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn a_kernel_sees_the_grid_that_was_asked_for() -> Result<()> {
    with_setting("eager", || {
        for [blocks, threads] in [[1, 1], [1, 7], [3, 32], [4, 5], [9, 33]] {
            compare(|device| {
                let mut marks = device.zeroed(500)?;
                mark(&mut marks).launch(device, Grid::new(blocks, threads))?;
                marks.to_vec()
            })?;
        }
        log::assert_forms("mark", &ALONG_X);
        Ok(())
    })
    .map(drop)
}

#[kernel]
fn remember(stride: usize, input: &[u32], out: Out<u32>) {
    thread_local! {
        static STATE: Cell<[u32; 4]> = const { Cell::new([1; 4]) };
    }
    for (i, slot) in out {
        let mut state = STATE.get();
        state[input[i] as usize % 4] += input[i * stride];
        STATE.set(state);
        *slot = STATE.get().iter().sum();
    }
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn threads_that_have_thread_locals_are_not_merged() -> Result<()> {
    with_setting("eager", || {
        compare(|device| {
            let (input, mut out) = (device.upload(&words(999))?, device.zeroed(999)?);
            remember(1, &input, &mut out).launch(device, Grid::auto())?;
            out.to_vec()
        })?;
        log::assert_forms("remember", &[LOOPS[1]]);
        Ok(())
    })
    .map(drop)
}

/// The replay device binds nothing and computes no approximation, so this reads what a GPU would be given.
#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn a_template_has_its_markers_and_leaves_no_rounding_to_the_driver() {
    let image = crate::image();
    for name in ["contracted", "approximated"] {
        let kernel = image.manifest.kernels.iter().find(|kernel| kernel.name == name).unwrap();
        let lists = &kernel.fast_entry.as_ref().unwrap().templates;
        let templates = &lists.iter().find(|list| list.arch.is_some()).unwrap().all;
        assert_eq!(templates.len(), 4);
        for template in templates {
            let code = image.code.iter().find(|code| code.module == template.module).unwrap();
            let ptx = str::from_utf8(&code.bytes).unwrap();
            assert!(Binding::bind(ptx, &[Some(0x7e57)]).contains(", 0x7e57;"), "{ptx}");
            assert!(ptx.contains("%dynamic_smem_size"), "{ptx}");
            let is_loose = |word: &str| {
                ["mul", "add", "sub"]
                    .iter()
                    .any(|op| word.replace(".ftz", "") == format!("{op}.f32"))
            };
            assert!(!ptx.split_whitespace().any(is_loose), "{ptx}");
        }
    }
}

#[kernel]
fn gather(table: &[u32], indices: &[u32], out: Out<u32>) {
    for (i, slot) in out {
        *slot = table[indices[i] as usize];
    }
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn a_panic_names_the_block_and_the_thread_that_were_asked_for() -> Result<()> {
    with_setting("eager", || {
        let panic = |device: &Device, culprit: usize| {
            let (stream, mut indices) = (device.stream()?, vec![2; 500]);
            indices[culprit] = 70;
            let (table, indices, mut out) =
                (stream.upload(&words(9))?, stream.upload(&indices)?, stream.zeroed(500)?);
            gather(&table, &indices, &mut out).launch(&stream, Grid::new(11, 48))?;
            let panic = stream.synchronize().unwrap_err().panic().cloned().unwrap();
            Result::Ok((panic.message, panic.source, panic.block, panic.thread))
        };
        for culprit in [0, 3, 49, 191, 192, 499] {
            let expected = panic(&Device::cpu()?, culprit)?;
            for _ in 0..TURNS {
                assert_eq!(panic(&Device::best()?, culprit)?, expected);
            }
        }
        log::assert_forms("gather", &ALONG_X);
        Ok(())
    })
    .map(drop)
}

/// Has products that only unrolling brings next to a sum, and functions of its counter and of a trip count.
#[inline(always)]
fn rounded(terms: usize, input: &[f32], out: Out<f32>) {
    for (i, slot) in out {
        let mut value = input[i];
        for term in 0..terms {
            value = (value + (term as f32 * 0.37).exp()) * input[term];
        }
        *slot = value / terms as f32 + input[i] / (terms as f32).sqrt();
    }
}

#[kernel(fp = "contract")]
fn contracted(terms: usize, input: &[f32], out: Out<f32>) {
    rounded(terms, input, out);
}

#[kernel(fp = "fast")]
fn approximated(terms: usize, input: &[f32], out: Out<f32>) {
    rounded(terms, input, out);
}

#[test]
#[ignore = "needs an optimised build, and a GPU or the replay device"]
fn loose_floats_have_the_same_bits_in_every_variant() -> Result<()> {
    let print = || {
        let device = Device::best()?;
        let input =
            device.upload(&Vec::from_iter(words(200).into_iter().map(|word| word as f32 / 1e6)))?;
        let (mut first, mut second) = (device.zeroed(200)?, device.zeroed(200)?);
        for terms in [1, 3, 7, 13].into_iter().flat_map(|terms| [terms; TURNS]) {
            contracted(terms, &input, &mut first).launch(&device, Grid::auto())?;
            approximated(terms, &input, &mut second).launch(&device, Grid::auto())?;
            println!("values {:?} {:?}", first.to_vec()?, second.to_vec()?);
        }
        println!("variants {}", log::count("takes its variant"));
        Ok(())
    };
    let Some(plain) = with_setting("off", print)? else { return Ok(()) };
    let specialised = with_setting("eager", print)?.unwrap();
    let values = |text: &str| {
        Vec::from_iter(
            text.lines().filter_map(|line| Some(line.split_once("values ")?.1.to_owned())),
        )
    };
    assert_eq!((values(&plain).len(), values(&plain)), (16, values(&specialised)));
    assert!(
        plain.contains("variants 0\n") && specialised.contains("variants 32\n"),
        "{specialised}"
    );
    Ok(())
}
