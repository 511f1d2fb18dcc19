//! The contract between Warpweft's compiler and its runtime.
//!
//! Two things are stored, and so have a version and stay readable: the [`Image`] and its
//! [`Manifest`]. The rest is how a program, the compiler and the running device code talk within one
//! build. It is internal to Warpweft, and may change together with [`record::VERSION`].

mod arch;
mod arch_set;
#[doc(hidden)]
pub mod heap;
mod image;
#[doc(hidden)]
pub mod json;
mod leaf;
mod manifest;
#[doc(hidden)]
pub mod paths;
#[doc(hidden)]
pub mod portable;
mod precondition;
#[doc(hidden)]
pub mod ptx;
#[doc(hidden)]
pub mod record;
#[doc(hidden)]
pub mod replay;
#[doc(hidden)]
pub mod report;
mod variants;

pub use arch::{Arch, UnknownArch, Variant};
pub use arch_set::ArchSet;
pub use image::{Code, CodeKind, Contents, Data, FormatError, IMAGE_SECTION, Image};
pub use leaf::{Leaf, Tag};
pub use manifest::{
    Access, FpMode, InputHash, Kernel, Key, Manifest, Maths, MemorySpace, Owner, Param, Piece,
    Provenance, Source, Variable, Walk,
};
pub use precondition::{Operation, Step, holds};
pub use variants::{Binding, Coarsening, Derived, Form, Template, Templates};
