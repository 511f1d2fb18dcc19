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

struct Machine(TempDir);

impl Machine {
    fn with(installers: &[&str]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        for name in installers {
            script(&dir.path().join("bin").join(name), INSTALLER);
        }
        Machine(dir)
    }

    fn setup(&self) -> Command {
        let mut command = Command::new(COMMAND);
        command.arg("setup").env_remove("CUDA_HOME").env("PATH", self.0.path().join("bin"));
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
