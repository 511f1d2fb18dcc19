//! Installs Python wheels into a folder.
//!
//! The user's own pip or uv fetches them, so their mirrors, proxies and certificates apply.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::ui;

/// The ways to start an installer, in order of preference.
const INSTALLERS: [&[&str]; 4] = [&["python3", "-m", "pip"], &["pip3"], &["pip"], &["uv", "pip"]];

/// Installs the `requirements` that make up `what`. `otherwise` says what a user without an installer can do.
pub fn install(
    what: &str,
    requirements: impl IntoIterator<Item: AsRef<OsStr>>,
    dir: &Path,
    otherwise: &str,
) -> Result<()> {
    let works = |words: &&[&str]| {
        let mut probe = Command::new(words[0]);
        probe.args(&words[1..]).arg("--help").output().is_ok_and(|output| output.status.success())
    };
    let Some(words) = INSTALLERS.into_iter().find(works) else {
        bail!(
            "{what} comes from Python wheels, and neither pip nor uv was found; install one of them \
             (Debian's package is python3-pip), or {otherwise}"
        );
    };
    let installer = words.join(" ");
    ui::status("Installing", format_args!("{what} with `{installer}`"));
    let status = Command::new(words[0])
        .args(&words[1..])
        .args(["install", "--only-binary", ":all:", "--target"])
        .arg(dir)
        .args(requirements)
        // These pip settings protect a Python installation, which `--target` does not touch.
        .envs([
            ("PIP_USER", "0"),
            ("PIP_REQUIRE_VIRTUALENV", "0"),
            ("PIP_ROOT_USER_ACTION", "ignore"),
        ])
        .stdout(io::stderr())
        .status()
        .with_context(|| format!("cannot run `{installer}`"))?;
    ensure!(status.success(), "`{installer} install` failed ({status}); the cache is as it was");
    Ok(())
}
