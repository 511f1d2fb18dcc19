//! NVRTC.

use std::time::Duration;

use warpweft_cxx::{DeviceCode, Error, Kind, Nvrtc, Result, Source};

use crate::{AWKWARD, as_saved, assert_says, write};

const NAMES: &str = r#"
    extern "C" __global__ void plain() {}
    __device__ int counter;
    namespace a { __global__ void step(int*) {} __constant__ float table[4]; }
    namespace b { __global__ void step(int*) {} namespace c { __global__ void deep(int*) {} } }
    __global__ void fill(int*, int) {}
    __global__ void fill(const float* __restrict__, unsigned) {}
    template <class T, int N> __global__ void scale(T* x) { *x *= N * a::table[counter]; }
    using real = double;"#;

fn compile(source: Source) -> Result<DeviceCode> {
    Nvrtc::new(source).compile(Kind::Ptx)
}

fn named() -> Nvrtc {
    Nvrtc::new(Source::new("names.cu", NAMES))
        .instantiate("scale<float, 2>")
        .instantiate("scale<real, 1 + 2>")
}

#[test]
fn source_names_give_symbols_in_every_kind() -> Result<()> {
    for kind in [Kind::Ptx, Kind::Cubin, Kind::Ltoir] {
        let code = named().arch("sm_90".parse().unwrap()).compile(kind)?;
        assert_eq!(warpweft_compiler::Input::new("", code.bytes().into()).unwrap().kind(), kind);
        for (name, symbol) in [
            ("plain", "plain"),
            ("a::step", "_ZN1a4stepEPi"),
            ("::b::step", "_ZN1b4stepEPi"),
            ("deep", "_ZN1b1c4deepEPi"),
            ("c::deep(int *)", "_ZN1b1c4deepEPi"),
            ("fill(int*,int)", "_Z4fillPii"),
            ("fill(const float*, unsigned int)", "_Z4fillPKfj"),
            ("_Z4fillPii", "_Z4fillPii"),
            ("scale<float,2>", "_Z5scaleIfLi2EEvPT_"),
            ("scale<real, 1 + 2>", "_Z5scaleIdLi3EEvPT_"),
            ("scale<double, 3>", "_Z5scaleIdLi3EEvPT_"),
        ] {
            assert_eq!(code.kernel_symbol(name)?, symbol, "{name} in {kind}");
        }
        assert_eq!(
            [code.variable_symbol("counter")?, code.variable_symbol("table")?],
            ["counter", "_ZN1a5tableE"]
        );
    }
    Ok(())
}

#[test]
fn types_and_namespaces_are_written_as_in_the_source() -> Result<()> {
    let lists = [
        "void",
        "unsigned",
        "size_t, const uint32_t*",
        "std::int64_t, cuda::std::uint64_t, ptrdiff_t, uintptr_t",
        "long unsigned int",
        "long long int, signed, short int",
        "char",
        "int8_t",
        "uint8_t, int16_t, uint16_t, int32_t",
        "const int, float* const __restrict__",
        "a::Pair<const unsigned, int>",
        "a::Pair<unsigned, int>",
    ];
    let mut text = String::from(
        "#include <cstdint>
        namespace a { inline namespace v1 { template <class, class> struct Pair {}; __global__ void g() {} } }
        namespace b { inline namespace v1 { __global__ void g() {} } }",
    );
    text.extend(
        lists
            .iter()
            .zip(700..)
            .map(|(list, at)| format!("\n__global__ void f({list}) {{ __nanosleep({at}); }}")),
    );
    let code = compile(Source::new("f.cu", text))?;
    let ptx = String::from_utf8_lossy(code.bytes());
    for (list, at) in lists.iter().zip(700..) {
        let head = format!(" {}(", code.kernel_symbol(&format!("f({list})"))?);
        let body = ptx.split(".entry").find(|entry| entry.starts_with(&head)).unwrap();
        assert!(body.contains(&format!(" {at};")), "{list}: {body}");
    }
    for name in ["a::g", "::a::g(void)", "a::v1::g"] {
        assert_eq!(code.kernel_symbol(name)?, "_ZN1a2v11gEv");
    }
    assert_says(code.kernel_symbol("g"), &["more than one"]);
    assert_says(code.kernel_symbol("f(long)"), &["no kernel"]);
    Ok(())
}

