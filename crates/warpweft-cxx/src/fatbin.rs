//! Fatbins as containers: their entries, and the host objects that hold them.

use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SectionIndex, elf};

use crate::error::{Error, Result};

const MAGIC: &[u8] = b"\x50\xed\x55\xba";
const HEADER_SIZE: usize = 16;

/// The largest alignment of a section that is padded for: a page, on any host.
const MAX_ALIGNMENT: u64 = 1 << 16;

/// The section that CUDA's runtime registers.
pub(crate) const SECTION: &str = ".nv_fatbin";

fn number(bytes: &[u8], at: usize, len: usize) -> Option<usize> {
    Some(
        bytes
            .get(at..)?
            .get(..len)?
            .iter()
            .rev()
            .fold(0, |all, &byte| all << 8 | usize::from(byte)),
    )
}

/// One fatbin with the entries of all these, which Warpweft made.
pub fn join(fatbins: &[Vec<u8>]) -> Vec<u8> {
    let entries: Vec<u8> = fatbins.iter().flat_map(|fatbin| &fatbin[HEADER_SIZE..]).copied().collect();
    [MAGIC, &[1, 0, HEADER_SIZE as u8, 0], &(entries.len() as u64).to_le_bytes(), &entries].concat()
}

/// Each cubin that is not compressed, with its architecture's number.
pub(crate) fn cubins(fatbin: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    const CUBIN: usize = 2;
    const COMPRESSED: usize = 0xa000;
    let mut rest = fatbin.get(HEADER_SIZE..).unwrap_or_default();
    let entries = std::iter::from_fn(move || {
        let head = number(rest, 4, 4).filter(|&size| size > 0)?;
        Some(rest.split_off(..head.checked_add(number(rest, 8, 8)?)?)?.split_at(head))
    });
    entries.filter_map(|(head, payload)| {
        let is_plain = number(head, 0, 2)? == CUBIN && number(head, 40, 8)? & COMPRESSED == 0;
        is_plain.then_some((number(head, 28, 4)? as u32, payload))
    })
}

pub(crate) fn parse<'a>(name: &str, object: &'a [u8]) -> Result<ElfFile64<'a, LittleEndian>> {
    let file =
        ElfFile64::parse(object).ok().filter(|file| file.kind() == object::ObjectKind::Relocatable);
    file.ok_or_else(|| Error::Link(format!("`{name}` is not an object file, or it is truncated")))
}

/// The fatbins in a host object: its relocatable device code if it has any, and else its linked code.
pub fn in_object<'a>(name: &str, object: &'a [u8]) -> Result<Vec<&'a [u8]>> {
    let file = parse(name, object)?;
    let section = file.section_by_name("__nv_relfatbin").or_else(|| file.section_by_name(SECTION));
    let damaged = || Error::Link(format!("the device code in `{name}` is truncated or damaged"));
    let mut rest = section.map_or(Ok(&[][..]), |section| section.data()).map_err(|_| damaged())?;
    let mut fatbins = Vec::new();
    while let Some(start) = rest.iter().position(|&byte| byte != 0) {
        rest = &rest[start..];
        let size = number(rest, 8, 8).and_then(|size| size.checked_add(HEADER_SIZE));
        let size = size.filter(|_| rest.starts_with(MAGIC));
        fatbins.push(size.and_then(|size| rest.split_off(..size)).ok_or_else(damaged)?);
    }
    Ok(fatbins)
}

/// Whether a host object registers device code.
pub(crate) fn is_wanted(object: &[u8]) -> bool {
    parse("", object).is_ok_and(|file| file.section_by_name(SECTION).is_some())
}

/// Puts a fatbin in place of the one that an object was compiled with.
///
/// The host pass so needs nothing from the device's, and serves any operators. The section holds the
/// fatbin alone and is referred to by its start, so it only has to move to the end of the file.
pub(crate) fn replace(object: &[u8], fatbin: &[u8]) -> Option<Vec<u8>> {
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

/// An object in which one section has other contents, at the end of the file.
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

/// Reads a host object in every way that this file has, for fuzzers. Returns how many cubins it has.
pub fn read_for_fuzzing(object: &[u8]) -> Result<usize> {
    _ = (is_wanted(object), cubins(object).count(), replace(object, MAGIC));
    let fatbins: Vec<_> = in_object("", object)?.into_iter().map(Vec::from).collect();
    Ok(cubins(&join(&fatbins)).count())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absurd_alignment_is_not_padded_for() {
        let mut object = crate::Object::holding(b"old").bytes().to_vec();
        assert!(replace(&object, b"new").unwrap().ends_with(b"new"));

        let file = parse("", &object).unwrap();
        let header = file.elf_header().e_shoff(LittleEndian) as usize
            + 64 * file.section_by_name(SECTION).unwrap().index().0;
        for align in [1 << 40, u64::MAX] {
            object[header + 48..][..8].copy_from_slice(&align.to_le_bytes());
            assert_eq!(replace(&object, b"new"), None);
        }
    }
}
