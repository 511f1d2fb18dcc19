//! Gives the intrinsics their device bodies. Most are in `intrinsics.ll`.

use std::fmt::Write;

use super::STAGE;
use crate::model::DeviceModule;
use crate::rewrite::libdevice;
use crate::target::Target;
use crate::{Error, Job, Purpose};

pub(super) fn define(device: &DeviceModule, job: &Job) -> Result<(), Error> {
    let mut ir = include_str!("intrinsics.ll").to_owned();
    let mut constant = |name: &str, ty: &str, value: &dyn std::fmt::Display| {
        let _ = writeln!(ir, "define {ty} @warpweft.{name}() {{ ret {ty} {value} }}");
    };
    constant("target", "i32", &device.target.number());
    constant("formats_panics", "i1", &job.format_panics);
    constant("is_exported", "i1", &(job.purpose == Purpose::Export));
    ir += &implicit_values();
    ir += &racing_accesses();
    ir += &opaque_values(device.target);
    device.module.link_text(&ir).map_err(|cause| Error::internal(STAGE, cause))?;
    for function in
        device.module.definitions().filter(|function| function.name().starts_with("warpweft."))
    {
        function.mark("nounwind");
        function.always_inline();
    }
    libdevice::configure(device);
    Ok(())
}

/// Defines the intrinsics whose values depend on the running kernel, and which later stages fill in.
fn implicit_values() -> String {
    let attributes = "memory(none) nounwind willreturn nosync";
    let value = |(name, ty): (&str, &str)| {
        format!(
            "declare {ty} @warpweft.implicit.{name}() {attributes}
             define {ty} @warpweft.{name}() {{
               %value = call {ty} @warpweft.implicit.{name}()
               ret {ty} %value
             }}\n"
        )
    };
    // These addresses are declared global, so that an atomic on them needs no test for local memory.
    let address = |name: &str| {
        format!(
            "declare ptr addrspace(1) @warpweft.implicit.{name}() {attributes}
             define ptr @warpweft.{name}() {{
               %global = call ptr addrspace(1) @warpweft.implicit.{name}()
               %generic = addrspacecast ptr addrspace(1) %global to ptr
               ret ptr %generic
             }}\n"
        )
    };
    ["report", "failures"].map(address).concat()
        + &[("stack_limit", "i64"), ("heap_owner", "ptr"), ("fast_axes", "i32")].map(value).concat()
}

/// Defines a cell's loads and stores as plain accesses, so that they combine and widen like any others. A
/// load is frozen, because LLVM leaves the result of a racing load undefined.
fn racing_accesses() -> String {
    let word = |bits: u32| {
        format!(
            "define i{bits} @warpweft.load_u{bits}(ptr %p) {{
               %racy = load i{bits}, ptr %p
               %value = freeze i{bits} %racy
               ret i{bits} %value
             }}
             define void @warpweft.store_u{bits}(ptr %p, i{bits} %value) {{
               store i{bits} %value, ptr %p
               ret void
             }}\n"
        )
    };
    [8, 16, 32, 64].map(word).concat()
}

/// Defines the replacements for empty inline assembly: an identity function that the optimiser cannot see
/// through, and a barrier at which it must assume that memory is used.
fn opaque_values(target: Target) -> String {
    let register = if target == Target::Replay { 'r' } else { 'l' };
    format!(
        r#"define i64 @warpweft.opaque(i64 %word) {{
             %same = call i64 asm sideeffect "", "={register},0"(i64 %word) memory(inaccessiblemem: readwrite)
             ret i64 %same
           }}
           define void @warpweft.escape(ptr %p) {{
             call void asm sideeffect "", "{register},~{{memory}}"(ptr %p)
             ret void
           }}"#
    )
}
