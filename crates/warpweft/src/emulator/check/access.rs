//! Checks one access to a cell against the shadow of its memory.

use super::core_atomics::peek;
use super::shadow::{Kind, Piece, Record, Region};
use super::{Checker, Running, report};
use crate::abi::{Bytes, Shape, Span, volume};
use crate::emulator::shared::UNWRITTEN;
use crate::emulator::{Site, Stop};
use crate::sys::lock;

impl Checker {
    /// Checks an access, and records it.
    ///
    /// # Safety
    ///
    /// The bytes are allocated.
    pub(super) unsafe fn access(&mut self, running: Running, used: Use) -> Result<(), Stop> {
        self.watch_statics();
        self.poll_atomics(running.rank, running.clock, false);
        let Checker { shape, launch, threads, core_atomics, .. } = self;
        let (thread, start) = (&threads[running.rank], used.bytes.start.addr());
        let time = running.clock.now();

        let mut regions;
        let shared = shared_region(&mut self.shared, shape, &running, start);
        let is_shared = shared.is_some();
        let region = match shared {
            Some(region) => region,
            None => {
                regions = lock(&launch.regions);
                let Some(region) = regions.iter_mut().find(|region| region.holds(start)) else {
                    return Ok(());
                };
                region
            }
        };

        let comes_before = |old: &Record| {
            running.clock.knows(old.thread, old.time)
                || old.time <= core_atomics.published().time_of(old.thread)
                || launch.may_miss_atomics()
        };
        let apart = |one: u64, other: u64| {
            let [one, other] = [one, other].map(|thread| thread / volume(shape.block));
            match volume(shape.cluster) {
                _ if one == other => Span::Block,
                size if one / size == other / size => Span::Cluster,
                _ => Span::Device,
            }
        };
        for piece in pieces(used.bytes) {
            let (offset, bits) = (piece.address - region.range.start, piece.bits());
            let record = Record {
                thread: running.clock.thread,
                time: if used.is_copy { Record::IN_FLIGHT } else { time },
                kind: used.kind,
                site: used.site,
                bits,
                value: match used.kind {
                    Kind::Write => piece.value(&used.value[piece.address - start..]),
                    _ => 0,
                },
            };
            let word = region.word(piece.address);
            let is_written = bits & !word.written == 0;
            if thread.exempt == 0 {
                let added = word.add(record, &comes_before, &apart);
                added.map_err(|old| {
                    report::race(
                        shape,
                        [old, record],
                        is_shared,
                        offset,
                        launch.reachable().is_some(),
                    )
                })?;
                let at = used.bytes.start.with_addr(piece.address);
                // SAFETY: the region is an allocation, and the pointer leads into it.
                if is_shared && used.reads && !is_written && unsafe { is_untouched(region, at) } {
                    return Err(report::unwritten(shape, &record, offset));
                }
            }
            if is_shared && !is_written && used.kind.writes() {
                region.word(piece.address).written |= bits;
            }
        }
        Ok(())
    }
}

/// An access to a cell.
pub(super) struct Use<'a> {
    pub bytes: Bytes,
    pub kind: Kind,
    pub site: Site,
    pub reads: bool,
    pub is_copy: bool,
    /// The bytes that a plain write stores.
    pub value: &'a [u8],
}

impl Use<'_> {
    pub fn new(bytes: Bytes, kind: Kind, site: Site) -> Self {
        Use { bytes, kind, site, reads: kind == Kind::Read, is_copy: false, value: &[] }
    }
}

pub(super) fn pieces(bytes: Bytes) -> impl Iterator<Item = Piece> {
    Piece::all(bytes.start.addr(), bytes.len)
}

/// The shadow of the allocation at `address`, if that is in the shared memory of the thread's cluster.
pub(super) fn shared_region<'a>(
    shadows: &'a mut [Vec<Region>],
    shape: &Shape,
    running: &Running,
    address: usize,
) -> Option<&'a mut Region> {
    let own = running.member;
    if let Some(index) = shadows[own].iter().position(|region| region.holds(address)) {
        return Some(&mut shadows[own][index]);
    }
    let size = volume(shape.cluster) as usize;
    let mut cluster = (own - own % size..).take(size);
    let (member, range) =
        cluster.find_map(|member| Some((member, running.memories[member].extent(address)?)))?;
    let regions = &mut shadows[member];
    match regions.iter().position(|region| region.range == range) {
        Some(index) => Some(&mut regions[index]),
        None => Some(regions.push_mut(Region::new(range))),
    }
}

/// Whether the bytes around `at` that have no recorded write all still hold the initial pattern. Writes
/// through raw pointers are not recorded, and a single byte would often match by chance.
///
/// # Safety
///
/// The region is allocated, and `at` leads into it.
unsafe fn is_untouched(region: &mut Region, at: *const u8) -> bool {
    let first = (at.addr() & !7).max(region.range.start);
    let mut bytes = [0; 8];
    let bytes = &mut bytes[..((at.addr() | 7) + 1).min(region.range.end) - first];
    // SAFETY: the caller's contract.
    unsafe { peek(bytes, at.with_addr(first)) };
    Piece::all(first, bytes.len()).all(|piece| {
        let changed =
            piece.value(&bytes[piece.address - first..]) ^ u32::from_ne_bytes([UNWRITTEN; 4]);
        changed & piece.bits() & !region.word(piece.address).written == 0
    })
}
