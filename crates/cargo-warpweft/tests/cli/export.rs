//! `export`.

use std::collections::BTreeMap;
use std::fs;

use warpweft_image::Manifest;

use crate::project::{Project, Run, archs, built, image, ptxas};

fn outputs(project: &Project) -> BTreeMap<String, String> {
    let entries = fs::read_dir(project.dir.join("out")).unwrap().map(Result::unwrap);
    entries
        .map(|entry| {
            (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap())
        })
        .collect()
}

fn kernel_names(json: &str) -> Vec<String> {
    let manifest = Manifest::from_json(json.as_bytes()).unwrap();
    manifest.kernels.into_iter().map(|kernel| kernel.name).collect()
}

#[test]
fn a_library_gives_ptx_that_assembles_for_each_architecture() {
    let project = Project::fixture("suite");
    let line = "export -p suite-kernels --arch sm_75,sm_90a,sm_120 --maths libdevice --out-dir out";
    project.warpweft(line).succeeds();
    for arch in ["sm_75", "sm_90a", "sm_120"] {
        let line = format!("-arch={arch} out/suite_kernels.{arch}.ptx -o out.cubin");
        project.command(ptxas(), &line).succeeds();
    }
    let json = project.read("out/suite_kernels.json");
    assert_eq!(kernel_names(&json), ["wave"]);
    assert!(json.contains("\"libdevice\"") && json.contains("\"OFFSET\""), "{json}");
}

#[test]
fn two_targets_of_one_name_are_refused() {
    let project = Project::empty();
    project.write("Cargo.toml", "[workspace]\nresolver = '3'\nmembers = ['one', 'two']");
    for (name, target) in [("one", "[lib]"), ("two", "[[bin]]")] {
        let manifest = format!(
            "[package]\nname = '{name}'\nedition = '2024'\n{target}\nname = 'clash'\npath = 'k.rs'\n\
             [dependencies]\nwarpweft = {{ path = \"$CRATES/warpweft\" }}"
        );
        project.write(format!("{name}/Cargo.toml"), &manifest);
        let source = format!("#[warpweft::kernel]\npub fn {name}() {{}}\npub fn main() {{}}");
        project.write(format!("{name}/k.rs"), &source);
    }
    let printed = project.warpweft("export --workspace --out-dir out").exits(1);
    printed.says("both called `clash`").says("one/Cargo.toml").says("two/Cargo.toml");
    assert!(!project.dir.join("out").exists());
}

#[test]
fn kernels_that_can_panic_assemble_under_the_lightest_pipelines() {
    let project = Project::fixture("suite");
    for pipeline in ["none", "cleanup"] {
        let line =
            format!("export -p suite-kernels --pipeline {pipeline} --arch sm_90 --out-dir out");
        project.warpweft(&line).succeeds();
        assert!(project.read("out/suite_kernels.ptx").contains("trap;"), "{pipeline}");
        project.command(ptxas(), "-arch=sm_90 out/suite_kernels.ptx -o out.cubin").succeeds();
    }
}

#[test]
fn a_program_adds_its_instances_and_keeps_its_own_image() {
    let project = Project::fixture("suite");
    project.warpweft("export -p suite-app --emit ptx --arch sm_90 --out-dir out").succeeds();
    assert_eq!(
        Vec::from_iter(outputs(&project).keys()),
        ["suite-app.h", "suite-app.json", "suite-app.ptx"]
    );
    assert_eq!(kernel_names(&project.read("out/suite-app.json")), ["map", "wave"]);
    project.command(ptxas(), "-arch=sm_90 out/suite-app.ptx -o out.cubin").succeeds();
    assert_eq!(archs(&image(&built("debug/suite-app"))), ["sm_86"]);
}

#[test]
fn the_header_describes_the_parameters_to_c() {
    let project = Project::fixture("suite");
    project.warpweft("export -p suite-kernels --out-dir out").succeeds();
    let program = r#"
        #include <stdio.h>
        #include "out/suite_kernels.h"

        int main(void) {
            const float input[1] = {0};
            suite_kernels_wave_params params = {.int_ = 3, .double_ = input, .double_len = 1, .out_len = 9};
            void *args[suite_kernels_wave_PARAM_COUNT];
            suite_kernels_wave_pack(&params, args);
            printf("%s %d %zu %zu %d %s", suite_kernels_wave_SYMBOL, suite_kernels_wave_MAX_THREADS,
                   sizeof params.int_, sizeof params.line, (int)*(uint64_t *)args[5],
                   suite_kernels_OFFSET_SYMBOL);
        }
    "#;
    project.write("main.c", program);
    project.command("cc", "-std=c11 -pedantic -Wall -Werror main.c -o main").succeeds();
    assert_eq!(
        project.command(project.dir.join("main"), "").succeeds().stdout,
        "wave 128 1 8 9 OFFSET"
    );
}

