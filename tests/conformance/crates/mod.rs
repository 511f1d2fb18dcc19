//! Crates from the registry, unmodified and with their default features.

mod data;
mod hashes;
mod numerics;
mod random;
