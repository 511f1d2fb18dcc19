//! Libraries from the JIT, called on a GPU.

use std::ffi::c_void;
use std::path::PathBuf;
use std::process::Command;

use warpweft::Device;
use warpweft_cxx::{Arch, Jit, Kind, Linker, Nvrtc, Operator, OptLevel, Result, Source};
use warpweft_nvidia::toolkit::Toolkit;

/// The GPU, or without one the first architecture to warm the cache for.
pub fn target() -> Result<(Option<Device>, Arch)> {
    let device = Device::best()?;
    let name = match device.properties().compute_capability {
        Some((major, minor)) => format!("sm_{major}{minor}"),
        None => std::env::var("WARPWEFT_WARM")
            .expect("this needs a GPU")
            .split(',')
            .next()
            .unwrap()
            .into(),
    };
    Ok((device.is_gpu().then_some(device), name.parse().unwrap()))
}

/// Applies `op` to 1000 numbers with a kernel of its own, and sums them with Thrust.
const APPLY: &str = r#"
    #include <thrust/device_vector.h>
    #include <thrust/reduce.h>
    #include <thrust/sequence.h>
    #include <cuda/std/array>
    using Captures = cuda::std::array<int, 2>;
    extern "C" __device__ void op(const void* captures, const int* x, int* result);
    __constant__ int bias;
    __device__ int calls;
    __global__ void apply(Captures captures, int* x) {
        int value = x[threadIdx.x], result;
        op(&captures, &value, &result);
        x[threadIdx.x] = result + bias;
        atomicAdd(&calls, 1);
    }
    extern "C" int sum(const Captures* captures, int with_bias, int* total_calls) {
        thrust::device_vector<int> x(1000);
        thrust::sequence(x.begin(), x.end());
        cudaMemcpyToSymbol(bias, &with_bias, sizeof bias);
        apply<<<1, 1000>>>(*captures, x.data().get());
        cudaMemcpyFromSymbol(total_calls, calls, sizeof calls);
        return thrust::reduce(x.begin(), x.end());
    }"#;

const IN_CXX: &str = r#"extern "C" __device__ __noinline__ void op(const void* c, const int* x, int* result) {
    *result = *x * ((const int*)c)[0] + ((const int*)c)[1];
}"#;

