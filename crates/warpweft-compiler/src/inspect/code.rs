//! Extracts PTX and a cubin for one architecture from a file.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use object::{Object as _, ObjectSection};
use warpweft_image::{Arch, CodeKind, IMAGE_SECTION, Image, Manifest};

use super::{Inspection, Report};
use crate::formats::{self, Input, Kind, Object, Sm, cubin};
use crate::log::OrLog;
use crate::merge::{compile_ltoir, resolve};
use crate::toolkit::Tools;
use crate::{Error, Job};

/// One module of device code, in every form that the file has.
pub(super) struct Source {
    manifest: Option<Rc<Manifest>>,
    /// The module's number, if its image has several.
    module: Option<usize>,
    forms: Vec<Object>,
}

/// A module for one architecture.
pub(super) struct Code {
    pub(super) manifest: Option<Rc<Manifest>>,
    /// The module's number, if its image has several.
    pub(super) module: Option<usize>,
    pub(super) target: Sm,
    pub(super) ptx: Option<Object>,
    pub(super) cubin: Option<Object>,
    /// ptxas's log for the PTX.
    pub(super) log: String,
}

/// The modules in the file. Only a program can have several.
pub(super) fn sources(inspection: &Inspection, report: &mut Report) -> Result<Vec<Source>, Error> {
    let bytes = formats::read(&inspection.file)?;
    let sources = if bytes.starts_with(cubin::MAGIC) && !cubin::is_for_gpu(&bytes) {
        report.kind = "program".into();
        let images = images(&bytes).map_err(|cause| inspection.error(cause))?;
        let modules = images.iter().flat_map(|image| embedded(&report.file, image));
        modules.collect::<Result<_, _>>()?
    } else {
        let input = Input::new(&report.file, bytes)?;
        report.kind = input.kind.name().into();
        let forms = match input.kind {
            Kind::Ll | Kind::Bc => compiled(inspection, input)?,
            _ => Object::forms_of(&input)?,
        };
        vec![Source { manifest: inspection.manifest_beside().map(Rc::new), module: None, forms }]
    };
    let forms = sources.iter().flat_map(|source: &Source| &source.forms);
    let forms: BTreeSet<_> = forms.map(|form| (form.target, form.kind)).collect();
    report.code =
        forms.into_iter().map(|(target, kind)| format!("{target} {}", kind.name())).collect();
    // A module has only the architectures that its own kernels need.
    let suits = |source: &Source| source.forms.iter().any(|form| inspection.accepts(form));
    let (suiting, others): (Vec<_>, Vec<_>) = sources.into_iter().partition(suits);
    Ok(if suiting.is_empty() { others } else { suiting })
}

fn images(program: &[u8]) -> Result<Vec<Image>, String> {
    let damaged = |error: object::Error| format!("the program is truncated or damaged ({error})");
    let file = object::File::parse(program).map_err(damaged)?;
    let section = file.section_by_name(IMAGE_SECTION).map(|section| section.data());
    let images = Image::read_all(section.transpose().map_err(damaged)?.unwrap_or_default());
    let images = images.map_err(|error| error.to_string())?;
    if images.is_empty() {
        return Err("the program has no device code; build it with `cargo warpweft build`".into());
    }
    Ok(images)
}

/// Each of an image's modules.
fn embedded(name: &str, image: &Image) -> Vec<Result<Source, Error>> {
    let (manifest, mut modules) = (Rc::new(image.manifest.clone()), BTreeMap::<_, Vec<_>>::new());
    for code in image.code.iter().filter(|code| code.kind.is_loadable()) {
        let kind = if code.kind == CodeKind::Ptx { Kind::Ptx } else { Kind::Cubin };
        modules.entry(code.module).or_default().push(Object::new(name, kind, &code.bytes));
    }
    let has_several = modules.len() > 1;
    let source = |(number, forms): (usize, Vec<_>)| {
        Ok(Source {
            manifest: Some(manifest.clone()),
            module: has_several.then_some(number),
            forms: forms.into_iter().collect::<Result<_, _>>()?,
        })
    };
    modules.into_iter().map(source).collect()
}

/// Compiles IR alone to PTX.
fn compiled(inspection: &Inspection, input: Input) -> Result<Vec<Object>, Error> {
    let missing = || {
        inspection.error("reading it takes the LLVM of a Rust toolchain, and rustc was not found")
    };
    let name = input.name.clone();
    let mut job =
        Job::link(inspection.sysroot.clone().ok_or_else(missing)?, vec![input], vec![Kind::Ptx]);
    job.archs.extend(inspection.arch);
    job.libdevice = Tools::new(None)
        .toolkit("libdevice")
        .or_log("the IR is compiled without libdevice")
        .and_then(|toolkit| toolkit.libdevice());
    (job.relocatable, job.lineinfo) = (true, inspection.listing.is_some());
    let artifacts = crate::compile(&job)?.map(|compiled| compiled.artifacts).unwrap_or_default();
    artifacts.iter().map(|ptx| Object::new(&name, Kind::Ptx, &ptx.bytes)).collect()
}

impl Code {
    pub(super) fn new(
        inspection: &Inspection,
        Source { manifest, module, forms }: Source,
        tools: &Tools,
        notes: &mut Vec<String>,
    ) -> Result<Code, Error> {
        let suiting = || forms.iter().filter(|form| inspection.accepts(form));
        let newest = suiting().map(|form| form.target).max().ok_or_else(|| {
            inspection.error(format!(
                "it has no code for {}",
                inspection.arch.map_or("any GPU".into(), String::from)
            ))
        })?;
        let of_kind = |kind| {
            suiting().filter(|form| form.kind == kind).max_by_key(|form| form.target).cloned()
        };
        let arch = inspection.arch.or_else(|| Arch::all().find(|&arch| newest.compiles_for(arch)));
        let cubin = of_kind(Kind::Cubin).filter(|cubin| cubin.target == newest);
        let target = arch.filter(|_| cubin.is_none()).map_or(newest, Sm::from);
        let mut code =
            Code { manifest, module, target, ptx: of_kind(Kind::Ptx), cubin, log: String::new() };
        let Some(arch) = arch else { return Ok(code) };
        if let (None, None, Some(ltoir)) = (&code.ptx, &code.cubin, of_kind(Kind::Ltoir)) {
            code.ptx = Some(compile_ltoir(&ltoir, &[], tools, arch)?);
            notes.push(
                "LTO-IR shows its kernels and variables, but not its device functions".into(),
            );
        }
        let Some(ptx) = &code.ptx else { return Ok(code) };
        if resolve::check_references(&[], &Vec::from_iter(&ptx.symbols)).is_err() {
            notes.push(
                "it has undefined symbols, so registers and memory are known only after a link"
                    .into(),
            );
            return Ok(code);
        }
        match tools.assemble(&[ptx.piece()], arch, true) {
            Ok((cubin, log)) => {
                code.cubin.get_or_insert(Object::new(&ptx.name, Kind::Cubin, &cubin)?);
                code.log = log;
            }
            Err(Error::Toolkit(why)) => notes.push(format!("PTX was not assembled: {why}")),
            Err(error) => return Err(inspection.error(error)),
        }
        Ok(code)
    }

    pub(super) fn ptx_text(&self) -> Option<&str> {
        str::from_utf8(&self.ptx.as_ref()?.bytes).ok()
    }
}
