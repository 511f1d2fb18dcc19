//! The host JIT. A library's host code runs without a GPU.

use std::fs;
use std::process::Command;
use std::time::Duration;

use warpweft_cxx::{
    Arch, Cache, Error, Jit, Kind, Linker, Nvrtc, Object, Operator, OptLevel, Result, Source,
};
use warpweft_nvidia::toolkit::Toolkit;

use crate::{AWKWARD, as_saved, assert_says, call, clang_after, jit, sass, write};

const CALLER: &str = r#"
    extern "C" __device__ float op(const float* x);
    __global__ void kernel(float* x) { *x = op(x); }
    extern "C" void launch(float* x) { kernel<<<1, 1>>>(x); }"#;

/// An operator that is marked not to be inlined, and has a local array.
const OPERATOR: &str = r#"
    __device__ __noinline__ void reverse(float* to, const float* from) {
        for (int i = 0; i < 96; i++) to[95 - i] = from[i] * 12345.0f;
    }
    extern "C" __device__ __noinline__ float op(const float* x) {
        float local[96], sum = 0;
        reverse(local, x);
        for (int i = 0; i < 96; i++) sum = sum * local[i] + local[(i * 7) % 96];
        return sum;
    }"#;

fn caller() -> Jit {
    jit(Source::new("caller.cu", CALLER))
}

#[test]
fn operators_of_every_form_are_inlined_with_their_arrays_in_registers() -> Result<()> {
    let source = Source::new("op.cu", OPERATOR);
    let unoptimised = jit(source.clone()).opt_level(OptLevel::O0).bitcode()?;
    let simple = r#"extern "C" __device__ float op(const float* x) { return *x * 12345.0f; }"#;
    let ir = "define float @op(ptr %x) noinline optnone {\n %a = load float, ptr %x\n %b = fmul float %a, 12345.0\n ret float %b\n}";
    for operator in [
        Operator::source(source),
        Operator::code("op.bc", unoptimised),
        Operator::code("op.ll", ir),
        Operator::code(
            "op.ltoir",
            Nvrtc::new(Source::new("op.cu", simple)).compile(Kind::Ltoir)?.bytes(),
        ),
    ] {
        let object = caller().operator(operator).object()?;
        let sass = sass(object.cubin(Arch::OLDEST).unwrap());
        assert!(sass.contains("12345"), "{sass}");
        assert!(!["CALL", "LDL", "STL"].iter().any(|opcode| sass.contains(opcode)), "{sass}");
    }
    Ok(())
}

#[test]
fn a_function_that_is_not_inlined_can_index_a_struct_that_it_was_passed() -> Result<()> {
    let text = "struct S { int a[3]; };
        __device__ __noinline__ int pick(S s, int i) { return s.a[i]; }
        __global__ void kernel(S s, int* p) { *p = pick(s, *p); }";
    let object = jit(Source::new("pick.cu", text)).object()?;
    assert!(sass(object.cubin(Arch::OLDEST).unwrap()).contains("CALL"));
    Ok(())
}

#[test]
fn small_structs_that_are_only_copied_stay_in_registers() -> Result<()> {
    let text = "struct S { int a[3]; };
        __global__ void kernel(S* p, const int* choices) {
            S kept[4], best = p[9];
            for (int i = 0; i < 4; i++) kept[i] = p[i];
            __syncthreads();
            for (int i = 0; i < 4; i++) p[7 - i] = best = choices[i] ? kept[i] : best;
        }";
    let object = jit(Source::new("structs.cu", text)).object()?;
    let sass = sass(object.cubin(Arch::OLDEST).unwrap());
    assert!(sass.contains("STG") && !sass.contains("STL"), "{sass}");
    Ok(())
}

