//! Converts `.cu` and `.o` inputs to device code for the linker, and builds shared libraries.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use warpweft_build::Linker;
use warpweft_build::internal::{Overrides, Setting, Settings, protect_inputs};
use warpweft_compiler::{fatbin, log};
use warpweft_cxx::internal::{fatbins_in_object, header_names};
use warpweft_cxx::{Arch, Error, Jit, Kind, Nvrtc, Object, Operator, Source};

pub struct Link {
    pub overrides: Overrides,
    pub relocatable: bool,
    pub include_dirs: Vec<PathBuf>,
    /// The macro definitions, each as `NAME` or `NAME=VALUE`.
    pub macros: Vec<String>,
}

fn ends_in(file: &Path, ending: &str) -> bool {
    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(ending))
}

fn warn(log: &str) {
    log.lines().for_each(|line| eprintln!("{line}"));
}

impl Link {
    /// The inputs, and every file of the user's that their C++ may include.
    pub fn with_headers(&self, inputs: &[PathBuf]) -> Vec<PathBuf> {
        let (mut files, mut seen) = (inputs.to_vec(), BTreeSet::new());
        let mut pending = Vec::from_iter(inputs.iter().filter(|file| ends_in(file, "cu")).cloned());
        while let Some(file) = pending.pop() {
            // Skip anything that is not a regular file, because reading a pipe would consume it.
            if !file.is_file() || !file.canonicalize().is_ok_and(|real| seen.insert(real)) {
                continue;
            }
            let dirs = self.include_dirs.iter().map(PathBuf::as_path).chain(file.parent());
            for name in header_names(&fs::read(&file).unwrap_or_default()) {
                pending.extend(dirs.clone().map(|dir| dir.join(&name)));
            }
            files.push(file);
        }
        files
    }

    pub fn device_code(&self, inputs: &[PathBuf], emit: Kind) -> Result<Vec<u8>> {
        let archs = self.settings()?.arch;
        if emit != Kind::Fatbin
            || archs.len() < 2
            || !inputs.iter().any(|input| ends_in(input, "cu"))
        {
            return self.link_for(inputs, emit, archs.first().copied(), self.overrides.clone());
        }
        // C++ can test `__CUDA_ARCH__`, so it is compiled separately for each architecture.
        let setting = Setting::named("arch").expect("there is such a setting");
        let one = |arch: Arch| {
            let mut overrides = self.overrides.clone();
            overrides.set(setting, [arch.into()], "--arch".into());
            self.link_for(inputs, emit, Some(arch), overrides)
        };
        Ok(fatbin::join(&archs.into_iter().map(one).collect::<Result<Vec<_>>>()?))
    }

    fn link_for(
        &self,
        inputs: &[PathBuf],
        emit: Kind,
        arch: Option<Arch>,
        overrides: Overrides,
    ) -> Result<Vec<u8>> {
        let dir = tempfile::tempdir().context("cannot make a temporary folder")?;
        let mut linker = Linker::new().overrides(overrides).relocatable(self.relocatable);
        let mut stand_ins = Vec::new();
        for input in inputs {
            let pieces = if ends_in(input, "cu") {
                vec![self.compile(input, arch.unwrap_or(Arch::OLDEST), emit, inputs.len() == 1)?]
            } else if ends_in(input, "o") {
                let (name, object) = (input.to_string_lossy(), Object::read(input)?);
                let fatbins = fatbins_in_object(&name, object.bytes())?;
                ensure!(
                    !fatbins.is_empty(),
                    "`{name}` has no device code; only `--emit shared` takes the host's"
                );
                fatbins.into_iter().map(Vec::from).collect()
            } else {
                linker = linker.input(input);
                continue;
            };
            for piece in pieces {
                let file = dir.path().join(format!("{}-input", stand_ins.len()));
                fs::write(&file, piece)
                    .with_context(|| format!("cannot write `{}`", file.display()))?;
                linker = linker.input(&file);
                stand_ins.push((file, input));
            }
        }
        let named = |text: String, (file, input): &(PathBuf, &PathBuf)| {
            text.replace(&*file.to_string_lossy(), &input.to_string_lossy())
        };
        linker.link(emit).map_err(|error| anyhow!(stand_ins.iter().fold(error.to_string(), named)))
    }

