//! `warpweft_build::Builder`, under plain cargo.

use std::fs;

use crate::project::{COMMAND, Project, Run, archs, image, target_dir};

#[test]
fn the_instances_that_the_kernel_crate_names_run_and_others_say_what_to_use() {
    let project = Project::fixture("library");
    let printed = project.cargo("run --example user scale add_seven square").succeeds();
    assert_eq!(printed.stdout, "1020\n17\n100\n");
    assert_eq!(archs(&image(&target_dir().join("debug/examples/user"))), ["sm_89"]);

    for kernel in ["add_eight", "twins", "returned"] {
        let printed = project.cargo(&format!("run --example user {kernel}")).succeeds();
        assert!(printed.stdout.contains("cargo warpweft"), "{}", printed.stdout);
        assert!(printed.compiled().is_empty(), "{}", printed.stderr);
    }
}

#[test]
fn an_edit_or_a_feature_is_followed_and_stale_code_never_runs() {
    let project = Project::fixture("library");
    let scale = |flags: &str| project.cargo(&format!("run --example user {flags} scale"));
    assert_eq!(scale("").succeeds().stdout, "1020\n");
    assert_eq!(scale("--features triple").succeeds().stdout, "1030\n");
    scale("--features mismatch").succeeds().says("other source or features");

    project.edit("kernels/src/factor.rs", "{ 2 }", "{ 5 }");
    assert_eq!(scale("").succeeds().stdout, "1050\n");
    project.edit("kernels/src/lib.rs", "OFFSET.get()", "std::process::id()");
    scale("").exits(101).says("kernels/src/lib.rs:12").says("could not compile the kernels");
}

#[test]
fn a_feature_that_another_package_turns_on_is_followed_or_named() {
    let project = Project::fixture("library");
    let printed = project.cargo("run --features narrow --example user fill").succeeds();
    assert_eq!(printed.stdout, "2\n");

    project.write(
        ".cargo/config.toml",
        &(project.read(".cargo/config.toml") + "[alias]\napp = \"run -p library-app\"\n"),
    );
    assert_eq!(project.cargo("app --features loud settings").succeeds().stdout, "1\n");
    project
        .cargo("app settings")
        .succeeds()
        .says("only the device's `library-word` has `feature=\"loud\"`");

    // Now tests have a feature that programs lack, though both share one run of the build script.
    let dependency =
        "[dev-dependencies]\nlibrary-word = { path = \"word\", features = [\"loud\"] }\n";
    project.edit(
        "Cargo.toml",
        "[build-dependencies]",
        &format!("{dependency}[build-dependencies]"),
    );
    assert_eq!(project.cargo("app settings").succeeds().stdout, "0\n");
    assert_eq!(project.cargo("run --example user settings").succeeds().stdout, "1\n");
}

#[test]
fn the_variables_and_files_that_a_dependency_reads_are_followed() {
    let project = Project::fixture("library");
    let run = || project.cargo("run --example user settings");
    assert_eq!(run().env("WORD_THOUSANDS", "").succeeds().stdout, "1000\n");
    assert_eq!(run().succeeds().stdout, "0\n");
    assert_eq!(run().env("WORD_TENS", "2").succeeds().stdout, "20\n");
    project.write("word/hundreds", "3");
    assert_eq!(run().env("WORD_TENS", "2").succeeds().stdout, "320\n");
}

#[test]
fn another_backend_compiles_and_its_crash_is_an_error() {
    let project = Project::fixture("library");
    let run = || project.cargo("run --example user square");
    assert_eq!(run().env("BACKEND", COMMAND).succeeds().stdout, "100\n");

    let backend =
        project.script("backend", "echo 'LLVM ERROR: no' >&2; ulimit -c 0; kill -ABRT $$");
    let printed = run().env("BACKEND", backend).exits(101);
    printed.says("the device compiler stopped unexpectedly").says("SIGABRT").says("LLVM ERROR: no");
}

#[test]
fn each_package_is_built_with_its_own_profile() {
    let project = Project::fixture("library");
    project.edit("kernels/src/factor.rs", "cfg!(feature = \"triple\")", "!cfg!(debug_assertions)");
    // `--release` would build the whole compiler again, for the build script.
    let profile =
        "[profile.dev.package.library-word]\ndebug-assertions = false\noverflow-checks = true\n";
    project.write("Cargo.toml", &(project.read("Cargo.toml") + profile));
    let run = |setting: &str| {
        let line =
            format!("run --config profile.dev.package.{setting} --example user scale overflow");
        project.cargo(&line).succeeds()
    };
    run("library-kernels.debug-assertions=false")
        .says("1030\n")
        .says("attempt to subtract with overflow");
    run("library-word.overflow-checks=false")
        .says("only the device's `library-word` has `overflow-checks`");
}

#[test]
fn a_package_builds_its_own_kernels_and_under_the_command_every_instance_runs() {
    let project = Project::fixture("library");
    let script = project.read("build.rs").replace("\"kernels\"", "\".\"");
    fs::remove_file(project.dir.join("build.rs")).unwrap();
    project.write("kernels/build.rs", &script.replace("\"mismatch\"", "\"triple\""));
    let dependency =
        "[build-dependencies]\nwarpweft-build = { path = \"$CRATES/warpweft-build\" }\n";
    project.write("kernels/Cargo.toml", &(project.read("kernels/Cargo.toml") + dependency));

    assert_eq!(project.cargo("run --example user scale add_seven").succeeds().stdout, "1020\n17\n");
    let printed = project.warpweft("run --example user scale add_eight twins").succeeds();
    assert_eq!(printed.stdout, "1020\n18\n9\n");
}
