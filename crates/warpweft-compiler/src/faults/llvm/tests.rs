//! Tests each fault's trigger against the PTX that it must give. The conformance suite checks the values for
//! those that Rust can reach.

use crate::llvm::Output;
use crate::model::DeviceModule;
use crate::{Error, Pipeline, testing};

fn rewritten(ir: &str, arch: &str, pipeline: &Pipeline) -> Result<DeviceModule, Error> {
    let device = testing::device_module(ir, arch);
    super::avoid(&device, pipeline)?;
    device.module.verify().unwrap();
    Ok(device)
}

fn ptx(device: &DeviceModule) -> String {
    let ptx = device.machine.emit(device.module.clone(), Output::Assembly).unwrap();
    String::from_utf8(ptx).unwrap().replace(" \t", " ")
}

/// Checks the PTX of rewritten IR, both as it is and once optimised again, as an export may be.
#[track_caller]
fn check_with(ir: &str, arch: &str, pipeline: &Pipeline, is_right: impl Fn(&str) -> bool) {
    let device = rewritten(ir, arch, pipeline).unwrap();
    for passes in ["verify", "default<O3>"] {
        device.run("test", passes).unwrap();
        let ptx = ptx(&device);
        assert!(is_right(&ptx), "after `{passes}`, {ir}\nbecame {ptx}");
    }
}

#[track_caller]
fn check(ir: &str, is_right: impl Fn(&str) -> bool) {
    check_with(ir, "sm_90", &Pipeline::Default, is_right);
}

#[track_caller]
fn check_unchanged(ir: &str) {
    let after = rewritten(ir, "sm_90", &Pipeline::Default).unwrap().module.to_string();
    assert_eq!(after, testing::device_module(ir, "sm_90").module.to_string());
}

fn refusal(ir: &str) -> String {
    rewritten(ir, "sm_90", &Pipeline::Default).err().expect("it is refused").to_string()
}

#[test]
fn a_shift_keeps_a_guard_on_64_bits() {
    for shift in ["shl", "lshr"] {
        for (bits, amount) in [(64, "freeze i64 %n"), (32, "trunc i64 %n to i32")] {
            let start =
                format!("define i{bits} @f(i{bits} %x, i64 noundef %n) {{\nstart: %by = {amount}");
            let below = format!(
                "{start}\n%y = {shift} i{bits} %x, %by\n%fits = icmp ult i64 %n, {bits}
                 %z = select i1 %fits, i{bits} %y, i{bits} 0\nret i{bits} %z }}"
            );
            let masked_in_branch = format!(
                "{start}\n%over = icmp ugt i64 %n, {top}\nbr i1 %over, label %end, label %shift
                 shift: %low = and i{bits} %by, {top}\n%y = {shift} i{bits} %x, %low\nbr label %end
                 end: %z = phi i{bits} [0, %start], [%y, %shift]\nret i{bits} %z }}",
                top = bits - 1
            );
            check(&below, |ptx| ptx.contains("setp."));
            check(&masked_in_branch, |ptx| ptx.contains("setp."));
        }
    }
    check(
        "define <2 x i64> @f(<2 x i64> %x, <2 x i64> %n) {
           %y = shl <2 x i64> %x, %n\n%fits = icmp ult <2 x i64> %n, splat (i64 64)
           %z = select <2 x i1> %fits, <2 x i64> %y, <2 x i64> zeroinitializer\nret <2 x i64> %z }",
        |ptx| ptx.matches("setp.").count() == 2,
    );
}

#[test]
fn a_shift_by_a_32_bit_amount_is_left_alone() {
    check_unchanged(
        "define i64 @f(i64 %x, i32 %n) {
           %by = zext i32 %n to i64\n%y = shl i64 %x, %by\n%z = lshr i64 %y, 7\nret i64 %z }",
    );
}

#[test]
fn a_shift_into_the_sign_is_no_product() {
    for (narrow, wide, amount) in
        [("i32", "i64", "31"), ("i16", "i32", "15"), ("<2 x i32>", "<2 x i64>", "<i32 3, i32 31>")]
    {
        let ir = format!(
            "define {wide} @f({narrow} %x) {{
               %y = shl nsw {narrow} %x, {amount}\n%z = sext {narrow} %y to {wide}\nret {wide} %z }}"
        );
        check(&ir, |ptx| !ptx.contains("mul.wide"));
    }
    check_unchanged(
        "define i64 @f(i32 %x) { %y = shl nsw i32 %x, 30\n%z = sext i32 %y to i64\nret i64 %z }",
    );
}

