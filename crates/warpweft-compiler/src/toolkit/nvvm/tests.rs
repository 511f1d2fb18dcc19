//! Tests that each replacement computes what it replaces, and that both dialects of libNVVM compile it
//! correctly.

use warpweft_nvidia::tools::{Form, Piece};

use crate::llvm::Opcode;
use crate::model::DeviceModule;
use crate::testing;
use crate::toolkit::Tools;

/// Operations on `%a` and `%b`, of the type `T`, each with the type of its result.
type Operations = &'static [(&'static str, &'static str)];

const INTEGER: Operations = &[
    ("T", "@llvm.abs(T %a, i1 false)"),
    ("T", "@llvm.smin(T %a, T %b)"),
    ("T", "@llvm.smax(T %a, T %b)"),
    ("T", "@llvm.umin(T %a, T %b)"),
    ("T", "@llvm.umax(T %a, T %b)"),
    ("i8", "@llvm.scmp(T %a, T %b)"),
    ("i8", "@llvm.ucmp(T %a, T %b)"),
    ("T", "@llvm.sadd.sat(T %a, T %b)"),
    ("T", "@llvm.ssub.sat(T %a, T %b)"),
    ("T", "@llvm.uadd.sat(T %a, T %b)"),
    ("T", "@llvm.usub.sat(T %a, T %b)"),
    ("{T, i1}", "@llvm.smul.with.overflow(T %a, T %b)"),
    ("{T, i1}", "@llvm.umul.with.overflow(T %a, T %b)"),
];

const ODD: Operations =
    &[("T", "@llvm.fshl(T %a, T 5, T %b)"), ("T", "@llvm.fshr(T 5, T %a, T %b)")];

const FLOAT: Operations = &[
    ("i8", "@llvm.fptosi.sat(T %a)"),
    ("i64", "@llvm.fptosi.sat(T %a)"),
    ("i32", "@llvm.fptoui.sat(T %a)"),
    ("i64", "@llvm.fptoui.sat(T %a)"),
    ("T", "@llvm.round(T %a)"),
    ("T", "@llvm.roundeven(T %a)"),
    ("i1", "@llvm.is.fpclass(T %a, i32 264)"),
    ("i1", "@llvm.is.fpclass(T %a, i32 147)"),
    ("i1", "@llvm.is.fpclass(T %a, i32 548)"),
];

/// Each type, with its operations and the values to try.
fn cases() -> Vec<(&'static str, Operations, Vec<String>)> {
    let integers = |least: i128| {
        [0, 1, -1, 7, least, !least, least / 3, least >> 63, !least >> 63, -(least >> 63)]
            .map(|value| value.to_string())
            .to_vec()
    };
    let floats = [
        0.0,
        -0.0,
        0.5,
        0.5f32.next_down(),
        -2.5,
        127.9,
        -129.0,
        8388609.0,
        4294967296.0,
        -1e19,
        1e-40,
    ];
    let floats = floats.into_iter().chain([f32::INFINITY, f32::NEG_INFINITY, f32::NAN]);
    let floats: Vec<_> =
        floats.map(|value| format!("0x{:016X}", f64::from(value).to_bits())).collect();
    vec![
        ("i8", INTEGER, integers(i8::MIN.into())),
        ("i128", INTEGER, integers(i128::MIN)),
        ("i48", ODD, integers(-1 << 47)),
        ("float", FLOAT, floats.clone()),
        ("double", FLOAT, floats),
    ]
}

/// The PTX of a kernel with this body, which has `%p` and `%q` to load from and store to.
fn compiled(body: &str, arch: &str) -> String {
    compiled_beside("", body, arch)
}

/// Like [`compiled`], for a kernel that may call `functions`.
fn compiled_beside(functions: &str, body: &str, arch: &str) -> String {
    through_lto(&module_of(functions, body, arch))
}

fn module_of(functions: &str, body: &str, arch: &str) -> DeviceModule {
    let kernel = format!("define ptx_kernel void @k(ptr %p, ptr %q) {{\n{body}\nret void\n}}");
    let device = testing::device_module(&format!("{functions}\n{kernel}"), arch);
    device.module.retain(&[device.module.get("k").unwrap()]);
    device
}

fn through_lto(device: &DeviceModule) -> String {
    let (tools, arch) = (Tools::new(None), device.target.arch());
    let ltoir = tools.ltoir(&super::text(device, device.module.clone()).unwrap(), arch).unwrap();
    let ptx = tools
        .optimise(&[Piece { name: "k", form: Form::Ltoir, bytes: &ltoir }], &[], arch)
        .unwrap();
    tools
        .assemble(&[Piece { name: "k", form: Form::Ptx, bytes: ptx.as_bytes() }], arch, false)
        .unwrap();
    assert!(!ptx.contains(".extern"), "{ptx}");
    ptx
}

