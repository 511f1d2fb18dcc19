//! A second run of rustc that writes only bitcode.
//!
//! A wrapper such as sccache can restore a crate's outputs from its cache, which holds no bitcode. This
//! second run keeps every option that affects the code, so it gives the bitcode that the first run
//! would have given.

use std::path::Path;

use warpweft_compiler::log;

use super::args::Args;
use super::{Compilation, Temporaries, command};
use crate::error::{Error, Result};
use crate::sidecar::Index;
use crate::{files, process};

/// Fills the sidecar. A compile error is saved in the index and not returned, because it matters only
/// if the crate ends up in a program with kernels.
pub(super) fn fill_sidecar(compilation: &Compilation) -> Result<()> {
    let Compilation { krate, sidecar, stem, .. } = compilation;
    log!("the rustc wrapper restored `{}` without bitcode, so it is compiled again", krate.name);
    let dir = sidecar.scratch_dir();
    files::create_dir(&dir)?;
    let args = arguments(compilation, &dir);
    match process::stdout(&mut command(std::slice::from_ref(&krate.rustc.program), &args, &dir)?) {
        Ok(_) => sidecar.commit(krate.clone(), Temporaries::new(&dir, stem, false).units()?),
        Err(Error::Program { output, .. }) => {
            let why = format!("`{}` does not compile without its wrapper:\n{output}", krate.name);
            log!("{why}");
            sidecar.write(&Index { krate: krate.clone(), units: Err(why) })
        }
        Err(error) => Err(error),
    }
}

fn arguments(compilation: &Compilation, dir: &Path) -> Args {
    let mut args = compilation.args.clone();
    for key in ["incremental", "lto", "linker-plugin-lto"] {
        args.remove_codegen(key);
    }
    for option in ["--emit", "--error-format", "--json", "--out-dir"] {
        args.rewrite(option, |_| None);
    }
    args.extend(args.bitcode_options(&compilation.krate));
    args.extend(["--emit=metadata,llvm-bc", "-Cno-prepopulate-passes", "-Clto=off", "-Awarnings"]);
    args.extend([format!("--out-dir={}", dir.display())]);
    args
}
