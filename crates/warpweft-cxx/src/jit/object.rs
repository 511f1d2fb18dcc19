//! Object files for the host.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use object::write::{Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, SectionKind, SymbolFlags, SymbolKind, SymbolScope,
};
use warpweft_compiler::Input;
use warpweft_compiler::inspect::entities;
use warpweft_image::Arch;

use crate::error::{Error, Result};
use crate::{fatbin, session};

/// An object file for the host, with any device code inside it.
#[derive(Clone)]
pub struct Object {
    pub(super) name: String,
    bytes: Arc<[u8]>,
    log: String,
}

impl Object {
    pub(super) fn made(name: &str, bytes: Vec<u8>, log: String) -> Object {
        Object { name: name.into(), bytes: bytes.into(), log }
    }

    /// Reads one that any compiler made.
    pub fn read(path: impl AsRef<Path>) -> Result<Object> {
        let (name, bytes) = (path.as_ref().to_string_lossy(), session::read(path.as_ref())?);
        fatbin::parse(&name, &bytes)?;
        Ok(Object::made(&name, bytes, String::new()))
    }

    /// An object that offers a fatbin as `warpweft_fatbin`, and its size as `warpweft_fatbin_size`.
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
            (fatbin::SECTION, "warpweft_fatbin", fatbin),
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
        Object::made(
            "the device code",
            object.write().expect("two sections of data are a valid object"),
            String::new(),
        )
    }

    /// The file's contents.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The compilers' warnings, and whatever else was asked for.
    pub fn log(&self) -> &str {
        &self.log
    }

    /// Its machine code for `arch`, if it has that.
    pub fn cubin(&self, arch: Arch) -> Option<&[u8]> {
        self.cubins().find(|(number, _)| *number == arch.number()).map(|(_, cubin)| cubin)
    }

    fn cubins(&self) -> impl Iterator<Item = (u32, &[u8])> {
        fatbin::in_object(&self.name, &self.bytes)
            .unwrap_or_default()
            .into_iter()
            .flat_map(fatbin::cubins)
    }

    /// The symbol and a hash of the machine code of each kernel, for each architecture.
    fn kernels(&self) -> BTreeSet<(String, u32, [u8; 32])> {
        use object::{Object as _, ObjectSection};
        let of_cubin = |(number, cubin): (u32, &[u8])| {
            let file = object::File::parse(cubin).ok()?;
            let all = entities(&Input::new("", cubin.into()).ok()?, Arch::OLDEST, None).ok()?;
            let kernel = |symbol: String| {
                let code = file.section_by_name(&format!(".text.{symbol}"))?.data().ok()?;
                Some((symbol, number, *blake3::hash(code).as_bytes()))
            };
            Some(Vec::from_iter(
                all.into_iter().filter(|it| it.is_kernel).filter_map(|it| kernel(it.symbol)),
            ))
        };
        self.cubins().filter_map(of_cubin).flatten().collect()
    }

    /// The weak symbols that it defines, of which a linker keeps one each.
    fn weak_symbols(&self) -> BTreeSet<String> {
        use object::{Object as _, ObjectSymbol};
        let Ok(file) = fatbin::parse("", &self.bytes) else { return BTreeSet::new() };
        let weak = file.symbols().filter(|it| it.is_weak() && it.is_definition());
        weak.filter_map(|it| Some(plain(it.name().ok()?))).collect()
    }
}

/// The name that a kernel and its stub on the host share.
fn plain(symbol: &str) -> String {
    let name = cpp_demangle::Symbol::new(symbol).ok().and_then(|it| it.demangle().ok());
    name.unwrap_or_else(|| symbol.into()).replace("__device_stub__", "")
}

/// Refuses objects that have one instance of a kernel template with different code, as other operators
/// give. The host would keep one launcher, and run either kernel for both.
pub(super) fn check_instances(objects: &[&Object]) -> Result<()> {
    let mut seen = std::collections::HashMap::new();
    for object in objects.iter().filter(|_| objects.len() > 1) {
        let weak = object.weak_symbols();
        for (symbol, arch, code) in object.kernels() {
            let name = plain(&symbol);
            if !weak.contains(&name) {
                continue;
            }
            let (first, known) = *seen.entry((symbol, arch)).or_insert((&object.name, code));
            if known != code {
                return Err(Error::Link(format!(
                    "`{first}` and `{}` have different code for the kernel `{name}`; give their operators' \
                     types different names, or link them into separate libraries",
                    object.name
                )));
            }
        }
    }
    Ok(())
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Object({}, {} bytes)", self.name, self.bytes.len())
    }
}
