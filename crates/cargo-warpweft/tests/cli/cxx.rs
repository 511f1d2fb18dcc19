//! `link` with CUDA C++ and objects, and the closures that a build keeps for C++.

use std::fs;
use std::process::Command;

use object::{Object, ObjectSymbol};
use warpweft_nvidia::toolkit::Toolkit;

use crate::project::{Project, Run, built, each, image, target_dir};

const DEVICE_ONLY: &str = r#"
    #include <factor.h>
    extern "C" __device__ float twice(float);
    __global__ void scale(float* x) { *x = twice(*x) * (FACTOR + EXTRA + FLAG + __CUDA_ARCH__); }"#;

const WITH_HOST_CODE: &str = r#"
    extern "C" __device__ float twice(float);
    extern "C" int from_c();
    __global__ void scale(float* x) { *x = twice(*x); }
    extern "C" int run(float* x) { if (x) scale<<<1, 1>>>(x); return 1 + from_c(); }"#;

/// Runs `link` with a cache that no other build has filled.
fn link(project: &Project, line: &str) -> Command {
    let (mut command, cache) =
        (project.warpweft(&format!("link {line}")), target_dir().join("tmp/cli-cache"));
    _ = fs::remove_dir_all(cache.join("cxx/artifacts"));
    command
        .env("CUDA_HOME", Toolkit::find().unwrap().unwrap().root())
        .env("WARPWEFT_CACHE_DIR", cache);
    command
}

fn without_clang(project: &Project, line: &str) -> Command {
    let mut command = link(project, line);
    command.env("WARPWEFT_CLANG", "/no/clang");
    command
}

#[test]
fn device_code_in_cxx_links_without_clang_for_each_architecture() {
    let project = Project::pieces();
    project.write("scale.cu", DEVICE_ONLY);
    project.write("headers/factor.h", "#define FACTOR 10000");
    let inputs = "scale.cu twice.cu -I headers -D EXTRA=20 -DFLAG";
    without_clang(&project, &format!("{inputs} --arch sm_80,sm_90 --emit fatbin -o a.fatbin"))
        .succeeds();
    for (arch, factor) in [("sm_80", "10821"), ("sm_90", "10921")] {
        project
            .warpweft(&format!("inspect a.fatbin --arch {arch} --sass"))
            .succeeds()
            .says(factor)
            .omits("CALL");
    }
    without_clang(&project, "kernel.ll twice.cu --emit cubin -o a.cubin").succeeds();
    assert_eq!(each(&project.inspect("a.cubin")["kernels"], "symbol"), ["wave"]);

    without_clang(&project, "twice.cu --emit ptx -o twice.ptx").succeeds();
    assert_eq!(project.inspect("twice.ptx")["functions"], serde_json::json!(["twice"]));

    without_clang(&project, "scale.cu --emit ptx -o a.ptx")
        .exits(1)
        .says("scale.cu(2)")
        .says("factor.h");
    let alone = "scale.cu -I headers -DEXTRA -DFLAG --emit cubin -o a.cubin";
    without_clang(&project, alone).exits(1).says("undefined symbol `twice`, used by `scale.cu`");
}

#[test]
fn clang_does_what_nvrtc_cannot() {
    let project = Project::pieces();
    project.write("host.cu", WITH_HOST_CODE);
    let line = "host.cu twice.ll --emit cubin -o a.cubin";
    without_clang(&project, line).exits(1).says("NVRTC takes device code only").says("no clang");
    link(&project, line).succeeds();
    assert_eq!(each(&project.inspect("a.cubin")["kernels"], "symbol"), ["_Z5scalePf"]);
    link(&project, "twice.cu --emit ll -o a.ll").succeeds();
    assert!(project.read("a.ll").contains("@twice(float"));

    project.warpweft("doctor").succeeds().says("ok clang");
    project
        .warpweft("doctor")
        .env("WARPWEFT_CLANG", "/no/clang")
        .succeeds()
        .says("missing clang")
        .says("/no/clang");
}

#[test]
fn a_shared_library_loads_in_a_c_program() {
    let project = Project::pieces();
    project.write("host.cu", WITH_HOST_CODE);
    project.write("part.c", "int from_c(void) { return 41; }");
    project.write(
        "main.c",
        r#"#include <dlfcn.h>
           int main(void) { return ((int (*)(float*))dlsym(dlopen("./a.so", RTLD_NOW), "run"))(0); }"#,
    );
    project.command("cc", "-c -fPIC part.c").succeeds();
    project.command("cc", "main.c -ldl -o main").succeeds();
    link(&project, "host.cu twice.cu part.o --emit shared -o a.so").succeeds();
    project.command(project.dir.join("main"), "").env_clear().exits(42);

    let before = fs::read(project.dir.join("a.so")).unwrap();
    link(&project, "host.cu twice.cu --emit shared -o a.so")
        .exits(1)
        .says("undefined symbol: from_c");
    link(&project, "part.o --emit cubin -o a.so").exits(1).says("`part.o` has no device code");
    project.write("text.o", "text");
    link(&project, "text.o --emit shared -o a.so").exits(1).says("`text.o` is not an object file");
    assert_eq!(fs::read(project.dir.join("a.so")).unwrap(), before);
}

