//! Exchanges of halos.

use warpweft::prelude::*;
use warpweft::{Communicator, ErrorKind, Halo, Result};

use super::on_ranks;
use crate::refused;

const EMPTY: u32 = u32::MAX;

/// Splits a matrix with 11 layers along `axis` and 3 along the other, and exchanges two layers in both ways.
fn exchange(comm: &Communicator, axis: usize, is_periodic: bool) -> Result<()> {
    let (device, own) = (comm.device(), comm.share(11));
    let (start, end) = (own.start as i32, own.end as i32);
    let halo = if is_periodic { Halo::new(axis, 2).periodic() } else { Halo::new(axis, 2) };
    let shape = |len: usize| if axis == 0 { [len, 3] } else { [3, len] };
    // The elements of some layers, of which those that `is_known` rejects are empty.
    let layers = |range: std::ops::Range<i32>, is_known: &dyn Fn(i32) -> bool| {
        let [rows, columns] = shape(range.len());
        let element = |index: [usize; 2]| match range.start + index[axis] as i32 {
            layer if is_known(layer) => layer.rem_euclid(11) as u32 * 10 + index[1 - axis] as u32,
            _ => EMPTY,
        };
        Vec::from_iter((0..rows * columns).map(|at| element([at / columns, at % columns])))
    };
    let exists = |layer| is_periodic || (0..11).contains(&layer);

    let padded =
        device.upload(&layers(start - 2..end + 2, &|layer| (start..end).contains(&layer)))?;
    let mut padded = padded.into_array(shape(own.len() + 4))?;
    comm.exchange_halos(device, &mut padded, halo)?;
    assert_eq!(padded.to_vec()?, layers(start - 2..end + 2, &exists));

    let (mut before, mut after) = (device.filled(6, EMPTY)?, device.filled(6, EMPTY)?);
    let inner = padded.view().slice(axis, 2..own.len() + 2)?;
    device
        .capture(|stream| comm.exchange_faces(stream, &inner, &mut before, &mut after, halo))?
        .launch(device)?;
    assert_eq!(
        [before.to_vec()?, after.to_vec()?],
        [start - 2..start, end..end + 2].map(|range| layers(range, &exists))
    );
    Ok(())
}

fn in_every_way(comm: &Communicator) -> Result<()> {
    [(0, false), (0, true), (1, false), (1, true)]
        .into_iter()
        .try_for_each(|(axis, is_periodic)| exchange(comm, axis, is_periodic))
}

#[test]
fn one_rank_is_its_own_neighbour() -> Result<()> {
    in_every_way(&Communicator::for_devices(&[Device::best()?])?[0])
}

#[test]
fn two_ranks_are_neighbours_on_both_sides() -> Result<()> {
    on_ranks(2, in_every_way)
}

#[test]
fn three_ranks_have_unequal_shares() -> Result<()> {
    on_ranks(3, in_every_way)
}

#[test]
fn a_halo_must_fit_its_array() -> Result<()> {
    let comm = &Communicator::for_devices(&[Device::best()?])?[0];
    let (device, wrong) = (comm.device(), ErrorKind::InvalidInput);
    let (mut array, mut short, mut face) =
        (device.zeroed::<u32>(10)?.into_array([5, 2])?, device.zeroed(1)?, device.zeroed(2)?);
    refused(
        comm.exchange_halos(device, &mut array, Halo::new(0, 2)),
        wrong,
        &["6 layers", "has 5"],
    );
    refused(comm.exchange_halos(device, &mut array, Halo::new(2, 1)), wrong, &["no axis 2"]);
    refused(
        comm.exchange_faces(device, &array, &mut short, &mut face, Halo::new(0, 1).periodic()),
        wrong,
        &["`before` has 1"],
    );
    Ok(())
}
