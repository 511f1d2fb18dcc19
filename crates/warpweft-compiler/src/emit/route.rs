//! Turns a finished module into each kind of device code, by either route.
//!
//! ```text
//! module ─ llvm ────────────────────────────► PTX ─┐
//!        └ nvvm-lto ► LTO-IR ┬► nvJitLink ──► PTX ─┼► nvJitLink ► cubin
//!         the inputs' LTO-IR ┘   the inputs' PTX and cubins
//! ```

use std::cell::RefCell;

use warpweft_nvidia::tools::{Form, Piece};

use super::{cycles, ir, lines, names, narrow_addresses, ptx, spills};
use crate::faults::ptxas;
use crate::formats::{Artifact, Kind, Object, Symbol};
use crate::llvm::Module;
use crate::merge::resolve;
use crate::model::{DeviceModule, Journal, Plan, contract};
use crate::toolkit::{Tools, nvvm};
use crate::{Diagnostic, Error, Job, Route};

/// The module's name in messages.
const OURS: &str = "the merged code";

pub(crate) struct Emitter<'a> {
    pub(crate) job: &'a Job,
    pub(crate) plan: &'a Plan,
    pub(crate) route: Route,
    pub(crate) tools: &'a Tools,
    pub(crate) journal: &'a Journal,
    pub(crate) warnings: &'a RefCell<Vec<Diagnostic>>,
}

