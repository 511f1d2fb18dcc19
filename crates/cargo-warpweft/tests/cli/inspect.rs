//! `inspect`, on nvcc's output. The tests in `routes` use it on Warpweft's output.

use serde_json::json;

use crate::project::{COMMAND, Project, Run, each};

#[test]
fn every_kind_gives_the_same_kernels_and_variables() {
    let project = Project::pieces();
    project.nvcc("-arch=sm_90 --ptx tiles.cu");
    project.nvcc("-arch=sm_90 --cubin tiles.ptx");
    project.nvcc("-arch=sm_90 --fatbin --compress-mode=speed tiles.ptx");
    project.nvcc("-arch=sm_90 -dlto -rdc=true --ltoir tiles.cu");
    for kind in ["ptx", "cubin", "fatbin", "ltoir"] {
        let report = project.inspect(&format!("tiles.{kind}"));
        assert_eq!(each(&report["kernels"], "name"), ["flip", "crowded"]);
        assert_eq!(each(&report["variables"], "name"), ["offset", "total"]);
        assert_eq!(each(&report["variables"], "space"), ["constant", "managed"]);
        let [flip, crowded] = [0, 1].map(|index| &report["kernels"][index]);
        assert_eq!(flip["symbol"], "_ZN5image4flipILi64EEEvPfc");
        assert_eq!(each(&flip["params"], "type"), ["b64", "b8"]);
        assert_eq!(
            [&flip["shared_bytes"], &flip["local_bytes"], &flip["sass_instructions"]["BAR"]],
            [256, 0, 1]
        );
        assert_eq!(crowded["registers"], 32);
        assert!(crowded["local_bytes"].as_u64() > Some(100), "{crowded}");
        assert!(crowded["spill_store_bytes"].as_u64() > Some(100), "{kind}: {crowded}");
    }
}

#[test]
fn a_diff_gives_what_changed() {
    let project = Project::pieces();
    project.warpweft("link kernel.ll twice.ll --emit ptx -o old.ptx").succeeds();
    project.edit("kernel.ll", "[3 x i32]", "[4 x i32]");
    project.warpweft("link kernel.ll twice.ll --emit bc -o new.bc").succeeds();
    project.warpweft("inspect old.ptx --diff old.ptx").succeeds().says("no differences");
    let change = json!({
        "item": "variable unread", "fact": "",
        "old": "12 bytes of global memory", "new": "16 bytes of global memory",
    });
    let changes = project.inspect("old.ptx --diff new.bc");
    assert!(changes["changes"].as_array().unwrap().contains(&change), "{changes}");
}

#[test]
fn a_file_without_device_code_is_refused() {
    let project = Project::pieces();
    project.warpweft("inspect").arg(COMMAND).exits(1).says("has no device code");
    project.warpweft("inspect twice.cu").exits(1).says("`twice.cu`: it is not bitcode");
    project
        .warpweft("inspect kernel.ll --kernel sine")
        .exits(1)
        .says("no kernel `sine`; it has wave");
}
