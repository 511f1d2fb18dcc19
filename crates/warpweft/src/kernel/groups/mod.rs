//! The groups that a thread belongs to, from its warp to the grid, and what each can do together.

pub mod block;
pub mod cluster;
mod collective;
mod cooperative;
pub mod grid;
mod lanes;
pub mod thread;
pub mod warp;
