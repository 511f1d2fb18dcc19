#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saxpy_scales_and_adds() -> warpweft::Result<()> {
        let device = Device::best()?;
        let x = device.upload(&[1.0f32, 2.0])?;
        let mut y = device.upload(&[0.5f32, 0.5])?;
        saxpy(3.0, &x, &mut y).launch(&device, Grid::for_len(2))?;
        assert_eq!(y.to_vec()?, [3.5, 6.5]);
        Ok(())
    }
}