#[test]
fn cub_keeps_its_values_in_registers_and_takes_few() -> Result<()> {
    let text = "#include <cub/device/device_merge_sort.cuh>
        #include <cub/device/device_reduce.cuh>
        void run(size_t bytes, unsigned* x) {
            cub::DeviceReduce::Reduce(x, bytes, x, x, 1000u, [] __device__ (unsigned a, unsigned b) { return a ^ b; }, 0u);
            cub::DeviceMergeSort::StableSortKeys(x, bytes, x, 1000u, [] __device__ (unsigned a, unsigned b) { return a < b; });
        }";
    let arch = "sm_90".parse().unwrap();
    let sass = sass(jit(Source::new("cub.cu", text)).arch(arch).object()?.cubin(arch).unwrap());
    let sorts: Vec<_> = sass
        .split("//--------------------- .text.")
        .filter(|function| function.contains("DeviceMergeSort"))
        .collect();
    // nvcc uses 40 and 45 registers for the two large kernels.
    assert!(
        !sass.contains("STL") && sorts.len() == 3 && !sorts.iter().any(|sort| sort.contains("R48"))
    );
    Ok(())
}

#[test]
fn a_missing_or_mismatched_operator_is_named() {
    assert_says(caller().object(), &["undefined symbol `op`", "caller.cu"]);
    let wrong = Operator::code("wrong.ll", "define i32 @op(i32 %x) {\n ret i32 %x\n}");
    assert_says(caller().operator(wrong).object(), &["signatures of `op` disagree", "wrong.ll"]);
    assert_says(
        caller().operator(Operator::code("op.bc", b"BC\xc0\xde cut")).object(),
        &["op.bc", "truncated"],
    );
    assert_says(
        caller().operator(Operator::unary("a b", |x: f32| x)).object(),
        &["not the name of a C function"],
    );
}

#[test]
fn each_architecture_gets_its_own_code_and_cudas_atomics_stay_relaxed() -> Result<()> {
    let text = r#"
        __device__ constexpr int list[] = {__CUDA_ARCH_LIST__};
        __global__ void kernel(int* x) {
        #ifdef __CUDA_ARCH__
            atomicAdd(x, __CUDA_ARCH__ * 16 + sizeof list / 4);
        #endif
        }"#;
    let [old, new] = ["sm_75", "sm_90"].map(|arch| arch.parse().unwrap());
    let object = jit(Source::new("archs.cu", text)).arch(old).arch(new).object()?;
    for (arch, number) in [(old, "0x2ee2"), (new, "0x3842")] {
        let sass = sass(object.cubin(arch).unwrap());
        assert!(sass.contains(number) && !sass.contains("MEMBAR"), "{sass}");
    }
    assert!(object.cubin("sm_80".parse().unwrap()).is_none());
    Ok(())
}

#[test]
fn a_library_unloads_and_loads_again() -> Result<()> {
    let text = r#"
        #include <stdexcept>
        __global__ void kernel() {}
        static int calls, *farewells;
        static struct Farewell { ~Farewell() { ++*farewells; } } farewell;
        extern "C" int count(int* at) {
            farewells = at;
            try { throw std::runtime_error("caught"); } catch (const std::exception&) { return ++calls; }
        }
        int mangled() { return 0; }"#;
    let (library, mut farewells) = (jit(Source::new("count.cu", text)).library()?, 0);
    for round in 1..=3 {
        // SAFETY: that is the function's type, and `farewells` outlives the library.
        unsafe {
            let loaded = library.load()?;
            let count = loaded.get::<unsafe extern "C" fn(*mut i32) -> i32>("count")?;
            assert_eq!([count(&raw mut farewells), count(&raw mut farewells)], [1, 2]);
            assert_says(
                loaded.get::<extern "C" fn()>("mangled"),
                &["`_Z7mangledv`", "extern \"C\""],
            );
        }
        assert_eq!(farewells, round);
    }
    Ok(())
}

#[test]
fn objects_and_libraries_link_together() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-o"]).arg(dir.path().join("libthird.so"));
    assert!(
        cc.arg(write(dir.path().join("third.c"), "int third(void) { return 100; }"))
            .status()
            .unwrap()
            .success()
    );
    let part = |text: &str| {
        jit(Source::new(
            "part.cu",
            format!("static __global__ void k() {{}} extern \"C\" {{ {text} }}"),
        ))
    };
    let first = part("int second(); int first() { return 1 + second(); }").object()?;
    let second = part("int third(); int second() { return 20 + third(); }").object()?;
    let linker = Linker::new().object(first).object(second);
    assert_says(linker.link(), &["undefined symbol: third", "part.cu"]);
    assert_eq!(call(&linker.library_dir(dir.path()).library("third").link()?, "first"), 121);
    Ok(())
}