#[test]
fn the_same_source_gives_the_same_bytes_from_any_folder() {
    let export = || {
        let project = Project::fixture("suite");
        project.warpweft("export -p suite-app --out-dir out").succeeds();
        outputs(&project)
    };
    assert_eq!(export(), export());
}

#[test]
fn a_failed_export_leaves_the_old_files() {
    let project = Project::fixture("suite");
    let export = || project.warpweft("export -p suite-kernels --out-dir out");
    export().succeeds();
    let before = outputs(&project);

    project.edit(
        "kernels/src/lib.rs",
        "f32::from(int)",
        "(std::process::id() + u32::from(int)) as f32",
    );
    export().exits(1).says("--> kernels/src/lib.rs:").says("could not compile the kernels");
    project.write("kernels/src/lib.rs", "");
    export().exits(1).says("no kernels to export in `suite_kernels`");
    assert_eq!(outputs(&project), before);
}

#[test]
fn odd_names_and_paths_give_valid_ptx_and_no_input_is_replaced() {
    const FOLDER: &str = "a\"b\\c,\né";
    const KERNELS: &str = "use warpweft::prelude::*;
        #[constant] static A7: Constant<u32> = Constant::new(7);
        #[kernel] fn inlined_at(out: Out<u32>) { for (_, slot) in out { *slot = A7.get() } }
        #[kernel] fn function_name(out: Out<u32>) { for (_, slot) in out { *slot = 1 } }";
    let project = Project::program(&format!(
        "#[path = {:?}] mod odd;\nfn main() {{}}",
        format!("{FOLDER}/odd.rs")
    ));
    project.write(format!("src/{FOLDER}/odd.rs"), KERNELS);
    for route in ["llvm", "nvvm-lto"] {
        let line = format!("export --lineinfo --route {route} --emit ptx,cubin --out-dir out");
        project.warpweft(&line).succeeds();
        project.command(ptxas(), "out/program.ptx -arch=sm_90").succeeds();
        project.warpweft("inspect out/program.ptx --ptx").succeeds().says("*slot = A7.get()");
    }

    let other = "define void @other() {\n ret void\n}";
    project.write("a,b/program.ll", other);
    project.edit(
        "Cargo.toml",
        "[dep",
        "[package.metadata.warpweft]\nlink = [\"a,b/program.ll\"]\n[dep",
    );
    for flag in ["", "--link a,b/program.ll"] {
        let line = format!("export {flag} --emit ll --out-dir a,b");
        project.warpweft(&line).exits(1).says("would replace the input");
    }
    assert_eq!(project.read("a,b/program.ll"), other);
}

const STRICT: &str = "-pedantic -Wall -Wextra -Wshadow -Werror";

/// A release export of the `entries` fixture, beside a link to the toolkit's headers.
fn with_entries() -> Project {
    let project = Project::fixture("entries");
    project.warpweft("export --release --out-dir out").succeeds();
    let headers = ptxas().parent().unwrap().with_file_name("include");
    std::os::unix::fs::symlink(headers, project.dir.join("cuda")).unwrap();
    project
}

#[test]
fn the_header_chooses_the_fast_entry_where_its_preconditions_hold() {
    let project = with_entries();
    // A second header has the same helpers.
    let other =
        project.read("out/entries.h").replace("entries", "other").replace("ENTRIES", "OTHER");
    project.write("both.h", &format!("#include \"out/entries.h\"\n{other}other_scale_params p;\n"));
    for (compiler, language) in [("cc", "-xc -std=c11"), ("c++", "-xc++ -std=c++11")] {
        let compile = |line: &str| {
            project
                .command(compiler, &format!("{language} {STRICT} -isystem cuda {line}"))
                .succeeds()
        };
        compile("-Wconversion -fsyntax-only both.h");
        compile("-Wconversion -fsyntax-only -include cuda.h both.h");
        compile("-fsyntax-only -DON_GPU launches.c");
        compile("-fsanitize=undefined -fsanitize-undefined-trap-on-error launches.c -o launches");
        project.command(project.dir.join("launches"), "").succeeds().says("18 choices, 0 launches");
    }

    let manifest = Manifest::from_json(project.read("out/entries.json").as_bytes()).unwrap();
    let pairs =
        manifest.kernels.iter().filter_map(|kernel| Some((kernel, kernel.fast_entry.as_ref()?)));
    let pairs = Vec::from_iter(pairs);
    assert_eq!(pairs.len(), 3);
    pairs.iter().for_each(|(general, fast)| assert_eq!(general.params, fast.params));
    project.command(ptxas(), "-arch=sm_90 out/entries.ptx -o out.cubin").succeeds();
}

#[test]
#[ignore = "needs a GPU"]
fn each_entry_gives_its_results_through_the_header_and_by_name() {
    let project = with_entries();
    project
        .command("cc", "-isystem cuda -DON_GPU launches.c -l:libcuda.so.1 -o launches")
        .succeeds();
    project.command(project.dir.join("launches"), "").succeeds().says("18 choices, 26 launches");
}
