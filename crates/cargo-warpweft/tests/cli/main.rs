//! The real command, on small projects. Kernels run on the replay device, which works only if their
//! device code reached the program.

mod builder;
mod check;
mod commands;
mod completions;
mod cxx;
mod diagnostics;
mod export;
mod hardware;
mod host_settings;
mod inspect;
mod link;
mod packages;
mod parsers;
mod project;
mod rebuilds;
mod recovery;
mod routes;
mod rust_support;
mod setup;
mod speed;
mod targets;
mod toolchains;
mod tools;
mod units;