/// Stands in for CUDA's runtime, and tells which objects registered the kernel that was last launched.
const RUNTIME: &str = r#"
    static const void* launchers[64];
    static long owners[64], count, objects, launched;
    long __cudaRegisterFatBinary() { return ++objects; }
    void __cudaRegisterFatBinaryEnd() {}
    void __cudaUnregisterFatBinary() {}
    void __cudaRegisterFunction(long object, const void* launcher) { launchers[count] = launcher; owners[count++] = object; }
    int __cudaPushCallConfiguration() { return 0; }
    int __cudaPopCallConfiguration() { return 0; }
    int __cudaGetKernel(const void** kernel, const void* launcher) { *kernel = launcher; return 0; }
    int cudaLaunchKernel(const void* launcher) {
        launched = 0;
        for (int i = 0; i < count; i++) if (launchers[i] == launcher) launched = launched * 10 + owners[i];
        return 0;
    }
    int __cudaLaunchKernel(const void* launcher) { return cudaLaunchKernel(launcher); }
    int last_launch() { return launched; }"#;

#[test]
fn each_object_launches_its_own_instance_of_a_kernel() -> Result<()> {
    let text = r#"
        extern "C" int last_launch();
        static __device__ double op(double x) { return x * FACTOR; }
        template <class T> __global__ void apply(T* x) { *x = op(*x); }
        inline int launches;
        template <class T> __attribute__((noinline)) void launch(T* x) { launches++; apply<<<1, 1>>>(x); }
        struct Step { virtual void run() { launch<double>(nullptr); } };
        extern "C" int NAME() { Step step, *volatile any = &step; any->run(); return 100 * launches + last_launch(); }"#;
    let text = |name: &str, factor: &str| text.replace("NAME", name).replace("FACTOR", factor);
    let dir = tempfile::tempdir().unwrap();
    let made_by = |command: &mut Command, name: &str, text: &str| {
        let (source, object) = (write(dir.path().join(name), text), dir.path().join("made.o"));
        assert!(command.arg("-c").arg(source).arg("-o").arg(&object).status().unwrap().success());
        Object::read(object)
    };
    let ours = |name, factor| {
        jit(Source::new("step.cu", text(name, factor))).arch("sm_80".parse().unwrap()).object()
    };
    let mut nvcc = Command::new(Toolkit::find().unwrap().unwrap().program("nvcc").unwrap());
    nvcc.args(["-arch=sm_80", "-Xcompiler=-fPIC", "-static-global-template-stub=false"]);
    let library = Linker::new()
        .object(made_by(Command::new("cc").arg("-fPIC"), "runtime.c", RUNTIME)?)
        .object(ours("first", "1.1")?)
        .object(ours("second", "1.2")?)
        .object(made_by(&mut nvcc, "third.cu", &text("third", "1.3"))?)
        .link()?;
    // SAFETY: those are the functions' types, and they reach no GPU.
    let results = unsafe {
        let loaded = library.load()?;
        ["first", "second", "third"]
            .map(|name| loaded.get::<unsafe extern "C" fn() -> i32>(name).unwrap()())
    };
    assert_eq!(results, [101, 202, 303], "one count of launches, and three kernels");
    Ok(())
}

#[test]
fn sources_give_the_same_result_however_they_were_saved() -> Result<()> {
    let temporary = tempfile::tempdir().unwrap();
    let dir = temporary.path().join(AWKWARD);
    let text = "#include \"value.h\"\n#include <far.h>\nextern \"C\" int value() { return VALUE + FAR + __LINE__; }\n";
    write(dir.join("-far/far.h"), "#define FAR sizeof(TEXT)");
    for (index, text) in as_saved(text).into_iter().enumerate() {
        write(dir.join("value.h"), &as_saved("#define VALUE \\\n 40\n")[index % 3]);
        let source = Source::read(write(dir.join("ä b.cu"), text))?.include_dir(dir.join("-far"));
        assert_eq!(
            call(&jit(source.define("TEXT", "\"`a b`; $c\"")).library()?, "value"),
            53,
            "{index}"
        );
    }
    Ok(())
}

