//! `setup`, with a script in the place of pip.

use std::fs;
use std::process::Command;

use tempfile::TempDir;
use warpweft_nvidia::toolkit::pinned_dir;

use crate::project::{COMMAND, Run, script};

/// Makes each of the toolkit's files in the folder after `--target`, and then runs `$THEN`.
const INSTALLER: &str = r#"
PATH=/usr/bin:/bin
case "$*" in *--help*) exit ;; esac
echo "asked for $*"
until [ "$1" = --target ]; do shift; done
mkdir -p "$2/nvidia/cu13" && cd "$2/nvidia/cu13" && mkdir -p bin include lib nvvm/libdevice
touch bin/ptxas bin/nvcc bin/cuobjdump bin/nvdisasm include/cuda.h nvvm/libdevice/libdevice.10.bc
touch lib/libnvvm.so.4 lib/libnvrtc.so.13 lib/libnvJitLink.so.13 lib/libnvfatbin.so.13
eval "$THEN"
"#;

/// A driver for the version of CUDA in `$DRIVER`, such as 12060, with no GPU.
const DRIVER: &str = r#"
#include <stdlib.h>
int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = atoi(getenv("DRIVER")); return 0; }
int cuDeviceGetCount(int *count) { *count = 0; return 0; }
"#;

struct Machine(TempDir);

impl Machine {
    fn with(installers: &[&str]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        for name in installers {
            script(&dir.path().join("bin").join(name), INSTALLER);
        }
        fs::write(dir.path().join("driver.c"), DRIVER).unwrap();
        let options = ["-shared", "-fPIC", "driver.c", "-o", "libcuda.so.1"];
        Command::new("cc").args(options).current_dir(&dir).succeeds();
        Machine(dir)
    }

    fn setup(&self) -> Command {
        self.command("setup")
    }

    fn command(&self, subcommand: &str) -> Command {
        let mut command = Command::new(COMMAND);
        command.env("LD_LIBRARY_PATH", self.0.path()).env("DRIVER", "13000");
        command.arg(subcommand).env_remove("CUDA_HOME").env("PATH", self.0.path().join("bin"));
        command.env("WARPWEFT_CACHE_DIR", self.0.path().join("my cache"));
        command
    }

    fn has(&self, file: &str) -> bool {
        pinned_dir(&self.0.path().join("my cache")).join("nvidia/cu13").join(file).exists()
    }
}

#[test]
fn pip_or_uv_installs_the_pinned_wheels_once() {
    for installer in ["pip", "uv"] {
        let machine = Machine::with(&[installer]);
        machine.setup().succeeds().says("cuda-toolkit[").says("==13.0.2").says("Installed");
        assert!(machine.has("bin/ptxas"));
        machine.setup().succeeds().says("Fresh").omits("asked for");
    }
}

#[test]
fn the_release_is_the_newest_that_the_driver_can_run_unless_one_is_named() {
    let machine = Machine::with(&["pip"]);
    let setup = |driver| machine.setup().env("DRIVER", driver).succeeds();
    setup("13050").says("==13.0.2").omits("warning");
    machine
        .setup()
        .env("DRIVER", "12070")
        .env("THEN", "rm bin/nvcc")
        .succeeds()
        .says("cccl]==12.6.3");
    assert!(machine.has("bin/ptxas") && !machine.has("bin/nvcc"));
    setup("12020").says("==12.4.1").says("the driver cannot load the PTX");
    setup("13000").says("Fresh");
    assert!(machine.has("bin/nvcc"));

    machine.setup().args(["--cuda", "12.9"]).succeeds().says("==12.9.1");
    machine.setup().args(["--cuda", "11.8"]).exits(2).says("the oldest release");
    machine.setup().args(["--cuda", "13.0/x"]).exits(2).says("is written as");
}

#[test]
fn doctor_compares_the_toolkit_with_the_driver() {
    let machine = Machine::with(&["pip"]);
    machine.setup().env("THEN", "echo '#define CUDA_VERSION 13020' > include/cuda.h").succeeds();
    // Without rustc on its path, it also reports an error.
    let doctor =
        |driver| machine.command("doctor").env("DRIVER", driver).env_remove("RUSTC").exits(1);
    doctor("13020").says("13.2, which the driver can run").omits("warning");
    doctor("13000").says("cannot load the PTX").says("`cargo warpweft setup` for CUDA 13.0");
    doctor("12080")
        .says("cannot load the cubins and PTX")
        .says("`cargo warpweft setup` for CUDA 12.8");
    doctor("11080").says("too old").says("550 or later");
}

#[test]
fn nccl_is_installed_on_request_and_doctor_reports_it() {
    let machine = Machine::with(&["pip"]);
    let library = |name: &str, version: u32| {
        let source =
            format!("int ncclGetVersion(int *version) {{ *version = {version}; return 0; }}");
        fs::write(machine.0.path().join("nccl.c"), source).unwrap();
        Command::new("cc")
            .args(["-shared", "-fPIC", "nccl.c", "-o", name])
            .current_dir(&machine.0)
            .succeeds();
        machine.0.path().join(name)
    };
    let (new, old) = (library("new.so", 22809), library("old.so", 22105));
    let doctor = |library| {
        machine.command("doctor").env("WARPWEFT_NCCL", library).env_remove("RUSTC").exits(1)
    };
    doctor(old).says("is NCCL 2.21.5, and 2.28.7 or later").says("setup --nccl");
    doctor("absent.so".into()).says("cannot load absent.so").says("setup --nccl");

    machine.setup().succeeds().omits("nvidia-nccl");
    machine.setup().arg("--nccl").exits(1).says("have no libnccl.so.2");
    let wheel = "mkdir -p ../nccl/lib ../../nvidia_nccl_cu13-2.28.9.dist-info; cp \"$NEW\" ../nccl/lib/libnccl.so.2";
    let setup = || machine.setup().arg("--nccl").env("THEN", wheel).env("NEW", &new).succeeds();
    setup().says("nvidia-nccl-cu13==2.28.9");
    setup().omits("asked for");
    doctor("".into()).says("2.28.9 in").says("my cache/nccl/nvidia/nccl/lib/libnccl.so.2");
}

#[test]
fn a_failed_or_incomplete_install_leaves_the_cache_as_it_was() {
    let machine = Machine::with(&["pip"]);
    machine.setup().env("THEN", "exit 3").exits(1).says("`pip install` failed");
    assert!(!machine.has(""));

    machine.setup().env("THEN", "touch first").succeeds();
    machine.setup().arg("--force").env("THEN", "rm bin/ptxas").exits(1).says("have no ptxas");
    assert!(machine.has("first") && machine.has("bin/ptxas"));
}

#[test]
fn with_no_installer_or_no_cache_it_says_what_to_do() {
    let machine = Machine::with(&[]);
    machine.setup().exits(1).says("neither pip nor uv").says("CUDA_HOME");

    let file = machine.0.path().join("file");
    fs::write(&file, "").unwrap();
    machine.setup().env("WARPWEFT_CACHE_DIR", file).exits(1).says("set WARPWEFT_CACHE_DIR");
}
