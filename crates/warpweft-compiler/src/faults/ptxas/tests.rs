//! Tests that each trigger appears in the back end's PTX, and in neither ours nor that of exported IR. The
//! conformance suite checks the values.

use std::collections::{BTreeSet, HashSet};

use super::{avoid, protect};
use crate::llvm::Output;
use crate::testing;
use crate::toolkit::Tools;

/// The constant that identifies a hidden copy.
const HIDDEN: &str = "0x3210";

/// The PTX of one kernel, with single spaces between its words.
struct Forms {
    /// The PTX from LLVM's back end.
    plain: String,
    ours: String,
    /// The back end's PTX for the exported IR, after that IR has been optimised again.
    exported: String,
}

/// Compiles a kernel with this body. It has `%P` for a pointer to global memory, the 32-bit `%a`, `%b` and
/// `%c`, and the 64-bit `%n`.
fn forms(body: &str) -> Forms {
    let body = body.replace("%P", "ptr addrspace(1) %p");
    let device = testing::device_module(
        &format!(
            "define internal void @stop() noreturn noinline {{ call void @llvm.trap() unreachable }}
             define ptx_kernel void @k(ptr addrspace(1) %p, i32 %a, i32 %b, i32 %c, i64 %n) {{
               start: {body}\nret void
             }}"
        ),
        "sm_90",
    );
    let emit =
        |module| String::from_utf8(device.machine.emit(module, Output::Assembly).unwrap()).unwrap();
    let (plain, exported) = (emit(device.module.clone()), device.module.clone());
    protect(&device, &exported).unwrap();
    exported.verify().unwrap();
    device.machine.run(&exported, "default<O3>").unwrap();
    let [ours, plain, exported] = [avoid(&plain), plain, emit(exported)].map(|ptx| squeezed(&ptx));
    Forms { plain, ours, exported }
}

fn squeezed(ptx: &str) -> String {
    Vec::from_iter(ptx.split_whitespace()).join(" ")
}

impl Forms {
    fn lose(&self, text: &str) {
        assert!(self.plain.contains(text), "{}", self.plain);
        [&self.ours, &self.exported].iter().for_each(|ptx| assert!(!ptx.contains(text), "{ptx}"));
    }

    fn gain(&self, text: &str) {
        assert!(!self.plain.contains(text), "{}", self.plain);
        [&self.ours, &self.exported].iter().for_each(|ptx| assert!(ptx.contains(text), "{ptx}"));
    }

    fn cost_nothing(&self) {
        let kernel = |ptx: &str| ptx.split_once(".entry").unwrap().1.to_owned();
        assert_eq!(kernel(&self.ours), kernel(&self.plain));
    }
}

#[test]
fn a_negation_is_never_of_16_bits() {
    forms("%x = load i16, %P\n%y = sub i16 0, %x\nstore i16 %y, %P").lose("neg.s16");
}

#[test]
fn no_other_operation_becomes_a_bare_negation_of_16_bits() {
    let saturated =
        forms("%x = load i16, %P\n%y = call i16 @llvm.ssub.sat(i16 0, i16 %x)\nstore i16 %y, %P");
    saturated.lose("neg.s16");
    let scaled = forms("%x = load i16, %P\n%y = mul i16 %x, -64\nstore i16 %y, %P");
    assert!(scaled.exported.contains(HIDDEN), "{}", scaled.exported);
    assert!(avoid("sub.s16 %rs2, 0, %rs1;\n").contains(HIDDEN));
    assert!(!avoid("sub.s16 %rs2, 5, %rs1;\n").contains(HIDDEN));
}

#[test]
fn a_minimum_is_hidden_from_a_maximum_that_would_make_it_a_saturation() {
    let clamp = |first: &str, second: &str| {
        forms(&format!(
            "%x = load float, %P\n%y = call float @llvm.{first})\n%z = call float @llvm.{second})\nstore float %z, %P"
        ))
    };
    clamp("minimumnum(float %x, float 1.0", "maximumnum(float %y, float 0.0").gain(HIDDEN);
    clamp("maximumnum(float %x, float 0.0", "minimumnum(float %y, float 1.0").cost_nothing();
}

