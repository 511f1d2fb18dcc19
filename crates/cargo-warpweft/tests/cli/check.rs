//! `check` and `clippy`.

use crate::project::{Project, Run};

const LIBRARY: &str = r#"use warpweft::prelude::*;

unsafe extern "C" {
    safe fn getppid() -> u32;
}

#[kernel]
pub fn fill(out: Out<u32>) {
    for (_, slot) in out {
        *slot = getppid();
    }
}
"#;

const PROGRAM: &str = r#"use warpweft::prelude::*;

#[warpweft::export]
fn twice(value: f32) -> f32 {
    value + value
}

fn main() -> warpweft::Result<()> {
    let (device, unused) = (Device::best()?, ());
    let mut out = device.zeroed::<u32>(1)?;
    return program::fill(&mut out).launch(&device, Grid::for_len(1));
}
"#;

#[test]
fn check_and_clippy_report_the_host_and_the_kernels_once_each() {
    let project = Project::program(PROGRAM);
    project.write("src/lib.rs", LIBRARY);
    let printed = project.warpweft("check").exits(1);
    printed.says("call chain").omits("never used");
    assert_eq!(printed.stderr.matches("unused variable").count(), 1, "{}", printed.stderr);
    assert_eq!(printed.stderr.matches("--> src/lib.rs:10:17").count(), 1, "{}", printed.stderr);

    let printed = project.warpweft("check --lib --message-format json").exits(1);
    let [found] = printed.messages("compiler-message").try_into().unwrap();
    assert_eq!(found["target"]["kind"][0], "lib");
    assert_eq!(found["message"]["spans"][0]["line_start"], 10);
    project.warpweft("clippy --lib --no-deps -- -D warnings").exits(1).says("call chain");

    project.edit("src/lib.rs", "= getppid()", "= 7");
    project.warpweft("check").succeeds();
    assert_eq!(project.warpweft("build").succeeds().compiled(), [""; 0]);
    project.warpweft("clippy -- -D clippy::needless_return").exits(1).says("unneeded `return`");
    project.warpweft("check --no-such-flag").exits(2);
}
