//! Inputs that LLVM cannot read, which nvJitLink links.

use std::collections::BTreeSet;
use std::rc::Rc;

use warpweft_image::Arch;
use warpweft_nvidia::tools::{Form, Piece};

use super::resolve::Party;
use crate::Error;
use crate::artifact::{Input, Kind, Sm, Symbol, cubin, fatbin, ltoir, ptx};
use crate::tools::Tools;

/// PTX, a cubin or LTO-IR.
#[derive(Clone)]
pub(crate) struct Object {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) target: Sm,
    pub(crate) bytes: Rc<[u8]>,
    /// Whether it can be linked with other code, as a finished cubin cannot.
    pub(crate) relocatable: bool,
    /// Those of LTO-IR are known only after [`probe`].
    pub(crate) symbols: Vec<Symbol>,
    form: Form,
}

impl Object {
    /// PTX or a cubin.
    pub(crate) fn new(name: &str, kind: Kind, bytes: &[u8]) -> Result<Object, Error> {
        let failed = |cause| Error::input(name, cause);
        let (form, target, relocatable, symbols) = if kind == Kind::Cubin {
            let cubin = cubin::read(bytes).map_err(failed)?;
            (Form::Cubin, cubin.target, cubin.relocatable, cubin.symbols)
        } else {
            let text = String::from_utf8_lossy(bytes);
            let ptx = ptx::read(&text).map_err(failed)?;
            (Form::Ptx, ptx.target, true, ptx.symbols)
        };
        // ptxas refuses other letters even in a comment.
        let plain = |&byte: &u8| if kind == Kind::Ptx && !byte.is_ascii() { b'?' } else { byte };
        let bytes = bytes.iter().map(plain).collect();
        Ok(Object { name: name.into(), kind, target, bytes, relocatable, symbols, form })
    }

    fn ltoir(name: &str, form: Form, target: Sm, bytes: &[u8]) -> Object {
        let (name, bytes) = (name.into(), bytes.into());
        Object {
            name,
            kind: Kind::Ltoir,
            target,
            bytes,
            relocatable: true,
            symbols: Vec::new(),
            form,
        }
    }

    /// The code in an input that is not IR.
    pub(crate) fn forms_of(input: &Input) -> Result<Vec<Object>, Error> {
        let Input { name, kind, bytes, .. } = input;
        match kind {
            Kind::Fatbin => {
                let entries = fatbin::read(bytes).map_err(|cause| input.error(cause))?;
                let form = |entry: &fatbin::Entry| match entry.kind {
                    Kind::Ltoir => {
                        Ok(Object::ltoir(name, Form::Fatbin, entry.target, &entry.bytes))
                    }
                    kind => Object::new(name, kind, &entry.bytes),
                };
                entries.iter().map(form).collect()
            }
            Kind::Ltoir => {
                let header = ltoir::read(bytes).map_err(|cause| input.error(cause))?;
                Ok(vec![Object::ltoir(name, Form::Ltoir, header.target, bytes)])
            }
            _ => Ok(vec![Object::new(name, *kind, bytes)?]),
        }
    }

    pub(crate) fn suits(&self, arch: Arch) -> bool {
        if self.kind == Kind::Cubin {
            self.target.links_for(arch)
        } else {
            self.target.compiles_for(arch)
        }
    }

    pub(crate) fn piece(&self) -> Piece<'_> {
        Piece { name: &self.name, form: self.form, bytes: &self.bytes }
    }

    /// Whether it is a file of its own kind, and not a part of a fatbin that only nvJitLink can unpack.
    pub(crate) fn stands_alone(&self) -> bool {
        self.form != Form::Fatbin
    }

    /// Compiles LTO-IR by itself, with its kernels, its variables and those of `functions` that it has.
    pub(crate) fn compile(
        &self,
        functions: &[&str],
        tools: &Tools,
        arch: Arch,
    ) -> Result<Object, Error> {
        let ptx = tools.optimise(&[self.piece()], functions, arch).map_err(|error| match error {
            Error::Outdated { version } => {
                let versions = |ltoir: &[u8]| ltoir::read(ltoir).map(|it| format!(" ({})", it.versions));
                let ours = tools.ltoir(&crate::nvvm::keeping(&[]), arch).unwrap_or_default();
                let [theirs, ours] = [&*self.bytes, &ours].map(|it| versions(it).unwrap_or_default());
                let cause = format!(
                    "its LTO-IR{theirs} is newer than nvJitLink {version}{ours}; use a toolkit as \
                     new as the one that compiled it"
                );
                Error::input(&self.name, cause)
            }
            Error::Link(said) => Error::input(&self.name, format!("it is truncated or damaged; {said}")),
            other => other,
        })?;
        Object::new(&self.name, Kind::Ptx, ptx.as_bytes())
    }
}

/// Finds the symbols of the LTO-IR among `objects`. It shows only the functions that it is asked
/// for, and those may call others, so this goes on until no new function is missing.
pub(super) fn probe(
    objects: &mut [Object],
    others: &[Party],
    tools: &Tools,
    arch: Arch,
) -> Result<(), Error> {
    let mut asked: Option<BTreeSet<String>> = None;
    loop {
        let symbols = || {
            let of_objects = objects.iter().flat_map(|object| &object.symbols);
            others
                .iter()
                .flat_map(|party| &party.symbols)
                .chain(of_objects)
                .filter(|it| it.is_function())
        };
        // Asking for what others define, too, shows a second definition.
        let wanted = symbols().filter(|it| it.is_undefined() || it.is_offered());
        let wanted: BTreeSet<_> = wanted.map(|symbol| symbol.name.clone()).collect();
        let is_met = |name: &String| symbols().any(|it| it.is_offered() && it.name == *name);
        if asked.is_some_and(|asked| wanted.difference(&asked).all(is_met)) {
            return Ok(());
        }
        let names: Vec<_> = wanted.iter().map(String::as_str).collect();
        for object in objects.iter_mut().filter(|object| object.kind == Kind::Ltoir) {
            object.symbols = object.compile(&names, tools, arch)?.symbols;
        }
        asked = Some(wanted);
    }
}
