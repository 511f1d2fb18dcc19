//! Much used crates that only compute give the host's results in a kernel, unmodified.

#[macro_use]
#[allow(unused, reason = "the conformance suite uses the rest")]
#[path = "../conformance/harness/mod.rs"]
mod harness;

mod collections;
mod encodings;
mod hashes;
mod text;
mod threads;