#[test]
fn triggers_that_pass_through_the_stack_are_avoided_in_unoptimised_code() {
    let through_stack = |body: &str, is_right: fn(&str) -> bool| {
        let ir = format!(
            "define i64 @f(ptr %p, i32 %x, i64 %n) {{\n%slot = alloca i32\n{}\nret i64 %z }}",
            body.replace("RELOAD", "store i32 %a, ptr %slot\n%b = load i32, ptr %slot")
        );
        check_with(&ir, "sm_90", &Pipeline::None, is_right);
    };
    through_stack(
        "%a = trunc i64 %n to i32\nRELOAD\n%y = shl i32 %x, %b\n%fits = icmp ult i64 %n, 32
         %c = select i1 %fits, i32 %y, i32 0\n%z = zext i32 %c to i64",
        |ptx| ptx.contains("setp."),
    );
    through_stack(
        "%a = add i32 30, 1\nRELOAD\n%y = shl nsw i32 %x, %b\n%z = sext i32 %y to i64",
        |ptx| !ptx.contains("mul.wide"),
    );
    through_stack(
        "%a = add i32 %x, 3\nRELOAD\n%q = getelementptr inbounds i64, ptr %p, i32 %b\n%z = load i64, ptr %q",
        |ptx| !ptx.contains("+24]"),
    );
}

/// A function that loads `%p[%i]`, given the code that makes `%i` from `%byte` or `%word`.
fn indexing(index: &str, flags: &str) -> String {
    format!(
        "define i32 @f(ptr %p, i8 %byte, i32 %word) {{\n{index}
           %q = getelementptr {flags} i32, ptr %p, i64 %i\n%x = load i32, ptr %q\nret i32 %x }}"
    )
}

#[test]
fn no_constant_leaves_an_index_that_may_wrap() {
    for index in [
        "%sum = add i8 %byte, 3\n%i = sext i8 %sum to i64",
        "%sum = add i32 %word, 3\n%i = sext i32 %sum to i64",
        "%sum = add nsw i32 %word, 3\n%low = trunc i32 %sum to i8\n%i = sext i8 %low to i64",
        "%sum = add nuw i32 %word, 3\n%low = trunc i32 %sum to i16\n%i = zext i16 %low to i64",
    ] {
        check(&indexing(index, "inbounds"), |ptx| !ptx.contains("+12]"));
    }
}

#[test]
fn an_index_that_cannot_mislead_is_left_alone() {
    for (index, flags) in [
        ("%sum = add nsw i32 %word, 3\n%i = sext i32 %sum to i64", "inbounds"),
        ("%sum = add i32 %word, 3\n%i = sext i32 %sum to i64", "inbounds nuw"),
        ("%sum = add i32 %word, 3\n%i = zext i32 %sum to i64", "inbounds"),
    ] {
        check_unchanged(&indexing(index, flags));
    }
}

#[test]
fn the_vectoriser_joins_only_true_neighbours() {
    // The sums are in a block of their own, or their flags would give the distance at once.
    let pair = |first: &str, second: &str| {
        format!(
            "define i32 @f(ptr %p, i8 %x, i1 %go) {{
               %a = {first}\n%b = {second}\n%i = zext i8 %a to i64\n%j = zext i8 %b to i64
               store i8 %a, ptr %p\nstore volatile i8 %b, ptr %p\nbr i1 %go, label %read, label %end
               read: %q = getelementptr i32, ptr %p, i64 %i\n%r = getelementptr i32, ptr %p, i64 %j
               %u = load i32, ptr %q, align 8\n%v = load i32, ptr %r, align 8
               %w = sub i32 %u, %v\nret i32 %w
               end: ret i32 0 }}"
        )
    };
    let loads = |ir: &str| {
        let device = testing::device_module(ir, "sm_90");
        let function = device.module.get("f").unwrap();
        super::narrow_indices::prepare_for_vectoriser(&device.module, function);
        device.run("test", "function(load-store-vectorizer)").unwrap();
        device.module.to_string().matches("= load").count()
    };
    let wrapping = pair("add i8 %x, 2", "add nuw i8 %x, 1");
    assert_eq!(loads(&wrapping), 2);
    check(&wrapping, |ptx| !ptx.contains("ld.v2"));
    assert_eq!(loads(&pair("add nuw i8 %x, 1", "add nuw i8 %x, 66")), 2);
    assert_eq!(loads(&pair("add nuw i8 %x, 1", "add nuw i8 %x, 2")), 1);
}