    /// Compiles the device code of a `.cu` file, with NVRTC if possible and otherwise with clang.
    fn compile(&self, file: &Path, arch: Arch, emit: Kind, is_alone: bool) -> Result<Vec<u8>> {
        let (source, settings) = (self.source(file)?, self.settings()?);
        let with_clang = |why: &str| {
            log!("clang compiles `{}`, because {why}", file.display());
            Jit::new(source.clone()).arch(arch).debug(settings.lineinfo).bitcode()
        };
        // NVRTC's LTO-IR can be linked only to PTX or machine code, which keep just the functions that
        // are called.
        let keeps_functions = emit == Kind::Ltoir || emit == Kind::Ptx && self.relocatable;
        if matches!(emit, Kind::Bc | Kind::Ll) || keeps_functions && !is_alone {
            return Ok(with_clang("the output needs bitcode")?);
        }
        let has_quote = |file: &PathBuf| {
            file.canonicalize()
                .iter()
                .chain([file])
                .any(|path| path.to_string_lossy().contains('"'))
        };
        if settings.lineinfo && self.with_headers(&[file.into()]).iter().any(has_quote) {
            return match with_clang("a path has a quote") {
                Err(Error::Tool(why)) => {
                    bail!(
                        "NVRTC cannot record the lines of a file with `\"` in its path, and {why}"
                    )
                }
                result => Ok(result?),
            };
        }
        let nvrtc = Nvrtc::new(source.clone()).arch(arch);
        let nvrtc = if settings.lineinfo { nvrtc.flag("-lineinfo") } else { nvrtc };
        match nvrtc.compile(Kind::Ltoir) {
            Ok(mut code) => {
                if emit == Kind::Ptx
                    && is_alone
                    && (self.relocatable || code.kernels().count() == 0)
                {
                    code = nvrtc.flag("-rdc=true").compile(Kind::Ptx)?;
                }
                warn(code.log());
                Ok(code.bytes().into())
            }
            Err(refusal @ Error::Compile { .. }) => match with_clang(&format!("NVRTC {refusal}")) {
                Err(Error::Tool(why)) => {
                    bail!("{refusal}\nnote: NVRTC takes device code only; for the rest, {why}")
                }
                result => Ok(result?),
            },
            Err(error) => Err(error.into()),
        }
    }

    /// Builds a shared library. Each source with kernels is a separate device program, into which all
    /// the other device code is linked. If no source has kernels, the library exports that code as a
    /// fatbin.
    pub fn shared_library(&self, inputs: &[PathBuf]) -> Result<Vec<u8>> {
        let settings = self.settings()?;
        // The numbered files of an earlier run are about to be replaced.
        for kept in settings.keep.iter().flat_map(fs::read_dir).flatten().flatten() {
            if let [b'0'..=b'9', b'0'..=b'9', b'-', ..] = kept.file_name().as_encoded_bytes() {
                protect_inputs(&kept.path(), inputs)?;
            }
        }
        let (given, others): (Vec<_>, Vec<_>) =
            inputs.iter().cloned().partition(|input| ends_in(input, "o"));
        let (sources, code): (Vec<_>, Vec<_>) =
            others.iter().partition(|input| ends_in(input, "cu"));
        let mut objects = given.iter().map(Object::read).collect::<Result<Vec<_>, _>>()?;
        let jit = |source| {
            let jit = settings.arch.iter().copied().fold(Jit::new(source), Jit::arch);
            settings.keep.iter().fold(jit.debug(settings.lineinfo), Jit::keep)
        };

        let (mut with_kernels, mut operators) = (Vec::new(), Vec::new());
        for source in sources.into_iter().map(|file| self.source(file)) {
            let source = source?;
            match jit(source.clone()).host_only()? {
                Some(object) => {
                    objects.push(object);
                    operators.push(Operator::source(source));
                }
                None => with_kernels.push(source),
            }
        }
        if with_kernels.is_empty() && !code.is_empty() {
            objects.push(Object::holding(&self.device_code(&others, Kind::Fatbin)?));
        }
        operators.extend(code.into_iter().map(Operator::read).collect::<Result<Vec<_>, _>>()?);
        for source in with_kernels {
            objects.push(operators.iter().cloned().fold(jit(source), Jit::operator).object()?);
        }
        objects.iter().for_each(|object| warn(object.log()));
        let library = objects
            .into_iter()
            .fold(warpweft_cxx::Linker::new(), |linker, object| linker.object(object))
            .link()?;
        warn(library.log());
        Ok(library.bytes().into())
    }

    fn source(&self, file: &Path) -> Result<Source> {
        let source = self.include_dirs.iter().fold(Source::read(file)?, Source::include_dir);
        let macros = self
            .macros
            .iter()
            .map(|definition| definition.split_once('=').unwrap_or((definition, "1")));
        Ok(macros.fold(source, |source, (name, value)| source.define(name, value)))
    }

    fn settings(&self) -> Result<Settings> {
        Ok(Settings::default().resolve(&self.overrides)?)
    }
}
