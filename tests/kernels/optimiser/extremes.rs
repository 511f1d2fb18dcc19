//! Minima and maxima of narrow integers, which are computed in 32 bits.

use warpweft::Result;

use super::compare::Digest;
use super::{Inputs, check};

/// Sorts five elements at a time with a network, and carries a clamped median round the loop.
#[inline(always)]
fn sort<T: Copy + Ord + Into<i32>>(inputs: Inputs, digest: &mut Digest, narrow: impl Fn(u32) -> T) {
    const NETWORK: [(usize, usize); 9] =
        [(0, 1), (3, 4), (2, 4), (2, 3), (0, 3), (0, 2), (1, 4), (1, 3), (1, 2)];
    let Inputs { a, start, end, base, .. } = inputs;
    let mut carried = narrow(base as u32);
    for i in start..end {
        let mut values = [0, 1, 2, 3, 4].map(|k| narrow(a[i.wrapping_add(k)]));
        for (low, high) in NETWORK {
            (values[low], values[high]) =
                (values[low].min(values[high]), values[low].max(values[high]));
        }
        carried = if values[2] > carried { values[1].max(carried) } else { carried.min(values[3]) };
        values.into_iter().for_each(|value| digest.add(value.into() as u32));
        // The same bits are compared with the other sign too.
        digest.add((carried.into() as u8).max(values[0].into() as u8).into());
        digest.add((carried.into() as i16).min(values[4].into() as i16) as u32);
    }
    digest.add(carried.into() as u32);
}

#[test]
fn a_network_sorts_bytes() -> Result<()> {
    check(|inputs, digest| sort(inputs, digest, |value| value as u8))?;
    check(|inputs, digest| sort(inputs, digest, |value| value as i8))
}

#[test]
fn a_network_sorts_integers_of_16_bits() -> Result<()> {
    check(|inputs, digest| sort(inputs, digest, |value| value as u16))?;
    check(|inputs, digest| sort(inputs, digest, |value| value as i16))
}

#[test]
fn a_difference_from_a_counter_keeps_its_sign_in_a_chain_of_extremes() -> Result<()> {
    check(|Inputs { a, start, base, .. }, digest| {
        let (centre, mut least, mut most) = (base as i32, i32::MAX, i32::MIN);
        for k in 0..(start % 32) as i32 {
            let value = a[k as usize] as i32;
            least = least.min(k.wrapping_sub(centre)).min(value >> 28);
            most = most.max(k.wrapping_sub(value)).max(centre);
        }
        digest.add(least as u32);
        digest.add(most as u32);
    })
}
