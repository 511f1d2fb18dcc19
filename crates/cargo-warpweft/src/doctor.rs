//! `doctor`: lists the tools that this machine has, and says how to get the missing ones.

use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;
use std::process::{self, ExitCode};

use clap::Command;
use warpweft_build::internal::Rustc;
use warpweft_nvidia::driver::{self, Driver, Version};
use warpweft_nvidia::nccl::{HOW_TO_GET, Nccl};
use warpweft_nvidia::toolkit::{self, Toolkit};

use crate::help;
use crate::releases::{self, OLDEST_DRIVER, Release};
use crate::tools::TOOLS;
use crate::ui::{BAD, GOOD, WARN};

/// A part of the toolkit.
pub struct Part {
    pub name: &'static str,
    pub find: fn(&Toolkit) -> Option<PathBuf>,
}

/// The parts that some feature needs. `setup` installs them all, except that CUDA 12 has no wheel of nvcc.
pub const PARTS: &[Part] = &[
    Part { name: "libdevice", find: Toolkit::libdevice },
    Part { name: "headers", find: Toolkit::include_dir },
    Part { name: "ptxas", find: |toolkit| toolkit.program("ptxas") },
    Part { name: "nvcc", find: |toolkit| toolkit.program("nvcc") },
    Part { name: "cuobjdump", find: |toolkit| toolkit.program("cuobjdump") },
    Part { name: "nvdisasm", find: |toolkit| toolkit.program("nvdisasm") },
    Part { name: "libNVVM", find: |toolkit| toolkit.library("nvvm") },
    Part { name: "NVRTC", find: |toolkit| toolkit.library("nvrtc") },
    Part { name: "nvJitLink", find: |toolkit| toolkit.library("nvJitLink") },
    Part { name: "nvFatbin", find: |toolkit| toolkit.library("nvfatbin") },
];

pub fn command() -> Command {
    Command::new("doctor")
        .about("Say what this machine has, and how to get what is missing")
        .after_help(help::examples(&["doctor"]))
}

