//! Reads and replaces the fatbins in a host object file.

use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SectionIndex, elf};
use warpweft_compiler::fatbin;

use crate::error::{Error, Result};

/// The largest section alignment that is accepted, which is the largest page size of any host.
const MAX_ALIGNMENT: u64 = 1 << 16;

/// The section that CUDA's runtime registers.
pub(crate) const SECTION: &str = ".nv_fatbin";

pub(crate) fn parse<'a>(name: &str, object: &'a [u8]) -> Result<ElfFile64<'a, LittleEndian>> {
    let file =
        ElfFile64::parse(object).ok().filter(|file| file.kind() == object::ObjectKind::Relocatable);
    file.ok_or_else(|| Error::Link(format!("`{name}` is not an object file, or it is truncated")))
}

/// The fatbins in a host object. They hold its relocatable device code if it has any, and otherwise its linked code.
pub fn fatbins<'a>(name: &str, object: &'a [u8]) -> Result<Vec<&'a [u8]>> {
    let file = parse(name, object)?;
    let section = file.section_by_name("__nv_relfatbin").or_else(|| file.section_by_name(SECTION));
    let damaged = || Error::Link(format!("the device code in `{name}` is truncated or damaged"));
    let mut rest = section.map_or(Ok(&[][..]), |section| section.data()).map_err(|_| damaged())?;
    let mut fatbins = Vec::new();
    while let Some(start) = rest.iter().position(|&byte| byte != 0) {
        let (first, others) = fatbin::split_first(&rest[start..]).ok_or_else(damaged)?;
        fatbins.push(first);
        rest = others;
    }
    Ok(fatbins)
}

/// Whether a host object registers device code.
pub(crate) fn has_device_code(object: &[u8]) -> bool {
    parse("", object).is_ok_and(|file| file.section_by_name(SECTION).is_some())
}

/// Replaces the fatbin that an object was compiled with.
///
/// This makes the host pass independent of the device pass and of the operators. The section holds only the
/// fatbin, and is referred to only by its start, so it can simply move to the end of the file.
pub(crate) fn replace_fatbin(object: &[u8], fatbin: &[u8]) -> Option<Vec<u8>> {
    let file = parse("", object).ok()?;
    let section = file.section_by_name(SECTION)?;
    let is_inside = |symbol: &object::read::elf::ElfSymbol64<LittleEndian>| {
        symbol.section_index() == Some(section.index())
    };
    if file.symbols().filter(is_inside).any(|symbol| symbol.address() != 0) {
        return None;
    }
    with_section(&file, section.index(), fatbin)
}

/// Copies an object, and gives one section new contents at the end of the file.
pub(crate) fn with_section(
    file: &ElfFile64<LittleEndian>,
    index: SectionIndex,
    contents: &[u8],
) -> Option<Vec<u8>> {
    type Header = elf::SectionHeader64<LittleEndian>;
    let section = file.section_by_index(index).ok()?;
    let align = section.elf_section_header().sh_addralign(LittleEndian);
    let align = Some(align.max(8)).filter(|&align| align <= MAX_ALIGNMENT)?;
    let mut bytes = file.data().to_vec();
    bytes.resize(bytes.len().next_multiple_of(align as usize), 0);
    let mut header: Header = *section.elf_section_header();
    header.sh_offset.set(LittleEndian, bytes.len() as u64);
    header.sh_size.set(LittleEndian, contents.len() as u64);
    let at =
        file.elf_header().e_shoff(LittleEndian) as usize + section.index().0 * size_of::<Header>();
    bytes[at..][..size_of::<Header>()].copy_from_slice(object::bytes_of(&header));
    bytes.extend(contents);
    Some(bytes)
}

/// Runs every reader of host objects, for fuzzers. Returns whether there is a cubin for `sm_90`.
pub fn read_for_fuzzing(object: &[u8]) -> Result<bool> {
    _ = (has_device_code(object), fatbin::cubin(object, 90), replace_fatbin(object, b"new"));
    let fatbins: Vec<_> = fatbins("", object)?.into_iter().map(Vec::from).collect();
    Ok(fatbin::cubin(&fatbin::join(&fatbins), 90).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absurd_alignment_is_not_padded_for() {
        let mut object = crate::Object::holding(b"old").bytes().to_vec();
        assert!(replace_fatbin(&object, b"new").unwrap().ends_with(b"new"));

        let file = parse("", &object).unwrap();
        let header = file.elf_header().e_shoff(LittleEndian) as usize
            + 64 * file.section_by_name(SECTION).unwrap().index().0;
        for align in [1 << 40, u64::MAX] {
            object[header + 48..][..8].copy_from_slice(&align.to_le_bytes());
            assert_eq!(replace_fatbin(&object, b"new"), None);
        }
    }
}
