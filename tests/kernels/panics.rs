//! A kernel's panic, as the host sees it.

use warpweft::Result;
use warpweft::prelude::*;

use crate::collect;

#[test]
fn a_panic_names_its_kernel_message_line_block_and_thread() -> Result<()> {
    const LINE: u32 = line!() + 4;
    #[kernel]
    fn picky(out: Out<u32>) {
        for (i, slot) in out {
            assert!(i != 5 * 12 + 7, "not this one");
            *slot = 1;
        }
    }

    let error = collect(&Device::best()?, 72, |out, stream| {
        picky(out).launch(stream, Grid::new([3, 2], [2, 3, 2]))
    })
    .unwrap_err();
    let panic = error.panic().expect("a panic");
    assert!(panic.kernel.ends_with("picky"), "{error}");
    assert_eq!(panic.message, "not this one");
    assert_eq!(panic.source.as_ref().map(|at| (&*at.file, at.line)), Some((file!(), LINE)));
    assert_eq!((panic.block, panic.thread), ([2, 1, 0], [1, 0, 1]));
    Ok(())
}

#[test]
fn an_index_out_of_bounds_gives_index_and_length_and_the_device_goes_on() -> Result<()> {
    #[kernel]
    fn copy(input: &[u32], out: Out<u32>) {
        for (i, slot) in out {
            *slot = input[i];
        }
    }

    let device = Device::best()?;
    let input = device.upload(&[7, 8, 9])?;
    let run = |len| {
        collect(&device, len, |out, stream| copy(&input, out).launch(stream, Grid::for_len(len)))
    };
    let error = run(4).unwrap_err().to_string();
    assert!(error.contains("the len is 3 but the index is 3"), "{error}");
    assert_eq!(run(3)?, [7, 8, 9]);
    Ok(())
}