#[test]
fn replacements_fold_to_the_values_of_what_they_replace() {
    for (ty, operations, values) in cases() {
        for (result, call) in operations {
            let mut ir = format!(
                "define {result} @f(T %a, T %b) alwaysinline {{ %r = call {result} {call} ret {result} %r }}\n"
            );
            let others = &values[..if call.contains("%b") { values.len() } else { 1 }];
            for (index, (a, b)) in
                values.iter().flat_map(|a| others.iter().map(move |b| (a, b))).enumerate()
            {
                ir += &format!(
                    "define {result} @at{index}() {{ %r = call {result} @f(T {a}, T {b}) ret {result} %r }}\n"
                );
            }
            let [original, replaced] = [false, true].map(|replace| {
                let device = testing::device_module(&ir.replace('T', ty), "sm_90");
                if replace {
                    // Inlined first, the operation would fold before it was replaced.
                    device.module.get("f").unwrap().never_inline();
                    super::legalise::legalise(&device.machine, &device.module).unwrap();
                    let function = device.module.get("f").unwrap();
                    let is_simple = ty == "i8" && call.contains("overflow");
                    let name = call[1..].split('(').next().unwrap();
                    assert_eq!(
                        function.to_string().contains(&format!("{name}.")),
                        is_simple,
                        "{function}"
                    );
                    function.always_inline();
                }
                device.run("test", "always-inline,function(instsimplify)").unwrap();
                let returns = device
                    .module
                    .definitions()
                    .skip(1)
                    .flat_map(|function| function.instructions());
                Vec::from_iter(
                    returns
                        .filter(|instruction| instruction.is(Opcode::RET))
                        .map(|instruction| instruction.to_string()),
                )
            });
            let is_nan = |text: &String| text.contains("0x7FF8") || text.contains("qnan");
            let pairs = original.iter().zip(&replaced).filter(|(original, _)| !is_nan(original));
            pairs.for_each(|(original, replaced)| assert_eq!(original, replaced, "{call} on {ty}"));
        }
    }
}

#[test]
fn both_dialects_compile_every_replacement() {
    let mut body = String::new();
    for (group, (ty, operations, _)) in cases().into_iter().enumerate() {
        for (index, (result, call)) in operations.iter().enumerate() {
            let lines = format!(
                "%a = load volatile T, ptr %p\n%b = load volatile T, ptr %q\n\
                 %r = call {result} {call}\nstore volatile {result} %r, ptr %p\n"
            );
            let unique =
                |text: String, name: &str| text.replace(name, &format!("{name}{group}.{index}"));
            body += &["%a", "%b", "%r"].into_iter().fold(lines.replace('T', ty), unique);
        }
    }
    for arch in ["sm_75", "sm_120"] {
        assert!(
            compiled(&body, arch).contains("cvt.rzi.f32.f32"),
            "`round` must not be `cvt.rni` alone"
        );
    }
}

#[test]
fn a_product_and_a_sum_fuse_only_where_they_may() {
    let body = "%a = load float, ptr %p\n%b = load float, ptr %q\n%m = fmul FLAG float %a, %b\n\
                %r = fadd FLAG float %m, %a\nstore float %r, ptr %p";
    for arch in ["sm_90", "sm_100"] {
        let [exact, loose] =
            ["", "contract"].map(|flag| compiled(&body.replace("FLAG", flag), arch));
        assert!(exact.contains("mul.rn.f32") && exact.contains("add.rn.f32"), "{exact}");
        assert!(loose.contains("fma.rn.f32"), "{loose}");
    }
}

#[test]
fn atomics_keep_their_orderings_and_scopes() {
    let body = r#"%a = load atomic i8, ptr %p syncscope("device") acquire, align 1
        store atomic i8 %a, ptr %q seq_cst, align 1
        %b = atomicrmw sub ptr %p, i64 3 syncscope("block") monotonic
        %c = atomicrmw nand ptr %q, i8 %a syncscope("device") monotonic
        fence syncscope("device") acq_rel"#;
    for ptx in ["sm_90", "sm_100"].map(|arch| compiled(body, arch)) {
        let expected = "ld.acquire.gpu.b8 fence.sc.sys st.release.sys.b8 atom.relaxed.cta.add.u64 \
                        atom.relaxed.gpu.cas.b32 fence.acq_rel.gpu";
        expected.split(' ').for_each(|instruction| {
            assert!(ptx.contains(instruction), "no {instruction} in {ptx}")
        });
    }
}

