//! Hashes of how types are laid out.
//!
//! A build script's kernels are compiled separately from the program, and a dependency may have other
//! features there. These hashes keep a launch from finding a kernel that would read its arguments as
//! other types.

use super::data::DeviceData;

/// Hashes a type's size and alignment, and the primitives that it is made of.
pub const fn of<T: DeviceData>() -> u64 {
    with::<T>(T::PARTS, T::PRIMITIVE)
}

/// Like [`of`], for the derive. It has no trait bound, so that a field which is not `DeviceData` causes
/// one error instead of two.
pub const fn with<T>(parts: u64, primitive: &str) -> u64 {
    let (mut hash, mut name) = (mix(&[of_bytes::<T>(), parts]), primitive.as_bytes());
    while let [first, rest @ ..] = name {
        (hash, name) = (mix(&[hash, *first as u64]), rest);
    }
    hash
}

/// Hashes only a type's size and alignment.
pub const fn of_bytes<T>() -> u64 {
    mix(&[size_of::<T>() as u64, align_of::<T>() as u64])
}

/// A hash of the words, in order.
pub const fn mix(mut words: &[u64]) -> u64 {
    let mut hash = 1u64;
    while let [first, rest @ ..] = words {
        let product = (hash.rotate_left(23) ^ *first).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (hash, words) = (product ^ product >> 32, rest);
    }
    hash
}

#[test]
fn types_of_one_size_differ_by_their_parts() {
    let hashes = std::collections::HashSet::from([
        of::<u64>(),
        of::<f64>(),
        of::<[u32; 2]>(),
        of::<[f32; 2]>(),
        of::<(u32, f32)>(),
        of::<(f32, u32)>(),
        of::<[crate::DeviceCell<[i16; 2]>; 2]>(),
        of::<[crate::DeviceCell<[u16; 2]>; 2]>(),
    ]);
    assert_eq!(hashes.len(), 8);
}
