//! Code that cannot run on a GPU is an error like any of rustc's.

use crate::project::{Project, Run, built, image};

const PROGRAM: &str = r#"use warpweft::prelude::*;

unsafe extern "C" {
    safe fn getppid() -> u32;
}

#[kernel]
fn bad(out: Out<u32>) {
    for (_, slot) in out {
        *slot = getppid();
    }
}

#[kernel]
fn good(out: Out<u32>) {
    for (_, slot) in out {
        *slot = 7;
    }
}

fn main() -> warpweft::Result<()> {
    let device = Device::best()?;
    let mut out = device.zeroed::<u32>(1)?;
    good(&mut out).launch(&device, Grid::for_len(1))?;
    bad(&mut out).launch(&device, Grid::for_len(1))
}
"#;

#[test]
fn a_rejected_kernel_shows_its_line_and_no_linker_error() {
    let project = Project::program(PROGRAM);
    // A release build has no debug information unless we ask for it.
    for line in ["run", "build --config profile.dev.package.program.debug=false"] {
        let printed = project.warpweft(line).exits(1);
        printed.says("--> src/main.rs:10:17").says("10 |         *slot = getppid();");
        printed.says("call chain").says("due to 1 previous error").omits("linking with");
    }
}

#[test]
fn tools_get_the_error_as_json_with_a_span() {
    let project = Project::program(PROGRAM);
    let messages =
        project.warpweft("build --message-format=json").exits(1).messages("compiler-message");
    let [message] = &messages[..] else { panic!("{messages:?}") };
    let (message, span) = (&message["message"], &message["message"]["spans"][0]);
    assert_eq!((&message["level"], &span["file_name"]), (&"error".into(), &"src/main.rs".into()));
    let offset = |name: &str| span[name].as_u64().unwrap() as usize;
    assert_eq!(&PROGRAM[offset("byte_start")..offset("byte_end")], "getppid");
    assert!(message["rendered"].as_str().unwrap().starts_with("error: "), "{message}");
}

#[test]
fn a_kernel_that_only_dead_code_launches_does_not_fail_the_build() {
    let project = Project::program(PROGRAM);
    project.edit("src/main.rs", "fn main", "pub fn launch_both");
    project.write("src/lib.rs", &(project.read("src/main.rs") + LAUNCH_GOOD));
    project.write("src/main.rs", "fn main() { print!(\"{}\", program::launch_good().unwrap()) }");

    assert_eq!(project.warpweft("run").succeeds().omits("error").stdout, "7");
    let kernels = image(&built("debug/program")).manifest.kernels;
    assert_eq!(kernels.iter().map(|kernel| &kernel.name).collect::<Vec<_>>(), ["good"]);
}

const LAUNCH_GOOD: &str = "
pub fn launch_good() -> warpweft::Result<u32> {
    let device = Device::best()?;
    let mut out = device.zeroed::<u32>(1)?;
    good(&mut out).launch(&device, Grid::for_len(1))?;
    Ok(out.to_vec()?[0])
}";

/// Each line with a comment is refused, with help that contains the comment. The hasher's seed comes from the
/// same functions as some of those lines, and is not refused.
const NEEDS_THE_HOST: &str = r#"use std::hash::{BuildHasher, DefaultHasher, Hasher};
use std::time::{Instant, UNIX_EPOCH};
use warpweft::prelude::*;

unsafe extern "C" {
    fn getrandom(bytes: *mut u64, len: usize, flags: u32) -> isize;
}

struct Seeded(u64);

impl Seeded {
    fn new() -> Seeded {
        let mut seed = 0;
        unsafe { getrandom(&mut seed, 8, 0) };
        Seeded(seed ^ UNIX_EPOCH.elapsed().unwrap().as_secs())
    }
}

impl BuildHasher for Seeded {
    type Hasher = DefaultHasher;
    fn build_hasher(&self) -> DefaultHasher {
        let mut hasher = DefaultHasher::new();
        hasher.write_u64(self.0);
        hasher
    }
}

#[kernel]
fn bad(out: Out<u64>) {
    for (index, slot) in out {
        unsafe { getrandom(slot, 8, 0) }; // no source of randomness
        *slot ^= Seeded::new().hash_one(index);
        *slot ^= UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs()); // no date or time of day
        std::hint::black_box(Instant::now()); // time the launch with events
        rayon::spawn(|| ()); // rayon has only the calling thread
    }
}

fn main() -> warpweft::Result<()> {
    let device = Device::best()?;
    bad(&mut device.zeroed(1)?).launch(&device, Grid::for_len(1))
}
"#;

#[test]
fn only_a_hashers_seed_is_fixed_and_each_refusal_has_help_for_its_cause() {
    let project = Project::program(NEEDS_THE_HOST);
    project.edit("Cargo.toml", "[dependencies]", "[dependencies]\nrayon = \"1\"");
    let messages =
        project.warpweft("build --message-format=json").exits(1).messages("compiler-message");
    let lines = (1u64..).zip(NEEDS_THE_HOST.lines());
    let expected =
        Vec::from_iter(lines.filter_map(|(at, line)| Some((at, line.split_once("// ")?.1))));
    assert_eq!(messages.len(), expected.len(), "{messages:#?}");
    for (message, (line, help)) in messages.iter().zip(expected) {
        let (message, text) = (&message["message"], message["message"]["rendered"].to_string());
        assert_eq!(message["spans"][0]["line_start"], line, "{text}");
        assert!(text.split_once("help: ").unwrap().1.contains(help), "{text}");
    }
}