#[test]
fn a_masked_access_touches_only_its_lanes() {
    let body = "%g = addrspacecast ptr %p to ptr addrspace(1)
        %v = call <4 x i32> @llvm.masked.load(ptr addrspace(1) align 16 %g, <4 x i1> <i1 1, i1 0, i1 0, i1 1>, <4 x i32> zeroinitializer)
        call void @llvm.masked.store(<4 x i32> %v, ptr align 16 %q, <4 x i1> <i1 0, i1 0, i1 0, i1 1>)";
    let ptx = compiled(body, "sm_90");
    assert_eq!([ptx.matches("+12]").count(), ptx.matches("st.").count()], [2, 1], "{ptx}");
}

#[test]
fn a_reduction_becomes_scalar_operations() {
    let body = "%v = load <4 x i64>, ptr %p
        %any = call i64 @llvm.vector.reduce.or(<4 x i64> %v)
        store i64 %any, ptr %q";
    let ptx = compiled(body, "sm_90");
    assert_eq!(ptx.matches("or.b64").count(), 3, "{ptx}");
}

#[test]
fn integers_of_odd_sizes_cross_calls() {
    let swap = "define internal {i64, i24} @swap(i24 %a, i40 %b) noinline {
        %wide = zext i40 %b to i64
        %first = insertvalue {i64, i24} poison, i64 %wide, 0
        %both = insertvalue {i64, i24} %first, i24 %a, 1
        ret {i64, i24} %both
    }";
    let body = "%a = load i24, ptr %p\n%b = load i40, ptr %q
        %r = call {i64, i24} @swap(i24 %a, i40 %b)\nstore {i64, i24} %r, ptr %p";
    for arch in ["sm_90", "sm_100"] {
        assert!(compiled_beside(swap, body, arch).contains("call.uni"));
    }
}

#[test]
fn an_aligned_load_of_three_bytes_reads_no_more() {
    let body = "%g = addrspacecast ptr %p to ptr addrspace(1)
        %a = load i24, ptr addrspace(1) %g, align 16\nstore i24 %a, ptr %q, align 4";
    for ptx in ["sm_90", "sm_100"].map(|arch| compiled(body, arch)) {
        assert!(ptx.matches("+2]").count() == 2 && !ptx.contains("32 \t%r"), "{ptx}");
    }
}

#[test]
fn an_access_is_not_merged_with_a_less_aligned_one_beside_it() {
    let load = "%SIDE.v = load T, ptr %SIDE.at, align ALIGN\nstore volatile T %SIDE.v, ptr null";
    let store = "store T zeroinitializer, ptr %SIDE.at, align ALIGN";
    for (ty, size, word) in [("<2 x i64>", 16, 4), ("i64", 8, 4), ("double", 8, 2), ("ptr", 8, 1)] {
        for (access, opcode) in [(load, "ld."), (store, "st.")] {
            for aligns in [[size, word], [word, size]] {
                let [one, other] =
                    [("one", aligns[0]), ("other", aligns[1])].map(|(side, align)| {
                        let text =
                            access.replace("SIDE", side).replace("ALIGN", &align.to_string());
                        format!("{side}: {}\nbr label %end\n", text.replace('T', ty))
                    });
                let body = format!(
                    "%one.at = getelementptr i8, ptr %p, i64 16\n%other.at = getelementptr i8, ptr %q, i64 32
                    %is = icmp ult ptr %p, %q\nbr i1 %is, label %one, label %other\n{one}{other}end:"
                );
                for ptx in ["sm_90", "sm_100"].map(|arch| compiled(&body, arch)) {
                    let words = ptx.split_whitespace().filter(|word| word.starts_with(opcode));
                    let narrow = words.filter(|name| name.ends_with(&(8 * word).to_string()));
                    assert_eq!(narrow.count(), size / word, "{body}\n{ptx}");
                }
            }
        }
    }
}