fn check_apply(operator: Operator, level: OptLevel) -> Result<()> {
    let (gpu, arch) = target()?;
    let library = Jit::new(Source::new("apply.cu", APPLY))
        .arch(arch)
        .opt_level(level)
        .operator(operator)
        .library()?;
    // Each load starts with fresh variables, and unloading leaves CUDA in order.
    for _ in gpu.iter().flat_map(|_| 0..3) {
        // SAFETY: that is the function's type, it waits for its work, and the captures are two `int`s.
        unsafe {
            let (loaded, mut calls) = (library.load()?, 0);
            let sum = loaded.get::<unsafe extern "C" fn(&[i32; 2], i32, &mut i32) -> i32>("sum")?;
            assert_eq!((sum(&[2, 1], 0, &mut calls), calls), (1_000_000, 1000));
            assert_eq!((sum(&[4, 0], 2, &mut calls), calls), (2_000_000, 2000));
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_rust_closure_is_called_from_cxx() -> Result<()> {
    let captures = [0i32; 2];
    check_apply(Operator::unary("op", move |x: i32| x * captures[0] + captures[1]), OptLevel::O3)
}

#[test]
#[ignore = "needs `cargo warpweft`, and a GPU or WARPWEFT_WARM"]
fn a_large_closure_with_a_local_array_is_inlined_into_cub() -> Result<()> {
    let text = r#"#include <cub/cub.cuh>
        extern "C" __device__ void op(const void*, const unsigned*, const unsigned*, unsigned*);
        struct Op {
            __device__ unsigned operator()(unsigned a, unsigned b) const { unsigned r; op(this, &a, &b, &r); return r; }
        };
        int scan(size_t bytes, unsigned* x) { return cub::DeviceScan::InclusiveScan(x, bytes, x, x, Op{}, 1000); }"#;
    #[inline(never)]
    fn stir(a: u32, b: u32) -> u32 {
        let mut words = [a; 12];
        for at in 1..words.len() {
            words[at] = words[at - 1].wrapping_mul(0x1234567) ^ b;
        }
        words.iter().rev().fold(0, |sum, word| sum.rotate_left(5) ^ word)
    }
    let arch = target()?.1;
    let object = Jit::new(Source::new("scan.cu", text))
        .arch(arch)
        .operator(Operator::binary("op", stir))
        .object()?;
    let cubin = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&cubin, object.cubin(arch).unwrap()).unwrap();
    let nvdisasm = Toolkit::find().unwrap().unwrap().program("nvdisasm").unwrap();
    let sass = String::from_utf8(
        Command::new(nvdisasm).arg("-c").arg(cubin.path()).output().unwrap().stdout,
    )
    .unwrap();
    assert!(sass.contains("0x1234567"));
    assert_eq!(
        Vec::from_iter(["CALL", "LDL", "STL"].into_iter().filter(|opcode| sass.contains(opcode))),
        [""; 0]
    );
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn an_operator_in_cxx_is_called_from_unoptimised_code() -> Result<()> {
    check_apply(Operator::source(Source::new("op.cu", IN_CXX)), OptLevel::O0)
}

#[test]
#[ignore = "needs a GPU"]
fn an_operator_in_ltoir_is_called() -> Result<()> {
    // NVRTC's output differs from run to run, so a warmed cache matches only the bytes that it was
    // warmed with.
    let kept =
        std::env::var_os("WARPWEFT_CACHE_DIR").map(|dir| PathBuf::from(dir).join("op.ltoir"));
    let ltoir = match kept.as_ref().and_then(|file| std::fs::read(file).ok()) {
        Some(ltoir) => ltoir,
        None => Nvrtc::new(Source::new("op.cu", IN_CXX)).compile(Kind::Ltoir)?.bytes().into(),
    };
    if let Some(file) = kept.filter(|_| std::env::var_os("WARPWEFT_WARM").is_some()) {
        std::fs::write(file, &ltoir).unwrap();
    }
    check_apply(Operator::code("op.ltoir", ltoir), OptLevel::O3)
}

#[test]
#[ignore = "needs a GPU"]
fn several_objects_in_one_library_share_a_stream_and_a_buffer_with_rust() -> Result<()> {
    let (gpu, arch) = target()?;
    let jit = |name: &str, change: &str| {
        let text = r#"static __global__ void kernel(int* x) { *x CHANGE; }
            template <class T> __global__ void instance(T* x) { *x CHANGE; }
            extern "C" void NAME(int* x, cudaStream_t stream) {
                kernel<<<1, 1, 0, stream>>>(x);
                instance<<<1, 1, 0, stream>>>(x);
            }"#;
        let source = Source::new("step.cu", text.replace("NAME", name).replace("CHANGE", change));
        Jit::new(source).arch(Arch::OLDEST).arch(arch)
    };
    let library = jit("add", "+= 2")
        .linker(Linker::new().object(jit("triple", "*= 3").object()?))
        .library()?;
    let Some(device) = gpu else { return Ok(()) };
    let (stream, mut x) = (device.stream()?, device.upload(&[5i32])?);
    // SAFETY: those are the functions' types, and their work has finished before the library goes.
    unsafe {
        let loaded = library.load()?;
        for name in ["add", "triple"] {
            let step = loaded.get::<unsafe extern "C" fn(*mut i32, *mut c_void)>(name)?;
            stream.with_raw(|work| work.writes(&mut x).map(|x| step(x, work.stream())))??;
        }
        assert_eq!(x.to_vec()?, [(5 + 2 + 2) * 3 * 3]);
    }
    Ok(())
}