#[test]
fn a_large_value_is_moved_in_the_direction_that_keeps_it() {
    for ty in ["[2000 x i64]", "<32 x i32>", "{ i32, [20 x { i64, double }] }"] {
        let ir = format!(
            "define void @f(ptr %from, ptr %to) {{
               %whole = load {ty}, ptr %from, align 8\nstore {ty} %whole, ptr %to, align 8\nret void }}"
        );
        check(&ir, |ptx| ptx.contains("-8") && ptx.contains("ld.b64") && !ptx.contains(".local"));
    }
}

#[test]
fn a_large_value_is_read_before_its_source_changes() {
    check(
        "define void @swap(ptr addrspace(1) %a, ptr addrspace(3) %b) {
           %x = load <32 x i32>, ptr addrspace(1) %a\n%y = load <32 x i32>, ptr addrspace(3) %b
           store <32 x i32> %y, ptr addrspace(1) %a\nstore <32 x i32> %x, ptr addrspace(3) %b\nret void }",
        |ptx| ptx.rfind("ld.global").unwrap() < ptx.find("st.global").unwrap(),
    );
}

#[test]
fn a_move_between_memory_spaces_is_not_dropped() {
    check(
        "define void @f(ptr addrspace(1) %to, ptr addrspace(3) %from, i64 %n) {
           call void @llvm.memmove(ptr addrspace(1) %to, ptr addrspace(3) %from, i64 %n, i1 false)
           ret void }",
        |ptx| ptx.contains("ld.shared") && ptx.contains("st.global"),
    );
}

#[test]
fn a_remainder_takes_no_rounded_quotient() {
    for ty in ["float", "double", "<2 x half>"] {
        let ir =
            format!("define {ty} @f({ty} %x, {ty} %y) {{ %z = frem {ty} %x, %y\nret {ty} %z }}");
        check(&ir, |ptx| !ptx.contains("div."));
    }
}

#[test]
fn conversions_of_single_bits_and_to_bfloat_keep_the_value() {
    let cast = |from: &str, to: &str, cast: &str| {
        format!("define {to} @f({from} %x) {{ %y = {cast}\nret {to} %y }}")
    };
    check(&cast("float", "i1", "fptoui float %x to i1"), |ptx| ptx.contains("0f3F800000"));
    check(&cast("double", "i1", "fptosi double %x to i1"), |ptx| {
        ptx.contains("0dBFF0000000000000")
    });
    check(&cast("float", "i1", "call i1 @llvm.fptoui.sat(float %x)"), |ptx| {
        !ptx.contains("setp.eq")
    });
    check(&cast("i1", "bfloat", "sitofp i1 %x to bfloat"), |ptx| ptx.contains("0xBF80"));
    let rounded = cast("i32", "bfloat", "sitofp i32 %x to bfloat");
    check_with(&rounded, "sm_80", &Pipeline::Default, |ptx| ptx.contains("cvt.rz.f32.s64"));
    check_unchanged(&rounded);
}

#[test]
fn integers_of_128_bits_are_converted_by_halves() {
    for (cast, from, to, instruction) in [
        ("sitofp", "i128", "double", "cvt.rn.f64.u64"),
        ("uitofp", "<2 x i100>", "<2 x float>", "cvt.rn.f32.u64"),
        ("fptosi", "float", "i128", "cvt.rzi.u64.f32"),
    ] {
        let ir = format!(
            "define void @f(ptr %p) {{
               %x = load {from}, ptr %p\n%y = {cast} {from} %x to {to}\nstore {to} %y, ptr %p\nret void }}"
        );
        check(&ir, |ptx| ptx.contains(instruction));
    }
}

