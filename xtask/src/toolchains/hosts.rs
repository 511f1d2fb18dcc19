//! Builds for the other hosts on x86-64 Linux, and runs the tests there under an emulator.

use std::process::Command;

use anyhow::{Result, ensure};

use super::sources::{self, Source};
use super::wine::{self, Wine};
use super::{Toolchain, USUAL};
use crate::project::{self, Project};

/// The suites that run on the CPU device of each host, beside the library's unit tests.
const SUITES: [&str; 5] = ["kernels", "runtime", "iterators", "conformance", "checks"];
const PACKAGES: [&str; 4] =
    ["warpweft", "warpweft-tests", "warpweft-conformance", "warpweft-check-tests"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Host {
    ArmLinux,
    Windows,
    MacOs,
}

impl Host {
    pub const ALL: [Host; 3] = [Host::ArmLinux, Host::Windows, Host::MacOs];

    pub fn name(self) -> &'static str {
        ["aarch64", "windows", "macos"][self as usize]
    }

    fn target(self) -> &'static str {
        ["aarch64-unknown-linux-gnu", wine::TARGET, "aarch64-apple-darwin"][self as usize]
    }

    /// A release whose library for this host is to be had without rustup too.
    fn toolchain(self) -> Toolchain<'static> {
        USUAL[usize::from(self == Host::ArmLinux)]
    }

    /// Runs the suites, or for macOS, where nothing can run, compiles the library as far as object code.
    pub fn test(self, project: &Project, sources: &[Source]) -> Result<()> {
        if self == Host::MacOs {
            return project::run(
                self.cargo(project, sources, "build")?
                    .args(["--package=warpweft", "--all-features"]),
            );
        }
        let mut test = self.cargo(project, sources, "test")?;
        test.args(PACKAGES.map(|name| format!("--package={name}")))
            .args(SUITES.map(|name| format!("--test={name}")));
        project::run(test.args(["--lib", "--no-fail-fast"]).env("WARPWEFT_DEVICE", "cpu"))
    }

    /// Checks that the library compiles without a warning.
    pub fn check(self, project: &Project) -> Result<()> {
        let mut check = self.cargo(project, &Source::ALL, "check")?;
        project::run(check.arg("--package=warpweft").env("RUSTFLAGS", "-Dwarnings"))
    }

    fn cargo(self, project: &Project, sources: &[Source], subcommand: &str) -> Result<Command> {
        let toolchain = self.toolchain();
        let dir = toolchain.dir(project)?;
        let sysroot = sources::fetch(project, sources, &toolchain, &dir)?;
        sources::add_target(project, sources, toolchain.rust, self.target(), &sysroot, &dir)?;
        let mut cargo = toolchain.command(project, &sysroot.join("bin/cargo"), &sysroot, &dir)?;
        cargo.args([subcommand, "--locked", "--target", self.target()]);
        match (self, subcommand) {
            (Host::ArmLinux, "test") => under_qemu(project, &mut cargo)?,
            (Host::Windows, "test") => {
                _ = Wine::set_up(project, &sysroot, &dir.join("wine"))?.prepare(&mut cargo)
            }
            _ => {}
        }
        Ok(cargo)
    }
}

/// Makes cargo link for aarch64 Linux and run the programs under QEMU.
fn under_qemu(project: &Project, cargo: &mut Command) -> Result<()> {
    let tools = [("LINKER", "aarch64-linux-gnu-gcc"), ("RUNNER", "qemu-aarch64")];
    for (role, tool) in tools {
        let is_there = project.command(tool).arg("--version").output().is_ok();
        ensure!(
            is_there,
            "install Debian's qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross"
        );
        cargo.env(format!("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_{role}"), tool);
    }
    cargo.env("STRIP", "aarch64-linux-gnu-strip");
    // The kernel cannot start a program of another processor, so a test that starts itself again names the emulator.
    cargo
        .env("QEMU_LD_PREFIX", "/usr/aarch64-linux-gnu")
        .env("WARPWEFT_TEST_RUNNER", "qemu-aarch64");
    Ok(())
}
