//! What differs between the releases of cargo, LLVM and CUDA. `cargo xtask toolchains` runs these under each.

use std::process::Command;

use warpweft_nvidia::toolkit::Toolkit;

use crate::commands::bare;
use crate::project::{Project, Run, archs, built, image, ptxas};

/// The program `a` uses the library `b`, which uses `c`. None has kernels, so they build at once.
fn three_crates() -> Project {
    let project = Project::empty();
    project.write("Cargo.toml", "[workspace]\nmembers = ['a', 'b', 'c']\nresolver = '3'");
    for (name, dependency, file, source) in [
        ("a", "b.path = '../b'", "main", "fn main() { print!(\"{}\", b::f()) }"),
        ("b", "c.path = '../c'", "lib", "pub fn f() -> u32 { c::g() }"),
        ("c", "", "lib", "pub fn g() -> u32 { 7 }"),
    ] {
        let manifest =
            format!("[package]\nname = '{name}'\nedition = '2024'\n[dependencies]\n{dependency}");
        project.write(format!("{name}/Cargo.toml"), &manifest);
        project.write(format!("{name}/src/{file}.rs"), source);
    }
    project
}

#[test]
fn the_selected_targets_are_found_in_either_layout_of_the_build_folder() {
    let project = three_crates();
    for is_new in ["false", "true"] {
        let warpweft = |line: &str| -> Command {
            let mut command = project.warpweft(line);
            command.env("RUSTC_BOOTSTRAP", "1").env("CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT", is_new);
            command.env("CARGO_TARGET_DIR", project.dir.join(is_new));
            command
        };
        for (selection, names) in
            [("-p b", "`b`;"), ("-p a", "`a`;"), ("--workspace", "`a`, `b`, `c`;")]
        {
            let printed = warpweft(&format!("export {selection} --out-dir out")).exits(1);
            printed.says(&format!("no kernels to export in {names}"));
        }
        let printed = warpweft("run -p a").env("RUSTFLAGS", "-Ctarget-cpu=native").succeeds();
        assert_eq!(printed.stdout, "7");
    }
}