#[test]
fn two_complements_are_kept_apart() {
    assert!(avoid("not.b32 %r2, %r1;\nmov.b32 %r3, %r2;\nnot.b32 %r4, %r3;\n").contains(HIDDEN));
    assert!(!avoid("not.b32 %r2, %r1;\nand.b32 %r3, %r2, %r4;\n").contains(HIDDEN));
}

#[test]
fn an_absolute_value_is_never_one_that_ptxas_takes_for_positive() {
    for bits in [16, 32, 64] {
        let body = "%x = load T, %P\n%y = call T @llvm.abs(T %x, i1 false)\nstore T %y, %P";
        let body = body.replace('T', &format!("i{bits}"));
        let trigger = format!("abs.s{bits}");
        forms(&body.replace("false", "true")).lose(&trigger);
        // Where the least integer is allowed, LLVM 23 writes a negation and a maximum instead.
        let Forms { ours, exported, .. } = forms(&body);
        for ptx in [ours, exported] {
            assert!(!ptx.contains(&trigger) && !ptx.contains("neg.s16"), "{ptx}");
            assert!(!ptx.contains("max.s32") || ptx.contains(HIDDEN), "{ptx}");
        }
    }
}

#[test]
fn a_negation_is_hidden_from_a_signed_minimum() {
    let minimum = "%m = call i32 @llvm.smin(i32 %b, i32 %x)\nstore i32 %m, %P";
    forms(&format!("%x = sub i32 0, %a\n{minimum}")).gain(HIDDEN);
    forms(&format!("%x = sub i32 %c, %a\n{minimum}")).cost_nothing();
    forms(&format!("%x = sub i32 0, %a\n{}", minimum.replace("smin", "umin"))).cost_nothing();
}

#[test]
fn a_difference_from_a_counter_is_hidden_since_unrolling_makes_it_a_negation() {
    let with = |body: &str| {
        squeezed(&avoid(&format!("mov.b32 %r1, 0;\n$L1:\n{body}\nadd.s32 %r1, %r1, 1;\n")))
    };
    let direct = with("@%p1 sub.s32 %r3, %r1, %r2;\nmin.s32 %r4, %r4, %r3;");
    let sum = "@%p1 neg.s32 %negated, %r2; @%p1 prmt.b32 %hidden1, %negated, 0, 0x3210; \
               @%p1 add.s32 %r3, %r1, %hidden1; } min.s32 %r4, %r4, %r3;";
    assert!(direct.contains(sum), "{direct}");
    let copied = with("sub.s32 %r3, %r1, %r2;\nmov.b32 %r5, %r3;\nmin.s32 %r4, %r4, %r5;");
    assert!(copied.contains("min.s32 %r4, %r4, %hidden0;"), "{copied}");
    let unsigned = with("sub.s32 %r3, %r1, %r2;\nmin.u32 %r4, %r4, %r3;\nmin.s32 %r5, %r6, %r7;");
    assert!(!unsigned.contains(HIDDEN), "{unsigned}");
}

#[test]
fn a_narrow_maximum_is_hidden_from_a_comparison() {
    let maximum = "%x = load i16, %P\n%m = call i16 @llvm.smax(i16 %x, i16 0)\n";
    let compared =
        forms(&format!("{maximum}%z = call i16 @llvm.cttz(i16 %m, i1 false)\nstore i16 %z, %P"));
    compared.gain(HIDDEN);
    forms(&format!("{maximum}store i16 %m, %P")).cost_nothing();
}

