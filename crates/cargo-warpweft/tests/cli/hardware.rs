//! Checks which instructions the hardware APIs compile to, on each architecture.

use crate::project::{Project, Run, archs, built, image, ptx_of, ptxas};

/// The body of a kernel.
fn body<'a>(ptx: &'a str, kernel: &str) -> Option<&'a str> {
    Some(ptx.split_once(&format!(".entry {kernel}("))?.1.split_once("\n}\n")?.0)
}

#[test]
fn a_program_holds_each_kernel_for_the_architectures_that_have_its_instructions() {
    let project = Project::fixture("hardware");
    for (profile, folder) in [("dev", "debug"), ("release", "release")] {
        project.warpweft(&format!("build --profile {profile}")).succeeds();
        let image = image(&built(&format!("{folder}/hardware")));
        assert_eq!(archs(&image), ["sm_75", "sm_80", "sm_100f", "sm_110f"]);
        let count =
            |kernel, text| body(ptx_of(&image, kernel), kernel).unwrap().matches(text).count();

        // Each kernel has one form, for the oldest architecture that it can run on, and `blackwell` has one
        // for each of two families.
        assert_eq!(image.code.len(), image.manifest.kernels.len() + 1);
        for (kernel, arch) in
            [("portable", "sm_75"), ("threaded", "sm_80"), ("blackwell", "sm_110f")]
        {
            assert!(ptx_of(&image, kernel).contains(&format!(".target {arch}\n")), "{kernel}");
        }
        assert_eq!(count("portable", "redux.sync"), 0);
        // In a release build, rustc has made two copies of it.
        assert_eq!(count("threaded", "mma.sync.aligned"), 1, "{profile}");
        for (kernel, instructions) in [
            ("halves", &["mul.rn.f16", "add.rn.f16", "sub.rn.f16", "cvt.rn.f16.f32"][..]),
            ("scalars", &["cvt.rn.bf16x2.f32", "fma.rn.bf16x2"]),
            ("atomics", &["atom.global.relaxed.gpu.add.f32", "atom.shared.relaxed.cta.add.u32"]),
        ] {
            for instruction in instructions {
                assert_eq!(count(kernel, instruction), 1, "{instruction} in {profile}");
            }
        }

        if profile == "release" {
            // A branch or a call would mean that the `half` crate's software fallback is used.
            assert_eq!(["bra", "call"].map(|text| count("half_operators", text)), [0, 0]);
        }

        assert_eq!(count("blackwell", "tcgen05.mma"), 2);
        project.write("blackwell.ptx", ptx_of(&image, "blackwell"));
        project.command(ptxas(), "-arch=sm_110f blackwell.ptx -o blackwell.cubin").succeeds();
    }

    project.warpweft("build --arch sm_75,sm_80,sm_100a").succeeds();
    let image = image(&built("debug/hardware"));
    let counts = |kernel, text| {
        let bodies =
            image.code.iter().map(|code| body(str::from_utf8(&code.bytes).unwrap(), kernel));
        Vec::from_iter(bodies.flatten().map(|body| body.matches(text).count()))
    };
    assert_eq!(counts("portable", "redux.sync"), [0, 1, 1]);
    assert_eq!(counts("threaded", "mma.sync.aligned"), [1, 1]);
    assert_eq!(counts("blackwell", "tcgen05.mma"), [2]);
}

#[test]
fn an_instruction_that_the_architecture_lacks_is_an_error_at_the_users_line() {
    let project = Project::fixture("hardware");
    let printed = project.warpweft("build --arch sm_75").exits(1);
    printed.says("this needs sm_80, and the code is being compiled for sm_75");
    printed.says("32 |     unsafe { mma::multiply(").says("add `--arch sm_80`");
    printed
        .says("this needs sm_100f or sm_110f")
        .says("39 |         tcgen05::allocate::<64>(slot);");
    printed.omits("reduce_add");
}

const LAUNCHES_GEMM: &str = "mod kernel;
fn main() -> warpweft::Result<()> {
    let device = warpweft::Device::best()?;
    let [a, b, c] = kernel::tilings().map(|tiling| device.zeroed(64)?.into_array([8, 8])?.tiled(tiling));
    unsafe { kernel::gemm([8; 3], &a?, &b?, &mut c?, 1).launch(&device, kernel::grid()) }
}";

#[test]
fn hopper_gemm_keeps_its_products_in_flight_and_uses_no_local_memory() {
    let project = Project::fixture("hardware");
    project.write("src/kernel.rs", include_str!("../../../../examples/hopper_gemm/kernel.rs"));
    project.write("src/main.rs", "pub mod kernel;\nfn main() {}");
    // The kernel can panic under both limits on registers, and an export then traps.
    for line in ["--profile dev", "--release", "--profile dev --route nvvm-lto"] {
        let printed =
            project.warpweft(&format!("export {line} --emit ptx,cubin --out-dir out")).succeeds();
        printed.omits("slower than it could be").omits("spills");
        let mut ptxas = project.command(ptxas(), "-v -arch=sm_90a out/hardware.ptx -o gemm.cubin");
        ptxas.succeeds().says("gemm\n    0 bytes stack frame").omits("injected");
        assert!(project.read("out/hardware.ptx").contains("cvta.param"), "{line}");
    }
    // In a program it calls the reporter instead.
    project.write("src/main.rs", LAUNCHES_GEMM);
    for route in ["llvm", "nvvm-lto"] {
        let printed = project.warpweft(&format!("build --embed cubin --route {route}")).succeeds();
        printed.omits("slower than it could be").omits("spills");
        let code = image(&built("debug/hardware")).code;
        assert_eq!(Vec::from_iter(code.iter().map(|code| code.arch.to_string())), ["sm_90a"; 2]);
    }
    project.edit("src/kernel.rs", "wgmma::wait::<0>(&mut product.sums);", "");
    let printed = project.warpweft("export --emit cubin --out-dir out").succeeds();
    printed.says("slower than it could be: wgmma.mma_async instructions are serialized");
}

const READS_BACK: &str = "use warpweft::prelude::*;
#[kernel]
pub fn reads_back(out: Out<u32>) {
    for (_, slot) in out {
        *slot = 7;
        *slot = !warpweft::cache::load_l2(slot);
    }
}
fn main() {}";

#[test]
fn ptx_that_reads_memory_sees_the_store_before_it_on_either_route() {
    let project = Project::program(READS_BACK);
    for route in ["llvm", "nvvm-lto"] {
        project.warpweft(&format!("export --route {route} --out-dir out")).succeeds();
        let ptx = project.read("out/program.ptx");
        let (before, _) = body(&ptx, "reads_back").unwrap().split_once(".cg.").expect(route);
        assert!(before.contains("st.global"), "{ptx}");
    }
}

#[test]
fn a_product_that_does_not_exist_is_a_compile_error() {
    let project = Project::fixture("hardware");
    project.edit("src/main.rs", "<64, _, _, _, _>(sums, halves,", "<24, _, _, _, _>(sums, halves,");
    project.edit("src/main.rs", "[word; 2]", "[Packed::<f16>::default(); 2]");
    let printed = project.warpweft("build").exits(1);
    printed.says("`N` is a multiple of 16").says("the two matrices must have one type");
}
