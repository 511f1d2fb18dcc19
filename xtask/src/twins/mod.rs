//! Checks, without a GPU, that no benchmark kernel has local memory or a call in a loop where its CUDA twin has none.
//!
//! Each side is compiled as the benchmark compiles it, and its machine code is read. A kernel is judged by its fast
//! entry, if it has one. Its twin is the kernel of the same name in any `.cu` file of the benchmark.

mod sass;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use tempfile::NamedTempFile;
use warpweft_image::{Code, CodeKind, Image, Kernel};
use warpweft_nvidia::toolkit::Toolkit;

use self::sass::Costs;
use crate::project::{self, Project};
use crate::ptx;

const PACKAGE: &str = "warpweft-benchmarks";
/// That of the card on which the benchmark's figures are measured.
const ARCH: &str = "-arch=sm_90";

/// The program is never run, so LLVM may skip all its passes on the host's code. Device code is made from the
/// bitcode before those.
const HOST_UNOPTIMISED: &str =
    "--config=build.rustflags=['-Cllvm-args=-opt-bisect-limit=0 -opt-bisect-verbose=false']";

/// How many kernels go into one cubin. nvdisasm takes longer to start than ptxas takes for most kernels.
const BATCH: usize = 20;

/// The kernels that are known to have a little local memory where their twins have none, with the most accesses
/// that each may have. A kernel that no longer has any must leave this list.
const KNOWN_SHORTFALLS: [(&str, usize); 4] = [
    // A `match` chooses among the fields of an argument, and LLVM turns that into a choice of their addresses.
    ("node2vec", 2),
    // A loop with a run-time count reads an array of six floats, which the twin keeps in registers.
    ("nurbs_surface", 5),
    // A slice of unknown length is copied from global memory into a small array.
    ("poly1305_tags", 11),
    // An array is indexed by loaded data. The twin chooses among registers instead, and takes twice as long.
    ("reaction_rates", 26),
];

/// `cargo xtask twins`.
pub fn run(project: &Project) -> Result<()> {
    compare(
        project,
        &project.set_up(project.cargo().args(["build", "--package", "cargo-warpweft"]))?,
    )
}

pub fn compare(project: &Project, cli: &Path) -> Result<()> {
    let toolkit = Toolkit::find()?.context("no CUDA toolkit was found")?;
    let tool =
        |name| toolkit.program(name).with_context(|| format!("the CUDA toolkit has no {name}"));
    let (ptxas, nvcc, nvdisasm) = (tool("ptxas")?, tool("nvcc")?, tool("nvdisasm")?);
    let compile = |compiler: &Path, options: &[&str], sources: &[PathBuf]| {
        let cubin = NamedTempFile::new()?.into_temp_path();
        let mut command = project.command(compiler);
        project::run(command.arg(ARCH).args(options).args(sources).arg("-o").arg(&cubin))?;
        let listing = project::stdout(project.command(&nvdisasm).arg("--print-code").arg(&cubin))?;
        anyhow::Ok(sass::functions(&listing))
    };

    let mut build = project.command(cli);
    build.args(["build", "--release", "--locked", "--package", PACKAGE, "--bin", PACKAGE]);
    build.arg(HOST_UNOPTIMISED);
    let program = project::executables(build.env_remove("WARPWEFT_DEVICE"))?
        .pop()
        .context("no benchmark was built")?;
    let Image { manifest, code, .. } =
        ptx::images(&program)?.pop().context("the benchmark has no device code")?;
    let entries = Vec::from_iter(
        manifest.kernels.iter().map(|kernel| kernel.fast_entry.as_deref().unwrap_or(kernel)),
    );
    let folder = tempfile::tempdir()?;
    let write = |kernel: &Kernel| {
        let is_own = |code: &&Code| code.kind == CodeKind::Ptx && code.module == kernel.module;
        let ptx = code.iter().rfind(is_own).context("the benchmark has no PTX")?;
        let file = folder.path().join(format!("{}.ptx", kernel.module));
        fs::write(&file, numbered(str::from_utf8(&ptx.bytes)?, kernel))?;
        anyhow::Ok((kernel.module, file))
    };
    let files = manifest.kernels.iter().map(write).collect::<Result<BTreeMap<_, _>>>()?;
    let ours = entries.par_chunks(BATCH).map(|batch| {
        let symbols = Vec::from_iter(batch.iter().map(|entry| numbered(&entry.symbol, entry)));
        let modules = BTreeSet::from_iter(batch.iter().map(|entry| entry.module));
        let files = Vec::from_iter(modules.iter().map(|module| files[module].clone()));
        compile(&ptxas, &["--entry", &symbols.join(",")], &files)
    });
    let twins = sources(&project.root.join("benchmarks"))?.into_par_iter();
    let twins = twins.map(|source| compile(&nvcc, &["-O3", "-cubin"], &[source]));
    let [ours, twins] = [ours.collect::<Result<Vec<_>>>()?, twins.collect::<Result<_>>()?]
        .map(|listings| BTreeMap::from_iter(listings.into_iter().flatten()));
    let mut problems = Vec::new();
    for entry in &entries {
        let costs = ours
            .get(&numbered(&entry.symbol, entry))
            .with_context(|| format!("ptxas left out `{}`", entry.symbol))?;
        let known = KNOWN_SHORTFALLS.iter().find(|(name, _)| *name == entry.name);
        let problem = excess(costs, twins.get(&entry.name), known.map_or(0, |&(_, most)| most));
        problems.extend(problem.map(|what| format!("\n  `{}` {what}", entry.name)));
    }
    ensure!(
        problems.is_empty(),
        "some kernels fall short of their twins; see `cargo ww explain --release -p {PACKAGE} --bin {PACKAGE} KERNEL`{}",
        problems.concat()
    );
    project.say(&format!(
        "{} kernels have no local memory and no call in a loop that their twins lack, and {} are known exceptions",
        entries.len() - KNOWN_SHORTFALLS.len(),
        KNOWN_SHORTFALLS.len(),
    ));
    Ok(())
}

