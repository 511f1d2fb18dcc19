//! Kernels are compiled, cached and put into modules one by one.

use std::fs;

use warpweft_image::{Contents, Image};

use crate::project::{Printed, Project, Run, archs, built, image, ptx_of};

/// The third kernel panics. `RING` and `LINK` point at each other.
const PROGRAM: &str = r#"
use warpweft::prelude::*;

struct Node(u32, &'static Node);
static RING: Node = Node(5, &LINK);
static LINK: Node = Node(6, &RING);

#[kernel]
fn first(steps: u32, out: Out<u32>) {
    out.into_iter().for_each(|(_, slot)| *slot = (0..steps).fold(&RING, |node, _| node.1).0);
}

#[kernel]
fn second(out: Out<u32>) {
    out.into_iter().for_each(|(_, slot)| *slot += 100);
}

#[kernel]
fn third(index: usize, out: Out<u32>) {
    out.into_iter().for_each(|(_, slot)| *slot = [1, 2][index]);
}

fn main() -> warpweft::Result<()> {
    let (device, grid) = (Device::best()?, Grid::for_len(1));
    let mut out = device.zeroed::<u32>(1)?;
    first(3, &mut out).launch(&device, grid)?;
    second(&mut out).launch(&device, grid)?;
    println!("{}", out.to_vec()?[0]);
    third(2, &mut out).launch(&device, grid)?;
    Ok(println!("{}", out.to_vec().unwrap_err()))
}
"#;

const CACHE: &str = "kernel-cache";

/// Builds and runs the program, of whose three units `misses` must be missing from the cache.
#[track_caller]
fn run(project: &Project, misses: usize) -> Printed {
    let printed = project.warpweft("run --timings").succeeds();
    printed.says(&format!("lacked {misses} of 3 units"));
    printed
}

fn with_empty_cache() -> Project {
    let project = Project::program(PROGRAM);
    _ = fs::remove_dir_all(built(CACHE));
    project
}

#[test]
fn an_edit_compiles_only_its_own_kernel_and_panics_follow_their_lines() {
    let project = with_empty_cache();
    run(&project, 3).says("106\n").says("src/main.rs:20:50");
    project.edit("src/main.rs", "struct Node", "\n\n\nstruct Node");
    run(&project, 0).says("106\n").says("src/main.rs:23:50");
    let position = (23 | 50u64 << 32).to_string();
    assert!(ptx_of(&image(&built("debug/program")), "third").contains(&position));
    project.edit("src/main.rs", "+= 100", "+= 200");
    run(&project, 1).says("206\n");
    project.edit("src/main.rs", "Node(6,", "Node(7,");
    run(&project, 1).says("207\n");
}

#[test]
fn an_image_is_the_same_from_a_full_a_damaged_and_an_empty_cache() {
    let project = with_empty_cache();
    let build = |misses| {
        project.write("src/main.rs", PROGRAM);
        run(&project, misses);
        image(&built("debug/program")).to_bytes()
    };
    let fresh = build(3);
    assert!(build(0) == fresh);
    let entry = fs::read_dir(built(CACHE)).unwrap().next().unwrap().unwrap().path();
    let bytes = fs::read(&entry).unwrap();
    fs::write(&entry, &bytes[..bytes.len() / 2]).unwrap();
    assert!(build(1) == fresh);
}

/// Prints 9, from a table of 4 MB.
const SHARING: &str = r#"
use std::fmt::Display;
use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use warpweft::prelude::*;

static COUNT: AtomicU32 = AtomicU32::new(0);
static HALVES: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];
const STEPS: [fn(u64) -> u64; 2] = [|x| x + 1, |x| x * 2];
static TABLE: [u8; 4 << 20] = [9; _];

struct Handle(u64);

impl Display for Handle {
    #[inline(never)]
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        unsafe { &**(self.0 as *const Box<dyn Display>) }.fmt(f)
    }
}

macro_rules! kernels {
    ($($name:ident |$x:pat_param| $value:expr;)*) => {
        $(#[kernel]
        fn $name(out: Out<u64>) {
            for (_, slot) in out {
                let $x = *slot;
                *slot = $value;
            }
        })*

        fn main() -> warpweft::Result<()> {
            let device = Device::best()?;
            let mut out = device.zeroed::<u64>(1)?;
            $($name(&mut out).launch(&device, Grid::for_len(1))?;)*
            Ok(print!("{}", out.to_vec()?[0]))
        }
    };
}

kernels! {
    writes |_| COUNT.fetch_add(1, Relaxed).into();
    reads |_| COUNT.load(Relaxed).into();
    lends |x| Box::into_raw(Box::new(Box::new(x + 10) as Box<dyn Display>)) as u64;
    formats |x| unsafe { Box::from_raw(x as *mut Box<dyn Display>) }.to_string().len() as u64;
    lends_again |x| Box::into_raw(Box::new(Box::new(x + 10) as Box<dyn Display>)) as u64;
    forwards |x| Handle(x).to_string().len() as u64;
    keeps_its_own |x| black_box(Box::new(x) as Box<dyn Display>).to_string().parse().unwrap();
    picks |x| black_box(STEPS)[0](x - 1);
    splits |x| { HALVES.iter().zip([0, 32]).for_each(|(half, shift)| half.store((black_box(STEPS)[0] as usize >> shift) as u32, Relaxed)); x };
    relays |_| HALVES.iter().rfold(0, |word, half| word << 32 | u64::from(half.load(Relaxed)));
    calls |x| unsafe { std::mem::transmute::<usize, fn(u64) -> u64>(x as usize) }(1);
    alone |x| x - 2;
    looks_up |x| TABLE[x as usize].into();
}
"#;

