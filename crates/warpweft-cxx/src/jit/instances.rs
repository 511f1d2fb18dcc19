//! Gives each object of a library its own instances of kernel templates.
//!
//! The host identifies a kernel by the address of its launch stub, and a linker keeps only one stub of
//! each name. But each object is a separate device program, with its own operators, constants and
//! variables. So if an earlier object defines the same name, the stub is renamed, and so is each inline
//! function and virtual table that refers to it. Host variables stay shared.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use object::read::elf::{ElfFile64, ElfSymbol64, SectionHeader};
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex, SectionKind,
    SymbolKind, elf,
};

use crate::host_object;

type File<'a> = ElfFile64<'a, LittleEndian>;
type Symbol<'a, 'f> = ElfSymbol64<'a, 'f, LittleEndian>;

/// Returns the objects with clashing stubs renamed. A damaged object is left for the linker to report.
pub(super) fn separate<'a>(
    objects: impl Iterator<Item = &'a [u8]>,
) -> impl Iterator<Item = Cow<'a, [u8]>> {
    let mut taken = HashSet::new();
    objects.enumerate().map(move |(number, bytes)| {
        let Ok(file) = host_object::parse("", bytes) else { return bytes.into() };
        let renamed = if taken.is_empty() { None } else { rename(&file, &taken, number) };
        let defined = file.symbols().filter(|symbol| symbol.is_global() && symbol.is_definition());
        taken.extend(defined.filter_map(|symbol| symbol.name_bytes().ok()));
        renamed.map_or(bytes.into(), Cow::Owned)
    })
}

/// Appends `.number` to each weak symbol that is in `taken` and leads to a kernel.
fn rename(file: &File, taken: &HashSet<&[u8]>, number: usize) -> Option<Vec<u8>> {
    let groups = file.elf_section_table().iter().filter_map(|header| {
        let (_, members) = header.group(LittleEndian, file.data()).ok()??;
        let start = header.sh_offset(LittleEndian) as usize;
        Some(
            members
                .iter()
                .map(move |member| (SectionIndex(member.get(LittleEndian) as usize), start)),
        )
    });
    let groups: HashMap<_, _> = groups.flatten().collect();
    let leading = leading_to_kernels(file, |section| groups.contains_key(&section));

    let table = file.elf_symbol_table();
    let symbols = file.section_by_index(table.section()).ok()?.file_range()?.0 as usize;
    let mut names = file.section_by_index(table.string_section()).ok()?.data().ok()?.to_vec();
    let mut words = Vec::new();
    for symbol in file.symbols().filter(|symbol| symbol.is_weak()) {
        let section = symbol.section_index().filter(|section| leading.contains(section));
        let name = symbol.name_bytes().ok().filter(|name| taken.contains(name));
        let (Some(&group), Some(name)) = (section.and_then(|section| groups.get(&section)), name)
        else {
            continue;
        };
        // A symbol's first word is the offset of its name. A group's first word is its COMDAT flag,
        // which is cleared.
        let entry = symbols + symbol.index().0 * size_of::<elf::Sym64<LittleEndian>>();
        words.extend([(entry, u32::try_from(names.len()).ok()?), (group, 0)]);
        names.extend([name, format!(".{number}\0").as_bytes()].concat());
    }
    let mut bytes = host_object::with_section(file, table.string_section(), &names)?;
    for (at, word) in words {
        bytes.get_mut(at..)?.get_mut(..4)?.copy_from_slice(&word.to_le_bytes());
    }
    Some(bytes)
}

/// The sections of the launch stubs, and all sections that refer to them other than through a shared
/// variable.
fn leading_to_kernels(
    file: &File,
    is_shared: impl Fn(SectionIndex) -> bool,
) -> HashSet<SectionIndex> {
    let (mut users, mut pending) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    for section in file.sections() {
        let is_variable = section.kind() == SectionKind::Data
            && !section.name().is_ok_and(|name| name.starts_with(".data.rel.ro"));
        if is_variable && is_shared(section.index()) {
            continue;
        }
        let uses = Vec::from_iter(section.relocations().filter_map(|(at, relocation)| {
            match relocation.target() {
                RelocationTarget::Symbol(index) => Some((at, file.symbol_by_index(index).ok()?)),
                _ => None,
            }
        }));
        for used in uses.iter().filter_map(|(_, symbol)| symbol.section_index()) {
            users.entry(used).or_default().push(section.index());
        }
        pending.extend(launch_stubs(file, section.index(), &uses));
    }
    let mut found = HashSet::new();
    while let Some(section) = pending.pop() {
        found.insert(section);
        pending.extend(users.remove(&section).into_iter().flatten());
    }
    found
}

/// The sections of the launch stubs that the functions in `section` register with CUDA. `uses` has the
/// offset and the symbol of each relocation in `section`.
fn launch_stubs(file: &File, section: SectionIndex, uses: &[(u64, Symbol)]) -> Vec<SectionIndex> {
    let calls = uses.iter().filter(|(_, symbol)| symbol.name() == Ok("__cudaRegisterFunction"));
    let calls = Vec::from_iter(calls.map(|(at, _)| at));
    if calls.is_empty() {
        return Vec::new();
    }
    let is_function = |symbol: &Symbol| symbol.kind() == SymbolKind::Text;
    let functions = file
        .symbols()
        .filter(|symbol| is_function(symbol) && symbol.section_index() == Some(section));
    let ranges = functions
        .map(|function| function.address()..function.address().saturating_add(function.size()));
    let ranges = Vec::from_iter(ranges.filter(|range| calls.iter().any(|at| range.contains(at))));
    let named = uses.iter().filter(|(at, symbol)| {
        is_function(symbol) && ranges.iter().any(|range| range.contains(at))
    });
    named.filter_map(|(_, symbol)| symbol.section_index()).collect()
}
