//! The instructions that make plain kernels fast.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use crate::project::{Project, Run, built, image, ptx_of, ptxas};

/// The instructions of each kernel, without their operands.
type Kernels = BTreeMap<String, BTreeSet<String>>;

struct Compiled {
    rust: Kernels,
    nvcc: Kernels,
    said: String,
}

static COMPILED: LazyLock<Compiled> = LazyLock::new(|| {
    let project = Project::fixture("speed");
    let line = "export --release --emit ptx,cubin --arch sm_90 --maths libdevice --out-dir .";
    let said = project.warpweft(line).succeeds().stderr;
    let nvcc = ptxas().with_file_name("nvcc");
    project.command(nvcc, "-arch=sm_90 --use_fast_math -ptx fast.cu").succeeds();
    Compiled {
        rust: kernels(&project.read("speed.ptx")),
        nvcc: kernels(&project.read("fast.ptx")),
        said,
    }
});

fn kernels(ptx: &str) -> Kernels {
    let kernel = |text: &str| {
        let (name, rest) = text.split_once('(').unwrap();
        let body = rest.split("\n}").next().unwrap();
        let lines = body
            .lines()
            .filter_map(|line| line.split_whitespace().find(|word| !word.starts_with('@')));
        (name.to_owned(), lines.map(str::to_owned).collect())
    };
    ptx.split(".entry ").skip(1).map(kernel).collect()
}

/// The instructions of a kernel in Rust that contain `part`.
fn find(kernel: &str, part: &str) -> Vec<&'static str> {
    COMPILED.rust[kernel]
        .iter()
        .map(String::as_str)
        .filter(|instruction| instruction.contains(part))
        .collect()
}

#[test]
fn chunks_load_and_store_sixteen_bytes_at_a_time() {
    for access in ["ld.global", "st.global"] {
        let found = find("chunks", access);
        assert!(
            found
                .iter()
                .any(|instruction| instruction.ends_with("v4.b32")
                    || instruction.ends_with("v2.b64")),
            "{found:?}"
        );
    }
}

#[test]
fn chunks_of_halves_are_wide_and_stay_in_registers_in_a_fast_kernel() {
    let is_wide = |access: &&str| access.ends_with("v4.b32") || access.ends_with("v2.b64");
    for access in ["ld.global", "st.global"] {
        assert!(find("halves$covered", access).iter().any(is_wide), "{access}");
    }
    assert_eq!(
        [find("halves$covered", "call"), find("halves$covered", ".local")].concat(),
        [""; 0]
    );
}

#[test]
fn slices_are_read_through_the_read_only_cache() {
    for kernel in ["chunks", "walk", "local_array"] {
        assert_ne!(find(kernel, "ld.global.nc"), [""; 0], "in {kernel}");
        assert_eq!(find(kernel, "ld.global"), find(kernel, "ld.global.nc"), "in {kernel}");
    }
}

#[test]
fn an_array_of_128_elements_needs_no_local_memory() {
    assert_eq!(find("local_array", ".local"), [""; 0]);
}

#[test]
fn only_the_kernel_that_spills_is_warned_of() {
    let said = &COMPILED.said;
    for part in
        ["warning: kernel `crowded` spills registers on sm_90", "src/lib.rs:", "`min_blocks`"]
    {
        assert!(said.contains(part), "no {part} in {said}");
    }
    assert_eq!(said.matches("spills registers").count(), 1, "{said}");
}

#[test]
fn a_grid_stride_walk_needs_no_division() {
    assert_eq!([find("walk", "div."), find("walk", "rem.")].concat(), [""; 0]);
}

#[test]
fn panics_are_inlined_under_any_floating_point_mode() {
    assert_eq!(find("remainder", "call"), [""; 0]);
}

#[test]
fn fast_arithmetic_has_the_instructions_of_use_fast_math() {
    let arithmetic = |instructions: &BTreeSet<String>| -> Vec<String> {
        let kinds = ["div.", "rcp.", "sqrt.", ".approx", "fma.", "call"];
        instructions
            .iter()
            .filter(|instruction| kinds.iter().any(|kind| instruction.contains(kind)))
            .cloned()
            .collect()
    };
    let Compiled { rust, nvcc, .. } = &*COMPILED;
    let table = |kernels: &Kernels| -> BTreeMap<_, _> {
        nvcc.keys().map(|name| (name, arithmetic(&kernels[name]))).collect()
    };
    assert_eq!(nvcc.len(), 17);
    assert_eq!(table(rust), table(nvcc));
}

