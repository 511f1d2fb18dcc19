//! Runs NVIDIA's compilers and linkers, loading each when a job first needs it.

pub(crate) mod nvvm;
mod ptxas;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use warpweft_image::Arch;
use warpweft_image::ptx::needs_whole_program;
use warpweft_nvidia::toolkit::{Origin, Toolkit, ptxas_version};
use warpweft_nvidia::tools::{self, Fatbin, Form, JitLink, Linked, Nvvm, Piece};

use self::ptxas::Ptxas;
use crate::log::OrLog;
use crate::{Error, log};

#[derive(Default)]
pub(crate) struct Tools {
    root: Option<PathBuf>,
    nvvm: OnceCell<Nvvm>,
    jit_link: OnceCell<JitLink>,
    fatbin: OnceCell<Fatbin>,
    ptxas: OnceCell<Ptxas>,
}

impl Tools {
    /// The tools of the toolkit at `root`, or of the one that is found.
    pub(crate) fn new(root: Option<&Path>) -> Tools {
        Tools { root: root.map(Path::to_path_buf), ..Tools::default() }
    }

    /// Finds the toolkit. `part` names what it is needed for, in the error.
    pub(crate) fn toolkit(&self, part: &str) -> Result<Toolkit, Error> {
        let found = match &self.root {
            Some(root) => Toolkit::at(root, Origin::CudaHome),
            None => Toolkit::find().map_err(|error| Error::Toolkit(error.to_string()))?,
        };
        found.ok_or_else(|| {
            Error::Toolkit(format!(
                "this needs {part}, and no CUDA toolkit was found; run `cargo warpweft setup`, or \
                 set CUDA_HOME"
            ))
        })
    }

    fn load<T: Copy>(
        &self,
        cell: &OnceCell<T>,
        name: &str,
        load: fn(&Toolkit) -> tools::Result<T>,
    ) -> Result<T, Error> {
        if let Some(&loaded) = cell.get() {
            return Ok(loaded);
        }
        let loaded = load(&self.toolkit(name)?).map_err(|error| failure(name, error))?;
        Ok(*cell.get_or_init(|| loaded))
    }

    /// The version of each library that was used.
    pub(crate) fn versions(&self) -> impl Iterator<Item = (String, String)> {
        let versions = [
            ("libnvvm", self.nvvm.get().map(|tool| tool.version())),
            ("nvjitlink", self.jit_link.get().map(|tool| tool.version())),
            ("nvfatbin", self.fatbin.get().map(|tool| tool.version())),
        ];
        let ptxas = self.ptxas.get().and_then(|tool| ptxas_version(&tool.0));
        let known = |(name, version): (&str, Option<tools::Result<_>>)| {
            let version = version?.or_log(format_args!("the version of {name} is not recorded"))?;
            Some((name.into(), format!("{version}")))
        };
        let ptxas = ptxas.map(|version| ("ptxas".into(), version.to_string()));
        versions.into_iter().filter_map(known).chain(ptxas)
    }

    /// Compiles NVVM IR to LTO-IR.
    pub(crate) fn ltoir(&self, ir: &str, arch: Arch) -> Result<Vec<u8>, Error> {
        let arch = format!("-arch={}", arch.to_string().replace("sm", "compute"));
        let nvvm = self.load(&self.nvvm, "libNVVM", Nvvm::load)?;
        nvvm.compile("warpweft", ir, &[&arch, "-gen-lto"])
            .map_err(|error| failure("libNVVM", error))
    }

    /// Links and optimises LTO-IR into PTX, which holds the `kept` functions whether or not it calls them.
    pub(crate) fn optimise(
        &self,
        pieces: &[Piece],
        kept: &[&str],
        arch: Arch,
    ) -> Result<String, Error> {
        let keeper =
            (!kept.is_empty()).then(|| self.ltoir(&nvvm::keeping(kept), arch)).transpose()?;
        let keeper =
            keeper.as_deref().map(|bytes| Piece { name: "kept", form: Form::Ltoir, bytes });
        let pieces: Vec<_> = pieces.iter().copied().chain(keeper).collect();
        let linked = self.link(&pieces, arch, &["-lto", "-ptx", "-lineinfo"])?;
        let ptx = linked.ptx().map_err(|error| failure("nvJitLink", error))?;
        // nvJitLink leaves the `f` out of a family's name, and ptxas then refuses the family's instructions.
        let plain = format!("\n.target {}\n", arch.to_string().trim_end_matches('f'));
        Ok(ptx.replacen(&plain, &format!("\n.target {arch}\n"), 1))
    }

