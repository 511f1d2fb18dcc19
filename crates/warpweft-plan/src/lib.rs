//! Finds out how the running cargo builds each crate. This crate is internal to Warpweft.
//!
//! A build script compiles its kernels separately from the program that launches them. The features and
//! profiles of their dependencies depend on the whole workspace and on cargo's command line, and cargo
//! passes neither to a script. So the script asks cargo for its unit graph, the [`Plan`], and builds
//! the kernels to match.
//!
//! Cargo may then reuse the script's output under another command line. So `#[kernel]` records the
//! same [settings](Plan::dependency_settings) in both compilations, and a launch compares them.

mod invocation;
mod package;
mod plan;
mod sys;

pub use invocation::Invocation;
pub use package::{PackageId, Source};
pub use plan::{Plan, Profile, Side, Unit};

/// The variable that is set for rustc under `cargo warpweft`. Host and device code then come from one
/// compilation, so there are no settings to compare.
pub const ONE_COMPILATION: &str = "__WARPWEFT_ONE_COMPILATION";