#[test]
fn a_toolkit_in_condas_layout_serves_both_compilers() {
    let (project, toolkit) = (Project::pieces(), Toolkit::find().unwrap().unwrap());
    let target = project.dir.join(format!("conda/targets/{}-linux", std::env::consts::ARCH));
    fs::create_dir_all(&target).unwrap();
    let libraries = toolkit.library("nvrtc").unwrap().parent().unwrap().to_owned();
    for (real, ours) in [
        (toolkit.include_dir().unwrap(), target.join("include")),
        (libraries, target.join("lib")),
        (toolkit.root().join("nvvm"), project.dir.join("conda/nvvm")),
    ] {
        std::os::unix::fs::symlink(real, ours).unwrap();
    }
    project.write("a.cu", "#include <cuda/std/cstdint>\n__global__ void k(int32_t* x) { *x = 1; }");
    for kind in ["cubin", "shared"] {
        link(&project, &format!("a.cu --arch sm_110 --emit {kind} -o a"))
            .env("CUDA_HOME", "conda")
            .succeeds();
    }
}

#[test]
fn objects_give_their_device_code_and_device_code_alone_makes_a_library() {
    let project = Project::pieces();
    project.nvcc("-arch=sm_90 -rdc=true -c twice.cu");
    without_clang(&project, "kernel.ll twice.o --emit cubin -o a.cubin").succeeds();
    without_clang(&project, "a.cubin --emit shared -o a.so").succeeds();
    let bytes = fs::read(project.dir.join("a.so")).unwrap();
    let library = object::File::parse(&*bytes).unwrap();
    let fatbin =
        library.dynamic_symbols().find(|symbol| symbol.name() == Ok("warpweft_fatbin")).unwrap();
    assert!(fatbin.size() > project.dir.join("a.cubin").metadata().unwrap().len());
}

/// `warpweft-cxx` makes its operators in this way.
fn with_operators(closures: &[&str]) -> Project {
    let keep = |closure: &&str| format!("    keep({closure});\n");
    Project::program(&format!(
        "#![allow(unused)]
        use warpweft::__private::{{Operands, Operator}};
        #[warpweft::constant] static GAIN: warpweft::Constant<u32> = warpweft::Constant::new(1);
        fn keep(f: impl Fn(u32) -> u32 + Copy + Send + Sync + 'static) {{
            let run = move |at: Operands| unsafe {{ at.result.cast::<u32>().write(f(at.arguments[0].cast::<u32>().read())) }};
            let code = Operator::of(run).code().unwrap();
            println!(\"{{}} {{}} {{}}\", code.symbol, code.has_state, code.reports);
        }}
        fn fib(n: u32) -> u32 {{ if n < 2 {{ n }} else {{ fib(n - 1) ^ fib(n - 2).rotate_left(n) }} }}
        fn main() {{
            let (n, table) = std::hint::black_box((3u32, &[1u32, 2]));\n{}}}",
        closures.iter().map(keep).collect::<String>()
    ))
}

#[test]
fn operators_are_embedded_and_named_by_their_code() {
    let project = with_operators(&["|x| x ^ 1", "|y| y ^ 1", "move |x| x / n"]);
    let printed = project.warpweft("run").succeeds().stdout;
    let lines: Vec<_> = printed.lines().map(|line| line.split_once(' ').unwrap()).collect();
    assert!(lines[0].0 == lines[1].0 && lines[0].0 != lines[2].0, "{printed}");
    assert_eq!([lines[0].1, lines[2].1], ["false false", "true true"]);
    let manifest = image(&built("debug/program")).manifest;
    assert_eq!((manifest.operators.len(), manifest.kernels.len()), (3, 0));
    project
        .warpweft(&format!("inspect {}", built("debug/program").display()))
        .succeeds()
        .says("GAIN");
}

#[test]
fn an_operator_is_checked_as_a_kernel_is_and_further() {
    let printed = with_operators(&["move |x| table[x as usize]"]).warpweft("build").exits(1);
    printed.says("uses a pointer to host memory").says("src/main.rs:12");
    let project = with_operators(&["|x| GAIN.get()", "fib", "|x| { warpweft::block::sync(); x }"]);
    let printed = project.warpweft("build").exits(1);
    printed
        .says("cannot use the static `GAIN`")
        .says("cannot recurse")
        .says("cannot wait for other threads");
}
