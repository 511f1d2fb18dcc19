//! Every kind of cargo target gets its device code.

use crate::project::{Project, Run, archs, built, everything_in, image};

#[test]
fn binaries_examples_and_benches_run_kernels_from_another_crate() {
    let project = Project::fixture("suite");
    assert_eq!(project.warpweft("run -p suite-app").succeeds().stdout, "app 107\n");
    assert_eq!(
        project.warpweft("run -p suite-app --example example").succeeds().stdout,
        "example 112\n"
    );
    let mut bench = project.warpweft("bench -p suite-app --bench bench --profile dev");
    assert_eq!(bench.succeeds().stdout, "bench 115\n");
}

#[test]
fn tests_and_doctests_run_kernels() {
    let project = Project::fixture("suite");
    project.warpweft("test -p suite-app --test test").succeeds().says("1 passed");
    // From the 2024 edition, rustdoc merges doctests into one program.
    project.warpweft("test -p suite-kernels --doc").succeeds().says("1 passed");
    project.edit("kernels/Cargo.toml", "2024", "2021");
    project.warpweft("test -p suite-kernels --doc").succeeds().says("1 passed");
}

#[test]
fn a_c_program_runs_the_kernels_of_a_shared_or_static_library() {
    let project = Project::fixture("suite");
    project.warpweft("build -p suite-plugin").succeeds();
    for library in ["debug/libsuite_plugin.so", "debug/libsuite_plugin.a"] {
        let mut cc =
            project.command("cc", "plugin/main.c -o main -Wl,--gc-sections -Wl,--fatal-warnings");
        cc.arg(built(library)).args(["-lm", "-ldl", "-lpthread"]).succeeds();
        // Debian's rustc gives a shared library a name, under which the loader then searches for it.
        let mut main = project.command(project.dir.join("main"), "");
        assert_eq!(
            main.env("LD_LIBRARY_PATH", built("debug")).succeeds().stdout,
            "127\n",
            "{library}"
        );
    }
}

#[test]
fn a_manifest_saved_on_windows_keeps_its_settings() {
    let project = Project::fixture("suite");
    let manifest = project.read("app/Cargo.toml").replace('\n', "\r\n");
    project.write("app/Cargo.toml", &format!("\u{feff}{manifest}"));
    project.warpweft("build -p suite-app").succeeds();
    assert_eq!(archs(&image(&built("debug/suite-app"))), ["sm_86"]);
}

#[test]
fn rustc_leaves_no_temporaries_and_macros_get_no_bitcode() {
    let project = Project::fixture("suite");
    project.warpweft("build -p suite-app").succeeds();
    for path in everything_in(&built("debug")) {
        let name = path.file_name().unwrap().to_str().unwrap();
        let is_folder =
            name.len() == 11 && (name.starts_with("rustc") || name.starts_with("rmeta"));
        let is_unit = name.starts_with("suite_") && name.contains(".rcgu.");
        let is_macros = name.starts_with("warpweft_macros") && name.ends_with(".warpweft");
        assert!(!is_folder && !is_unit && !is_macros, "{name}");
    }
}