#[test]
fn an_ambiguous_or_unknown_name_lists_the_candidates() -> Result<()> {
    let code = named().compile(Kind::Ptx)?;
    assert_says(code.kernel_symbol("step"), &["more than one", "a::step(int*)", "b::step(int*)"]);
    assert_says(
        code.kernel_symbol("fill"),
        &["fill(int*, int)", "fill(float const*, unsigned int)"],
    );
    assert_says(
        code.kernel_symbol("scale"),
        &["scale<float, 2>(float*)", "scale<double, 3>(double*)"],
    );
    assert_says(
        code.kernel_symbol("scale<int, 2>"),
        &["no kernel", "scale<float, 2>", "`instantiate`"],
    );
    assert_says(code.kernel_symbol("::deep"), &["no kernel", "b::c::deep(int*)"]);
    assert_says(code.kernel_symbol("counter"), &["no kernel"]);
    assert_says(code.variable_symbol("conter"), &["no variable", "it has:\n  counter"]);
    assert_says(named().instantiate("scale<nothing, 1>").compile(Kind::Ptx), &["nothing"]);
    Ok(())
}

#[test]
fn headers_come_from_memory_from_folders_and_from_the_toolkit() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    write(dir.path().join("disk.h"), "#define DISK 20");
    let text = r#"
        #include <stdint.h>
        #include <cstdint>
        #include <cuda_fp16.h>
        #include <cub/warp/warp_reduce.cuh>
        #include <disk.h>
        #include "util/memory.h"
        __global__ void k(std::uint32_t* x, uint8_t, __half) { *x = TWICE(DISK + MEMORY) + sizeof(TEXT); }"#;
    let source = Source::new("k.cu", text)
        .header("util/memory.h", "#define MEMORY 300")
        .include_dir(dir.path());
    let code = compile(source.define("TWICE(x)", "(2 * (x))").define("TEXT", "\"a b; $c\""))?;
    assert!(String::from_utf8_lossy(code.bytes()).contains(", 648;"));
    Ok(())
}

#[test]
fn a_file_beside_the_source_hides_a_header_only_from_quotes() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let path = |name| dir.path().join(name);
    write(path("src/v.h"), "#define V 71");
    write(path("include/v.h"), "#define V 72");
    write(path("src/only.h"), "#define V 73");
    write(path("src/stddef.h"), "#define V 74");
    write(path("src/vector_types.h"), "#error hidden");
    for (lines, value) in [
        ("#include \"v.h\"", 71),
        ("#include <v.h>", 72),
        ("#include \"memory.h\"", 73),
        ("#include \"stddef.h\"", 74),
        ("#include <stddef.h>\n#include <vector_types.h>\n#ifndef V\n#define V 75\n#endif", 75),
    ] {
        let text = format!("{lines}\n__global__ void k(int* x) {{ *x = V; }}");
        let source =
            Source::read(write(path("src/k.cu"), text))?.header("memory.h", "#include \"only.h\"");
        let flagged = Nvrtc::new(source.clone()).flag(format!("-I{}", path("include").display()));
        for job in [Nvrtc::new(source.include_dir(path("include"))), flagged] {
            let code = job.compile(Kind::Ptx)?;
            assert!(
                String::from_utf8_lossy(code.bytes()).contains(&format!(", {value};")),
                "{lines}"
            );
        }
    }
    Ok(())
}

