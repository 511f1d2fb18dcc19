//! Code that cannot run on a GPU is an error like any of rustc's.

use crate::project::{Project, Run, built, image};

const PROGRAM: &str = r#"use warpweft::prelude::*;

unsafe extern "C" {
    safe fn getppid() -> u32;
}

#[kernel]
fn bad(out: Out<u32>) {
    for (_, slot) in out {
        *slot = getppid();
    }
}

#[kernel]
fn good(out: Out<u32>) {
    for (_, slot) in out {
        *slot = 7;
    }
}

fn main() -> warpweft::Result<()> {
    let device = Device::best()?;
    let mut out = device.zeroed::<u32>(1)?;
    good(&mut out).launch(&device, Grid::for_len(1))?;
    bad(&mut out).launch(&device, Grid::for_len(1))
}
"#;

#[test]
fn a_rejected_kernel_shows_its_line_and_no_linker_error() {
    let project = Project::program(PROGRAM);
    // A release build has no debug information unless we ask for it.
    for line in ["run", "build --config profile.dev.package.program.debug=false"] {
        let printed = project.warpweft(line).exits(1);
        printed.says("--> src/main.rs:10:17").says("10 |         *slot = getppid();");
        printed.says("call chain").says("due to 1 previous error").omits("linking with");
    }
}

#[test]
fn tools_get_the_error_as_json_with_a_span() {
    let project = Project::program(PROGRAM);
    let messages =
        project.warpweft("build --message-format=json").exits(1).messages("compiler-message");
    let [message] = &messages[..] else { panic!("{messages:?}") };
    let (message, span) = (&message["message"], &message["message"]["spans"][0]);
    assert_eq!((&message["level"], &span["file_name"]), (&"error".into(), &"src/main.rs".into()));
    let offset = |name: &str| span[name].as_u64().unwrap() as usize;
    assert_eq!(&PROGRAM[offset("byte_start")..offset("byte_end")], "getppid");
    assert!(message["rendered"].as_str().unwrap().starts_with("error: "), "{message}");
}

#[test]
fn a_kernel_that_only_dead_code_launches_does_not_fail_the_build() {
    let project = Project::program(PROGRAM);
    project.edit("src/main.rs", "fn main", "pub fn launch_both");
    project.write("src/lib.rs", &(project.read("src/main.rs") + LAUNCH_GOOD));
    project.write("src/main.rs", "fn main() { print!(\"{}\", program::launch_good().unwrap()) }");

    assert_eq!(project.warpweft("run").succeeds().omits("error").stdout, "7");
    let kernels = image(&built("debug/program")).manifest.kernels;
    assert_eq!(kernels.iter().map(|kernel| &kernel.name).collect::<Vec<_>>(), ["good"]);
}

const LAUNCH_GOOD: &str = "
pub fn launch_good() -> warpweft::Result<u32> {
    let device = Device::best()?;
    let mut out = device.zeroed::<u32>(1)?;
    good(&mut out).launch(&device, Grid::for_len(1))?;
    Ok(out.to_vec()?[0])
}";
