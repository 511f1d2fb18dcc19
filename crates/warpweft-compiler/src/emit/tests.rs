//! Tests that the PTX avoids what the back end and ptxas would get wrong. The conformance suite checks the
//! values.

use crate::model::Plan;
use crate::{Job, finish, testing};

/// The PTX of a kernel with this body, which has `%p` in global memory, `@s` in shared, and `%n`.
fn compiled(body: &str) -> String {
    let device = testing::device_module(
        &format!(
            "@s = internal addrspace(3) global [64 x i8] undef
             define internal fastcc i64 @depth(i64 %n) {{
               %done = icmp eq i64 %n, 0\nbr i1 %done, label %end, label %more
               more: %m = lshr i64 %n, 1\n%d = call fastcc i64 @depth(i64 %m)\n%e = mul i64 %d, %n\nret i64 %e
               end: ret i64 1
             }}
             define ptx_kernel void @k(ptr addrspace(1) %p, i64 %n) {{\n{body}\nret void\n}}"
        ),
        "sm_90",
    );
    device.module.retain(&[device.module.get("k").unwrap()]);
    let job = Job::new("".into(), "".into(), vec![]);
    finish::finish(&job, &Plan::new(warpweft_image::Maths::Libm), &device).unwrap();
    super::ptx::ptx(&device).unwrap()
}

#[test]
fn only_a_sign_that_can_be_seen_is_changed_as_a_bit() {
    let negate = "%x = load float, ptr addrspace(1) %p\n%y = fneg float %x\n";
    let stored = compiled(&format!("{negate}store float %y, ptr addrspace(1) %p"));
    assert!(stored.contains("xor.b32") && !stored.contains("neg.f32"), "{stored}");
    let divided =
        compiled(&format!("{negate}%z = fdiv float %y, %x\nstore float %z, ptr addrspace(1) %p"));
    assert!(!divided.contains("xor.b32"), "{divided}");
}

#[test]
fn null_is_not_cast_to_shared_memory() {
    let ptx = compiled(
        "%cell = getelementptr i8, ptr addrspacecast (ptr addrspace(3) @s to ptr), i64 %n
         %fits = icmp ult i64 %n, 64\n%some = select i1 %fits, ptr %cell, ptr null
         store ptr %some, ptr addrspace(1) %p\nstore i8 1, ptr %some",
    );
    assert!(ptx.contains("selp") && !ptx.contains("cvta.to.shared"), "{ptx}");
}

#[test]
fn no_function_calls_itself() {
    let ptx = compiled("%d = call fastcc i64 @depth(i64 %n)\nstore i64 %d, ptr addrspace(1) %p");
    let body = ptx.rsplit_once(" depth(").unwrap().1;
    let call = body.split("call.uni").nth(1).unwrap().split(';').next().unwrap();
    assert!(call.contains("depth$again"), "{ptx}");
}

#[test]
fn an_index_that_may_wrap_is_not_taken_for_a_neighbour() {
    let ptx = compiled(
        "%x = trunc i64 %n to i16\n%y = add i16 %x, 1
         %i = sext i16 %x to i64\n%j = sext i16 %y to i64
         %from = getelementptr i32, ptr addrspace(1) %p, i64 %i
         %to = getelementptr i32, ptr addrspace(1) %p, i64 %j
         %value = load i32, ptr addrspace(1) %from\nstore i32 %value, ptr addrspace(1) %to",
    );
    assert!(!ptx.contains("+4]"), "{ptx}");
}

#[test]
fn one_index_with_two_strides_gives_two_addresses() {
    for other in ["[3 x i32], %P, i64 %i", "[9 x [3 x i32]], %P, i64 0, i64 %i", "i8, %P, i64 %i"] {
        let body = format!(
            "%x = trunc i64 %n to i32\n%t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
             %y = mul i32 %x, %t\n%i = zext i32 %y to i64
             %word = getelementptr inbounds i32, %P, i64 %i\n%other = getelementptr inbounds {other}
             %a = load i32, ptr addrspace(1) %word\n%b = load i32, ptr addrspace(1) %other
             %sum = add i32 %a, %b\nstore i32 %sum, %P"
        );
        let ptx = compiled(&body.replace("%P", "ptr addrspace(1) %p"));
        assert_eq!(ptx.matches("ld.global").count(), 2, "{ptx}");
    }
}
