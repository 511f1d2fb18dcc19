//! Kernels give the host's results under every setting of the host's build.
//!
//! Each profile builds the dependencies again, so one test covers several settings.

use crate::project::{Project, Run, built, image, script};

#[test]
fn release_with_fat_lto_strip_and_abort_keeps_its_kernels() {
    let project = Project::fixture("suite");
    let profile =
        "[profile.release]\nlto = \"fat\"\nstrip = true\npanic = \"abort\"\ncodegen-units = 1\n";
    project.write("Cargo.toml", &(project.read("Cargo.toml") + profile));
    assert_eq!(project.warpweft("run -p suite-app --release").succeeds().stdout, "app 107\n");

    // A kernel's panic is still an error on the CPU device, each time, and any other panic still aborts.
    let program = r#"
        use warpweft::prelude::*;
        #[kernel]
        fn fail(at: u32) {
            block::sync();
            assert!(thread::rank() != at, "at {at}");
        }
        fn main() -> warpweft::Result<()> {
            let device = Device::cpu()?;
            for at in [1, 2, 4] {
                fail(at).launch(&device, Grid::new(2, 4))?;
                let message = |error: warpweft::Error| error.panic().unwrap().message.clone();
                println!("{:?}", device.synchronize().map_err(message));
            }
            std::panic::set_hook(Box::new(|_| println!("the host's")));
            panic!()
        }"#;
    project.write("app/src/main.rs", program);
    let dependency = "warpweft.workspace = true\n";
    project.write("app/Cargo.toml", &(project.read("app/Cargo.toml") + dependency));
    let output = project.warpweft("run -p suite-app --release").exits(128 + 6);
    assert_eq!(output.stdout, "Err(\"at 1\")\nErr(\"at 2\")\nOk(())\nthe host's\n");
}

#[test]
fn thin_lto_with_full_debug_information_follows_an_edit() {
    let project = Project::fixture("suite");
    let run = || {
        let mut command = project.warpweft("run -p suite-app --config profile.dev.lto='thin'");
        command.args(["--config", "profile.dev.package.suite-app.debug=2"]).succeeds().stdout
    };
    assert_eq!(run(), "app 107\n");
    project.edit("app/src/main.rs", "+ 1", "+ 2");
    project.edit("kernels/src/lib.rs", "wrapping_mul(2)", "wrapping_mul(3)");
    assert_eq!(run(), "app 111\n");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_host_gets_its_processor_coverage_and_linker_and_kernels_get_its_code() {
    let project = Project::fixture("suite");
    let mut command = project.warpweft("run -p suite-app --target host-tuple");
    let linker = script(&built("gnu-gcc"), r#"touch linked; exec cc "$@" -fuse-ld=bfd"#);
    let flags =
        format!("-Ctarget-cpu=native\x1f-Cinstrument-coverage\x1f-Clinker={}", linker.display());
    let printed = command.env("CARGO_ENCODED_RUSTFLAGS", &flags).succeeds();
    assert!(project.dir.join("linked").exists());
    let host = if is_x86_feature_detected!("avx2") { "the host has AVX2\n" } else { "" };
    assert_eq!(printed.stdout, format!("app 107\n{host}"));
    let files = project.dir.read_dir().unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(
        files.filter(|file| file.extension().is_some_and(|ending| ending == "profraw")).count(),
        1
    );
    drop(project);

    // Reusing the same flags avoids rebuilding the dependencies.
    let project = Project::fixture("extensions");
    let mut command = project.warpweft("test --target host-tuple");
    let printed = command.env("CARGO_ENCODED_RUSTFLAGS", flags).succeeds();
    printed.says("layouts_that_follow_the_extensions_are_the_hosts ... ok");
}

#[test]
fn the_wrapper_in_the_users_configuration_is_called() {
    let project = Project::fixture("suite");
    project.script("wrapper", r#"echo "$CARGO_CRATE_NAME" >> "${0%/*}/log"; exec "$@""#);
    let config = project.read(".cargo/config.toml") + "[build]\nrustc-wrapper = \"./wrapper\"\n";
    project.write(".cargo/config.toml", &config);
    let printed = project.warpweft("run -p suite-app").env_remove("RUSTC_WRAPPER").succeeds();
    assert_eq!(printed.stdout, "app 107\n");
    assert!(project.read("log").ends_with("suite_kernels\nsuite_app\n"), "{}", project.read("log"));
}

#[test]
fn a_wrapper_that_caches_outputs_but_not_bitcode_loses_no_kernel() {
    let project = Project::fixture("suite");
    let forgetful = r#"
        if [ "$CARGO_CRATE_NAME" = suite_kernels ]; then
            for word; do shift; [ "$word" = -Csave-temps ] || set -- "$@" "$word"; done
        fi
        exec "$@""#;
    let wrapper = project.script("wrapper", forgetful);
    let printed = project.warpweft("run -p suite-app").env("RUSTC_WRAPPER", wrapper).succeeds();
    assert_eq!(printed.stdout, "app 107\n");
    assert_eq!(image(&built("debug/suite-app")).manifest.kernels.len(), 1);
}