#[test]
fn kernels_share_a_module_only_for_statics_and_pointers_and_a_table_is_stored_once() {
    let project = Project::program(SHARING);
    assert_eq!(project.warpweft("run").succeeds().stdout, "9");
    let Image { manifest, code, data, .. } = image(&built("debug/program"));
    let together = |name: &str| {
        let module = manifest.kernels.iter().find(|kernel| kernel.name == name).unwrap().module;
        let members = manifest.kernels.iter().filter(|kernel| kernel.module == module);
        Vec::from_iter(members.map(|kernel| kernel.name.as_str()))
    };
    assert_eq!(together("reads"), ["reads", "writes"]);
    assert_eq!(
        together("lends"),
        ["calls", "formats", "forwards", "lends", "lends_again", "relays", "splits"]
    );
    for name in ["alone", "looks_up", "keeps_its_own", "picks"] {
        assert_eq!(together(name), [name]);
    }

    let listing = project.warpweft("inspect").arg(built("debug/program")).succeeds();
    listing.says(&format!("in module {}", manifest.kernels[0].module));

    assert!(code.iter().map(|code| code.bytes.len()).sum::<usize>() < 4 << 20);
    assert!(matches!(&data[..], [table] if matches!(table.contents, Contents::InProgram(_))));
}

/// Its kernel needs `sm_80`, and its `ptx!` has `TEXT` for a template.
const NEWER: &str = r#"
use warpweft::prelude::*;

#[constant]
static STEP: Constant<u32> = Constant::new(1);

#[kernel]
fn newer(out: Out<u32>) {
    for (_, slot) in out {
        *slot = warpweft::warp::Lanes::ALL.reduce_add(STEP.get());
        unsafe { warpweft::ptx!("TEXT") };
    }
}

fn main() -> warpweft::Result<()> {
    let device = Device::best()?;
    STEP.write(&device, &2)?;
    newer(&mut device.zeroed(32)?).launch(&device, Grid::for_len(32))
}
"#;

#[test]
fn a_tagged_static_is_on_every_gpu_and_long_inline_ptx_stays_in_the_code() {
    let project = Project::program(&NEWER.replace("TEXT", &"membar.cta;".repeat(7000)));
    project.warpweft("build").env_remove("WARPWEFT_DEVICE").succeeds();
    let image = image(&built("debug/program"));
    assert_eq!(archs(&image), ["sm_75", "sm_80"]);
    assert!(str::from_utf8(&image.code[0].bytes).unwrap().contains(" STEP"));
    assert_eq!(ptx_of(&image, "newer").matches("membar.cta;").count(), 7000);
}

#[test]
fn a_volatile_read_of_a_shared_table_leaves_other_kernels_apart() {
    let kernels = "kernels! {
        points |_| &raw const TABLE as u64;
        peeks |x| unsafe { (&raw const TABLE[x as usize % 2]).read_volatile() }.into();
        alone |x| x;
    }";
    let source = SHARING[..SHARING.rfind("kernels! {").unwrap()].replace("4 << 20", "2") + kernels;
    let printed = Project::program(&source).warpweft("run").succeeds();
    assert_eq!(printed.stdout, "9");
    assert!(!printed.stderr.contains("one module"), "{}", printed.stderr);
}

#[test]
fn an_address_is_followed_through_inline_ptx_shuffles_and_thread_locals() {
    let kernels = "
    use warpweft::cache::{load_l2, store_streaming};
    thread_local!(static KEPT: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });
    fn boxed() -> u64 {
        Box::into_raw(Box::new(Box::new(|| 9u64) as Box<dyn Fn() -> u64>)) as u64
    }
    #[inline(never)]
    fn keep() {
        KEPT.set(boxed());
    }
    kernels! {
        streams |_| { let word = Box::leak(Box::new(0)); store_streaming(word, boxed()); &raw const *word as u64 };
        shuffles |_| warp::shuffle_xor(boxed(), 0);
        keeps |_| { keep(); KEPT.get() };
        scales |_| black_box(STEPS)[0] as u64 * 3;
        boxes |_| Box::into_raw(Box::new(STEPS[0] as usize as u64)) as u64;
        loads |x| unsafe { std::mem::transmute::<u64, fn(u64) -> u64>(load_l2(&*(x as *const u64))) }(8);
        alone |x| black_box(STEPS)[0](x - 1);
    }";
    let project =
        Project::program(&(SHARING[..SHARING.rfind("kernels! {").unwrap()].to_owned() + kernels));
    assert_eq!(project.warpweft("run").succeeds().stdout, "9");
    let kernels = image(&built("debug/program")).manifest.kernels;
    let apart = kernels.iter().filter(|kernel| kernel.module != kernels[1].module);
    assert_eq!(Vec::from_iter(apart.map(|kernel| kernel.name.as_str())), ["alone"]);
}