#[test]
fn a_wrapper_in_an_included_file_is_called() {
    let project = bare("");
    project.script("wrapper", r#"echo "$CARGO_CRATE_NAME" >> "${0%/*}/log"; exec "$@""#);
    project.write(".cargo/config.toml", "include = ['more.toml']");
    project.write(".cargo/more.toml", "build.rustc-wrapper = './wrapper'");
    project.warpweft("build").env_remove("RUSTC_WRAPPER").succeeds();
    assert!(project.read("log").ends_with("bare\n"));
}

#[test]
fn the_short_option_for_a_manifest_works_if_cargo_has_it() {
    let project = three_crates();
    let has_it = project.cargo("build --help").succeeds().stdout.contains("-m, --manifest-path");
    let mut command = project.warpweft("run -qm");
    command.arg(project.dir.join("a/Cargo.toml")).args(["input", "-m", "for the program"]);
    command.current_dir(project.dir.parent().unwrap());
    match has_it {
        true => assert_eq!(command.succeeds().stdout, "7"),
        false => _ = command.exits(2).says("unexpected argument '-m'"),
    }
}

const FLOATS: &str = r#"use warpweft::prelude::*;
#[kernel]
pub fn exact(x: f32, y: f64, out: Out<f64>) {
    for (_, slot) in out {
        *slot = f64::from(x * 0.1) * 0.3 + y * 1e-310;
    }
}
#[kernel(fp = "fast")]
pub fn fast(x: f32, y: f32, out: Out<f32>) {
    for (_, slot) in out {
        *slot = x * y;
    }
}
fn main() {}"#;

#[test]
fn floats_keep_their_bits_and_only_fast_kernels_flush_subnormals() {
    let project = Project::program(FLOATS);
    for route in ["llvm", "nvvm-lto"] {
        project
            .warpweft(&format!("export --route {route} --emit ptx,cubin --out-dir out"))
            .succeeds();
        let ptx = project.read("out/program.ptx");
        let body = |name| ptx.split(".entry ").find(|body| body.starts_with(name)).unwrap();
        let [a, b] = [0.3f64, 1e-310].map(|number| format!("0d{:016X}", number.to_bits()));
        for constant in [a, b, format!("0f{:08X}", 0.1f32.to_bits())] {
            assert!(body("exact(").contains(&constant), "no {constant} on {route} in\n{ptx}");
        }
        assert!(!body("exact(").contains(".ftz"), "{ptx}");
        assert!(route != "llvm" || body("fast(").contains("mul.ftz.f32"), "{ptx}");
    }
}

/// A program with one kernel, whose body is `code`.
fn with_kernel(code: &str) -> Project {
    Project::program(&format!(
        "#![allow(unused)]
        use warpweft::{{prelude::*, tcgen05, wgmma}};
        #[kernel(max_threads = 128, min_blocks = 1)]
        fn kernel() {{ unsafe {{ {code} }} }}
        fn main() -> warpweft::Result<()> {{ kernel().launch(&Device::best()?, Grid::new(1, 128)) }}"
    ))
}

const INTEGER_PRODUCT: &str = "
    let tile = shared!([u32; 2048]).as_ptr().cast::<i8>();
    let bytes = wgmma::Matrix::swizzled(tile, warpweft::tma::Swizzle::Bytes32);
    let sums = tcgen05::Address::allocated(shared!(u32));
    tcgen05::multiply::<64, _, _, _, _>(sums, bytes, bytes, false)";

/// ptxas is the judge: it must accept each instruction on just the architectures that the kernel claims.
#[test]
fn an_instruction_is_compiled_for_the_architectures_on_which_ptxas_has_it() {
    for (code, least) in [
        ("tcgen05::fence_before_sync()", &["sm_100f", "sm_110f"][..]),
        ("wgmma::release_registers::<40>()", &["sm_90a", "sm_100f", "sm_110f", "sm_120f"]),
        (INTEGER_PRODUCT, &["sm_100a", "sm_110a"]),
    ] {
        let project = with_kernel(code);
        project.warpweft("build").succeeds();
        let image = image(&built("debug/program"));
        assert_eq!(archs(&image), least);

        let help = project.command(ptxas(), "--help").succeeds().stdout;
        let known = Vec::from_iter(
            warpweft_image::Arch::all().filter(|arch| help.contains(&format!("'{arch}'"))),
        );
        let newest = known.iter().map(|arch| arch.first_ptx_version()).max().unwrap();
        let ptx = str::from_utf8(&image.code[0].bytes).unwrap();
        let rest = &ptx[ptx.find(".address_size").unwrap()..];
        for arch in known {
            let head = format!(".version {}.{}\n.target {arch}\n", newest / 10, newest % 10);
            project.write("code.ptx", &(head + rest));
            let mut ptxas =
                project.command(ptxas(), &format!("-arch={arch} code.ptx -o code.cubin"));
            let is_claimed = image.manifest.kernels[0].needs.unwrap().contains(arch);
            assert_eq!(ptxas.output().unwrap().status.success(), is_claimed, "{code} on {arch}");
        }
    }
}

#[test]
fn every_target_that_ptxas_knows_is_compiled_on_both_routes() {
    let project = with_kernel("block::sync()");
    let help = project.command(ptxas(), "--help").succeeds().stdout;
    // CUDA 13 dropped the architectures before sm_75, and renamed sm_101 to sm_110.
    let is_current = |name: &&str| {
        let number = name.strip_prefix("sm_").map(|rest| rest.trim_end_matches(['a', 'f']).parse());
        matches!(number, Some(Ok(75..=100 | 102..)))
    };
    let list = Vec::from_iter(help.split('\'').filter(is_current)).join(",");
    assert!(list.contains("sm_120f"), "{:?} knows {list}", Toolkit::find());
    for route in ["llvm", "nvvm-lto"] {
        project.warpweft(&format!("build --embed cubin --route {route} --arch {list}")).succeeds();
        let built = archs(&image(&built("debug/program")));
        assert!(list.split(',').all(|arch| built.contains(&arch.into())), "{built:?}");
    }
}

#[test]
fn a_kernel_may_use_each_familys_own_instructions_and_a_wrong_target_is_told_the_right_one() {
    let project = with_kernel(
        "match Target::current().is_in_family(100) {
            true => tcgen05::fence_before_sync(),
            false => wgmma::commit(),
        }",
    );
    project.warpweft("build --arch sm_90a,sm_103a").succeeds();
    let needs = image(&built("debug/program")).manifest.kernels[0].needs.unwrap();
    assert_eq!([90, 103, 120].map(|gpu| needs.runs_on(gpu)), [true, true, false]);
    drop(project);

    let project = with_kernel("tcgen05::fence_before_sync()");
    let printed = project.warpweft("build --arch sm_103").exits(1);
    printed.says("this needs sm_100f or sm_110f").says("add `--arch sm_103f`");
}
