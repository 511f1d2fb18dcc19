//! Rust kernels on both routes, and with foreign code.

use std::fs;

use serde_json::{Value, json};

use crate::project::{Project, Run, built, each};

const STATICS: &str = "use warpweft::prelude::*;
use warpweft::{Global, Managed};

#[warpweft::constant] static READ_C: Constant<u32> = Constant::new(1);
#[warpweft::device] static READ_G: Global<u32> = Global::new(2);
#[warpweft::managed] static READ_M: Managed<u32> = Managed::new(3);
#[warpweft::constant] static IDLE_C: Constant<u64> = Constant::new(4);
#[warpweft::device] static IDLE_G: Global<u64> = Global::new(5);
#[warpweft::managed] static IDLE_M: Managed<u64> = Managed::new(6);
static PRIVATE: u32 = 70707;

#[kernel]
fn sum<const N: u32>(out: Out<u32>) {
    for (_, slot) in out {
        *slot = READ_C.get() ^ READ_G.get() ^ READ_M.get() ^ PRIVATE ^ N;
    }
}

fn main() -> warpweft::Result<()> {
    let device = Device::best()?;
    sum::<0>(&mut device.zeroed::<u32>(1)?).launch(&device, Grid::for_len(1))
}";

#[test]
fn host_variables_survive_on_both_routes_and_private_ones_fold() {
    let project = Project::program(STATICS);
    for route in ["llvm", "nvvm-lto"] {
        let line = format!(
            "export --route {route} --arch sm_90,sm_100 --emit ptx,cubin,fatbin,ltoir,ll,bc --out-dir out"
        );
        project.warpweft(&line).succeeds();
        for file in ["sm_90.cubin", "sm_100.cubin", "fatbin", "sm_90.ltoir", "sm_100.bc"] {
            let report = project.inspect(&format!("out/program.{file}"));
            assert_eq!(
                [each(&report["kernels"], "name"), each(&report["kernels"], "symbol")],
                [["sum"], ["sum_0"]]
            );
            let names = ["IDLE_C", "IDLE_G", "IDLE_M", "READ_C", "READ_G", "READ_M"];
            assert_eq!(each(&report["variables"], "symbol"), names, "{route} {file}");
            assert_eq!(
                each(&report["variables"], "space"),
                ["constant", "global", "managed"].repeat(2)
            );
        }
        for ptx in ["sm_90", "sm_100"].map(|arch| project.read(&format!("out/program.{arch}.ptx")))
        {
            let body = ptx.split_once(".entry").unwrap().1;
            assert!(
                ["READ_C", "READ_G", "READ_M", "70707"].iter().all(|text| body.contains(text)),
                "{ptx}"
            );
            assert!(!ptx.contains("PRIVATE"), "{ptx}");
        }
        let provenance = &serde_json::from_str::<Value>(&project.read("out/program.json")).unwrap()
            ["provenance"];
        assert_eq!(provenance["options"]["route"], route);
        assert!(
            provenance["compilers"]["llvm"].is_string()
                && provenance["compilers"]["ptxas"].is_string()
        );
        assert!(each(&provenance["inputs"], "name").contains(&"program"), "{provenance}");
    }
}

#[test]
fn every_kind_has_the_same_bytes_from_any_folder() {
    let [first, second] = [(); 2].map(|()| {
        let project = Project::program(STATICS);
        project
            .warpweft("export --route nvvm-lto --emit ptx,cubin,fatbin,ltoir,ll,bc --out-dir out")
            .succeeds();
        ["json", "ll", "bc", "ltoir", "ptx", "cubin", "fatbin"].map(|kind| {
            (kind, fs::read(project.dir.join("out/program").with_extension(kind)).unwrap())
        })
    });
    first
        .iter()
        .zip(&second)
        .for_each(|(first, second)| assert!(first == second, "{} differs", first.0));
}

#[test]
fn a_program_holds_cubins_before_its_ptx_and_can_show_its_lines() {
    let project = Project::program(STATICS);
    for route in ["llvm", "nvvm-lto"] {
        project
            .warpweft(&format!("run --route {route} --arch sm_90 --embed cubin --lineinfo"))
            .succeeds();
        fs::copy(built("debug/program"), project.dir.join("program")).unwrap();
        let report = project.inspect("program");
        assert_eq!(report["code"], json!(["sm_90 ptx", "sm_90 cubin"]));
        assert_eq!(each(&report["kernels"][0]["params"], "name"), ["out"]);
        for listing in ["--ptx", "--sass"] {
            let printed =
                project.warpweft(&format!("inspect program --kernel sum {listing}")).succeeds();
            printed.says("src/main.rs:15  *slot = READ_C.get()").omits("--lineinfo");
        }
    }
}

#[test]
fn rust_and_cuda_call_each_other() {
    let project = Project::program(include_str!("../../../../examples/linking/main.rs"));
    project.write("reduce.cu", include_str!("../../../../examples/linking/reduce.cu"));
    project.write("particles.cu", include_str!("../../../../examples/linking/particles.cu"));
    project.nvcc("-dlto -rdc=true --ltoir reduce.cu particles.cu");
    project.warpweft("build").exits(1).says("undefined symbol `warp_sum`, used by the Rust code");

    let manifest = project.read("Cargo.toml");
    project.write(
        "Cargo.toml",
        &format!(
            "{manifest}[package.metadata.warpweft]\nlink = ['reduce.ltoir', 'particles.ltoir']"
        ),
    );
    // Without a GPU, one foreign function has a `#[cpu]` replacement and the other does not.
    let printed = project.warpweft("run --panic-messages brief").exits(1);
    printed.says("bounces: 6").says("`warp_sum` is foreign device code");
    fs::copy(built("debug/program"), project.dir.join("program")).unwrap();
    let sum = &project.inspect("program --kernel sum_warps")["kernels"][0];
    assert!(sum["sass_instructions"]["SHFL"].is_u64(), "{sum}");
    project.warpweft("inspect program --ptx").succeeds().omits("warp_sum");

    project.edit("particles.cu", "int bounces;", "long bounces;");
    project.nvcc("-dlto -rdc=true --ltoir particles.cu");
    let printed = project.warpweft("build --panic-messages brief").exits(1);
    printed.says("particles.ltoir` defines it as fn(struct of 16 bytes aligned to 8, b32)");
    printed.says("the Rust code declares it as fn(struct of 8 bytes aligned to 4, f32)");
}
