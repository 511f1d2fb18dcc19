//! The optimiser moves, merges and widens bounds checks and accesses. These tests run code of many
//! shapes on many inputs, as a kernel and natively, and require the same values, stores and panic.

#![allow(clippy::needless_range_loop, reason = "indexing is what is tested")]
#![allow(clippy::explicit_counter_loop, reason = "so are counters")]

mod aliasing;
mod alignment;
mod cases;
mod compare;
mod conditionals;
mod counters;
mod dot_products;
mod entries;
mod extremes;
mod floats;
mod gathers;
mod indices;
mod iterators;
mod launches;
mod local_arrays;
mod narrowing;
mod outputs;
mod preconditions;
mod threads;
mod views;

use compare::{Inputs, check};
