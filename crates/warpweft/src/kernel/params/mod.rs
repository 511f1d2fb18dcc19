//! The types of a kernel's parameters, and how their values travel from the host.

pub mod chunk;
mod chunk_access;
pub mod data;
pub mod describe;
pub mod foreign;
pub mod handle;
pub mod holder;
pub mod layout;
pub mod out;
pub mod out_axes;
pub mod out_chunks;
pub mod out_row_chunks;
pub mod out_rows;
pub mod output;
pub mod param;
pub mod view;