/// Adds the number of a kernel's module to each generated name in `text`, so that modules can share a cubin.
fn numbered(text: &str, kernel: &Kernel) -> String {
    text.replace('$', &format!("${}$", kernel.module))
}

/// The files that hold twins: that of the first kernels, and each round's.
fn sources(benchmarks: &Path) -> Result<Vec<PathBuf>> {
    let mut files = vec![benchmarks.join("more_twins.cu")];
    for round in fs::read_dir(benchmarks.join("src/rounds"))? {
        files.extend(Some(round?.path().join("twins.cu")).filter(|file| file.is_file()));
    }
    Ok(files)
}

/// What a kernel has and its twin has not, in words. It is known to have up to `known` accesses to local memory.
fn excess(ours: &Costs, twin: Option<&Costs>, known: usize) -> Option<String> {
    if known > 0 && ours.local_accesses == 0 {
        return Some("no longer has local memory, so remove it from the known shortfalls".into());
    }
    let Some(twin) = twin else { return Some("has no twin of that name".into()) };
    let memory = (ours.local_accesses > known && twin.local_accesses == 0)
        .then(|| format!("has {} accesses to local memory", ours.local_accesses));
    let calls = ours.calls_in_loops.iter().filter(|_| twin.calls_in_loops.is_empty());
    let all = Vec::from_iter(
        memory.into_iter().chain(calls.map(|callee| format!("calls `{callee}` in a loop"))),
    );
    (!all.is_empty()).then(|| all.join(", and "))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In nvdisasm's format. `plain` has a loop that divides and can panic, and then calls `helper` once.
    const LISTING: &str = "
.text.plain:
.L_x_0:
        /*0000*/               @P0 BRA `(.L_x_1) ;
        /*0010*/                   CALL.REL.NOINC `($__internal_0_$__cuda_sm3x_div_rn_noftz_f32_slowpath) ;
        /*0018*/                   CALL.REL.NOINC `($plain$___internal_trig_reduction_slowpathd$0) ;
        /*0020*/               @P1 BRA `(.L_x_0) ;
        /*0030*/                   CALL.REL.NOINC `($plain$helper) ;
        /*0040*/                   EXIT ;
.L_x_1:
        /*0050*/                   CALL.REL.NOINC `($plain$panic) ;
        /*0060*/                   BPT.TRAP 0x1 ;
        /*0070*/                   BRA `(.L_x_0) ;
//--------------------- .text.array --------------------------
.text.array:
        /*0000*/                   STL.128 [R1], R4 ;
        /*0010*/              @!P0 LDL R0, [R0] ;
        /*0020*/                   EXIT ;
.text.calls:
.L_x_2:
        /*0000*/               @P0 EXIT ;
        /*0010*/                   BRX R2 -0x20 (*\"BRANCH_TARGETS .L_x_3,.L_x_4\"*);
.L_x_3:
        /*0020*/                   EXIT ;
.L_x_4:
        /*0030*/                   CALL.REL.NOINC `($calls$helper) ;
        /*0040*/                   BRA `(.L_x_2) ;
";

    #[test]
    fn local_memory_and_calls_in_loops_fail_unless_the_twin_has_them() {
        let all = sass::functions(LISTING);
        let excess = |ours: &str, twin: &str| excess(&all[ours], all.get(twin), 0);
        assert_eq!(excess("array", "plain").unwrap(), "has 2 accesses to local memory");
        assert_eq!(excess("calls", "array").unwrap(), "calls `helper` in a loop");
        assert_eq!(excess("plain", "absent").unwrap(), "has no twin of that name");
        for (ours, twin) in [("array", "array"), ("calls", "calls"), ("plain", "array")] {
            assert_eq!(excess(ours, twin), None, "{ours}");
        }
    }

    #[test]
    fn a_known_shortfall_may_neither_grow_nor_stay_listed_once_it_is_gone() {
        let all = sass::functions(LISTING);
        let fails = |ours: &str, known| excess(&all[ours], all.get("plain"), known).is_some();
        assert_eq!([fails("array", 2), fails("array", 1), fails("plain", 2)], [false, true, true]);
    }
}
