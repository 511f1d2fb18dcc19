//! Shadow compilations: a second run of rustc that writes only bitcode and metadata.
//!
//! With `-Ctarget-cpu` or `-Ctarget-feature`, crates choose AVX code through `cfg`, before there is
//! any bitcode to rewrite. So the host gets the crate that the user asked for, and the device gets
//! one compiled without those options. Both have the same `-Cmetadata`, and so the same `TypeId`s.
//! A crate that depends on a shadowed one is shadowed too, against the shadow's metadata.

use std::path::{Path, PathBuf};

use super::args::{Args, codegen_value};
use super::{Compilation, Temporaries, command};
use crate::error::{Error, Result};
use crate::sidecar::{Crate, Index, Sidecar};
use crate::{files, process};

/// A feature that chooses how the C library is linked, not what the processor can do.
fn is_linkage(feature: &str) -> bool {
    feature.is_empty() || feature.ends_with("crt-static")
}

pub(super) fn is_needed(args: &Args, krate: &Crate) -> bool {
    let features = args.values("-C").filter_map(|it| codegen_value(it, "target-feature"));
    args.codegen("target-cpu").is_some()
        || !features.flat_map(|list| list.split(',')).all(is_linkage)
        || krate.externs.iter().any(|sidecar| sidecar.shadow_dir().exists())
}

/// Fills the sidecar from a shadow compilation, and leaves its metadata for those of dependents.
pub(super) fn compile(compilation: &Compilation) -> Result<()> {
    let dir = compilation.sidecar.shadow_dir();
    compile_in(compilation, &dir)?;
    let name = format!("lib{}.rmeta", compilation.stem);
    files::create_dir(&search_dir(compilation))?;
    files::symlink(&dir.join(&name), &search_dir(compilation).join(&name))
}

/// Where rustc looks for indirect dependencies. It tells a shadow from its twin by their hashes.
fn search_dir(compilation: &Compilation) -> PathBuf {
    compilation.out_dir.with_file_name("shadows")
}

/// Fills the sidecar from a compilation in `dir`. A failure is kept there too, because it matters
/// only if the host's compilation succeeds and the crate ends up in a program with kernels.
pub(super) fn compile_in(compilation: &Compilation, dir: &Path) -> Result<()> {
    let Compilation { krate, sidecar, stem, .. } = compilation;
    files::create_dir(dir)?;
    let args = arguments(compilation, dir);
    match process::stdout(&mut command(std::slice::from_ref(&krate.rustc.program), &args, dir)?) {
        Ok(_) => sidecar.commit(krate.clone(), Temporaries::new(dir, stem, false).units()?)?,
        Err(Error::Program { output, .. }) => {
            let why = format!(
                "`{}` does not compile without `-Ctarget-cpu` and `-Ctarget-feature`, which device \
                 code cannot use:\n{output}",
                krate.name
            );
            sidecar.write(&Index { krate: krate.clone(), units: Err(why) })?;
        }
        Err(error) => return Err(error),
    }
    let unwanted = files::list(dir)?.into_iter().filter(|(name, _)| !name.ends_with(".rmeta"));
    unwanted.into_iter().try_for_each(|(_, path)| files::remove(&path))
}

fn arguments(compilation: &Compilation, dir: &Path) -> Args {
    let mut args = compilation.args.clone();
    for key in ["target-cpu", "target-feature", "incremental", "lto", "linker-plugin-lto"] {
        args.remove_codegen(key);
    }
    for option in ["--emit", "--error-format", "--json", "--out-dir"] {
        args.rewrite(option, |_| None);
    }
    args.rewrite("--extern", |spec| {
        let shadowed = spec.split_once('=').and_then(|(name, file)| {
            Some(format!("{name}={}", metadata_of(file.as_ref())?.display()))
        });
        shadowed.or_else(|| Some(spec.into()))
    });
    args.extend(args.bitcode_options());
    args.extend(["--emit=metadata,llvm-bc", "-Cno-prepopulate-passes", "-Clto=off", "-Awarnings"]);
    args.extend([format!("--out-dir={}", dir.display())]);

    args.extend([format!("-Ldependency={}", search_dir(compilation).display())]);
    args
}

/// The shadow's metadata, if the crate in `file` has a shadow.
fn metadata_of(file: &Path) -> Option<PathBuf> {
    let dir = Some(Sidecar::of(file)?.shadow_dir()).filter(|dir| dir.exists())?;
    Some(dir.join(file.with_extension("rmeta").file_name()?))
}
