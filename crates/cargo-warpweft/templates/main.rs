fn main() -> warpweft::Result<()> {
    let device = Device::best()?;
    let x = device.upload(&[1.0f32, 2.0, 3.0])?;
    let mut y = device.upload(&[10.0f32, 20.0, 30.0])?;
    saxpy(2.0, &x, &mut y).launch(&device, Grid::for_len(3))?;
    println!("{:?} from {device}", y.to_vec()?);
    Ok(())
}
