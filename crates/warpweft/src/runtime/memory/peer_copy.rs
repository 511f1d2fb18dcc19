//! Copies between two devices of one kind, for which the host does not wait.
//!
//! The copy runs on the destination's stream. A stream of the source device stands for it there: it waits for the source's
//! writers before the copy, and keeps later ones waiting until the copy has run.

use std::sync::{Arc, Mutex, OnceLock};

use super::Region;
use crate::DeviceData;
use crate::backend::Space;
use crate::backend::cuda::CudaQueue;
use crate::backend::downcast;
use crate::error::{Error, Result};
use crate::log::log;
use crate::runtime::order::{Remote, SyncPoint, Ticket, Use, Work};
use crate::runtime::{Device, Stream};
use crate::sys::lock;

/// For each source and destination, the source's stream that stands for their copies.
static ROUTES: Mutex<Vec<(Stream, Device)>> = Mutex::new(Vec::new());

/// Returns the stream for copies between two devices. The first call enables peer access, where there is any.
fn route(from: &Device, to: &Device) -> Result<Stream> {
    let mut routes = lock(&ROUTES);
    if let Some((stream, _)) =
        routes.iter().find(|(stream, other)| (stream.device(), other) == (from, to))
    {
        return Ok(stream.clone());
    }
    let stream = routes.push_mut((from.stream()?, to.clone())).0.clone();
    drop(routes);
    if let Some((source, destination)) = from.backend().as_cuda().zip(to.backend().as_cuda()) {
        let cause = match destination.enable_peer_access(source) {
            Ok(true) => return Ok(stream),
            Ok(false) => "the machine has no path between them".into(),
            Err(why) => why.to_string(),
        };
        log!(DEBUG, "copies from {from} to {to} go through the host's memory: {cause}");
    }
    Ok(stream)
}

/// Tells the destination whether the source was poisoned when it was copied.
struct Source {
    /// Until the outcome is known, an empty allocation that inherits the poison, and the point at which it has.
    witness: Mutex<Option<(Region, SyncPoint)>>,
    outcome: OnceLock<Option<Error>>,
}

impl Remote for Source {
    fn is_decided(&self, _: u64) -> bool {
        self.outcome.get().is_some()
    }

    fn decide(&self, _: u64) {
        let Some((token, point)) = lock(&self.witness).clone() else { return };
        _ = self
            .outcome
            .set(token.device().timeline().poison_at(&point, token.allocation.resource));
        let witness = lock(&self.witness).take();
        drop(witness);
    }

    fn failure(&self, _: u64) -> Option<Error> {
        self.outcome.get()?.clone()
    }
}

impl Region {
    /// Whether a copy from `source`, on another device, can be queued. While its buffer is borrowed, nothing else may be
    /// able to queue work that writes or frees it, so `source` must also hold no cells.
    pub(super) fn can_copy_from_peer<T: DeviceData>(&self, source: &Region) -> bool {
        let is_plain = |region: &Region| {
            region.space() == Space::Device
                && region.allocation.name.is_none()
                && region.allocation.borrow.is_none()
        };
        !T::INTERIOR_MUTABLE
            && self.device() != source.device()
            && self.device().is_peer_of(source.device())
            && is_plain(self)
            && is_plain(source)
    }

    /// Queues a copy that [`can_copy_from_peer`](Self::can_copy_from_peer) allows, from a region of the same length.
    ///
    /// # Safety
    ///
    /// Both hold the type for which that was asked.
    pub(super) unsafe fn copy_from_peer(&self, stream: &Stream, source: &Region) -> Result<()> {
        let (device, peer) = (self.device(), source.device());
        stream.device().require_own("the buffer", device)?;
        stream.require_recorded()?;
        peer.timeline().require_unforked()?;
        let route = route(peer, device)?.immediate()?;
        let (token, copied) =
            (Region::token(&route)?, device.timeline().checked(device.backend().fence(false))?);
        route
            .submit(Work::using(&[Use::reading(source), Use::replacing(&token)]), |_, _| Ok(()))?;
        let ready = peer.timeline().record(route.id())?;

        let outcome = Arc::new(Source {
            witness: Mutex::new(Some((token, ready.clone()))),
            outcome: OnceLock::new(),
        });
        let (to, from, bytes) = (self.address(), source.address(), self.bytes());
        let queued = device.timeline().submit_remote(
            stream.id(),
            &[Use::replacing(self)],
            Ticket::new(outcome.clone(), 0),
            |queue| {
                let copy = || {
                    queue.wait(&*ready.fence)?;
                    // SAFETY: the destination is this work's, and the route keeps the source alive and unchanged until `copied`.
                    unsafe {
                        match peer.backend().as_cuda() {
                            _ if bytes == 0 => Ok(()),
                            Some(peer) => {
                                downcast::<CudaQueue>(queue).copy_from_peer(to, peer, from, bytes)
                            }
                            None => queue.copy(to, from, bytes),
                        }
                    }?;
                    queue.record(&*copied)
                };
                copy().inspect_err(|why| _ = outcome.outcome.set(Some(why.clone())))
            },
        );
        if queued.is_err() && outcome.outcome.get().is_some() {
            lock(&outcome.witness).take();
        }
        queued?;
        let held =
            route.submit(Work::using(&[Use::reading(source)]), |queue, _| queue.wait(&*copied));
        // If the route cannot wait, the host has to, or the source could be freed too early.
        held.inspect_err(|_| _ = copied.wait())
    }
}

/// Two devices on one GPU stand for two GPUs. That runs all but the peer access itself.
#[test]
#[ignore = "needs a GPU"]
fn a_copy_between_gpus_is_ordered_on_both() -> Result<()> {
    use crate::backend::cuda::Cuda;
    use crate::runtime::select::Id;

    const LEN: usize = 1 << 26;
    let first = Device::cuda(0)?;
    let gpu = warpweft_nvidia::driver::Driver::get().and_then(|driver| driver.gpus()).unwrap()[0];
    let second = Device::start(Id::Cuda(0), Box::new(Cuda::open(gpu)?))?;
    let (mut source, mut copied) = (first.zeroed::<u32>(LEN)?, second.zeroed::<u32>(LEN)?);
    let stream = second.stream()?;
    stream.copy(&source, &mut copied)?;
    (1..=200).try_for_each(|value| source.fill(value))?;
    stream.copy(&source, &mut copied)?;
    assert!(!stream.record()?.is_done()?, "the host has waited");
    source.fill(0)?;
    drop(source);
    assert!(copied.to_device(&first)?.to_vec()?.iter().all(|&value| value == 200));
    Ok(())
}