#[test]
fn sources_give_the_same_code_however_they_were_saved() -> Result<()> {
    let temporary = tempfile::tempdir().unwrap();
    let dir = temporary.path().join(AWKWARD);
    let headers = as_saved("#define VALUE \\\n 42\n");
    let sources =
        as_saved("#include \"value.h\"\n__global__ void k(int* x) { *x = VALUE + __LINE__; }\n");
    for (index, text) in sources.into_iter().enumerate() {
        write(dir.join("value.h"), &as_saved("#include \"sub/a.h\"")[index]);
        write(dir.join("sub/a.h"), "#include \"../../b.h\"");
        write(dir.join("../b.h"), &headers[index]);
        let code = compile(Source::read(write(dir.join("ä b.cu"), text))?)?;
        assert!(String::from_utf8_lossy(code.bytes()).contains(", 44;"), "{index}");
    }
    Ok(())
}

#[test]
fn a_marked_header_can_be_included_by_its_absolute_path() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let file = |name, text: &str| write(dir.path().join(name), text).display().to_string();
    let marked = file("a b/marked.h", "\u{feff}#pragma once\n#include \"next.h\"\nstruct Once {};");
    file("a b/next.h", "\u{feff}#define VALUE 42");
    let beside = file("a b/plain.h", "#include \"marked.h\"");
    file("src/far.h", &format!("#include <{marked}>"));
    for names in [&[&*marked][..], &[&beside], &["far.h"], &[&marked, "../a b/marked.h", &beside]] {
        let lines: String = names.iter().map(|name| format!("#include \"{name}\"\n")).collect();
        let text = lines + "__global__ void k(int* x) { *x = VALUE; }";
        let code = compile(Source::read(file("src/k.cu", &text))?)?;
        assert!(String::from_utf8_lossy(code.bytes()).contains(", 42;"), "{names:?}");
    }
    Ok(())
}

#[test]
fn a_batch_reports_every_failure_at_its_line() {
    let texts = [
        "\n__global__ void k() { first(); }",
        "__global__ void k() { int unused; }",
        "\n\n#error second",
    ];
    let batch = texts.map(|text| Nvrtc::new(Source::new("my (1): k.cu", text)));
    let [first, fine, second] = Nvrtc::compile_all(&batch, Kind::Cubin).try_into().unwrap();
    assert!(fine.unwrap().log().contains("never referenced"));
    for (result, line, word) in [(first, 2, "first"), (second, 3, "second")] {
        let Err(Error::Compile { diagnostics, .. }) = result else { panic!("{result:?}") };
        let found = &diagnostics[0];
        assert_eq!((&*found.file, found.line, found.is_error), ("my (1): k.cu", line, true));
        assert!(found.message.contains(word));
    }
}

#[test]
fn a_crash_or_a_time_out_is_an_error() {
    let hurried = Nvrtc::new(Source::new("k.cu", "#include <cub/block/block_radix_sort.cuh>"));
    let result = hurried.timeout(Duration::from_millis(20)).compile(Kind::Ptx);
    assert!(matches!(result, Err(Error::Timeout { .. })), "{result:?}");
    // This overflows NVRTC's stack, unless it finds a limit of its own first.
    let result =
        compile(Source::new("k.cu", format!("__device__ int x = {}1;", "(".repeat(2_000_000))));
    assert!(matches!(result, Err(Error::Crash { .. } | Error::Compile { .. })), "{result:?}");
}

#[test]
fn what_would_be_taken_for_something_else_is_refused() {
    let source = || Source::new("k.cu", "");
    assert_says(compile(source().define("A -DB", 1)), &["not the name of a macro"]);
    assert_says(compile(source().define("A", "1\n#error")), &["must be one line"]);
    assert_says(compile(source().header("../up.h", "")), &["relative path"]);
    assert_says(compile(Source::new("k.cu", "int a;\0int b;")), &["NUL"]);
    assert_says(Nvrtc::new(source()).compile(Kind::Bc), &["not LLVM bitcode"]);
    assert_says(Nvrtc::new(source()).flag("--nonsense").compile(Kind::Ptx), &["--nonsense"]);
    assert_says(Source::read("absent.cu"), &["cannot read `absent.cu`"]);
}