#[test]
fn an_exact_kernel_stays_exact_beside_fast_ones() {
    assert_eq!([find("exact", ".approx"), find("exact", ".ftz")].concat(), [""; 0]);
    assert_eq!(find("exact", "div."), ["div.rn.f32"]);
}

#[test]
fn a_second_entry_keeps_only_the_checks_that_depend_on_data() {
    let project = Project::fixture("speed");
    project.warpweft("build --release --example checks").succeeds();
    let program = std::fs::read(built("release/examples/checks")).unwrap();
    std::fs::write(project.dir.join("checks"), program).unwrap();
    let report = project.inspect("checks");
    let panicking = |entries: &str| -> Vec<_> {
        let entries = report[entries].as_array().unwrap().iter();
        let calls =
            |entry: &&serde_json::Value| entry["ptx_instructions"].to_string().contains("call");
        entries.filter(calls).map(|entry| entry["symbol"].as_str().unwrap()).collect()
    };
    assert_eq!(panicking("kernels"), ["blur", "gather", "row_sums"]);
    assert_eq!(report["covered"].as_array().unwrap().len(), 3);
    assert_eq!(panicking("covered"), ["gather$covered"]);
}

#[test]
fn a_toolkit_changes_the_maths_only_of_kernels_that_loosen_it() {
    let project = Project::fixture("speed");
    let export = || project.warpweft("export --release --emit ptx --arch sm_90 --out-dir .");
    export().succeeds();
    let with = project.read("speed.ptx");
    project.write("no-libdevice/bin/ptxas", "");
    export().env("CUDA_HOME", "no-libdevice").succeeds();
    let without = project.read("speed.ptx");

    let body = |ptx: &str, kernel: &str| {
        let text = ptx.split_once(&format!(".entry {kernel}(")).unwrap().1;
        text.split("\n}").next().unwrap().to_owned()
    };
    let coefficients = |ptx: &str| -> BTreeSet<_> {
        let body = body(ptx, "exact_maths");
        body.split([' ', ',', ';'])
            .filter(|word| word.starts_with("0f"))
            .map(str::to_owned)
            .collect()
    };
    assert!(coefficients(&with).len() > 40);
    assert_eq!(coefficients(&with), coefficients(&without));
    for unwanted in ["f64", ".local", "ex2."] {
        assert!(!body(&with, "exact_maths").contains(unwanted), "{unwanted}");
    }
    // The one call is the reduction of a huge angle, which the sine and the cosine share.
    assert_eq!(body(&with, "exact_sin_cos").matches("call.uni").count(), 1);

    for kernel in ["contracted_exp", "fast_exp"] {
        assert!(body(&with, kernel).contains("ex2.approx"), "{kernel}");
        assert!(!body(&without, kernel).contains("call"), "{kernel}");
    }
}

/// The number of the line in `source` that has `code`.
fn line_of(source: &str, code: &str) -> usize {
    1 + source.lines().position(|line| line.contains(code)).expect(code)
}

