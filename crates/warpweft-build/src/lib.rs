//! Warpweft's cargo integration: builds Rust programs together with their GPU code.
//!
//! A build script uses [`Builder`], and any program may use [`Linker`]. The rest of this crate is
//! the inside of `cargo warpweft`.
//!
//! Cargo runs with this crate standing in for rustc, rustdoc and the linker. Each crate's
//! unoptimised bitcode is kept beside it, and when a program is linked its kernels are compiled and
//! the image joins the link. `docs/cli.md` describes the whole.

mod backend;
mod builder;
mod cargo;
mod check;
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
mod toolchain;
mod tools;

pub use builder::Builder;
pub use error::Error;
pub use link::Linker;
pub use warpweft_compiler::{Kind, Pipeline, Route};
pub use warpweft_image::{Arch, Maths};

/// What the `cargo-warpweft` command is made of. It changes with that command.
#[doc(hidden)]
pub mod internal {
    pub use crate::builder::quoted;
    pub use crate::cargo::{Cargo, CargoArgs};
    pub use crate::check::check_device_code;
    pub use crate::explain::explain;
    pub use crate::export::Export;
    pub use crate::files::{protect_inputs, write_atomically};
    pub use crate::link::inspect;
    pub use crate::process::exit_code;
    pub use crate::settings::{Overrides, SETTINGS, Setting, Settings};
    pub use crate::toolchain::{Rustc, Toolchain};
}
