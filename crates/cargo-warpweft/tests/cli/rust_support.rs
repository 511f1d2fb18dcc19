//! The errors for code that a GPU cannot run, and the instructions for code that it can.

use std::collections::BTreeMap;

use crate::project::{Project, Run, built, image, ptx_of, ptxas};

/// Checks that the build has one error for each line of `files` that is marked `//~`, with the
/// texts that the mark lists, and no others.
fn check_marks(project: &Project, line: &str, files: &[&str]) {
    let mut command = project.warpweft(&format!("{line} --message-format=json"));
    let messages = command.exits(1).messages("compiler-message");
    let mut found = BTreeMap::new();
    for message in
        messages.iter().map(|line| &line["message"]).filter(|message| message["level"] == "error")
    {
        let (span, text) = (&message["spans"][0], message["rendered"].as_str().unwrap());
        let place = span["file_name"].as_str().zip(span["line_start"].as_u64());
        assert!(found.insert(place.expect(text), text).is_none(), "twice: {text}");
    }
    let all = Vec::from_iter(found.values().copied()).concat();
    for &file in files {
        for (line, number) in project.read(file).lines().zip(1..) {
            let Some((_, marks)) = line.split_once(" //~ ") else { continue };
            let text = found.remove(&(file, number)).unwrap_or_else(|| panic!("{line}\n{all}"));
            // The line itself is quoted, with its mark.
            let text = text.replace(&format!("//~ {marks}"), "");
            marks.split(" | ").for_each(|mark| assert!(text.contains(mark), "{mark}\n{text}"));
        }
    }
    assert!(found.is_empty(), "{}", Vec::from_iter(found.into_values()).concat());
}

#[test]
#[cfg(target_arch = "x86_64")]
fn all_that_cannot_run_is_reported_at_once_with_its_line_and_chain() {
    let project = Project::fixture("unsupported");
    check_marks(&project, "build", &["src/main.rs", "src/captures.rs", "hasher/src/lib.rs"]);

    project.edit("src/captures.rs", "|&i| _ = world.hits", "move |&i| _ = world.hits");
    project.warpweft("build").exits(1).says("owns `world.hits").says("a copy of its own");
}

#[test]
fn a_hashers_fixed_seed_reaches_no_other_code_and_the_hasher_is_not_blamed() {
    let project = Project::fixture("seeds");
    for line in ["build", "build --release"] {
        check_marks(&project, line, &["src/main.rs"]);
    }
    project.edit("src/main.rs", "keys(0, &mut out).launch(&device, grid)?;", "");
    project.warpweft("run").succeeds();

    // The host can read a tagged static, and no line of a kernel would show that.
    let tagged = "#[device]\nstatic COPY: Global<AtomicU64> = Global::new(AtomicU64::new(0));";
    project.edit("src/main.rs", "static ALIAS", &format!("{tagged}\nstatic ALIAS"));
    project.edit("src/main.rs", "AtomicU8, ", "AtomicU8, AtomicU64, ");
    project.edit(
        "src/main.rs",
        "GENERATOR.set(entropy())",
        "COPY.with(|copy| copy.store(entropy(), Relaxed))",
    );
    project.warpweft("build").exits(1).says("no source of randomness");
}

#[test]
fn only_statics_that_one_side_writes_and_the_other_reads_are_refused() {
    let project = Project::fixture("statics");
    for line in ["build", "build --release"] {
        check_marks(&project, line, &["src/main.rs", "src/false_caches.rs", "settings/src/lib.rs"]);
    }
    // The rest of the program compares a kernel's results with the host's.
    project.edit("src/main.rs", "refused(&device)?;", "");
    project.warpweft("run").succeeds().omits("warning");
}

/// The mnemonics of a kernel's instructions, in order.
fn instructions<'a>(ptx: &'a str, kernel: &str) -> Vec<&'a str> {
    let (_, rest) = ptx.split_once(&format!(".entry {kernel}(")).expect(kernel);
    let body = rest.lines().take_while(|&line| line != "}");
    body.filter_map(|line| line.split_whitespace().find(|word| !word.starts_with('@'))).collect()
}

#[test]
fn bit_counts_are_single_instructions_guards_stay_and_checks_cost_no_storage() {
    let project = Project::fixture("pins");
    project.warpweft("build --release --arch sm_90").succeeds();
    let image = image(&built("release/pins"));
    let those = |kernel, starts: &[&str]| {
        let is_wanted =
            |instruction: &&str| starts.iter().any(|start| instruction.starts_with(start));
        instructions(ptx_of(&image, kernel), kernel)
            .into_iter()
            .filter(is_wanted)
            .collect::<Vec<_>>()
    };
    let counts = ["popc", "clz", "bra", "call"];
    assert_eq!(those("count_ones", &counts), ["popc.b64"]);
    assert_eq!(those("leading_zeros", &counts), ["clz.b64"]);
    assert_eq!(those("count_wide_ones", &counts), ["popc.b64"; 2]);
    assert_eq!(those("guarded_division", &["bra", "div"]), ["bra", "div.u32"]);
    assert_eq!(those("guarded_index", &["bra", "ld.global"]), ["bra", "ld.global.nc.b32"]);
    // rustc has made two copies of each.
    assert_eq!(those("threaded", &["activemask"]).len(), 2);

    let usage = |kernel: &str| {
        project.write("pins.ptx", ptx_of(&image, kernel));
        let line = format!("-v -arch=sm_90 --entry {kernel} pins.ptx -o pins.cubin");
        let log = project.command(ptxas(), &line).succeeds().stderr;
        assert!(
            log.lines()
                .filter(|line| line.contains("stack frame"))
                .all(|line| line.trim().starts_with("0 ")),
            "{log}"
        );
        log.split_once("Used ").unwrap().1.split(' ').next().unwrap().parse::<u32>().unwrap()
    };
    // Up to this count, registers do not limit occupancy on any GPU, and the panic reporter does not
    // spill.
    const FREE: u32 = 32;
    let (checked, unchecked) = (usage("checked"), usage("unchecked"));
    assert!(checked <= unchecked.max(FREE), "{checked} registers, and {unchecked} without checks");
    let (checked, unchecked) = (usage("busy_checked"), usage("busy_unchecked"));
    assert!(checked <= unchecked && unchecked > FREE, "{checked}, and {unchecked} without checks");
}
