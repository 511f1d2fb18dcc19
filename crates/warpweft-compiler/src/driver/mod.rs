//! Runs the stages for a job, and puts their results together.

mod cache;
mod operators;
mod pipeline;
mod provenance;
mod stages;
mod threads;
mod units;
pub mod worker;

pub use self::pipeline::compile;
pub(crate) use self::pipeline::optimise;
pub use self::provenance::input_hash;
