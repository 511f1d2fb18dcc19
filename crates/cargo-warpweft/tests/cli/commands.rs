//! `new`, `doctor`, and what the command does with mistakes.

use std::fs;

use crate::project::{Project, Run};
use crate::rebuilds::PROGRAM;

#[test]
fn a_new_package_runs_and_passes_its_test() {
    let project = Project::empty();
    project.warpweft("new --vcs none hello").succeeds();
    fs::rename(project.dir.join("Cargo.lock"), project.dir.join("hello/Cargo.lock")).unwrap();
    let inside = |line| project.warpweft(line).current_dir(project.dir.join("hello")).succeeds();
    inside("run").says("[12.0, 24.0, 36.0]").omits("warning");
    inside("test").says("1 passed");

    project.write("hello/src/main.rs", "mine");
    project.warpweft("new hello").exits(1).says("already exists");
    assert_eq!(project.read("hello/src/main.rs"), "mine");
}

#[test]
fn a_new_library_passes_its_test() {
    let project = Project::empty();
    project.warpweft("new --lib hello --name hello-lib").succeeds();
    fs::rename(project.dir.join("Cargo.lock"), project.dir.join("hello/Cargo.lock")).unwrap();
    project.warpweft("test --lib --manifest-path hello/Cargo.toml").succeeds().says("1 passed");
}

/// A package with no dependencies, which builds at once. Its program exits with its last argument.
pub fn bare(manifest: &str) -> Project {
    let project = Project::empty();
    project.write(
        "Cargo.toml",
        &format!("[package]\nname = \"bare\"\nedition = \"2024\"\n{manifest}"),
    );
    let main =
        "fn main() { std::process::exit(std::env::args().next_back().unwrap().parse().unwrap()) }";
    project.write("src/main.rs", main);
    project
}

#[test]
fn wrong_usage_exits_with_2() {
    let project = bare("");
    for (line, expected) in [
        ("", "Usage"),
        ("biuld", "build"),
        ("new", "<PATH>"),
        ("build --no-such-flag", "--no-such-flag"),
        ("run --no-such-flag", "--no-such-flag"),
        ("test --arch sm_1", "unknown architecture `sm_1`"),
        ("build --maths", "unknown value"),
        ("export", "--out-dir"),
        ("export --out-dir out --emit exe", "'exe'"),
        ("export --out-dir out --no-such-flag", "--no-such-flag"),
    ] {
        project.warpweft(line).exits(2).says(expected);
    }
    project.warpweft("build --release --help").succeeds().says("--panic-messages");
}

#[test]
fn the_help_of_each_command_has_examples_of_it() {
    let project = Project::empty();
    let help = project.warpweft("--help").succeeds().stdout;
    let commands =
        help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let names: Vec<_> = commands.filter_map(|line| line.split_whitespace().next()).collect();
    assert!(names.contains(&"completions") && help.contains("Examples:"), "{help}");
    for name in names.into_iter().filter(|&name| name != "help") {
        let printed = project.warpweft(&format!("{name} --help")).succeeds();
        printed.says(&format!("Examples:\n  cargo warpweft {name}"));
    }
}

#[test]
fn run_gives_the_programs_own_arguments_and_status() {
    let project = bare("");
    for code in [0, 1, 2, 101] {
        project.warpweft(&format!("run -- --arch {code}")).exits(code);
    }
    project.warpweft("run --example missing").exits(1).says("missing");
}

#[test]
fn a_bad_setting_is_an_error_that_says_where_it_is() {
    let project = bare("[package.metadata.warpweft]\narchs = []\n");
    project.warpweft("build").exits(1).says("Cargo.toml").says("unknown key `archs`");
    project.edit("Cargo.toml", "archs", "arch");
    project
        .warpweft("build")
        .env("WARPWEFT_MATHS", "fast")
        .exits(1)
        .says("WARPWEFT_MATHS: unknown value");
    project.warpweft("build").env("CUDA_HOME", "nowhere").exits(1).says("CUDA_HOME is `nowhere`");

    project.write("partial/bin/ptxas", "");
    project.warpweft("build --maths libdevice").env("CUDA_HOME", "partial").exits(1).says("setup");
    project.warpweft("build").env("CUDA_HOME", "partial").succeeds();
}

#[test]
fn outside_a_package_cargo_says_so() {
    Project::empty().warpweft("build").exits(1).says("error: could not find `Cargo.toml`");
}

#[test]
fn doctor_says_what_it_found_and_how_to_get_the_rest() {
    let project = Project::empty();
    let ptxas = project.write("partial/bin/ptxas", "");
    let printed = project.warpweft("doctor").env("CUDA_HOME", "partial").succeeds();
    printed.says("libLLVM").says(ptxas.to_str().unwrap()).says("named by CUDA_HOME");
    printed.says("missing libdevice").says("cargo warpweft setup");

    project.warpweft("doctor").env("CUDA_HOME", "nowhere").exits(1).says("is not a folder");
    project.warpweft("doctor").env("RUSTC", "/no/rustc").exits(1).says("install Rust");
}

#[test]
fn a_driver_that_is_there_but_does_not_load_is_an_error_unless_the_cpu_is_chosen() {
    let project = Project::program(PROGRAM);
    project.write("damaged/libcuda.so.1", "");
    let on = |device, line| {
        let mut command = project.warpweft(line);
        command.env("LD_LIBRARY_PATH", "damaged").env("WARPWEFT_DEVICE", device);
        command
    };
    on("", "run").exits(1).says("damaged/libcuda.so.1").says("WARPWEFT_DEVICE=cpu");
    on("", "doctor").succeeds().says("damaged/libcuda.so.1").says("only with WARPWEFT_DEVICE=cpu");
    assert_eq!(on("cpu", "run").succeeds().stdout, "11");
}
