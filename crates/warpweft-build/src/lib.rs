//! Warpweft's cargo integration: builds Rust programs together with their GPU code.
//!
//! A build script uses [`Builder`], and any program may use [`Linker`]. The rest of this crate
//! implements `cargo warpweft`.
//!
//! That command runs cargo with this crate wrapping rustc, rustdoc and the linker. The rustc wrapper
//! saves each crate's unoptimised bitcode. When a program is linked, the linker shim compiles its
//! kernels and adds the image to the link. `docs/cli.md` has an overview.

mod backend;
mod builder;
mod cargo;
mod catalogue;
mod check;
mod console;
mod embed;
mod error;
mod explain;
mod export;
mod files;
mod link;
mod message;
mod process;
mod session;
mod settings;
mod sidecar;
mod sys;
mod toolchain;
mod tools;

pub use builder::Builder;
pub use error::Error;
pub use link::Linker;
pub use warpweft_compiler::{Kind, Pipeline, Route};
pub use warpweft_image::{Arch, Maths};

/// The parts that the `cargo-warpweft` command uses. They have no stability guarantee.
#[doc(hidden)]
pub mod internal {
    pub use crate::builder::quoted;
    pub use crate::cargo::{Cargo, CargoArgs};
    pub use crate::check::check_device_code;
    pub use crate::explain::explain;
    pub use crate::export::Export;
    pub use crate::files::{protect_inputs, write_atomically};
    pub use crate::link::inspect;
    pub use crate::settings::{Overrides, SETTINGS, Setting, Settings};
    pub use crate::sys::exit_code;
    pub use crate::toolchain::{Rustc, Toolchain};
}
