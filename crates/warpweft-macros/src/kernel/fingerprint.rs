//! A hash of a kernel's source.
//!
//! A build script compiles device code apart from the host's. The runtime matches the two by this
//! hash among other things, so that it never launches a kernel that was built from other source.

use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};

use proc_macro2::TokenStream;

/// Covers the kernel's text, and its crate's version and features.
pub fn of(options: &TokenStream, item: &TokenStream) -> u64 {
    // A macro runs inside rustc, whose arguments are the only place that lists the features.
    let is_feature = |arg: &std::ffi::OsString| arg.as_encoded_bytes().starts_with(b"feature=");
    let features: Vec<_> = env::args_os().filter(is_feature).collect();
    let mut hasher = DefaultHasher::new();
    (options.to_string(), item.to_string(), env::var_os("CARGO_PKG_VERSION"), features)
        .hash(&mut hasher);
    hasher.finish()
}