#[test]
fn a_parameter_that_is_compared_or_updated_is_on_the_stack() {
    let kernel = |code: &str| {
        format!(
            "define ptx_kernel void @k(ptr byval([4 x i32]) %s, ptr %out, i64 %n) {{
               %p = getelementptr i32, ptr %s, i64 %n\n{code}\nstore i32 %x, ptr %out\nret void }}"
        )
    };
    for code in [
        "%same = icmp eq ptr %p, %out\n%y = load i32, ptr %p\n%x = select i1 %same, i32 %y, i32 7",
        "%q = freeze ptr %p\nstore i32 3, ptr %q\n%x = load i32, ptr %s",
        "%x = atomicrmw add ptr %p, i32 1 monotonic",
    ] {
        let device = rewritten(&kernel(code), "sm_90", &Pipeline::Default).unwrap();
        assert!(ptx(&device).contains("st.local"), "{code}");
    }
    check_unchanged(&kernel("%x = load i32, ptr %p"));
}

#[test]
fn volatile_and_atomic_loads_bypass_the_read_only_cache() {
    for (load, expected) in [
        ("load volatile i32, ptr addrspace(1) %p", "ld.volatile"),
        ("load atomic i32, ptr addrspace(1) %p acquire, align 4", "ld.acquire"),
    ] {
        for base in ["%input", "@table"] {
            let ir = format!(
                "@table = addrspace(1) constant [2 x i32] [i32 1, i32 2]
                 define ptx_kernel void @k(ptr addrspace(1) noalias readonly %input, ptr %out, i64 %n) {{
                   %p = getelementptr i32, ptr addrspace(1) {base}, i64 %n
                   %x = {load}\nstore i32 %x, ptr %out\nret void }}"
            );
            check(&ir, |ptx| ptx.contains(expected));
        }
    }
}

#[test]
fn initialisers_have_the_layout_of_their_types() {
    for (value, expected) in [
        ("<{ <3 x i8>, i8 }> <{ <3 x i8> <i8 1, i8 2, i8 3>, i8 4 }>", "v[5] = {1, 2, 3, 0, 4}"),
        (
            "[2 x { <3 x i8> }] [{ <3 x i8> } { <3 x i8> splat (i8 1) }, { <3 x i8> } { <3 x i8> splat (i8 2) }]",
            "v[8] = {1, 1, 1, 0, 2, 2, 2}",
        ),
        ("i65 18446744073709551618", "v[16] = {2, 0, 0, 0, 0, 0, 0, 0, 1}"),
        ("i24 -2", "v[4] = {254, 255, 255}"),
        ("half 1.0", "v[2] = {0, 60}"),
        ("{ <4 x i3>, i1 } { <4 x i3> <i3 1, i3 2, i3 7, i3 4>, i1 true }", "v[4] = {209, 9, 1}"),
        (
            "[1 x fp128] [fp128 0xL00000000000000070000000000000001]",
            "v[16] = {7, 0, 0, 0, 0, 0, 0, 0, 1}",
        ),
        ("[1 x i64] [i64 add (i64 ptrtoint (ptr addrspace(4) @c to i64), i64 4)]", "v[1] = {c+4}"),
        (
            "{ ptr addrspace(4), ptr } { ptr addrspace(4) @c, ptr addrspacecast (ptr addrspace(4) @c to ptr) }",
            "v[2] = {c, generic(c)}",
        ),
    ] {
        let ir = format!("@c = addrspace(4) constant i64 0\n@v = addrspace(1) global {value}");
        check(&ir, |ptx| ptx.contains(expected));
    }
}

#[test]
fn what_cannot_be_compiled_rightly_is_refused_by_name() {
    let difference = refusal(
        "@a = global i8 0\n@b = global i8 0
         @gap = global i64 sub (i64 ptrtoint (ptr @a to i64), i64 ptrtoint (ptr @b to i64))",
    );
    assert!(difference.contains("initialiser of `gap`"), "{difference}");
    let shared = refusal("@tile = addrspace(3) global [2 x i8] [i8 1, i8 2]");
    assert!(shared.contains("`tile` has an initialiser"), "{shared}");
    for (ir, ty) in [
        ("define { <4 x i1> } @f() { ret { <4 x i1> } zeroinitializer }", "<4 x i1>"),
        ("define void @f(ptr %g) { call void %g(<2 x i4> zeroinitializer)\nret void }", "<2 x i4>"),
        ("define ptx_kernel void @f(i48 %x) { ret void }", "i48"),
        ("define i8 @f(ptr %list) { %x = va_arg ptr %list, i8\nret i8 %x }", "i8"),
    ] {
        let message = refusal(ir);
        assert!(message.contains(&format!("`f` passes a value of type `{ty}`")), "{message}");
    }
}

