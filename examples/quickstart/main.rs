//! A first kernel: `cargo warpweft run -p warpweft-quickstart --example quickstart`.

use warpweft::prelude::*;

/// Lives in the device's constant memory. The host writes it, and kernels read it.
#[constant]
static OFFSET: Constant<u64> = Constant::new(0);

/// Each thread runs this body, and `out` gives each its own elements.
#[kernel]
fn map<F>(f: F, input: &[u64], out: Out<u64>)
where
    F: Fn(u64) -> u64 + Copy + Send + Sync + 'static,
{
    for (i, slot) in out {
        *slot = f(input[i]) + OFFSET.get();
    }
}

fn main() -> warpweft::Result<()> {
    // The first GPU, or the CPU where there is none.
    let device = Device::best()?;
    let input = device.upload(&[1u64, 2, 3])?;
    let mut out = device.zeroed::<u64>(3)?;
    OFFSET.write(&device, &10)?;

    let scale = 2;
    map(move |x| x * scale, &input, &mut out).launch(&device, Grid::for_len(3))?;

    let result = out.to_vec()?;
    println!("{} computed {result:?}", device.properties().name);
    assert_eq!(result, [12, 14, 16]);
    Ok(())
}
