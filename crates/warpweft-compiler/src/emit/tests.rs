//! What the back end and ptxas would get wrong, pinned in the PTX. The conformance suite has the values.

use crate::plan::Plan;
use crate::{Job, finish, testing};

/// The PTX of a kernel with this body, which has `%p` in global memory, `@s` in shared, and `%n`.
fn compiled(body: &str) -> String {
    let program = testing::program(
        &format!(
            "@s = internal addrspace(3) global [64 x i8] undef
             define internal void @stop() noreturn noinline {{ call void @llvm.trap() unreachable }}
             define internal fastcc i64 @depth(i64 %n) {{
               %done = icmp eq i64 %n, 0\nbr i1 %done, label %end, label %more
               more: %m = lshr i64 %n, 1\n%d = call fastcc i64 @depth(i64 %m)\n%e = mul i64 %d, %n\nret i64 %e
               end: ret i64 1
             }}
             define ptx_kernel void @k(ptr addrspace(1) %p, i64 %n) {{\n{body}\nret void\n}}"
        ),
        "sm_90",
    );
    program.module.retain(&[program.module.get("k").unwrap()]);
    let (maths, kernels, variables, functions) =
        (warpweft_image::Maths::Libm, vec![], vec![], vec![]);
    let job = Job::new("".into(), "".into(), vec![]);
    finish::finish(&job, &Plan { maths, kernels, variables, functions }, &program).unwrap();
    super::ptx::ptx(&program).unwrap()
}

#[test]
fn a_move_between_memory_spaces_is_not_dropped() {
    let ptx = compiled(
        "call void @llvm.memmove(ptr addrspace(1) %p, ptr addrspace(3) @s, i64 %n, i1 false)",
    );
    assert!(ptx.contains("ld.shared") && ptx.contains("st.global"), "{ptx}");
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
fn a_negation_is_never_of_16_bits() {
    let ptx = compiled(
        "%x = load i16, ptr addrspace(1) %p\n%y = sub i16 0, %x\nstore i16 %y, ptr addrspace(1) %p",
    );
    assert!(ptx.contains("neg.s32") && !ptx.contains("neg.s16"), "{ptx}");
}

#[test]
fn a_wide_absolute_value_is_a_maximum() {
    for ty in ["i32", "i64"] {
        let body = "%x = load T, ptr addrspace(1) %p\n%y = call T @llvm.abs(T %x, i1 false)
                    store T %y, ptr addrspace(1) %p";
        let ptx = compiled(&body.replace('T', ty));
        assert!(ptx.contains("max.s") && !ptx.contains("abs."), "{ptx}");
    }
}

#[test]
fn the_low_bytes_of_a_float_are_masked_before_they_are_stored() {
    for (float, bits, low) in [("float", 32, 8), ("float", 32, 16), ("double", 64, 32)] {
        let ptx = compiled(&format!(
            "%x = uitofp i64 %n to {float}\n%bits = bitcast {float} %x to i{bits}
             %low = trunc i{bits} %bits to i{low}\nstore i{low} %low, ptr addrspace(1) %p"
        ));
        let mask = format!(", {};", (1u64 << low) - 1);
        assert!(ptx.contains(&mask) && ptx.contains("], %low0;"), "{ptx}");
    }
    let hinted = "\tadd.f64 %rd3, %rd4, %rd4;\n\tst.global.L2::cache_hint.b32 [%rd1], %r2, %rd3;\n";
    assert_eq!(super::assembler_faults::avoid(hinted), hinted);
    let vector = super::assembler_faults::avoid(
        "\t{neg.f16 %rs12, %rs1;\n}\n\tst.local.v2.b8 \t[%rd1+2], {0, %rs12};",
    );
    assert!(vector.contains("and.b16 %low1, %rs12, 255;"), "{vector}");
    assert!(vector.contains("st.local.v2.b8 [%rd1+2], {0, %low1};"), "{vector}");
}

#[test]
fn comparisons_of_one_value_as_two_types_differ_in_form() {
    let ptx = compiled(
        "%x = load i32, ptr addrspace(1) %p\n%y = trunc i64 %n to i32\n%f = bitcast i32 %x to float
         %signed = icmp slt i32 %x, %y\nstore volatile i1 %signed, ptr addrspace(1) %p
         %unsigned = icmp ult i32 %x, %y\nstore volatile i1 %unsigned, ptr addrspace(1) %p
         %zero = fcmp oeq float %f, 0.0\nstore volatile i1 %zero, ptr addrspace(1) %p",
    );
    for form in ["setp.lt.and.s32", "setp.lt.u32", "setp.eq.and.f32"] {
        assert!(ptx.contains(form), "no {form} in {ptx}");
    }
}

#[test]
fn the_bits_of_a_converted_integer_are_hidden_from_the_next_conversion() {
    let hides = |rest: &str| {
        let ptx =
            super::assembler_faults::avoid(&format!("\tcvt.rn.f32.u16 %f1, %rs1;\n\t{rest}\n"));
        ptx.matches("not.b32 %bits").count() / 2
    };
    assert_eq!(hides("mov.b32 %r1, %f1;\ncvt.u64.u32 %rd1, %r1;"), 1);
    assert_eq!(hides("abs.f32 %r1, %f1;\n{ cvt.u16.u32 %rs2, %r1; }"), 1);
    assert_eq!(hides("cvt.rzi.u32.f32 %r1, %f1;\ncvt.f64.f32 %rd1, %r1;"), 1);
    assert_eq!(hides("cvt.rzi.u32.f32 %r1, %f1;\ncvt.u64.u32 %rd1, %r1;"), 0);
    assert_eq!(hides("add.f32 %r1, %f1, %f1;\ncvt.u64.u32 %rd1, %r1;"), 0);
    let split =
        super::assembler_faults::avoid("cvt.rn.f64.u32 %rd1, %r1;\nmov.b64 {%r2, %r3}, %rd1;");
    assert!(split.contains("not.b64 %bits, %words;"), "{split}");
}

#[test]
fn the_cases_of_a_small_switch_test_differences() {
    let store =
        |value: u32| format!("store volatile i32 {value}, ptr addrspace(1) %p\nbr label %end");
    let ptx = compiled(&format!(
        "%x = trunc i64 %n to i32
         switch i32 %x, label %end [i32 1, label %a i32 20, label %b i32 600, label %c i32 7000, label %b]
         a: {}\nb: store volatile i8 4, ptr addrspace(1) %p\nbr label %a\nc: fence seq_cst\n{}\nend:",
        store(3),
        store(5),
    ));
    assert_eq!(ptx.matches("xor.b32 %apart").count(), 4, "{ptx}");
}

#[test]
fn a_high_word_is_taken_by_a_shift() {
    let ptx = compiled(
        "%x = mul i64 %n, 2654435761\n%y = lshr i64 %x, 32\n%z = trunc i64 %y to i32
         %w = mul i32 %z, 1235\nstore i32 %w, ptr addrspace(1) %p",
    );
    assert!(ptx.contains("shr.u64 %words") && !ptx.contains("mov.b64 {"), "{ptx}");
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
fn no_function_is_said_never_to_return() {
    let ptx = compiled("call void @stop()");
    assert!(ptx.contains("call.uni") && !ptx.contains(".noreturn"), "{ptx}");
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