#[test]
fn diagnostics_have_the_users_names_and_lines() -> Result<()> {
    let name = "my \"odd\\\" name: 1.cu";
    let source = Source::new(
        name,
        "// A comment\n#include <stdexcept>\n#include \"a/b.h\"\nint x = absent;",
    );
    let result = jit(source.header("a/b.h", "\n\n\n\nint y = missing;")).object();
    let Err(Error::Compile { diagnostics, .. }) = result else { panic!("{result:?}") };
    let places: Vec<_> = diagnostics
        .iter()
        .filter(|diagnostic| diagnostic.is_error)
        .map(|diagnostic| (&*diagnostic.file, diagnostic.line))
        .collect();
    assert_eq!(places, [("a/b.h", 5), (name, 4)]);

    assert_says(
        jit(Source::new("a.cu", "\n#include <absent.h>")).object(),
        &["a.cu:2:10", "absent.h"],
    );
    assert_says(
        jit(Source::new("a.cu", "__managed__ int x;")).object(),
        &["a.cu:1", "no `__managed__`"],
    );
    for _ in 0..2 {
        let object = jit(Source::new("a.cu", "#warning take care")).object()?;
        assert_eq!(
            object.log().matches("a.cu:1:2: warning: take care").count(),
            1,
            "{}",
            object.log()
        );
    }
    Ok(())
}

#[test]
fn options_show_in_the_log_the_code_and_the_kept_files() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let text = "#include \"one.h\"\nconsteval int two() { return 2; }\n__global__ void k(int* x) { *x = one + two(); }";
    let source =
        Source::new("options.cu", text).header("one.h", "#include <cerrno>\nenum { one = 1 };");
    let jit = jit(source)
        .flag("-std=c++20")
        .debug(true)
        .verbose(true)
        .trace_includes(true)
        .keep(dir.path());
    let object = jit.object()?;
    for expected in ["--cuda-device-only", "optimise sm_75, ", "\n. one.h", "/cerrno"] {
        assert!(object.log().contains(expected), "no {expected} in {}", object.log());
    }
    let has = |bytes: &[u8], text: &str| {
        bytes.windows(text.len()).any(|window| window == text.as_bytes())
    };
    assert!(
        has(object.bytes(), ".debug_info")
            && has(object.cubin(Arch::OLDEST).unwrap(), "options.cu")
    );
    let kept: Vec<_> = fs::read_dir(dir.path())
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    for ending in ["host.o", "sm_75.bc", "optimise.ll", ".ptx", ".cubin"] {
        assert!(kept.iter().any(|name| name.ends_with(ending)), "no {ending} in {kept:?}");
    }
    Ok(())
}

#[test]
fn a_compiler_that_crashes_hangs_or_is_missing_is_an_error_that_leaves_no_files() {
    let (dir, cache) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let attempt = |text: &str| Jit::new(Source::new("a.cu", text)).cache(Cache::at(cache.path()));
    let result = attempt("#pragma clang __debug crash").object();
    assert!(matches!(result, Err(Error::Crash { .. })), "{result:?}");
    let hung = attempt("").clang(clang_after(dir.path(), "sleep 600"));
    let result = hung.timeout(Duration::from_secs(1)).object();
    assert!(matches!(result, Err(Error::Timeout { .. })), "{result:?}");
    assert_says(
        attempt("").clang(dir.path().join("absent")).object(),
        &["there is no clang at", "absent"],
    );
    assert_says(attempt("").clang("true").object(), &["is not clang", "WARPWEFT_CLANG"]);

    let mut left: Vec<_> =
        fs::read_dir(cache.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    left.sort();
    assert_eq!(left, ["artifacts", "headers", "include", "locks", "passes"]);
}
