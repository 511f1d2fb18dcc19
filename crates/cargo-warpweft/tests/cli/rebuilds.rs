//! A second build recompiles exactly what changed.

use crate::project::{Project, Run, archs, built, image};

/// Prints 11, from a kernel.
pub const PROGRAM: &str = r#"
use warpweft::prelude::*;

mod constant {
    pub fn get() -> u32 { 11 }
}

#[kernel]
fn fill(out: Out<u32>) {
    out.into_iter().for_each(|(_, slot)| *slot = constant::get());
}

fn main() -> warpweft::Result<()> {
    let device = Device::best()?;
    let mut out = device.zeroed::<u32>(1)?;
    fill(&mut out).launch(&device, Grid::for_len(1))?;
    Ok(print!("{}", out.to_vec()?[0]))
}
"#;

#[test]
fn incremental_builds_follow_edits_and_errors() {
    let project = Project::program(PROGRAM);
    assert_eq!(project.warpweft("run").succeeds().stdout, "11");
    assert!(project.warpweft("build").succeeds().compiled().is_empty());

    project.edit("src/main.rs", "11", "22");
    assert_eq!(project.warpweft("run").succeeds().stdout, "22");
    project.edit("src/main.rs", "22", "\"three\"");
    project.warpweft("run").exits(1).says("mismatched types");
    project.edit("src/main.rs", "\"three\"", "33");
    assert_eq!(project.warpweft("run").succeeds().stdout, "33");
}

#[test]
fn the_log_shows_a_device_build_and_is_not_replayed_by_the_next() {
    let project = Project::program(PROGRAM);
    let build = || project.warpweft("build").env("WARPWEFT_LOG", "1").succeeds();
    build().says("compiling `program` for Program").says("the device compiler ended after");
    build().omits("the device compiler");
}

#[test]
fn each_source_of_settings_overrides_the_last_and_links_only_programs_again() {
    let project = Project::fixture("suite");
    let app = || archs(&image(&built("debug/suite-app")));
    project.warpweft("build -p suite-app -p suite-plugin").succeeds();
    assert_eq!(archs(&image(&built("debug/libsuite_plugin.so"))), ["sm_80"]);
    assert_eq!(app(), ["sm_86"]);

    let printed = project.warpweft("build -p suite-app").env("WARPWEFT_ARCH", "sm_89").succeeds();
    assert_eq!((printed.compiled(), app()), (vec!["suite-app"], vec!["sm_89".into()]));

    let mut command = project.warpweft("build --arch sm_90a -p suite-app --arch=sm_75");
    assert_eq!(command.env("WARPWEFT_ARCH", "sm_89").succeeds().compiled(), ["suite-app"]);
    assert_eq!(app(), ["sm_75", "sm_90a"]);
}

#[test]
fn replay_code_is_embedded_only_when_the_build_asks_for_it() {
    let project = Project::program(PROGRAM);
    project.warpweft("build").env_remove("WARPWEFT_DEVICE").succeeds();
    project.command(built("debug/program"), "").exits(1).says("replay");
    assert_eq!(project.warpweft("run").succeeds().stdout, "11");
}
