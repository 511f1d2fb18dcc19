//! `sanitize`, `profile` and `debug`, with scripts in place of NVIDIA's tools, and a mock driver.

use std::env;
use std::process::Command;

use crate::commands::bare;
use crate::project::{Project, Run, built, image};
use crate::rebuilds::PROGRAM;

const DRIVER: &str = r#"
#include <stdio.h>
#include <stdlib.h>
int cuInit(unsigned flags) { return 0; }
int cuDeviceGetCount(int *count) { *count = atoi(getenv("GPUS")); return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { puts("CUDA started"); return 0; }
"#;

/// Prints its name and arguments, each in brackets.
const TOOL: &str = r#"printf '[%s]' "${0##*/}" "$@"; echo; exit "${STATUS:-0}""#;

/// A project on a machine with one GPU.
struct Machine(Project);

impl Machine {
    fn new(project: Project, tools: &[&str]) -> Self {
        project.write("driver/driver.c", DRIVER);
        project.command("cc", "-shared -fPIC driver/driver.c -o driver/libcuda.so.1").succeeds();
        project.write("../toolkit/bin/ptxas", "");
        for name in tools {
            project.script(&format!("../toolkit/bin/{name}"), TOOL);
        }
        Machine(project)
    }

    fn warpweft(&self, line: &str) -> Command {
        let (mut command, dir) = (self.0.warpweft(line), &self.0.dir);
        command.env("CUDA_HOME", dir.with_file_name("toolkit")).env_remove("WARPWEFT_DEVICE");
        command.env("LD_LIBRARY_PATH", dir.join("driver")).env("GPUS", "1");
        command
    }
}

#[test]
fn each_tool_gets_its_options_and_the_program_with_rust_lines() {
    let machine =
        Machine::new(Project::program(PROGRAM), &["compute-sanitizer", "ncu", "cuda-gdb"]);
    let program = built("debug/program");
    for (line, options) in [
        ("sanitize", "[compute-sanitizer][--error-exitcode=1][--report-api-errors=no]"),
        (
            "sanitize run --with --error-exitcode --with=9 --tool racecheck",
            "[compute-sanitizer][--report-api-errors=no][--tool=racecheck][--error-exitcode][9]",
        ),
        ("profile --with=--set=full", "[ncu][--import-source=yes][--set=full]"),
        ("debug --bin program", "[cuda-gdb][--quiet][--args]"),
    ] {
        let printed = machine.warpweft(&format!("{line} -- --with x")).succeeds();
        assert_eq!(printed.stdout, format!("{options}[{}][--with][x]\n", program.display()));
        assert_eq!(printed.stderr.contains("add `--release`"), line.starts_with("profile"));
    }
    let ptx = String::from_utf8(image(&program).code.remove(0).bytes).unwrap();
    assert!(ptx.contains(".loc\t") && ptx.contains("src/main.rs"), "{ptx}");
}

#[test]
fn a_finding_fails_a_program_or_its_tests_whatever_runner_the_user_has() {
    let machine = Machine::new(bare(""), &["compute-sanitizer"]);
    let runner = "[target.'cfg(unix)']\nrunner = 'true'\n";
    machine.0.write(".cargo/config.toml", &(machine.0.read(".cargo/config.toml") + runner));
    for line in ["sanitize", "sanitize test", "sanitize --tests"] {
        let printed = machine.warpweft(line).env("STATUS", "1").exits(1);
        assert_eq!(printed.stdout.contains("/bare-"), line != "sanitize");
        let follows_children =
            printed.stdout.contains("[--launch-timeout=0][--target-processes=all]");
        assert_eq!(follows_children, line != "sanitize");
        // With that option, the sanitizer lets a failing program pass.
        assert!(!printed.stdout.contains("--require-cuda-init"), "{}", printed.stdout);
    }
    machine.warpweft("sanitize --tool valgrind").exits(2).says("racecheck");
    machine.warpweft("sanitize test --no-such-flag").exits(2).says("--no-such-flag");
}

#[test]
fn sanitized_tests_that_use_no_gpu_start_cuda_and_keep_their_verdict() {
    let machine = Machine::new(bare(""), &[]);
    let sanitizer = r#"while [ "${1#--}" != "$1" ]; do shift; done; exec "$@""#;
    machine.0.script("../toolkit/bin/compute-sanitizer", sanitizer);
    let tests = "#[test] fn passes() {} #[test] fn fails() { panic!() }
                 #[test] fn dies() { unsafe { (8 as *mut u8).write_volatile(0) } }";
    machine.0.write("src/main.rs", &(machine.0.read("src/main.rs") + tests));
    machine.warpweft("sanitize test passes").succeeds().says("1 passed").says("CUDA started");
    machine.warpweft("sanitize test fails").exits(1).says("1 failed");
    machine.warpweft("sanitize test dies").exits(1).says("exit status: 139");

    let line = "sanitize test passes --with=--target-processes=application-only";
    machine.warpweft(line).succeeds().says("1 passed").omits("CUDA started");
    let on_the_cpu = "sanitize test passes --config env.WARPWEFT_DEVICE='cpu'";
    machine.warpweft(on_the_cpu).exits(1).says("WARPWEFT_DEVICE to `cpu`").omits("1 passed");
}

#[test]
fn a_tools_argument_stays_one_piece_of_text() {
    let machine = Machine::new(bare(""), &["cuda-gdb"]);
    let text = "print \"$(touch ran) 名前\\\", ']";
    let printed = machine.warpweft("debug --with -ex --with").args([text, "first"]).succeeds();
    printed.says(&format!("[--quiet][-ex][{text}][--args]")).says("/bare][first]");
}

#[test]
fn without_a_gpu_or_the_tool_nothing_is_built_and_the_error_says_what_to_do() {
    let machine = Machine::new(bare(""), &[]);
    // This machine may have the real tools.
    let path = env::var_os("PATH").unwrap();
    let has_tool = |dir: &std::path::PathBuf| dir.join("ncu").exists();
    let path = env::join_paths(env::split_paths(&path).filter(|dir| !has_tool(dir))).unwrap();
    for (line, code) in [("profile", 1), ("doctor", 0)] {
        let printed = machine.warpweft(line).env("PATH", &path).exits(code);
        printed.says("`ncu`").says("conda-forge's `nsight-compute`").omits("Compiling");
    }
    let ncu = machine.0.script("bin/ncu", TOOL);
    let path = env::join_paths(env::split_paths(&path).chain(["bin".into()])).unwrap();
    machine.warpweft("doctor").env("PATH", path).succeeds().says(ncu.to_str().unwrap());

    let printed = machine.warpweft("sanitize").env("GPUS", "0").exits(1);
    printed.says("compute-sanitizer needs a GPU").says("NVIDIA's driver");
    let printed = machine.warpweft("sanitize").env("WARPWEFT_DEVICE", "cpu").exits(1);
    printed.says("WARPWEFT_DEVICE is `cpu`");
    machine.warpweft("debug").env("GPUS", "0").exits(1).says("WARPWEFT_DEVICE=cpu");
}

#[test]
fn on_the_cpu_the_debugger_is_gdb() {
    let project = bare("");
    let gdb = project.script("bin/gdb", TOOL);
    let path = format!("{}:{}", gdb.parent().unwrap().display(), env::var("PATH").unwrap());
    let printed =
        project.warpweft("debug").env("WARPWEFT_DEVICE", "cpu").env("PATH", path).succeeds();
    printed.says("[gdb][--quiet][--args]");
}
