//! Parallel iterators, compared with rayon on seeded inputs, and the handles that their closures capture.

mod adaptors;
mod failures;
mod handles;
mod huge;
mod lists;
mod queued;
mod reductions;
mod scans;
mod sorts;

use warpweft::prelude::*;

/// Lengths on both sides of a warp, a block, a sort's tile and a group of tiles.
const LENGTHS: [usize; 9] = [0, 1, 2, 31, 33, 256, 257, 2305, 9001];

/// A length for which each thread takes several items, and which leaves some over.
const LONG: usize = (1 << 21) + 12_345;

fn numbers(len: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| random.u32(..)).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, DeviceData)]
enum State {
    Open,
    Paid { days: u8 },
    Refunded(u16),
}

/// It has padding, a `bool` and an enum.
#[derive(Clone, Copy, Debug, PartialEq, DeviceData)]
struct Order {
    id: u64,
    cents: i32,
    region: u8,
    is_gift: bool,
    state: State,
}

fn orders(len: usize) -> Vec<Order> {
    let order = |(id, bits): (usize, u32)| Order {
        id: id as u64,
        cents: (bits % 200) as i32 - 50,
        region: (bits >> 8) as u8 % 5,
        is_gift: bits >> 16 & 3 == 0,
        state: [State::Open, State::Paid { days: (bits >> 20) as u8 % 3 }, State::Refunded(7)]
            [bits as usize % 3],
    };
    numbers(len).into_iter().enumerate().map(order).collect()
}

/// The product of two affine maps, which is associative and does not commute.
fn compose(first: (u32, u32), second: (u32, u32)) -> (u32, u32) {
    (first.0.wrapping_mul(second.0), first.1.wrapping_mul(second.0).wrapping_add(second.1))
}

/// Asserts that a chain gives the same on the device as in rayon. `$name` is a `Vec` for one and a `Buffer` for the other.
macro_rules! same {
    ($device:ident, |$($name:ident),+| $($chain:tt)+) => {{
        let expected = $($chain)+;
        $(let $name = $device.upload(&$name)?;)+
        let found = $($chain)+?;
        assert_eq!(found, expected, "with {:?} elements", [$($name.len()),+]);
    }};
}

/// Like [`same`], for a chain that is then collected.
macro_rules! same_items {
    ($device:ident, |$($name:ident),+| $($chain:tt)+) => {{
        let expected: Vec<_> = $($chain)+.collect();
        $(let $name = $device.upload(&$name)?;)+
        let found = $($chain)+.collect()?.to_vec()?;
        assert!(found == expected, "with {:?} elements", [$($name.len()),+]);
    }};
}

use {same, same_items};
