use rayon::prelude::*;
use warpweft::prelude::*;
use warpweft::{ErrorKind, Lists, Result};

use crate::{compose, numbers};

#[test]
fn strings_are_filtered_by_their_text_and_selected() -> Result<()> {
    let device = Device::best()?;
    for len in [0, 1, 700] {
        let line = |x: u32| {
            ["", "é", "WARN disk", "GET /a/long/path/to/the/page ERROR 500", "ERRO"][x as usize % 5]
        };
        let lines = Vec::from_iter(numbers(len).into_iter().map(line));
        let own = device.upload_strings(&lines)?;
        assert_eq!(
            (own.len(), own.to_vec()?),
            (len, Vec::from_iter(lines.iter().map(|line| line.to_string())))
        );

        let is_wanted = |line: &str| line.contains("ERROR") || line.chars().count() == 1;
        let found: Buffer<usize> = own
            .par_iter()
            .enumerate()
            .filter(|(_, line)| is_wanted(line))
            .map(|(i, _)| i)
            .collect()?;
        assert_eq!(
            own.select(&found)?.to_vec()?,
            lines.par_iter().copied().filter(|line| is_wanted(line)).collect::<Vec<_>>()
        );
    }
    Ok(())
}

#[test]
fn each_list_is_scanned_and_reduced_by_itself() -> Result<()> {
    let device = Device::best()?;
    let list = |x: u32| {
        Vec::from_iter(numbers([0, 1, 5, 600][x as usize % 4]).into_iter().map(|y| (y | 1, x)))
    };
    let lists = Vec::from_iter(numbers(40).into_iter().map(list));
    let own = device.upload_lists(&lists)?;
    let totals =
        Vec::from_iter(lists.iter().map(|list| list.iter().copied().fold((1, 0), compose)));
    assert_eq!(own.par_reduce_each(|| (1, 0), compose)?.to_vec()?, totals);

    let handle = own.device_lists();
    let lens = device.par_range(0..41).map(|i| handle.get(i).map(<[_]>::len)).collect()?;
    assert_eq!(
        lens.to_vec()?,
        Vec::from_iter(lists.iter().map(|list| Some(list.len())).chain([None]))
    );
    Ok(())
}

#[test]
fn offsets_are_checked() -> Result<()> {
    let device = Device::best()?;
    let lists = |offsets: &[usize]| {
        Lists::from_parts(device.upload(&[7u8, 8, 9])?, device.upload(offsets)?)
    };
    assert_eq!(lists(&[0, 0, 2, 3])?.to_vec()?, [vec![], vec![7, 8], vec![9]]);
    for wrong in [&[][..], &[0], &[1, 3], &[0, 2], &[0, 4], &[0, 3, 2, 3]] {
        assert_eq!(lists(wrong).unwrap_err().kind(), ErrorKind::InvalidInput, "{wrong:?}");
    }
    Ok(())
}
