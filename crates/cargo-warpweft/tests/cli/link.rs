//! `link`.

use std::fs;

use warpweft_build::{Kind, Linker};

use crate::project::{Project, Run, each};

/// The fixture, with `twice` in each of these kinds.
fn pieces(kinds: &[&str]) -> Project {
    let project = Project::pieces();
    for &kind in kinds {
        match kind {
            "cubin" | "fatbin" => project.nvcc(&format!("-arch=sm_90 -rdc=true --{kind} twice.cu")),
            _ => {
                _ = project
                    .warpweft(&format!("link twice.ll --emit {kind} -o twice.{kind}"))
                    .succeeds()
            }
        }
    }
    project
}

fn refusal(project: &Project, line: &str) -> String {
    project.warpweft(&format!("link {line} --emit cubin -o out.cubin")).exits(1).stderr
}

#[test]
fn a_function_links_from_every_kind_and_inlines_from_ir() {
    let project = pieces(&["bc", "ptx", "ltoir", "cubin", "fatbin"]);
    for (kind, inlines) in [
        ("ll", true),
        ("bc", true),
        ("ltoir", true),
        ("ptx", false),
        ("cubin", false),
        ("fatbin", false),
    ] {
        project
            .warpweft(&format!(
                "link kernel.ll twice.{kind} --arch sm_90 --emit cubin -o out.cubin"
            ))
            .succeeds();
        let report = project.inspect("out.cubin");
        assert_eq!(each(&report["kernels"], "symbol"), ["wave"]);
        assert_eq!(each(&report["variables"], "symbol"), ["scale", "unread"]);
        assert_eq!(report["kernels"][0]["sass_instructions"]["CALL"].is_null(), inlines, "{kind}");
    }
}

#[test]
fn lto_ir_keeps_the_functions_that_only_ptx_calls() {
    let project = pieces(&[]);
    project.write("idle.ll", "define ptx_kernel void @idle() {\n ret void\n}");
    project.warpweft("link idle.ll twice.ll --relocatable --emit ltoir -o both.ltoir").succeeds();
    project.warpweft("link kernel.ll --relocatable --emit ptx -o kernel.ptx").succeeds();
    project.warpweft("link kernel.ptx both.ltoir --emit cubin -o out.cubin").succeeds();
    assert_eq!(each(&project.inspect("out.cubin")["kernels"], "symbol"), ["idle", "wave"]);
}

#[test]
fn cubins_for_several_architectures_pack_into_a_fatbin() {
    let project = pieces(&[]);
    for arch in ["sm_80", "sm_90a"] {
        project
            .warpweft(&format!(
                "link kernel.ll twice.ll --arch {arch} --emit cubin -o {arch}.cubin"
            ))
            .succeeds();
    }
    project.warpweft("link sm_80.cubin sm_90a.cubin --emit fatbin -o all.fatbin").succeeds();
    assert_eq!(
        project.inspect("all.fatbin")["code"],
        serde_json::json!(["sm_80 cubin", "sm_90a cubin"])
    );
    assert!(refusal(&project, "sm_80.cubin sm_90a.cubin").contains("or emit a fatbin"));
    project.write("idle.ll", "define ptx_kernel void @idle() {\n ret void\n}");
    assert!(refusal(&project, "sm_80.cubin idle.ll").contains("`sm_80.cubin` is already linked"));
}

#[test]
fn symbol_faults_name_their_inputs() {
    let project = pieces(&["ptx", "ltoir", "cubin"]);
    let undefined = refusal(&project, "kernel.ll");
    assert!(undefined.contains("undefined symbol `twice`, used by `kernel.ll`"), "{undefined}");

    project.write(
        "wide.ll",
        &project.read("kernel.ll").replace("@twice(float)", "@twice(double, i8)"),
    );
    for kind in ["ll", "ptx", "ltoir", "cubin"] {
        project.write("again.ll", &project.read("twice.ll"));
        let doubled = refusal(&project, &format!("kernel.ll again.ll twice.{kind}"));
        assert!(
            doubled.contains(&format!(
                "`twice` is defined twice: in `again.ll` and in `twice.{kind}`"
            )),
            "{doubled}"
        );

        let scalar = if kind == "ll" { "f32" } else { "b32" };
        let mismatch = refusal(&project, &format!("wide.ll twice.{kind}"));
        assert!(
            mismatch.contains(&format!("`twice.{kind}` defines it as fn({scalar}) -> {scalar}")),
            "{mismatch}"
        );
        assert!(mismatch.contains("`wide.ll` declares it as fn(f64, i8) -> f32"), "{mismatch}");
    }
}

#[test]
fn a_bad_file_is_named_with_its_fault_and_the_old_output_stays() {
    let project = pieces(&["bc", "ptx", "ltoir", "cubin", "fatbin"]);
    project.write("out.cubin", "old");
    let read = |kind: &str| fs::read(project.dir.join(format!("twice.{kind}"))).unwrap();
    let check = |name: &str, bytes: &[u8], fault: &str| {
        fs::write(project.dir.join(name), bytes).unwrap();
        let said = refusal(&project, &format!("kernel.ll {name}"));
        assert!(said.contains(&format!("`{name}`")) && said.contains(fault), "{said}");
    };
    for kind in Kind::ALL.iter().map(|kind| kind.name()) {
        let bytes = read(kind);
        check(&format!("cut.{kind}"), &bytes[..bytes.len() * 7 / 8], "truncated");
        check(&format!("empty.{kind}"), b"", "is empty");
    }
    check("wrong.cubin", &read("ptx"), "is a cubin, but it holds PTX");
    check("notes.txt", b"Hello", "is not bitcode");
    check("host.ll", b"target triple = \"x86_64-unknown-linux-gnu\"", "a GPU needs");

    let mut newer = read("ltoir");
    newer[6] = 9;
    check("newer.ltoir", &newer, "IR 9.");
    check("newer.ltoir", &newer, "is newer than nvJitLink 1");
    let newer = project.read("twice.ptx").replace(".version 6.3", ".version 99.1");
    check("newer.ptx", newer.as_bytes(), "Unsupported .version 99.1; current version is");

    fs::File::create(project.dir.join("huge.bc")).unwrap().set_len(2 << 30).unwrap();
    assert!(refusal(&project, "huge.bc").contains("larger than the limit of 1024 MiB"));
    assert!(refusal(&project, "absent.bc").contains("`absent.bc`: No such file"));
    assert!(
        refusal(&project, "kernel.ll twice.cubin --arch sm_80")
            .contains("for sm_90, and cannot be linked for sm_80")
    );
    project.warpweft("link twice.ll --arch sm_1 --emit cubin -o out.cubin").exits(2).says("`sm_1`");
    assert_eq!(project.read("out.cubin"), "old");
}