    /// Compiles and links PTX and cubins. Returns the cubin, and ptxas's report on it.
    pub(crate) fn assemble(
        &self,
        pieces: &[Piece],
        arch: Arch,
        lines: bool,
    ) -> Result<(Vec<u8>, String), Error> {
        // nvJitLink always compiles for a later link, so shared memory has no known addresses, which
        // costs registers and wide accesses. But in a whole program, each kernel that calls through a
        // pointer gets a copy of all that it might reach.
        if let [Piece { form: Form::Ptx, bytes, .. }] = pieces
            && let must = needs_whole_program(bytes)
            && (must || !String::from_utf8_lossy(bytes).contains(".callprototype"))
        {
            if let Some(path) = self.toolkit("ptxas")?.program("ptxas") {
                match self.ptxas.get_or_init(|| Ptxas(path)).assemble(bytes, arch, lines) {
                    Err(error) if !must => log!("trying nvJitLink in place of ptxas: {error}"),
                    assembled => return assembled,
                }
            } else {
                log!("the toolkit has no ptxas, so nvJitLink compiles the PTX");
            }
        }
        let options =
            Vec::from_iter(["-Xptxas=-v"].into_iter().chain(lines.then_some("-lineinfo")));
        let linked = self.link(pieces, arch, &options).or_else(|error| {
            let Some(most) = register_limit(&error) else { return Err(error) };
            log!("linking again, with at most {most} registers for each device function: {error}");
            let limit = format!("-Xptxas=--device-function-maxrregcount={most}");
            self.link(pieces, arch, &[&options[..], &[&limit]].concat())
        })?;
        let both = linked.cubin().and_then(|cubin| Ok((cubin, linked.info()?)));
        both.map_err(|error| failure("nvJitLink", error))
    }

    fn link(&self, pieces: &[Piece], arch: Arch, options: &[&str]) -> Result<Linked, Error> {
        let jit_link = self.load(&self.jit_link, "nvJitLink", JitLink::load)?;
        let arch = format!("-arch={arch}");
        let mut all = vec![arch.as_str()];
        // nvJitLink has had this option since CUDA 12.5.
        let is_old = jit_link.version().is_ok_and(|own| (own.major, own.minor) < (12, 5));
        all.extend((!is_old).then_some("-no-cache"));
        all.extend(options);
        // SAFETY: each piece is our own output, or was read whole by `formats`.
        let linked = unsafe { jit_link.link(pieces, &all) };
        linked.map_err(|error| match error {
            tools::Error::Call { status: JitLink::OUTDATED, .. } => {
                let version =
                    jit_link.version().map(|version| version.to_string()).unwrap_or_default();
                Error::Outdated { version }
            }
            error => blame(pieces, failure("nvJitLink", error)),
        })
    }

    /// Packs code, each piece with its architecture, into a fatbin.
    pub(crate) fn pack(&self, pieces: &[(&str, Piece)]) -> Result<Vec<u8>, Error> {
        let fatbin = self.load(&self.fatbin, "nvFatbin", Fatbin::load)?;
        // SAFETY: each piece is our own output, or was read whole by `formats`.
        unsafe { fatbin.pack(pieces) }.map_err(|error| failure("nvFatbin", error))
    }
}

fn failure(tool: &str, error: tools::Error) -> Error {
    match error {
        tools::Error::Call { log, .. } if !log.is_empty() => {
            let said: Vec<_> =
                log.lines().filter(|line| !line.trim().is_empty()).take(20).collect();
            Error::Link(format!("{tool} refuses the code: {}", said.join("\n")))
        }
        tools::Error::Call { .. } => Error::Link(format!("{tool} refuses the code: {error}")),
        _ => Error::Toolkit(error.to_string()),
    }
}

/// Attributes a ptxas error to the piece that nvJitLink's last line names.
fn blame(pieces: &[Piece], error: Error) -> Error {
    let Error::Link(said) = &error else { return error };
    let culprit = pieces.iter().find(|piece| said.ends_with(&format!("PTX ({})", piece.name)));
    match (culprit, said.rsplit_once('\n')) {
        (Some(piece), Some((complaint, _))) => {
            Error::Link(format!("cannot assemble `{}`: {complaint}", piece.name))
        }
        _ => error,
    }
}

/// The lowest register limit in a linker error about kernels whose callees exceed their launch bounds.
fn register_limit(error: &Error) -> Option<u32> {
    let Error::Link(said) = error else { return None };
    let limits = said.split("with max regcount of ").skip(1);
    limits.filter_map(|rest| rest.split(' ').next()?.parse().ok()).min()
}
