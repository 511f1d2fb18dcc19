//! The rustdoc wrapper: links doctests through the shim.

use std::ffi::OsString;
use std::process::Command;

use super::linker::Link;
use super::rustc::Args;
use crate::error::{Context, Result};
use crate::process;
use crate::session::{Inherited, Session};
use crate::toolchain::Rustc;

pub(super) fn run(session: &Session, raw: Vec<OsString>) -> Result<i32> {
    let mut command = Command::new(&session.rustdoc);
    command.args(&raw);
    let args = Args::parse(&raw).filter(|args| args.has("--test"));
    let krate = args.as_ref().and_then(|args| args.krate(Rustc::from_env().program, session));
    let Some((args, krate)) = args.zip(krate).filter(|(_, krate)| !krate.externs.is_empty()) else {
        return process::run(&mut command);
    };

    let dir = tempfile::tempdir_in(&session.build_dir).cannot("write in", &session.build_dir)?;
    command.args(args.bitcode_options(&krate));
    let link = Link::new(args.codegen("linker"), krate, None);
    command.arg(link.install(dir.path())?);
    link.pass_to(&mut command);
    process::run(&mut command)
}
