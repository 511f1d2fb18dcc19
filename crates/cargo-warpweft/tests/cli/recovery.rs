//! Nothing stale is left by a killed build, concurrent builds, a full disk or a removed toolchain.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::project::{Project, Run, built, everything_in};
use crate::rebuilds::PROGRAM;

/// A program that prints a number from a kernel.
struct Counter {
    project: Project,
    number: u32,
}

impl Counter {
    fn built() -> Self {
        let counter = Counter { project: Project::program(PROGRAM), number: 11 };
        counter.is_current();
        counter
    }

    fn edit(&mut self) {
        self.project.edit(
            "src/main.rs",
            &format!(" {} ", self.number),
            &format!(" {} ", self.number + 1),
        );
        self.number += 1;
    }

    /// A build in which `script` stands between our wrapper and the rustc that compiles the program.
    fn build_through(&self, script: &str) -> Command {
        let script = format!("[ \"$CARGO_CRATE_NAME\" = program ] || exec \"$@\"\n{script}");
        let mut command = self.project.warpweft("build");
        command.env("RUSTC_WRAPPER", self.project.script("wrapper", &script));
        command
    }

    fn wait_for(&self, file: &str) {
        let start = Instant::now();
        while !self.project.dir.join(file).exists() {
            assert!(start.elapsed() < Duration::from_secs(600), "`{file}` never appeared");
            thread::sleep(Duration::from_millis(10));
        }
    }

    #[track_caller]
    fn is_current(&self) {
        assert_eq!(self.project.warpweft("run").succeeds().stdout, self.number.to_string());
    }
}

/// Starts a command in a process group of its own.
fn start(command: &mut Command) -> Child {
    command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
}

#[test]
fn a_build_that_is_killed_at_any_step_leaves_nothing_stale() {
    let mut counter = Counter::built();
    counter.project.script("killing/cc", "kill -9 0");
    let when = |files: &str| {
        let sidecar =
            r#"for word; do case $word in -Cincremental=*) cd "${word#*=}/.." ; esac; done"#;
        format!(r#""$@" & {sidecar}; until ls {files} || ! kill -0 $!; do :; done; kill -9 0"#)
    };
    for script in [
        // Before rustc, and after it has saved its cache.
        "kill -9 0".into(),
        r#""$@"; kill -9 0"#.into(),
        // While it writes bitcode, and while the device compiler runs.
        when("../program-*.no-opt.bc"),
        when("scratch/*/request.json"),
        // In the real linker.
        r#"PATH="$PWD/killing:$PATH" "$@""#.into(),
    ] {
        counter.edit();
        let status = start(&mut counter.build_through(&script)).wait().unwrap();
        assert_eq!(status.code(), None, "{script}");
        counter.is_current();
    }
}

#[test]
fn a_library_that_is_killed_after_rustc_saved_its_cache_leaves_nothing_stale() {
    let project = Project::fixture("suite");
    assert_eq!(project.warpweft("run -p suite-app").succeeds().stdout, "app 107\n");

    project.edit("kernels/src/lib.rs", "wrapping_mul(2)", "wrapping_mul(3)");
    // The script's parent is our own wrapper, which has yet to take the new bitcode.
    let killer = r#""$@" || exit; [ "$CARGO_CRATE_NAME" != suite_kernels ] || kill -9 $PPID"#;
    let killer = project.script("killer", killer);
    project.warpweft("build -p suite-app").env("RUSTC_WRAPPER", killer).exits(1).says("SIGKILL");
    assert_eq!(project.warpweft("run -p suite-app").succeeds().stdout, "app 110\n");
}

#[test]
fn a_second_build_waits_for_the_first_even_if_that_lost_its_cargo() {
    let mut counter = Counter::built();
    for is_killed in [false, true] {
        counter.edit();
        let script = r#""$@"; touch running; sleep 2; rm running"#;
        let mut first = start(&mut counter.build_through(script));
        counter.wait_for("running");
        if is_killed {
            first.kill().unwrap();
        }
        counter.edit();
        let mut second = counter.project.warpweft("run");
        let alone = r#"[ "$CARGO_CRATE_NAME" = program ] && [ -e running ] && exit 3; exec "$@""#;
        second.env("RUSTC_WRAPPER", counter.project.script("alone", alone));
        assert_eq!(second.succeeds().stdout, counter.number.to_string());
        assert_eq!(first.wait().unwrap().success(), !is_killed);
    }
}

#[test]
fn a_build_needs_no_cache_and_recovers_from_a_full_disk() {
    let mut counter = Counter::built();
    counter.edit();
    // A limit on the size of files simulates a full disk.
    let printed = counter.build_through(r#"trap '' XFSZ; ulimit -f 8; exec "$@""#).exits(1);
    printed.says("File too large");
    let no_cache = counter.project.write("file", "").join("cache");
    let printed = counter.project.warpweft("run").env("WARPWEFT_CACHE_DIR", no_cache).succeeds();
    assert_eq!(printed.stdout, "12");
}

#[test]
fn a_lost_toolchain_or_lost_bitcode_says_what_to_do_and_the_next_edit_mends_it() {
    let project = Project::fixture("suite");
    let export = || project.warpweft("export -p suite-kernels --out-dir out");
    let rustc = project.script("toolchain/rustc", r#"exec rustc "$@""#);
    project.warpweft("build -p suite-kernels").env("RUSTC", &rustc).succeeds();
    fs::remove_file(&rustc).unwrap();
    export().exits(1).says("the toolchain that built `suite_kernels` is gone").says("cargo clean");

    // A crash of the machine leaves files empty.
    let is_its_sidecar = |dir: &PathBuf| {
        let index = fs::read_to_string(dir.join("index.json"));
        index.is_ok_and(|index| index.contains(rustc.to_str().unwrap()))
    };
    let files = |dir: PathBuf| dir.read_dir().unwrap().map(|entry| entry.unwrap().path());
    for sidecar in everything_in(&built("debug")).into_iter().filter(is_its_sidecar) {
        files(sidecar.join("units")).for_each(|unit| fs::write(unit, "").unwrap());
    }
    export().exits(1).says("saved bitcode is missing").says("cargo clean");
    project.edit("kernels/src/lib.rs", "wrapping_mul(2)", "wrapping_mul(3)");
    export().succeeds();
}