#[test]
fn a_choice_that_may_be_between_two_zeros_is_no_minimum() {
    let choice = |test: &str, limit: &str| {
        format!(
            "define float @f(float %x) {{
               %first = fcmp {test} float %x, {limit}\n%r = select i1 %first, float %x, float {limit}\nret float %r
             }}"
        )
    };
    check(&choice("olt", "0.0"), |ptx| !ptx.contains("min."));
    check(&choice("ugt", "0.0"), |ptx| !ptx.contains("max."));
    check_unchanged(&choice("olt", "1.0"));
    check_unchanged(&choice("ogt", "0.0"));
}

#[test]
fn a_second_limit_that_replaces_a_nan_is_kept() {
    let ir = "define float @f(float %x) {
        %over = fcmp ogt float %x, 1.0\n%y = select i1 %over, float 1.0, float %x
        %under = fcmp olt float %y, 1.0\n%z = select i1 %under, float %y, float 1.0\nret float %z
    }";
    let mut device = testing::device_module(ir, "sm_90");
    super::nested_choices::with_opaque_comparisons(&mut device, |device| {
        device.run("test", "default<O3>")
    })
    .unwrap();
    let optimised = device.module.to_string();
    assert!(
        optimised.matches("select").count() == 2 && !optimised.contains("canonicalize"),
        "{optimised}"
    );
    check(ir, |ptx| ptx.contains("setp.lt"));
}

#[test]
fn bytes_that_start_in_a_vector_are_not_loaded_from_its_start() {
    let ir = "define i16 @f(ptr addrspace(1) %p) {
        %pair = load <2 x i8>, ptr addrspace(1) %p, align 2
        %next = getelementptr i8, ptr addrspace(1) %p, i64 2
        %first = extractelement <2 x i8> %pair, i32 0\nstore volatile i8 %first, ptr addrspace(3) null
        %high = extractelement <2 x i8> %pair, i32 1\n%low = load i8, ptr addrspace(1) %next, align 2
        %h = zext i8 %high to i16\n%l = zext i8 %low to i16
        %top = shl i16 %h, 8\n%r = or i16 %top, %l\nret i16 %r
    }";
    check(ir, |ptx| ptx.contains("+2]") && ptx.contains("begin inline asm"));
}

#[test]
fn a_payload_that_may_be_masked_is_never_undefined() {
    let ir = |ty: &str, last: &str| {
        format!(
            "define i32 @f(i1 %has, ptr %at) {{
             start: br i1 %has, label %some, label %end
             some: %loaded = load {ty}, ptr %at\nbr label %end
             end: %payload = phi {ty} [undef, %start], [%loaded, %some]\n%word = {last}\nret i32 %word }}"
        )
    };
    for (ty, last) in [("i8", "zext i8 %payload to i32"), ("i32", "and i32 %payload, 255")] {
        let after =
            rewritten(&ir(ty, last), "sm_90", &Pipeline::Default).unwrap().module.to_string();
        assert!(after.contains("[ 0, %start ]"), "{after}");
    }
    check_unchanged(&ir("i32", "add i32 %payload, 1"));
}

#[test]
fn a_parameter_is_not_cast_to_local_memory() {
    let ir = "define ptx_kernel void @k(ptr byval([4 x i32]) %s, ptr %out, i64 %n) {
              %local = addrspacecast ptr %s to ptr addrspace(5)\n%at = getelementptr i32, ptr addrspace(5) %local, i64 %n
              %value = load i32, ptr addrspace(5) %at\nstore i32 %value, ptr %out\nret void }";
    let after = rewritten(ir, "sm_90", &Pipeline::Default).unwrap().module.to_string();
    assert!(after.contains("alloca") && !after.contains("addrspacecast ptr %s "), "{after}");
}