#[test]
fn an_export_hides_what_its_compiler_could_narrow() {
    let negated = "%x = load i8, %P\n%y = mul i8 %x, -2\n%z = sext i8 %y to i16\nstore i16 %z, %P";
    let limited =
        "%x = load i8, %P\n%y = sext i8 %x to i32\n%m = call i32 @llvm.smax(i32 %y, i32 0)
        %z = call i32 @llvm.cttz(i32 %m, i1 false)\nstore i32 %z, %P";
    for (body, instruction) in [(negated, "neg.s16"), (limited, "max.s")] {
        let exported = forms(body).exported;
        let (_, later) = exported.split_once(instruction).expect(&exported);
        assert!(later.contains(HIDDEN), "{exported}");
    }
}

#[test]
fn the_low_word_of_a_wide_minimum_is_selected() {
    let minimum = "%x = load double, %P\n%y = bitcast i64 %n to double
        %m = call double @llvm.minimumnum(double %x, double %y)\n";
    let low = "%bits = bitcast double %m to i64\n%low = trunc i64 %bits to i32\nstore i32 %low, %P";
    forms(&format!("{minimum}{low}")).gain("selp.f64");
    assert!(!forms(&format!("{minimum}store double %m, %P")).exported.contains("selp.f64"));
}

#[test]
fn an_export_hides_a_complement_from_inline_ptx_and_a_byte_from_a_select() {
    let twice = "%x = call i32 asm \"not.b32 $0, $1;\", \"=r,r\"(i32 %a)
        %y = xor i32 %x, -1\nstore i32 %y, %P";
    forms(twice).gain(HIDDEN);
    let chosen = "%x = load i8, %P\n%test = icmp eq i32 %a, %b\n%y = select i1 %test, i8 %x, i8 7
        store volatile i8 %y, %P";
    assert!(forms(chosen).exported.contains(HIDDEN));
}

const HIGH_WORD: &str = "%wide = sext i32 %a to i64\n%product = mul nsw i64 %wide, -77777777
    %shifted = lshr i64 %product, 32\n%high = trunc i64 %shifted to i32\n";

#[test]
fn a_high_word_is_hidden_from_a_chain_of_additions() {
    let in_loop = "br label %turn
        turn: %sum = phi i32 [%b, %start], [%next, %turn]\n%next = add i32 %sum, %high
        store volatile i32 %next, %P\n%more = icmp ne i32 %next, %c\nbr i1 %more, label %turn, label %end
        end:";
    forms(&format!("{HIGH_WORD}{in_loop}")).gain(HIDDEN);
    let through_memory =
        "%slot = alloca i32\n%sum = add i32 %high, %b\nstore volatile i32 %sum, ptr %slot";
    forms(&format!("{HIGH_WORD}{through_memory}")).gain(HIDDEN);
    forms(&format!("%high = sdiv i32 %a, 3\n{in_loop}")).gain(HIDDEN);
    forms(&format!("{HIGH_WORD}%sum = add i32 %high, %b\nstore i32 %sum, %P")).cost_nothing();
}

#[test]
fn a_high_word_is_taken_by_a_shift() {
    let forms = forms(
        "%x = mul i64 %n, 2654435761\n%y = lshr i64 %x, 32\n%z = trunc i64 %y to i32
         %w = mul i32 %z, 1235\nstore i32 %w, %P",
    );
    assert!(
        forms.plain.contains("mov.b64 {") && !forms.ours.contains("mov.b64 {"),
        "{}",
        forms.ours
    );
    assert!(forms.exported.contains(HIDDEN), "{}", forms.exported);
}