pub fn run() -> ExitCode {
    let mut report = Report::default();
    rust(&mut report);
    gpus(&mut report);
    cuda_toolkit(&mut report);
    nccl(&mut report);
    clang(&mut report);
    tools(&mut report);
    let verdict = match (report.broken, report.has_gpu) {
        (true, _) => "Kernels cannot be built until the errors above are fixed.",
        _ if report.driver_fails => {
            "Kernels can be built, but run only with WARPWEFT_DEVICE=cpu until the driver works."
        }
        (false, true) => "Kernels can be built, and will run on the GPU.",
        (false, false) => "Kernels can be built, and will run on the CPU.",
    };
    let _ = writeln!(anstream::stdout(), "{}\n{verdict}", report.text);
    if report.broken { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

#[derive(Default)]
struct Report {
    text: String,
    broken: bool,
    has_gpu: bool,
    driver_fails: bool,
    driver: Option<Version>,
}

impl Report {
    fn found(&mut self, name: &str, what: impl Display) {
        self.text += &format!("{GOOD}     ok{GOOD:#} {name:<10} {what}\n");
    }

    /// Reports a missing item that only some features need.
    fn missing(&mut self, name: &str, what: impl Display, help: &str) {
        self.text += &format!("{WARN}missing{WARN:#} {name:<10} {what}\n{:19}{help}\n", "");
    }

    /// Reports a problem that stops only some features.
    fn warning(&mut self, name: &str, what: impl Display, help: &str) {
        self.text += &format!("{WARN}warning{WARN:#} {name:<10} {what}\n{:19}{help}\n", "");
    }

    /// Reports a problem that stops every build.
    fn error(&mut self, name: &str, what: impl Display) {
        self.text += &format!("{BAD}  error{BAD:#} {name:<10} {what}\n");
        self.broken = true;
    }
}

fn rust(report: &mut Report) {
    let rustc = Rustc::from_env();
    match rustc.version().and_then(|version| Ok((version, rustc.toolchain()?))) {
        Ok((version, toolchain)) => {
            report.found("Rust", format_args!("{version} in {}", toolchain.sysroot.display()));
            match warpweft_compiler::find_llvm(&toolchain.sysroot) {
                Ok((file, version)) => {
                    report.found("LLVM", format_args!("{version} in {}", file.display()))
                }
                Err(error) => {
                    report.error("LLVM", format_args!("{error}; use a toolchain from rustup"))
                }
            }
        }
        Err(error) => report.error("Rust", format_args!("{error}; install Rust with rustup")),
    }
    match process::Command::new("cc").arg("--version").output() {
        Ok(output) => {
            report.found(
                "linker",
                String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or("cc"),
            );
        }
        Err(error) => report.missing(
            "linker",
            format_args!("cannot run `cc`: {error}"),
            "install gcc or clang, unless cargo is set up with another linker",
        ),
    }
}

fn gpus(report: &mut Report) {
    let list = |report: &mut Report| -> Result<(), driver::Error> {
        let driver = Driver::get()?;
        let (version, (oldest, number)) = (driver.version()?, OLDEST_DRIVER);
        report.driver = Some(version);
        if version < oldest {
            let help = format!("update it to {number} or later, which is for CUDA {oldest}");
            report.warning("driver", format_args!("for CUDA {version}, which is too old"), &help);
        } else {
            report.found("driver", format_args!("for CUDA {version}"));
        }
        for (index, gpu) in driver.gpus()?.into_iter().enumerate() {
            let (name, arch, mib) = (gpu.name()?, gpu.capability()?, gpu.total_memory()? >> 20);
            report.found(&format!("cuda:{index}"), format_args!("{name}, sm_{arch}, {mib} MiB"));
            report.has_gpu = true;
        }
        Ok(())
    };
    let help = "a GPU needs NVIDIA's driver, from your distribution or, under WSL, in Windows";
    match list(report) {
        Err(error) => {
            report.driver_fails = !error.is_absence();
            report.missing("GPU", error, help);
        }
        Ok(()) if !report.has_gpu => report.missing("GPU", "the driver sees none", help),
        Ok(()) => {}
    }
}

fn nccl(report: &mut Report) {
    match Nccl::get() {
        Ok(library) => report
            .found("NCCL", format_args!("{} in {}", library.version(), library.path().display())),
        Err(error) => {
            report.missing("NCCL", format_args!("only ranks on GPUs need it: {error}"), HOW_TO_GET)
        }
    }
}

fn clang(report: &mut Report) {
    match warpweft_cxx::internal::find_clang() {
        Ok((file, version)) => {
            report.found("clang", format_args!("{version} in {}", file.display()))
        }
        Err(error) => report.missing(
            "clang",
            "only C++ with host code, and CUB's algorithms, need it",
            &error.to_string(),
        ),
    }
}

fn tools(report: &mut Report) {
    for tool in TOOLS {
        // `cuda_toolkit` has already reported any error in finding the toolkit.
        match tool.find().ok().flatten() {
            Some(file) => report.found(tool.subcommand, file.display()),
            None => report.missing(
                tool.subcommand,
                format_args!("only this command needs `{}`", tool.program),
                &tool.how_to_get(),
            ),
        }
    }
}

fn cuda_toolkit(report: &mut Report) {
    match Toolkit::find() {
        Ok(Some(toolkit)) => {
            report.found(
                "toolkit",
                format_args!("{}, {}", toolkit.root().display(), toolkit.origin()),
            );
            versions(report, &toolkit);
            for part in PARTS {
                match (part.find)(&toolkit) {
                    Some(path) => report.found(part.name, path.display()),
                    None if part.name == "nvcc" && !Release::for_driver(report.driver).has_nvcc() => report.missing(
                        part.name,
                        "not in this toolkit",
                        "CUDA 12 has no wheel of it; set CUDA_HOME to a toolkit from NVIDIA's installer",
                    ),
                    None => report.missing(
                        part.name,
                        "not in this toolkit",
                        "run `cargo warpweft setup`, and leave CUDA_HOME unset",
                    ),
                }
            }
        }
        Ok(None) => report.missing(
            "toolkit",
            "none was found, so there is no libdevice, and PTX is the only output",
            "run `cargo warpweft setup`, or set CUDA_HOME",
        ),
        Err(error) => report.error("toolkit", error),
    }
    match toolkit::cache_dir() {
        Some(dir) => report.found("cache", dir.display()),
        None => report.missing("cache", "there is no home folder", "set WARPWEFT_CACHE_DIR"),
    }
}

/// Compares the toolkit's version of CUDA with the driver's.
fn versions(report: &mut Report, toolkit: &Toolkit) {
    let Some(version) = toolkit.version() else { return };
    let Some(driver) = report.driver else { return report.found("CUDA", version) };
    let Some(mismatch) = releases::mismatch(version, driver) else {
        return report.found("CUDA", format_args!("{version}, which the driver can run"));
    };
    let help = match Release::for_driver(Some(driver)) {
        Release { version, .. } if version <= driver => format!(
            "update the driver, or run `cargo warpweft setup` for CUDA {version} and leave CUDA_HOME unset"
        ),
        _ => "update the driver".into(),
    };
    report.warning("CUDA", mismatch, &help);
}
