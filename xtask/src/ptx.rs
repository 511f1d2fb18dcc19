//! Checks the PTX in built programs with NVIDIA's assembler.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection};
use rayon::iter::{ParallelBridge, ParallelIterator};
use warpweft_image::ptx::{is_linked_on_load, register_limit};
use warpweft_image::{Binding, CodeKind, IMAGE_SECTION, Image};
use warpweft_nvidia::toolkit::Toolkit;

use crate::project::{self, Executable, Project};

/// The GPU that the tests run on. The driver compiles PTX for the GPU that it has, and ptxas's faults differ
/// between GPUs.
const GPU: u32 = 90;

/// Assembles all the PTX that is embedded in `programs`, of which there must be some, as the driver would.
pub fn assemble(project: &Project, programs: &[Executable]) -> Result<()> {
    let ptxas = Toolkit::find()?.and_then(|toolkit| toolkit.program("ptxas"));
    let ptxas = ptxas.context("the CUDA toolkit has no ptxas")?;
    let dir = project.target_dir.join("ptx");
    fs::create_dir_all(&dir)?;

    let known = project::stdout(project.command(&ptxas).arg("--help"))?;

    let (mut kernels, mut unknown, mut jobs) = (0, BTreeSet::new(), Vec::new());
    for program in programs {
        for Image { manifest, code, .. } in images(program)? {
            kernels += manifest.kernels.len();
            for code in
                code.iter().filter(|code| matches!(code.kind, CodeKind::Ptx | CodeKind::Template))
            {
                // An older toolkit's driver would never be given the code for a GPU that came after it.
                if code.arch.number() > GPU && !known.contains(&format!("'{}'", code.arch)) {
                    unknown.insert(code.arch.to_string());
                    continue;
                }
                let (Executable { folder, name, .. }, module) = (program, code.module);
                let file =
                    dir.join(format!("{folder}-{name}.{module}.{}.{}.ptx", code.arch, jobs.len()));
                // Only a template has anything to bind.
                fs::write(&file, Binding::bind(str::from_utf8(&code.bytes)?, &[Some(3); 16]))?;
                let is_older = code.arch.number() < GPU && code.arch.ptx_runs_on(GPU);
                let arch = if is_older { format!("sm_{GPU}") } else { code.arch.to_string() };
                let mut options = vec![format!("-arch={arch}")];
                // The runtime has the driver link the same modules.
                let members = manifest.kernels.iter().filter(|kernel| kernel.module == module);
                if is_linked_on_load(members, &code.bytes) {
                    let limit =
                        register_limit(&code.bytes).map(|most| format!("--maxrregcount={most}"));
                    options.extend(limit.into_iter().chain(["--compile-only".into()]));
                }
                jobs.push((code.bytes.len(), file, options));
            }
        }
    }
    // The largest start first, so that the threads end together.
    jobs.sort_by_key(|&(size, ..)| Reverse(size));
    jobs.into_iter().par_bridge().try_for_each(|(_, file, options)| {
        let cubin = file.with_extension("cubin");
        project::run(project.command(&ptxas).args(options).arg(file).arg("-o").arg(cubin))
    })?;
    ensure!(kernels > 0, "the test programs have no device code");
    project.say(&format!("ptxas assembled {kernels} kernels"));
    if !unknown.is_empty() {
        project.say(&format!(
            "it left out the code for {}, which it does not know",
            Vec::from_iter(unknown).join(", ")
        ));
    }
    Ok(())
}

pub fn images(program: &Executable) -> Result<Vec<Image>> {
    let bytes = fs::read(&program.path)?;
    match object::File::parse(&*bytes)?.section_by_name(IMAGE_SECTION) {
        Some(section) => Ok(Image::read_all(section.data()?)?),
        None => Ok(Vec::new()),
    }
}
