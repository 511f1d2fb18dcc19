use warpweft::prelude::*;

#[kernel]
fn clear(values: OutView<f32, 1>) {
    values.into_iter().for_each(|(_, value)| *value = 0.0);
}

fn misuse(device: &Device) -> warpweft::Result<()> {
    let mut buffer = device.zeroed::<f32>(4)?;
    let _read_only = clear(buffer.view([4])?);
    let _wrong_rank = clear(buffer.view_mut([2, 2])?);
    buffer.slice(..)?.fill(1.0)?;
    buffer.host()?;
    buffer.copy_from(&device.zeroed::<u32>(4)?)
}

fn main() {
    _ = misuse;
}
