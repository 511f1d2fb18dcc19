//! Foreign modules, loaded and unloaded.

use warpweft::prelude::*;
use warpweft::{Module, Result};

use crate::growth::repeat;
use crate::{alone, share};

/// The ballast makes a module that stays loaded show in the GPU's free memory.
const PTX: &str = concat!(
    include_str!("../runtime/foreign.ptx"),
    ".visible .global .align 4 .b8 ballast[1048576];\n"
);

#[test]
#[ignore = "needs a GPU"]
fn a_thousand_modules_start_afresh_and_are_unloaded_after_their_work() -> Result<()> {
    alone(|device| {
        let (stream, loads) = (device.stream()?, share(1000) as u32);
        repeat(device, 256 << 10, || {
            let mut sum = stream.zeroed::<u32>(1)?;
            for load in 0..loads {
                // SAFETY: it is text. The variables are words, and the kernel takes a pointer to one
                // for each thread, and a factor.
                unsafe {
                    let module = Module::load(device, PTX)?;
                    assert_eq!(module.variable::<u32>("ballast")?.len(), 1 << 18);
                    if load % 2 == 0 {
                        module.variable::<u32>("offset")?.write(&[100])?;
                    }
                    let scale = module.function("scale")?;
                    scale.call().writes(&mut sum).value(1u32).launch(&stream, Grid::new(1, 1))?;
                }
            }
            assert_eq!(sum.to_vec()?, [loads / 2 * (100 + 7)]);
            Ok(())
        })
    })
}
