//! Object files for the host.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use object::write::{Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, SectionKind, SymbolFlags, SymbolKind, SymbolScope,
};
use warpweft_compiler::fatbin;
use warpweft_compiler::log::OrLog;
use warpweft_image::Arch;

use crate::error::Result;
use crate::{host_object, session};

/// An object file for the host, with any device code inside it.
#[derive(Clone)]
pub struct Object {
    pub(super) name: String,
    bytes: Arc<[u8]>,
    log: String,
}

impl Object {
    pub(super) fn new(name: &str, bytes: Vec<u8>, log: String) -> Object {
        Object { name: name.into(), bytes: bytes.into(), log }
    }

    /// Reads an object file from any compiler.
    pub fn read(path: impl AsRef<Path>) -> Result<Object> {
        let (name, bytes) = (path.as_ref().to_string_lossy(), session::read(path.as_ref())?);
        host_object::parse(&name, &bytes)?;
        Ok(Object::new(&name, bytes, String::new()))
    }

    /// Builds an object that exports a fatbin as `warpweft_fatbin`, and its size as
    /// `warpweft_fatbin_size`.
    #[doc(hidden)]
    pub fn holding(fatbin: &[u8]) -> Object {
        let machine = if cfg!(target_arch = "aarch64") {
            Architecture::Aarch64
        } else {
            Architecture::X86_64
        };
        let mut object = object::write::Object::new(BinaryFormat::Elf, machine, Endianness::Little);
        let size = (fatbin.len() as u64).to_le_bytes();
        for (section, name, data) in [
            (host_object::SECTION, "warpweft_fatbin", fatbin),
            (".rodata", "warpweft_fatbin_size", &size),
        ] {
            let section = object.add_section(Vec::new(), section.into(), SectionKind::ReadOnlyData);
            let value = object.append_section_data(section, data, 8);
            object.add_symbol(Symbol {
                name: name.into(),
                value,
                size: data.len() as u64,
                kind: SymbolKind::Data,
                scope: SymbolScope::Dynamic,
                weak: false,
                section: SymbolSection::Section(section),
                flags: SymbolFlags::None,
            });
        }
        Object::new(
            "the device code",
            object.write().expect("two sections of data are a valid object"),
            String::new(),
        )
    }

    /// The file's contents.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The compilers' warnings, and the output of the `verbose` and `trace_includes` options.
    pub fn log(&self) -> &str {
        &self.log
    }

    /// The object's cubin for `arch`, if it has an uncompressed one.
    pub fn cubin(&self, arch: Arch) -> Option<&[u8]> {
        let fatbins = host_object::fatbins(&self.name, &self.bytes)
            .or_log("the object's cubins cannot be read")?;
        fatbins.into_iter().find_map(|bytes| fatbin::cubin(bytes, arch.number()))
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Object({}, {} bytes)", self.name, self.bytes.len())
    }
}
