use warpweft::Result;
use warpweft::prelude::*;

#[test]
#[ignore = "needs a GPU"]
fn more_than_four_billion_elements_work() -> Result<()> {
    let (device, len) = (Device::best()?, (1 << 32) + 1_000_003);
    let mut bytes: Buffer<u8> = device.par_range(0..len).map(|i| (i % 251) as u8).collect()?;
    let (rounds, rest) = (len / 251, len % 251);
    assert_eq!(
        bytes.par_iter().map(|&x| usize::from(x)).sum::<usize>()?,
        rounds * (250 * 251 / 2) + rest * (rest - 1) / 2
    );
    let zeros: Buffer<usize> =
        bytes.par_iter().enumerate().filter(|(_, x)| **x == 0).map(|(i, _)| i).collect()?;
    assert!(zeros.len() == rounds + 1 && zeros.par_iter().enumerate().all(|(k, &i)| i == 251 * k)?);

    let sums = bytes.par_iter().map(|_| 1u8).inclusive_scan(|| 0, u8::wrapping_add)?;
    assert!(sums.par_iter().enumerate().all(|(i, &sum)| sum == (i + 1) as u8)?);
    drop(sums);

    let counts = bytes.par_iter().histogram::<u64>(251)?.to_vec()?;
    bytes.par_sort()?;
    assert!(bytes.par_windows(2).all(|pair| pair[0] <= pair[1])?);
    assert_eq!(bytes.par_iter().histogram::<u64>(251)?.to_vec()?, counts);
    assert_eq!(bytes.par_iter().position_first(|&x| x == 250)?, Some(len - rounds));
    Ok(())
}
