//! How the running cargo builds each crate. It is internal to Warpweft.
//!
//! A build script compiles its kernels apart from the program that launches them. The features and
//! the profile of their dependencies follow from the whole workspace and from cargo's command line,
//! and cargo tells a script neither. So the script asks for cargo's [`Plan`], and builds to match.
//!
//! Cargo may then reuse the script's output under another command line. So `#[kernel]` records the
//! same [settings](Plan::dependency_settings) in both compilations, and a launch compares them.

mod invocation;
mod package;
mod plan;

pub use invocation::Invocation;
pub use package::{PackageId, Source};
pub use plan::{Plan, Profile, Side, Unit};

/// Set for a rustc whose own bitcode becomes the device code, so that there is nothing to compare.
pub const ONE_COMPILATION: &str = "__WARPWEFT_ONE_COMPILATION";
