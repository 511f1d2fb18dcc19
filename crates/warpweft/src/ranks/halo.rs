//! Exchanges the faces of an array that is split among the ranks along one axis.

use bytemuck::AnyBitPattern;

use super::call::Operation;
use super::{Communicator, Group};
use crate::error::{Result, ensure, error};
use crate::runtime::library::unwritten;
use crate::runtime::storage::{Mutable, Storage};
use crate::runtime::{Array, AsStream, Buffer, Grid, Stream};
use crate::{DeviceData, OutView, View, kernel};

/// Says how an array is split among the ranks, in their order, and how much of its neighbours each rank needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Halo {
    axis: usize,
    width: usize,
    is_periodic: bool,
}

impl Halo {
    /// A halo of `width` layers on each side of a part, along `axis`. The first rank has none before it, and the last none
    /// after it.
    pub fn new(axis: usize, width: usize) -> Halo {
        Halo { axis, width, is_periodic: false }
    }

    /// Makes the first and the last rank neighbours.
    #[must_use]
    pub fn periodic(self) -> Halo {
        Halo { is_periodic: true, ..self }
    }

    /// The ranks before and after this one.
    fn neighbours(self, communicator: &Communicator) -> [Option<usize>; 2] {
        let (rank, size) = (communicator.rank(), communicator.size());
        let before = (self.is_periodic || rank > 0).then_some((rank + size - 1) % size);
        [before, (self.is_periodic || rank + 1 < size).then_some((rank + 1) % size)]
    }

    /// Returns the array's length along the axis, which must have room for the halo this many `times`.
    fn fit(self, shape: &[usize], times: usize) -> Result<usize> {
        let Halo { axis, width, .. } = self;
        let len = *shape.get(axis).ok_or_else(|| {
            error!(InvalidInput, "an array of {} dimensions has no axis {axis}", shape.len())
        })?;
        ensure!(
            width <= len / times,
            InvalidInput,
            "a halo of width {width} needs at least {} layers along axis {axis}, and this rank's array has {len}",
            width.saturating_mul(times)
        );
        Ok(len)
    }
}

#[kernel]
fn copy_face<T: DeviceData + Copy, const N: usize>(from: View<T, N>, to: OutView<T, N>) {
    for (index, slot) in to {
        *slot = from[index];
    }
}

impl Communicator {
    /// Fills the halos of this rank's part of an array, which are its first and last `width` layers along the axis, with the
    /// nearest of its neighbours' other layers. A halo that has no neighbour is left as it is.
    ///
    /// This writes the array's buffer, so no kernel that uses the buffer overlaps with it. For that, see
    /// [`exchange_faces`](Self::exchange_faces).
    pub fn exchange_halos<T: DeviceData + AnyBitPattern, const N: usize>(
        &self,
        on: &impl AsStream,
        array: &mut Array<T, N, impl Mutable>,
        halo: Halo,
    ) -> Result<()> {
        let (stream, Halo { axis, width, .. }) = (on.as_stream(), halo);
        let len = halo.fit(&array.shape(), 3)?;
        let mut group = self.group();
        self.send_faces(&mut group, &stream, &array.view().slice(axis, width..len - width)?, halo)?;
        let mut packed = Vec::new();
        for (from, layers) in
            halo.neighbours(self).into_iter().zip([0..width, len - width..len]).rev()
        {
            let Some(from) = from else { continue };
            let face = array.view().slice(axis, layers.clone())?;
            let region = match face.is_contiguous() {
                true => face.as_slice()?.region().clone(),
                false => packed
                    .push_mut((unwritten::<T>(&stream, face.shape().iter().product())?, layers))
                    .0
                    .region()
                    .clone(),
            };
            group.add::<T>(Operation::Receive { from }, &region, &face.shape())?;
        }
        group.launch(&stream)?;
        for (buffer, layers) in packed {
            let face = array.view_mut().slice(axis, layers)?;
            copy_face(buffer.view(face.shape())?, face).launch(&stream, Grid::auto())?;
        }
        Ok(())
    }

    /// Like [`exchange_halos`](Self::exchange_halos), for an array without room for its halos. `before` gets the last
    /// `width` layers of the rank before this one, and `after` the first of the rank after it, both in row-major order.
    ///
    /// This only reads the array, so a kernel on another stream can read it meanwhile.
    pub fn exchange_faces<T: DeviceData + AnyBitPattern, const N: usize>(
        &self,
        on: &impl AsStream,
        array: &Array<T, N, impl Storage>,
        before: &mut Buffer<T, impl Mutable>,
        after: &mut Buffer<T, impl Mutable>,
        halo: Halo,
    ) -> Result<()> {
        let (stream, mut shape) = (on.as_stream(), array.shape());
        halo.fit(&shape, 1)?;
        shape[halo.axis] = halo.width;
        let needed: usize = shape.iter().product();
        let buffers =
            [("before", before.len(), before.region()), ("after", after.len(), after.region())];
        let mut group = self.group();
        for (from, (name, len, region)) in halo.neighbours(self).into_iter().zip(buffers).rev() {
            let Some(from) = from else { continue };
            ensure!(
                len == needed,
                InvalidInput,
                "a face of {shape:?} has {needed} elements, and `{name}` has {len}"
            );
            group.add::<T>(Operation::Receive { from }, region, &shape)?;
        }
        self.send_faces(&mut group, &stream, array, halo)?;
        group.launch(&stream)
    }

    /// Adds the sends of the first and then the last layers of `own`. One rank can be both neighbours, so the receives
    /// have the opposite order.
    fn send_faces<T: DeviceData + AnyBitPattern, const N: usize>(
        &self,
        group: &mut Group<'_>,
        stream: &Stream,
        own: &Array<T, N, impl Storage>,
        halo: Halo,
    ) -> Result<()> {
        let (len, width) = (own.shape()[halo.axis], halo.width);
        for (to, layers) in halo.neighbours(self).into_iter().zip([0..width, len - width..len]) {
            let Some(to) = to else { continue };
            let face = own.view().slice(halo.axis, layers)?;
            let shape = face.shape();
            let region = match face.is_contiguous() {
                true => face.as_slice()?.region().clone(),
                false => {
                    let mut packed = unwritten::<T>(stream, shape.iter().product())?;
                    copy_face(face, packed.view_mut(shape)?).launch(stream, Grid::auto())?;
                    packed.region().clone()
                }
            };
            group.add::<T>(Operation::Send { to }, &region, &shape)?;
        }
        Ok(())
    }
}