#[test]
fn the_low_bytes_of_a_float_are_masked_before_they_are_stored() {
    for (float, bits, low) in [("float", 32, 8), ("float", 32, 16), ("double", 64, 32)] {
        let Forms { ours, exported, .. } = forms(&format!(
            "%x = uitofp i64 %n to {float}\n%bits = bitcast {float} %x to i{bits}
             %low = trunc i{bits} %bits to i{low}\nstore i{low} %low, %P"
        ));
        let mask = format!(", {};", (1u64 << low) - 1);
        assert!(ours.contains(&mask) && ours.contains("], %low0;"), "{ours}");
        assert!(exported.contains(HIDDEN), "{exported}");
    }
    let unaligned = forms("%x = uitofp i64 %n to float\nstore float %x, %P, align 1");
    assert!(
        unaligned.ours.contains("%low0") && unaligned.exported.contains(HIDDEN),
        "{}",
        unaligned.exported
    );
    let hinted = "\tadd.f64 %rd3, %rd4, %rd4;\n\tst.global.L2::cache_hint.b32 [%rd1], %r2, %rd3;\n";
    assert_eq!(avoid(hinted), hinted);
    let vector = avoid("\t{neg.f16 %rs12, %rs1;\n}\n\tst.local.v2.b8 \t[%rd1+2], {0, %rs12};");
    assert!(vector.contains("and.b16 %low1, %rs12, 255;"), "{vector}");
    assert!(vector.contains("st.local.v2.b8 [%rd1+2], {0, %low1};"), "{vector}");
}

#[test]
fn comparisons_of_one_value_as_two_types_differ_in_form() {
    let Forms { ours, exported, .. } = forms(
        "%f = bitcast i32 %a to float
         %signed = icmp slt i32 %a, %b\nstore volatile i1 %signed, %P
         %unsigned = icmp ult i32 %a, %b\nstore volatile i1 %unsigned, %P
         %zero = fcmp oeq float %f, 0.0\nstore volatile i1 %zero, %P",
    );
    for form in ["setp.lt.and.s32", "setp.lt.u32", "setp.eq.and.f32"] {
        assert!(ours.contains(form), "no {form} in {ours}");
    }
    let sources = |test: &str| test.split([',', ';']).skip(1).take(2).map(String::from).collect();
    let sources: HashSet<BTreeSet<_>> = exported.split("setp.").skip(1).map(sources).collect();
    assert_eq!(sources.len(), 3, "{exported}");
}

#[test]
fn the_bits_of_a_converted_integer_are_hidden_from_the_next_conversion() {
    let hides = |rest: &str| {
        avoid(&format!("\tcvt.rn.f32.u16 %f1, %rs1;\n\t{rest}\n"))
            .matches("prmt.b32 %hidden")
            .count()
    };
    assert_eq!(hides("mov.b32 %r1, %f1;\ncvt.u64.u32 %rd1, %r1;"), 1);
    assert_eq!(hides("abs.f32 %r1, %f1;\n{ cvt.u16.u32 %rs2, %r1; }"), 1);
    assert_eq!(hides("cvt.rzi.u32.f32 %r1, %f1;\ncvt.f64.f32 %rd1, %r1;"), 1);
    assert_eq!(hides("cvt.rzi.u32.f32 %r1, %f1;\ncvt.u64.u32 %rd1, %r1;"), 0);
    assert_eq!(hides("add.f32 %r1, %f1, %f1;\ncvt.u64.u32 %rd1, %r1;"), 0);
    let split = avoid("cvt.rn.f64.u32 %rd1, %r1;\nmov.b64 {%r2, %r3}, %rd1;");
    assert!(split.contains("mov.b64 {%low0, %high0}, %words;"), "{split}");
}

#[test]
fn the_cases_of_a_small_switch_test_differences() {
    let store = |value: u32| format!("store volatile i32 {value}, %P\nbr label %end");
    let Forms { ours, exported, .. } = forms(&format!(
        "switch i32 %a, label %end [i32 1, label %x i32 20, label %y i32 600, label %z i32 7000, label %y]
         x: {}\ny: store volatile i8 4, %P\nbr label %x\nz: fence seq_cst\n{}\nend:",
        store(3),
        store(5),
    ));
    assert_eq!(ours.matches("xor.b32 %apart").count(), 4, "{ours}");
    assert_eq!(exported.matches("xor.b32").count(), 4, "{exported}");
}

#[test]
fn no_function_is_said_never_to_return() {
    forms("call void @stop()").lose(".noreturn");
}