#[test]
fn explain_gives_each_cost_its_line_and_its_cause() {
    let project = Project::fixture("speed");
    let source = project.read("examples/slow.rs");
    let at = |code| format!("examples/slow.rs:{}", line_of(&source, code));
    let explained = project.warpweft("explain --release --example slow").succeeds();
    let indexed = format!(
        "`bins` takes 1024 bytes of local memory: its index at {} is not a constant",
        at("+= 1;")
    );
    for (code, cost) in [
        ("at = links[at as usize];", "bounds check in a loop"),
        ("*slot += 1000 / at;", "division check in a loop"),
        ("assert!(at != 77);", "check that can panic in a loop"),
        ("let column = columns[k];", "bounds check, only in the loop's slow copy"),
        ("sum += input[column as usize];", "bounds check, deferred to the loop's end"),
        ("let mut bins = [0; 256];", &indexed),
        ("*pair = [pair[1], table[pair[0] as usize]];", "bounds check in a loop"),
        (
            "let mut pair = [i as u32, 1];",
            "`pair` takes 8 bytes of local memory: its address is passed to `slow::spread`",
        ),
        (
            "spread(&mut pair, table);",
            "call in a loop to `slow::spread`, which is marked `#[inline(never)]`",
        ),
    ] {
        explained.says(&format!("\n    {}: {code}\n      {cost}", at(code)));
    }
    explained.says("\n    `input` aligned to 16 bytes\n").says("help: a divisor needs no check if");
    explained.says("It has no fast entry: it takes no buffer with a length");
    explained.omits("write_and_stop").omits("an unknown line");

    let one = project.warpweft("explain --release --example slow clean").succeeds();
    one.says("\n    out.len() <= input.len()\n").omits("chase").omits("help:");
    one.says("The fast entry has no checks in loops, no local memory and no calls.");
    one.says(&format!("also has:\n    {}: bounds check in a loop\n", at("* 2.0")));
    let module = project.warpweft("explain sparse --release --example slow").succeeds();
    module.says("kernel `slow::sparse::rows` at examples/slow.rs:").omits("clean");
    let unknown = project.warpweft("explain --release --example slow row").exits(1);
    unknown.says("no kernel is called `row`; the kernels are\n  slow::clean\n  slow::quads\n");

    // The build is the ordinary one, so this compiles nothing.
    let run = project.warpweft("run --release --example slow").env("WARPWEFT_LOG", "1").succeeds();
    assert_eq!(run.compiled(), [""; 0]);
    for line in [
        "`clean` takes its fast entry",
        "`clean` takes its general entry, on a grid of [1, 1, 1] blocks of [4, 1, 1] threads: the fast entry needs \
         `out.len() <= block.x * grid.x`",
        "`quads` takes its general entry, on a grid of [1, 1, 1] blocks of [8, 1, 1] threads: the fast entry needs \
         `input` aligned to 16 bytes",
        "`clean` takes its general entry, on a grid of [1, 1, 1] blocks of [8, 1, 1] threads: its blocks run in \
         clusters, or cooperatively",
        "`mixed` takes its general entry, on a grid of [1, 1, 1] blocks of [8, 1, 1] threads: the fast entry needs \
         `plane.height() <= block.y * grid.y`",
        "`idle` has no fast entry: it takes no buffer with a length",
    ] {
        run.says(&format!("warpweft: {line}"));
    }
    let mut on_the_cpu = project.command(built("release/examples/slow"), "");
    let on_the_cpu = on_the_cpu.env("WARPWEFT_DEVICE", "cpu").env("WARPWEFT_LOG", "1").succeeds();
    on_the_cpu.says("`clean` has no fast entry: the CPU device runs the host's own code");
}

#[test]
fn explain_describes_a_dev_build_as_it_is() {
    let project = Project::fixture("speed");
    let explained = project.warpweft("explain chase --example slow").succeeds();
    explained.says("It has no fast entry: this is a dev build; add `--release`.");
    explained.says(
        "*slot += 1000 / at;\n      overflow check in a loop\n      division check in a loop\n",
    );
    project.warpweft("explain --lib walk").succeeds().says("kernel `speed::walk` at src/lib.rs:");
}

#[test]
fn a_hint_is_followed_on_any_shape_of_loop_or_else_warned_of() {
    let project = Project::fixture("speed");
    let source = project.read("examples/hints.rs");
    let run = project.warpweft("run --release --example hints").succeeds();
    let ignored = [
        ("// outside", "`hint::unroll::<2>()`: it is not in a loop"),
        (
            "// variable",
            "`hint::unroll_fully()`: the loop's number of iterations is not a constant",
        ),
        ("// long", "`hint::unroll_fully()`: the unrolled loop would be too large"),
        ("// replaced", "`hint::unroll::<4>()`: a later hint in the same loop replaces it"),
    ];
    for (comment, reason) in ignored {
        let place = format!("examples/hints.rs:{}:", line_of(&source, comment));
        let warning = run.stderr.split("warning: ").find(|warning| warning.contains(&place));
        let expected = format!("kernel `ignored` cannot follow {reason}\n");
        assert!(warning.is_some_and(|warning| warning.starts_with(&expected)), "{}", run.stderr);
    }
    assert_eq!(run.stderr.matches("cannot follow").count(), ignored.len(), "{}", run.stderr);

    let image = image(&built("release/examples/hints"));
    assert_eq!(image.manifest.kernels.len(), 24);
    for kernel in &image.manifest.kernels {
        let entry = format!(".entry {}(", kernel.fast_entry.as_ref().unwrap().symbol);
        let ptx = ptx_of(&image, &kernel.symbol);
        let body = ptx.split_once(&entry).unwrap().1.split("\n}").next().unwrap();
        let expected = match kernel.name.split('_').next().unwrap() {
            // The remainder loop adds one more copy.
            "thrice" => 3..=4,
            "fully" => 40..=40,
            // A loop that is too long gets only the unrolling that any other would.
            _ => 1..=100,
        };
        let copies = body.matches("sqrt.").count();
        assert!(expected.contains(&copies), "`{}` has {copies} copies", kernel.name);
    }
}