#[test]
fn text_links_alike_however_it_was_saved() {
    let project = pieces(&["ptx"]);
    for (kind, comment) in [("ll", ";"), ("ptx", "//")] {
        let link = |bytes: &[u8]| {
            let file = project.dir.join(format!("saved as.{kind}"));
            fs::write(&file, bytes).unwrap();
            Linker::new()
                .input(project.dir.join("kernel.ll"))
                .input(file)
                .link(Kind::Cubin)
                .unwrap()
        };
        let text = project.read(&format!("twice.{kind}"));
        let windows = format!("\u{feff}{comment} größe\n{text}").replace('\n', "\r\n");
        let wide: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let latin = [comment.as_bytes(), b" gr\xf6\xdfe\n", text.as_bytes()].concat();
        let expected = link(text.as_bytes());
        assert!(
            [windows.as_bytes(), &wide, &latin].into_iter().all(|saved| link(saved) == expected)
        );
    }
}

#[test]
fn each_pipeline_does_its_own_amount() {
    let project = pieces(&[]);
    for (pipeline, keeps_dead, calls) in [
        ("none", true, true),
        ("cleanup", false, true),
        ("default", false, false),
        ("aggressive", false, false),
        ("cgscc(inline),globaldce", false, false),
    ] {
        project
            .warpweft(&format!("link kernel.ll twice.ll --pipeline {pipeline} --emit ll -o out.ll"))
            .succeeds();
        let ir = project.read("out.ll");
        assert_eq!((ir.contains("@dead"), ir.contains("twice")), (keeps_dead, calls), "{pipeline}");
    }
    assert!(
        refusal(&project, "kernel.ll twice.ll --pipeline fast")
            .contains("`fast` is not none, cleanup")
    );
}

#[test]
fn every_stage_can_be_kept_and_timed() {
    let project = pieces(&[]);
    let line = "link kernel.ll twice.ll --route nvvm-lto --keep stages --timings --emit cubin -o out.cubin";
    project.warpweft(line).succeeds().says("ms  optimise sm_75").says("ms  LTO sm_75");
    let kept = fs::read_dir(project.dir.join("stages")).unwrap();
    let kept: Vec<_> =
        kept.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    for stage in
        ["merge.ll", "optimise.ll", "finish.ll", "nvvm.ll", "nvvm.ltoir", "lto.ptx", "cubin.cubin"]
    {
        assert!(kept.iter().any(|file| file.ends_with(stage)), "no {stage} in {kept:?}");
    }
}

#[test]
fn an_output_never_replaces_an_input() {
    let project = pieces(&[]);
    project.write("include/inner.h", "#define TWO 2");
    project.write("outer.h", "#include <inner.h>");
    project.write("main.cu", "#include \"outer.h\"\n__global__ void k(int *p) { *p = TWO; }");
    let at = |name| project.dir.join(name);
    std::os::unix::fs::symlink("main.cu", at("soft")).unwrap();
    fs::hard_link(at("main.cu"), at("hard")).unwrap();
    for output in ["main.cu", "include/../main.cu", "soft", "hard", "outer.h", "include/inner.h"] {
        let before = project.read(output);
        let line = format!("link main.cu -I include --emit ptx -o {output}");
        project.warpweft(&line).exits(1).says("would replace the input");
        assert_eq!(project.read(output), before);
    }

    let source = project.read("twice.ll");
    let error = Linker::new().input(at("twice.ll")).write(Kind::Ll, at("twice.ll")).unwrap_err();
    assert!(error.to_string().contains("would replace the input"), "{error}");
    project.write("kept/01-collect.ll", &source);
    let line = "link kept/01-collect.ll --keep kept --emit ll -o out.ll";
    project.warpweft(line).exits(1).says("would replace the input");
    assert_eq!([project.read("twice.ll"), project.read("kept/01-collect.ll")], [&*source; 2]);
}

#[test]
fn a_symbol_that_ptx_cannot_have_is_refused_by_name() {
    let project = pieces(&[]);
    for name in ["inlined_at", "a.b"] {
        project.write("odd.ll", &format!("define ptx_kernel void @{name}() {{\n ret void\n}}"));
        assert!(refusal(&project, "odd.ll").contains(&format!("`{name}` cannot be a symbol")));
    }
}

#[test]
fn cuda_cxx_with_a_quote_in_its_path_has_lines() {
    let project = pieces(&[]);
    project.write("a\"b/k.CU", "__global__ void histogram_kernel2(float *p) { *p = 1; }");
    project.warpweft("link a\"b/k.CU --lineinfo --emit cubin -o out.cubin").succeeds();
    project
        .warpweft("inspect out.cubin --sass --kernel histogram_kernel2")
        .succeeds()
        .says("*p = 1;");
}