impl Emitter<'_> {
    /// Emits the module as each of `kinds`. Asking for a cubin gives the PTX too, if that is all in one
    /// piece.
    pub(crate) fn emit(
        &self,
        device: &DeviceModule,
        kinds: &[Kind],
    ) -> Result<Vec<Artifact>, Error> {
        let arch = device.target.arch();
        names::rewrite(&device.module);
        if kinds.iter().any(|kind| !matches!(kind, Kind::Ll | Kind::Bc)) {
            names::check(&device.module)?;
        }
        if self.job.lineinfo {
            lines::rewrite(&device.module);
        }
        let mut made = Vec::new();
        let mut add = |kind, bytes: &[u8]| {
            made.push(Artifact { kind, arch: Some(arch), bytes: bytes.into() })
        };
        for &kind in kinds.iter().filter(|kind| matches!(kind, Kind::Ll | Kind::Bc)) {
            refuse_objects(device, kind, "only bitcode and LLVM IR can")?;
            narrow_addresses::refuse(&device.module, kind)?;
            let module = ir::portable(device, exported(device)?)?;
            add(
                kind,
                &if kind == Kind::Ll { module.to_string().into() } else { module.to_bitcode() },
            );
        }

        let wants_code = kinds.contains(&Kind::Ptx) || kinds.contains(&Kind::Cubin);
        if kinds.contains(&Kind::Ltoir) {
            let ltoir = (!is_empty(device)).then(|| self.ltoir(device, exported(device)?));
            let ltoir = ltoir.transpose()?;
            match (&ltoir, &device.merged.objects[..]) {
                (None, [only]) if only.kind == Kind::Ltoir && only.stands_alone() => {
                    add(Kind::Ltoir, &only.bytes)
                }
                _ => {
                    refuse_objects(device, Kind::Ltoir, "only bitcode and LLVM IR can")?;
                    add(Kind::Ltoir, ltoir.as_deref().unwrap_or_default());
                }
            }
            if !wants_code {
                // Only compiling LTO-IR shows that its symbols will survive.
                ltoir.iter().try_for_each(|ltoir| self.optimise(device, Some(ltoir)).map(drop))?;
            }
        }
        if !wants_code {
            return Ok(made);
        }

        let objects = self.objects(device)?;
        let wants_cubin = kinds.contains(&Kind::Cubin);
        if wants_cubin || !self.job.relocatable {
            let symbols: Vec<_> = objects.iter().flat_map(|object| &object.symbols).collect();
            resolve::check_references(&device.merged.link_inputs, &symbols)?;
        }
        match &objects[..] {
            [only] if only.kind == Kind::Ptx => add(Kind::Ptx, &only.bytes),
            _ if kinds.contains(&Kind::Ptx) => {
                refuse_objects(
                    device,
                    Kind::Ptx,
                    "PTX and cubins are linked only into a cubin or a fatbin",
                )?;
            }
            _ => {}
        }
        if wants_cubin {
            add(Kind::Cubin, &self.cubin(device, &objects)?.bytes);
        }
        Ok(made)
    }

    /// Returns the PTX and cubins that are linked into the final cubin.
    fn objects(&self, device: &DeviceModule) -> Result<Vec<Object>, Error> {
        let mut objects = Vec::new();
        if self.route == Route::Llvm && !is_empty(device) {
            let text = self.journal.time("PTX", Some(device.target), || ptx::ptx(device))?;
            objects.push(self.checked(
                "PTX",
                device,
                Kind::Ptx,
                text.as_bytes(),
                self.in_module(device),
            )?);
        }
        let takes_nvvm = self.route == Route::NvvmLto && !is_empty(device);
        let ltoir = takes_nvvm.then(|| self.ltoir(device, device.module.clone())).transpose()?;
        objects.extend(self.optimise(device, ltoir.as_deref())?);
        objects.extend(
            device.merged.objects.iter().filter(|object| object.kind != Kind::Ltoir).cloned(),
        );
        Ok(objects)
    }

    /// Compiles `module`, a copy of the device module's, to LTO-IR.
    fn ltoir(&self, device: &DeviceModule, module: Module) -> Result<Vec<u8>, Error> {
        let (journal, target) = (self.journal, Some(device.target));
        narrow_addresses::refuse(&module, Kind::Ltoir)?;
        module.retain(
            &cycles::cut(&module).iter().filter_map(|name| module.get(name)).collect::<Vec<_>>(),
        );
        let text = journal.time("NVVM IR", target, || nvvm::text(device, module))?;
        journal.keep("nvvm.ll", target, || &text)?;
        let ltoir =
            journal.time("libNVVM", target, || self.tools.ltoir(&text, device.target.arch()))?;
        journal.keep("nvvm.ltoir", target, || &ltoir)?;
        Ok(ltoir)
    }

    /// Links our LTO-IR and that of the inputs into one piece of PTX, if there is any.
    fn optimise(
        &self,
        device: &DeviceModule,
        ours: Option<&[u8]>,
    ) -> Result<Option<Object>, Error> {
        let (theirs, others): (Vec<_>, Vec<_>) =
            device.merged.objects.iter().partition(|object| object.kind == Kind::Ltoir);
        let pieces = ours.map(|bytes| Piece { name: OURS, form: Form::Ltoir, bytes });
        let pieces: Vec<_> =
            pieces.into_iter().chain(theirs.iter().map(|object| object.piece())).collect();
        if pieces.is_empty() {
            return Ok(None);
        }
        let module =
            if ours.is_none() { crate::formats::ir::symbols(&device.module) } else { Vec::new() };
        let outside: Vec<_> =
            others.iter().flat_map(|object| &object.symbols).chain(&module).collect();
        let is_called = |symbol: &&Symbol| {
            outside.iter().any(|other| other.is_undefined() && other.name == symbol.name)
        };
        let offered = theirs
            .iter()
            .flat_map(|object| &object.symbols)
            .filter(|symbol| symbol.is_offered() && symbol.is_function());
        let kept: Vec<_> = offered.filter(is_called).map(|symbol| symbol.name.as_str()).collect();

        let optimise = || self.tools.optimise(&pieces, &kept, device.target.arch());
        let text = self.journal.time("LTO", Some(device.target), optimise)?;
        let text = cycles::declare(ptxas::avoid(&ptxas::no_return::end_calls(&text)));
        let mut promises = contract::of_objects(theirs);
        promises.extend(ours.map(|_| self.in_module(device)).unwrap_or_default());
        self.checked("LTO", device, Kind::Ptx, text.as_bytes(), promises).map(Some)
    }

    fn cubin(&self, device: &DeviceModule, objects: &[Object]) -> Result<Object, Error> {
        match (objects, objects.iter().find(|object| !object.relocatable)) {
            ([_], Some(finished)) => return Ok(finished.clone()),
            // nvJitLink would silently leave it out.
            (_, Some(finished)) => {
                return Err(Error::Link(format!(
                    "`{}` is already linked, and cannot be linked again; compile it with `-rdc=true`",
                    finished.name
                )));
            }
            _ => {}
        }
        let pieces: Vec<_> = objects.iter().map(Object::piece).collect();
        let assemble = || self.tools.assemble(&pieces, device.target.arch(), self.job.lineinfo);
        let (cubin, log) = self.journal.time("cubin", Some(device.target), assemble)?;
        self.warnings.borrow_mut().extend(spills::warnings(self.plan, device.target.arch(), &log));
        let mut promises =
            [self.in_module(device), contract::of_objects(&device.merged.objects)].concat();
        promises.retain(|symbol| !symbol.is_function());
        self.checked("cubin", device, Kind::Cubin, &cubin, promises)
    }

    /// The symbols that the module must define.
    fn in_module(&self, device: &DeviceModule) -> Vec<Symbol> {
        [contract::promises(self.plan, device), device.merged.visible.clone()].concat()
    }

    /// Keeps a stage's code, and checks the contract on it.
    fn checked(
        &self,
        stage: &'static str,
        device: &DeviceModule,
        kind: Kind,
        bytes: &[u8],
        promises: Vec<Symbol>,
    ) -> Result<Object, Error> {
        self.journal.keep(
            &format!("{}.{}", stage.to_lowercase(), kind.name()),
            Some(device.target),
            || bytes,
        )?;
        let object = Object::new(OURS, kind, bytes)?;
        contract::check_symbols(stage, &promises, &object.symbols).map(|()| object)
    }

    /// Packs the cubins and the PTX of every architecture.
    pub(crate) fn fatbin(&self, artifacts: &[Artifact]) -> Result<Artifact, Error> {
        let code =
            artifacts.iter().filter(|artifact| matches!(artifact.kind, Kind::Ptx | Kind::Cubin));
        let mut objects = code
            .map(|artifact| Object::new("warpweft", artifact.kind, &artifact.bytes))
            .collect::<Result<Vec<_>, _>>()?;
        // An input's PTX may have served several architectures.
        objects.sort_by_key(|object| (object.kind, object.target));
        objects.dedup_by_key(|object| (object.kind, object.target));
        let archs: Vec<_> =
            objects.iter().map(|object| object.target.to_string().replace("sm_", "")).collect();
        let pieces: Vec<_> =
            archs.iter().map(String::as_str).zip(objects.iter().map(Object::piece)).collect();
        let bytes = self.journal.time("fatbin", None, || self.tools.pack(&pieces))?;
        Ok(Artifact { kind: Kind::Fatbin, arch: None, bytes })
    }
}

/// A copy of the module for another compiler, with the workarounds that cannot be applied to its PTX later.
fn exported(device: &DeviceModule) -> Result<Module, Error> {
    let module = device.module.clone();
    ptxas::protect(device, &module).map(|()| module)
}

/// Whether all the code is in the objects.
fn is_empty(device: &DeviceModule) -> bool {
    !device.merged.objects.is_empty() && device.module.retained().is_empty()
}

/// Fails if one of the objects cannot become `kind`.
fn refuse_objects(device: &DeviceModule, kind: Kind, why: &str) -> Result<(), Error> {
    let objects = &device.merged.objects;
    let Some(object) = objects.iter().min_by_key(|object| object.kind == Kind::Ltoir) else {
        return Ok(());
    };
    Err(Error::Link(format!(
        "`{}` is {}, and cannot be linked into {kind}: {why}",
        object.name, object.kind
    )))
}
