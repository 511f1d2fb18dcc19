//! Crates from the registry, unmodified and with their default features.

mod data;
mod errors;
mod hashes;
mod numerics;
mod pools;
mod random;
mod seeds;
