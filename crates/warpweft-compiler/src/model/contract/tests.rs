//! Tests that the contract fails when a marker is removed, and that libNVVM does need the markers.

use warpweft_image::Maths;
use warpweft_nvidia::tools::{Form, Piece};

use super::*;
use crate::formats::Kind;
use crate::testing;
use crate::toolkit::{Tools, nvvm};

/// One architecture for each of libNVVM's dialects.
const ARCHS: [&str; 2] = ["sm_90", "sm_100"];

const NAMES: [&str; 7] = ["entry", "read_c", "read_g", "read_m", "idle_c", "idle_g", "idle_m"];

const IR: &str = r#"
@read_c = addrspace(4) externally_initialized global i32 1000, align 4
@read_g = addrspace(1) externally_initialized global i32 2000, align 4
@read_m = addrspace(1) externally_initialized global i32 4000, align 4
@idle_c = addrspace(4) externally_initialized global i32 0, align 4
@idle_g = addrspace(1) externally_initialized global i32 0, align 4
@idle_m = addrspace(1) externally_initialized global i32 0, align 4
define ptx_kernel void @entry(ptr %out) {
  %c = load i32, ptr addrspace(4) @read_c
  %g = load i32, ptr addrspace(1) @read_g
  %m = load i32, ptr addrspace(1) @read_m
  %part = add i32 %c, %g
  %sum = add i32 %part, %m
  store i32 %sum, ptr %out
  ret void
}
!nvvm.annotations = !{!0, !1}
!0 = !{ptr addrspace(1) @read_m, !"managed", i32 1}
!1 = !{ptr addrspace(1) @idle_m, !"managed", i32 1}"#;

/// A module that must keep all its symbols, with all but `dropped` in `llvm.used`.
fn device_module(arch: &str, dropped: &[&str]) -> DeviceModule {
    let mut device = testing::device_module(IR, arch);
    device.merged.visible = ir::symbols(&device.module);
    let kept = NAMES.iter().filter(|name| !dropped.contains(name));
    device.module.retain(&Vec::from_iter(kept.filter_map(|name| device.module.get(name))));
    device
}

fn on_module(device: &DeviceModule) -> Result<(), String> {
    let plan = Plan::new(Maths::Libm);
    check_module("optimise", &plan, device).map_err(|error| error.to_string())
}

/// The results of checking the contract on the PTX from link-time optimisation, and on the cubin.
fn on_code(device: &DeviceModule) -> [Result<(), String>; 2] {
    let (tools, arch) = (Tools::new(None), device.target.arch());
    let ltoir = tools.ltoir(&nvvm::text(device, device.module.clone()).unwrap(), arch).unwrap();
    let ptx =
        tools.optimise(&[Piece { name: "test", form: Form::Ltoir, bytes: &ltoir }], &[], arch);
    let ptx = Object::new("test", Kind::Ptx, ptx.unwrap().as_bytes()).unwrap();
    let cubin =
        Object::new("test", Kind::Cubin, &tools.assemble(&[ptx.piece()], arch, false).unwrap().0);
    [("LTO", ptx), ("cubin", cubin.unwrap())].map(|(stage, code)| {
        check_symbols(stage, &device.merged.visible, &code.symbols)
            .map_err(|error| error.to_string())
    })
}

fn broken(stage: &str, symbol: &str, change: &str) -> Result<(), String> {
    Err(format!("the {stage} stage broke the symbol contract: `{symbol}` {change}"))
}

#[test]
fn with_both_markers_every_symbol_reaches_the_cubin() {
    for device in ARCHS.map(|arch| device_module(arch, &[])) {
        assert_eq!((on_module(&device), on_code(&device)), (Ok(()), [Ok(()), Ok(())]));
    }
}

#[test]
fn a_symbol_that_is_not_retained_is_caught() {
    for name in NAMES {
        let verdict = on_module(&device_module("sm_90", &[name]));
        assert_eq!(verdict, broken("optimise", name, "is missing from `llvm.used`"));
    }
}

#[test]
fn a_variable_that_is_not_externally_initialised_is_caught() {
    for name in &NAMES[1..] {
        let device = device_module("sm_90", &[]);
        device.module.get(name).unwrap().set_externally_initialised(false);
        assert_eq!(
            on_module(&device),
            broken("optimise", name, "could be folded to its initialiser")
        );
    }
}

#[test]
fn what_link_time_optimisation_drops_is_caught_in_both_dialects() {
    for (arch, name) in
        ARCHS.into_iter().flat_map(|arch| ["entry", "read_c", "idle_g"].map(|name| (arch, name)))
    {
        let device = device_module(arch, &[name]);
        let global = device.module.get(name).filter(|global| global.is_variable());
        global.into_iter().for_each(|variable| variable.set_externally_initialised(false));
        assert_eq!(
            on_code(&device),
            ["LTO", "cubin"].map(|stage| broken(stage, name, "is gone")),
            "{arch}"
        );
    }
}

#[test]
fn a_changed_symbol_is_caught() {
    let promises = device_module("sm_90", &[]).merged.visible;
    for (old, new, symbol, change) in [
        ("(ptr %out)", "(ptr %out, i8 %more)", "entry", "has other parameters"),
        ("ptx_kernel", "", "entry", "is no longer a kernel"),
        (
            "global i32 0, align 4\n@idle_g",
            "global i64 0, align 4\n@idle_g",
            "idle_c",
            "has another size or alignment",
        ),
        ("!{!0, !1}", "!{!0}", "idle_m", "is in another memory space"),
    ] {
        let found = ir::symbols(&testing::device_module(&IR.replace(old, new), "sm_90").module);
        let verdict = check_symbols("PTX", &promises, &found).map_err(|error| error.to_string());
        assert_eq!(verdict, broken("PTX", symbol, change));
    }
}

#[test]
fn link_time_optimisation_keeps_the_name_of_a_family() {
    let device = device_module("sm_100f", &[]);
    let (tools, arch) = (Tools::new(None), device.target.arch());
    let ltoir = tools.ltoir(&nvvm::text(&device, device.module.clone()).unwrap(), arch).unwrap();
    let ptx = tools
        .optimise(&[Piece { name: "test", form: Form::Ltoir, bytes: &ltoir }], &[], arch)
        .unwrap();
    assert!(ptx.contains("\n.target sm_100f\n"), "{ptx}");
}
