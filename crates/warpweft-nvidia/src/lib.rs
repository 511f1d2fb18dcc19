//! Finds NVIDIA's libraries and loads them at run time.
//!
//! Nothing here is linked at build time, so a program builds and starts without CUDA. Each library
//! has the same three layers: a table of raw functions, which are looked up one at a time on first
//! use; the same functions returning `Result`; and types that own its handles.
//!
//! This crate is a part of Warpweft's implementation, and its interface changes with any release.

pub mod driver;
pub mod nccl;
mod sys;
pub mod toolkit;
pub mod tools;

pub use sys::fork;
pub use sys::library::LoadError;
