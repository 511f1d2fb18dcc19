//! Turning `.cu` and `.o` inputs into what the device linker takes, and all inputs into a library.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use warpweft_build::Linker;
use warpweft_build::internal::{Overrides, SETTINGS, Settings};
use warpweft_cxx::internal::{fatbins_in_object, join_fatbins};
use warpweft_cxx::{Arch, Error, Jit, Kind, Nvrtc, Object, Operator, Source};

pub struct Link {
    pub overrides: Overrides,
    pub relocatable: bool,
    pub include_dirs: Vec<PathBuf>,
    /// Each as `NAME` or `NAME=VALUE`.
    pub macros: Vec<String>,
}

fn ends_in(file: &Path, ending: &str) -> bool {
    file.extension().is_some_and(|it| it == ending)
}

fn warn(log: &str) {
    log.lines().for_each(|line| eprintln!("{line}"));
}

impl Link {
    pub fn device_code(&self, inputs: &[PathBuf], emit: Kind) -> Result<Vec<u8>> {
        let archs = self.settings()?.arch;
        if emit != Kind::Fatbin || archs.len() < 2 || !inputs.iter().any(|it| ends_in(it, "cu")) {
            return self.link_for(inputs, emit, archs.first().copied(), self.overrides.clone());
        }
        // C++ can ask for its architecture, so it is compiled for each.
        let setting =
            SETTINGS.iter().find(|it| it.name == "arch").expect("there is such a setting");
        let one = |arch: Arch| {
            let mut overrides = self.overrides.clone();
            overrides.set(setting, arch.into(), "--arch".into());
            self.link_for(inputs, emit, Some(arch), overrides)
        };
        Ok(join_fatbins(&archs.into_iter().map(one).collect::<Result<Vec<_>>>()?))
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

    /// The device code of CUDA C++: NVRTC's if that will do, and else clang's.
    fn compile(&self, file: &Path, arch: Arch, emit: Kind, is_alone: bool) -> Result<Vec<u8>> {
        let (source, settings) = (self.source(file)?, self.settings()?);
        let with_clang = || Jit::new(source.clone()).arch(arch).debug(settings.lineinfo).bitcode();
        // LTO-IR links only into PTX and machine code, which have just the functions that are called.
        let keeps_functions = emit == Kind::Ltoir || emit == Kind::Ptx && self.relocatable;
        if matches!(emit, Kind::Bc | Kind::Ll) || keeps_functions && !is_alone {
            return Ok(with_clang()?);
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
            Err(refusal @ Error::Compile { .. }) => match with_clang() {
                Err(Error::Tool(why)) => {
                    bail!("{refusal}\nnote: NVRTC takes device code only; for the rest, {why}")
                }
                result => Ok(result?),
            },
            Err(error) => Err(error.into()),
        }
    }

    /// Each source with kernels gets device code of its own, which all other device code is linked
    /// into. With no such source, the library offers that code as a fatbin.
    pub fn shared_library(&self, inputs: &[PathBuf]) -> Result<Vec<u8>> {
        let settings = self.settings()?;
        let (given, others): (Vec<_>, Vec<_>) =
            inputs.iter().cloned().partition(|it| ends_in(it, "o"));
        let (sources, code): (Vec<_>, Vec<_>) = others.iter().partition(|it| ends_in(it, "cu"));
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
            .fold(warpweft_cxx::Linker::new(), |linker, it| linker.object(it))
            .link()?;
        warn(library.log());
        Ok(library.bytes().into())
    }

    fn source(&self, file: &Path) -> Result<Source> {
        let source = self.include_dirs.iter().fold(Source::read(file)?, Source::include_dir);
        let macros = self.macros.iter().map(|it| it.split_once('=').unwrap_or((it, "1")));
        Ok(macros.fold(source, |source, (name, value)| source.define(name, value)))
    }

    fn settings(&self) -> Result<Settings> {
        Ok(Settings::default().resolve(&self.overrides)?)
    }
}
