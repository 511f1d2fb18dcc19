//! Many GPUs and many machines: communicators, and their collective operations.
//!
//! A public method describes what it does as a [`call::Call`], which a [`rank::Rank`] orders on a stream and hands to an
//! engine: [`gpu`], which is NCCL, or [`threads`] on the CPU and replay devices. Both check each call against the other
//! ranks' in a [`ledger::Ledger`].

mod call;
mod collectives;
mod communicator;
mod cycles;
mod fault;
mod gpu;
mod group;
mod halo;
mod id;
mod launcher;
mod ledger;
mod processes;
mod rank;
mod reduction;
mod start;
mod threads;

pub use communicator::Communicator;
pub use group::Group;
pub use halo::Halo;
pub use id::CommunicatorId;
pub use reduction::{Reducible, Reduction};
