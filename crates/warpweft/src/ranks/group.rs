//! Sends and receives between pairs of ranks.

use std::collections::VecDeque;
use std::fmt;

use bytemuck::AnyBitPattern;

use super::Communicator;
use super::call::{Call, LocalCopy, Operation, Part, Signature};
use crate::DeviceData;
use crate::error::{Result, ensure, error};
use crate::runtime::memory::Region;
use crate::runtime::order::Use;
use crate::runtime::storage::{Mutable, Storage};
use crate::runtime::{AsStream, Buffer};

/// Sends and receives that run together, so that none has to wait for another: see [`Communicator::group`].
///
/// Between two ranks, the sends in one direction meet the receives in the order in which they were made. A rank can send
/// to itself, if the same group receives that.
#[must_use = "a group does nothing until it is launched"]
pub struct Group<'a> {
    communicator: &'a Communicator,
    transfers: Vec<(Signature, Use)>,
}

impl Communicator {
    /// Starts a group of sends and receives.
    ///
    /// ```
    /// # if warpweft::Device::best()?.is_gpu() { return Ok(()); }
    /// let received = warpweft::Communicator::run(3, |comm| {
    ///     let (device, rank, size) = (comm.device(), comm.rank(), comm.size());
    ///     let (own, mut other) = (device.upload(&[rank])?, device.zeroed::<usize>(1)?);
    ///     let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    ///     comm.group().send(&own, next)?.receive(&mut other, previous)?.launch(device)?;
    ///     other.to_vec()
    /// })?;
    /// assert_eq!(received, [[2], [0], [1]]);
    /// # Ok::<(), warpweft::Error>(())
    /// ```
    pub fn group(&self) -> Group<'_> {
        Group { communicator: self, transfers: Vec::new() }
    }

    /// Queues a send to another rank, which must receive as many elements of the same type.
    ///
    /// This rank's later calls wait for that, so ranks that send to each other, or in a ring, need a [`group`](Self::group).
    pub fn send<T: DeviceData + AnyBitPattern>(
        &self,
        on: &impl AsStream,
        values: &Buffer<T, impl Storage>,
        to: usize,
    ) -> Result<()> {
        let mut group = self.group();
        group.add::<T>(Operation::Send { to }, values.region(), &[values.len()])?.launch(on)
    }

    /// Queues a receive of what another rank sends.
    pub fn receive<T: DeviceData + AnyBitPattern>(
        &self,
        on: &impl AsStream,
        values: &mut Buffer<T, impl Mutable>,
        from: usize,
    ) -> Result<()> {
        let mut group = self.group();
        group.add::<T>(Operation::Receive { from }, values.region(), &[values.len()])?.launch(on)
    }
}

impl Group<'_> {
    /// Adds a send of what `values` holds when the group runs.
    pub fn send<T: DeviceData + AnyBitPattern>(
        &mut self,
        values: &Buffer<T, impl Storage>,
        to: usize,
    ) -> Result<&mut Self> {
        self.add::<T>(Operation::Send { to }, values.region(), &[values.len()])
    }

    /// Adds a receive into `values`, which must not overlap any other buffer of the group.
    pub fn receive<T: DeviceData + AnyBitPattern>(
        &mut self,
        values: &mut Buffer<T, impl Mutable>,
        from: usize,
    ) -> Result<&mut Self> {
        self.add::<T>(Operation::Receive { from }, values.region(), &[values.len()])
    }

    /// Adds a send or a receive of `region`, which holds an array of `T` with this shape.
    pub(super) fn add<T: AnyBitPattern>(
        &mut self,
        operation: Operation,
        region: &Region,
        shape: &[usize],
    ) -> Result<&mut Self> {
        let mut signature = Signature::new::<T>(operation, shape.iter().product());
        assert_eq!(signature.bytes(), region.bytes(), "the shape is that of the region");
        if shape.len() > 1 {
            signature.shape = shape.to_vec();
        }
        self.communicator
            .require_rank("the peer", operation.peer().expect("a group has no collectives"))?;
        self.communicator.require_usable(region)?;
        let used = if matches!(operation, Operation::Send { .. }) {
            Use::reading(region)
        } else {
            Use::replacing(region)
        };
        for (other, earlier) in &self.transfers {
            ensure!(
                !((used.effect.writes() || earlier.effect.writes())
                    && region.overlaps(&earlier.region)),
                InvalidInput,
                "a group's {other} and its {signature} use the same memory"
            );
        }
        self.transfers.push((signature, used));
        Ok(self)
    }

    /// Queues the group on a stream, or on a device's default stream. It can be launched again.
    pub fn launch(&self, on: &impl AsStream) -> Result<()> {
        let (rank, mut call) = (self.communicator.rank(), Call::default());
        let (mut sent, mut received) = (VecDeque::new(), VecDeque::new());
        for (signature, used) in &self.transfers {
            let at = used.region.address();
            call.uses.push(used.clone());
            match signature.operation {
                Operation::Send { to } if to == rank => sent.push_back((signature, at)),
                Operation::Receive { from } if from == rank => received.push_back((signature, at)),
                _ => call.parts.push(Part {
                    signature: signature.clone(),
                    from: at,
                    to: at,
                    scalar: None,
                }),
            }
        }
        loop {
            match (sent.pop_front(), received.pop_front()) {
                (None, None) => break,
                (Some((send, from)), Some((receive, to))) => {
                    ensure!(
                        send.agrees_with(receive),
                        Mismatch,
                        "rank {rank}'s {send} does not match its own {receive}"
                    );
                    call.copies.push(LocalCopy { from, to, bytes: send.bytes() });
                }
                (Some((lone, _)), None) | (None, Some((lone, _))) => {
                    return Err(error!(
                        Mismatch,
                        "rank {rank}'s {lone} needs its other side in the same group"
                    ));
                }
            }
        }
        // SAFETY: each part's region has the size of its signature, and any bytes are valid in it.
        unsafe { self.communicator.call(&on.as_stream(), &call) }
    }
}

impl fmt::Debug for Group<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.transfers.iter().map(|(signature, _)| signature.to_string()))
            .finish()
    }
}