#[test]
fn a_split_access_moves_the_bytes_of_the_whole() {
    const BYTES: u128 = 0x1f2e_3d4c_5b6a_7988_1726_3544_5362_7180;
    let numbers = [("i24", 24), ("i56", 56), ("i128", 128), ("double", 64), ("half", 16)];
    let lists =
        [("<16 x i1>", 16), ("<3 x i16>", 48), ("{i32, i16, i16}", 64), ("[2 x float]", 64)];
    for (ty, bits) in numbers.into_iter().chain(lists) {
        for align in [1, 2, 8] {
            let ir = format!(
                "@bytes = constant i128 {BYTES}
                 define i128 @f() {{
                   %slot = alloca i128\nstore i128 0, ptr %slot\n%x = load {ty}, ptr @bytes, align {align}
                   store {ty} %x, ptr %slot, align {align}\n%y = load i128, ptr %slot\nret i128 %y
                 }}"
            );
            let device = testing::device_module(&ir, "sm_90");
            super::legalise::legalise(&device.machine, &device.module).unwrap();
            device.run("test", "function(sroa,instcombine<no-verify-fixpoint>)").unwrap();
            let (folded, expected) = (device.module.get("f").unwrap(), BYTES & !0 >> (128 - bits));
            assert!(
                folded.to_string().contains(&format!("ret i128 {expected}\n")),
                "{ir}\n{folded}"
            );
        }
    }
}

#[test]
fn a_chain_of_products_and_quotients_is_hidden_link_by_link() {
    let chain = |links: usize, quotient: &str| {
        let link = |at: usize| {
            format!("%m{at} = mul i32 %x{at}, 65535\n%x{} = {quotient}\n", at + 1)
                .replace('M', &format!("i32 %m{at}"))
        };
        let links_text: String = (0..links).map(link).collect();
        let body = format!("%x0 = load i32, ptr %p\n{links_text}store i32 %x{links}, ptr %q");
        compiled(&body, "sm_90").matches("xor.b32").count()
    };
    // With many more links, a failure here would be a test that never ends.
    for quotient in ["lshr M, 16", "udiv M, 65537"] {
        assert_eq!([chain(1, quotient), chain(10, quotient)], [0, 9], "{quotient}");
    }
}

#[test]
fn a_rotation_of_64_bits_masks_its_count() {
    let body = "%a = load i64, ptr %p\n%n = load i64, ptr %q
        %r = call i64 @llvm.fshl(i64 %a, i64 %a, i64 %n)\nstore i64 %r, ptr %p";
    assert!(compiled(body, "sm_90").contains(", 63;"));
}

#[test]
fn a_loop_that_checks_a_sum_for_overflow_stays_a_loop() {
    let body = "%start = load i64, ptr %p\n%n = load i64, ptr %q\nbr label %before
        before: br label %head
        head: %i = phi i64 [0, %before], [%next, %body]
        %sum = add i64 %i, %start\n%wraps = icmp ult i64 %sum, %start
        br i1 %wraps, label %end, label %body
        body: store volatile i64 %sum, ptr %p\n%next = add i64 %i, 1\n%done = icmp eq i64 %next, %n
        br i1 %done, label %end, label %head
        end:";
    for ptx in ["sm_90", "sm_100"].map(|arch| compiled(body, arch)) {
        let mut labels = ptx.lines().filter_map(|line| line.strip_suffix(':'));
        let is_head =
            |label| ptx.split_once(&format!("{label}:")).unwrap().1.contains(&format!("{label};"));
        assert!(labels.any(is_head), "{ptx}");
    }
}

#[test]
fn ptxas_is_told_not_to_unroll_a_loop_of_exported_lto_ir() {
    let body = "%first = load i32, ptr %p\n%end = load i32, ptr %q\nbr label %before
        before: br label %head
        head: %i = phi i32 [%first, %before], [%next, %head]
        store volatile i32 %i, ptr %p\n%next = add i32 %i, 3\n%done = icmp eq i32 %next, %end
        br i1 %done, label %exit, label %head
        exit:";
    let stays_rolled =
        |ptx: &str| ptx.contains("nounroll") && ptx.matches("st.volatile").count() == 1;
    for arch in ["sm_90", "sm_100"] {
        let device = module_of("", body, arch);
        let unprotected = through_lto(&device);
        assert!(!stays_rolled(&unprotected), "{unprotected}");
        crate::faults::ptxas::protect(&device, &device.module).unwrap();
        let ptx = through_lto(&device);
        assert!(stays_rolled(&ptx), "{ptx}");
    }
}

#[test]
fn a_test_of_a_memory_space_is_hidden_from_libnvvm() {
    let body = "%pointer = load volatile ptr, ptr %p
        %is = call i1 @llvm.nvvm.isspacep.local(ptr %pointer)
        store volatile i1 %is, ptr %q";
    let device = module_of("", body, "sm_75");
    assert!(!super::text(&device, device.module.clone()).unwrap().contains("llvm.nvvm.isspacep"));
    assert!(through_lto(&device).contains("isspacep.local"));
}