#[test]
fn inline_ptx_keeps_its_guards_labels_and_comments() {
    let ptx = avoid("{ again: @!%p1 abs.s64 %rd1, %rd2; } // abs.s32 %r1, %r2;\n");
    assert_eq!(
        squeezed(&ptx),
        "{ again: { .reg .b64 %negated; @!%p1 neg.s64 %negated, %rd2; @!%p1 max.s64 %rd1, %rd2, %negated; } } \
         // abs.s32 %r1, %r2;"
    );
}

#[test]
fn a_counter_that_may_wrap_is_not_left_to_be_unrolled() {
    let counting = |step: i32, test: &str| {
        forms(&format!(
            "br label %loop
             loop: %i = phi i32 [%a, %start], [%next, %loop]
             store volatile i32 %i, %P
             %next = add i32 %i, {step}
             %again = icmp {test} i32 %next, %b
             br i1 %again, label %loop, label %done
             done:"
        ))
    };
    let unequal = counting(1, "ne");
    assert!(unequal.plain.contains("setp.ne.b32") || unequal.plain.contains("setp.eq.b32"));
    assert!(!unequal.ours.contains(".b32 %p"), "{}", unequal.ours);
    assert!(unequal.exported.contains("nounroll"), "{}", unequal.exported);
    for (step, test) in [(1 << 30, "ne"), (-1, "ult"), (4, "ult"), (1, "slt")] {
        assert!(counting(step, test).ours.contains(".and."), "{step} {test}");
    }
    assert!(counting(1, "ult").ours.contains("setp.lt.u32"));
}

#[test]
fn a_value_that_the_runtime_may_bind_is_treated_as_a_constant() {
    let with =
        |mark: &str, body: &str| squeezed(&avoid(&format!("mov.b32 %r1, %r0;{mark}\n{body}")));
    for sum in ["%r2, %r1", "%r1, %r2"] {
        let counting =
            format!("$L1:\nadd.s32 %r2, {sum};\nsetp.lt.u32 %p1, %r2, %r3;\n@%p1 bra $L1;");
        assert!(with(" // bind 0", &counting).contains("setp.lt.and.u32"));
        assert!(with("", &counting).contains("setp.lt.u32"));
    }
    let shifts = "shl.b64 %rd2, %rd1, 8;\nshr.s64 %rd3, %rd1, %r1;";
    assert!(with(" // bind 0", shifts).contains(HIDDEN) && !with("", shifts).contains(HIDDEN));
}

#[test]
fn an_exit_follows_only_the_calls_that_never_return() {
    let calls = ".extern .func stop\n()\n.noreturn;\n.extern .func go();\n\
                 .entry k() { call.uni go, (); call.uni\n stop,\n (); }";
    assert_eq!(super::no_return::end_calls(calls), calls.replace("(); }", "(); exit; }"));
}

#[test]
fn only_a_function_that_can_return_gets_a_return_after_each_exit() {
    for (head, end, count) in
        [(".func f()", "ret;", 2), (".func f()", "exit;", 0), (".entry k()", "ret;", 1)]
    {
        let ptx = avoid(&format!("{head} {{ @%p1 exit; @%p2 bra $L; exit; $L: {end} }}"));
        assert_eq!(ptx.matches("ret").count(), count, "{ptx}");
    }
}

#[test]
fn ptxas_survives_a_function_that_both_returns_and_exits() {
    let ptxas = Tools::new(None).toolkit("ptxas").unwrap().program("ptxas").unwrap();
    let (folder, ptx) =
        (tempfile::tempdir().unwrap(), include_str!("../../../tests/ptx/exits.ptx"));
    std::fs::write(folder.path().join("code.ptx"), avoid(ptx)).unwrap();
    let mut command = std::process::Command::new(ptxas);
    command.args(["-c", "-arch=sm_90", "code.ptx"]).current_dir(folder.path());
    assert!(command.status().unwrap().success());
}
