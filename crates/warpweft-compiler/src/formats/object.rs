//! The inputs of a link, and the objects that LLVM cannot read, which nvJitLink links.

use std::rc::Rc;

use warpweft_image::Arch;
use warpweft_nvidia::tools::{Form, Piece};

use crate::Error;
use crate::formats::{Input, Kind, Sm, Symbol, cubin, fatbin, ltoir, ptx};

/// PTX, a cubin or LTO-IR.
#[derive(Clone)]
pub(crate) struct Object {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) target: Sm,
    pub(crate) bytes: Rc<[u8]>,
    /// Whether it can be linked with other code, as a finished cubin cannot.
    pub(crate) relocatable: bool,
    /// The object's symbols. Those of LTO-IR are known only once the merge stage has compiled it.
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
        // ptxas refuses non-ASCII characters, even in a comment.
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
}

/// The symbols of one participant in a link: the Rust code, or one input file.
pub(crate) struct LinkInput {
    /// The input's name, as a message shows it.
    pub(crate) name: String,
    pub(crate) symbols: Vec<Symbol>,
}

impl LinkInput {
    pub(crate) fn rust(symbols: Vec<Symbol>) -> LinkInput {
        LinkInput { name: "the Rust code".into(), symbols }
    }

    pub(crate) fn of(file: &str, symbols: Vec<Symbol>) -> LinkInput {
        LinkInput { name: format!("`{file}`"), symbols }
    }
}
