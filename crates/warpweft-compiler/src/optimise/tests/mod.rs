//! Tests of the optimiser's own passes, on small functions of LLVM IR.
//!
//! The function is `@test`. A pointer `%NAME` that is followed by `i32 %NAME.len` is a slice of `u32`, as in a
//! fast entry.

mod cases;
mod random;

use warpweft_image::{Access, Coarsening, Piece, record};

use super::fast_entry::Preconditions;
use super::slices::Slices;
use super::templates::{coarsen, floats};
use super::{PASSES, Passes, THREAD};
use crate::Error;
use crate::finish::narrow_extremes;
use crate::llvm::{Builder, Value};
use crate::model::{Assumptions, DeviceModule, Kernel, Param};
use crate::testing;

/// The steps of a fast entry, which are not among [`PASSES`] since they share their preconditions.
const STEPS: [&str; 2] = ["preconditions", "narrowing"];

/// The steps that rely on jump threading, which LLVM does only if it is not told of the GPU.
const THREADING: [&str; 3] = [THREAD, "three_ways", "zero_cases"];

fn names() -> impl Iterator<Item = &'static str> {
    PASSES.iter().map(|(name, _)| *name).chain(STEPS).chain([
        "narrow_extremes",
        "coarsening",
        "settled_floats",
    ])
}

/// Runs some of our passes, or of LLVM's, on `@test`, and verifies it after each. Returns its preconditions.
fn optimise(device: &DeviceModule, steps: &[&str]) -> Assumptions {
    let function = device.module.get("test").expect("the function is `@test`");
    let kernel = kernel_of(function);
    let mut preconditions = Preconditions::new(&kernel, function);
    for &step in steps {
        let (slices, is_neutral) = (Slices::of(&kernel, function), THREADING.contains(&step));
        let passes = Passes { slices, is_neutral, ..Passes::new(device, function) };
        let outcome = match step {
            "preconditions" => preconditions.replace_checks(&passes),
            "narrowing" => preconditions.narrow_indices(&passes),
            "narrow_extremes" => {
                narrow_extremes::widen(&device.module);
                Ok(())
            }
            "coarsening" => coarsen_if_possible(&passes),
            "settled_floats" => {
                floats::settle(device);
                Ok(())
            }
            _ if names().any(|name| name == step) => passes.apply(&[step]),
            _ => passes.run(step),
        };
        outcome.unwrap();
        device.module.verify().unwrap_or_else(|fault| panic!("after {step}: {fault}\n{function}"));
    }
    preconditions.finish()
}

/// Coarsens a copy first, since a refusal spoils the function.
fn coarsen_if_possible(passes: &Passes) -> Result<(), Error> {
    let (how, copy) = (Coarsening { axis: 0, factor: 2, is_strided: false }, passes.device.fork()?);
    match coarsen::rewrite(&Passes::new(&copy, copy.module.get("test").unwrap()), how)? {
        Ok(()) => coarsen::rewrite(passes, how).map(Result::unwrap),
        Err(_) => Ok(()),
    }
}

/// The kernel that would have this function as its fast entry.
fn kernel_of(function: Value) -> Kernel {
    let mut spec = warpweft_image::Kernel::default();
    let (mut values, mut params) =
        (function.params().into_iter().enumerate().peekable(), Vec::new());
    while let Some((index, value)) = values.next() {
        let mut param = warpweft_image::Param::default();
        let size = value.ty().int_bits().map_or(8, |bits| u64::from(bits.div_ceil(8)));
        (param.name, param.size, param.pieces) =
            (value.name(), size, vec![Piece::new(0, size, size)]);
        param.primitive = value.ty().int_bits().map(|bits| format!("i{bits}"));
        let is_slice = values.next_if(|(_, len)| len.name() == value.name() + ".len").is_some();
        if is_slice {
            param.size = 16;
            param.pieces.push(Piece::new(8, 4, 4));
        }
        let access =
            if function.param_has(index, "readonly") { Access::Read } else { Access::Shared };
        param.access = value.ty().is_pointer().then_some(access);
        spec.params.push(param);
        params.push(Param {
            pointee_align: 4,
            element: if is_slice { 4 } else { 0 },
            ..Param::default()
        });
    }
    let key = record::key_from_words([0; 2]);
    Kernel {
        spec,
        key,
        body: String::new(),
        params,
        fast_axes: Some(1),
        keeps_checks: false,
        is_operator: false,
    }
}

#[test]
fn a_phi_can_be_inserted_before_an_instruction_that_has_debug_records() {
    let ir = r#"define void @f(i32 %x) !dbg !2 {
                start:
                  br label %next
                next:
                    #dbg_value(i32 %x, !3, !DIExpression(), !4)
                  ret void, !dbg !4
                }
                !llvm.dbg.cu = !{!0}
                !llvm.module.flags = !{!5}
                !0 = distinct !DICompileUnit(language: DW_LANG_Rust, file: !1, emissionKind: FullDebug)
                !1 = !DIFile(filename: "a.rs", directory: "")
                !2 = distinct !DISubprogram(name: "f", file: !1, type: !DISubroutineType(types: !{}), unit: !0, spFlags: DISPFlagDefinition)
                !3 = !DILocalVariable(name: "x", scope: !2)
                !4 = !DILocation(line: 1, scope: !2)
                !5 = !{i32 2, !"Debug Info Version", i32 3}"#;
    let module = testing::device_module(ir, "sm_75").module;
    let function = module.get("f").unwrap();
    let (x, blocks) = (function.params()[0], function.blocks());
    Builder::before(blocks[1].terminator()).phi(x.ty()).add_incoming(x, blocks[0]);
    assert!(function.to_string().contains("#dbg_value"));
    module.verify().unwrap();
}
