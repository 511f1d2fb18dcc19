//! Reads a cubin, which is an ELF file with NVIDIA's own sections about each function.

use std::collections::HashMap;
use std::fmt::Display;

use object::read::elf::{ElfFile64, FileHeader, Sym};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SectionIndex};
use warpweft_image::MemorySpace;

use super::budget::Budget;
use super::{Binding, Class, Item, Signature, Slot, Sm, Symbol, number};

pub(crate) const MAGIC: &[u8] = b"\x7fELF";

// A symbol's type, and the bits of its `st_other`.
const OBJECT: u8 = 1;
const FUNCTION: u8 = 2;
const UNPLACED_OBJECT: u8 = 13;
const MANAGED: u8 = 0x04;
const ENTRY: u8 = 0x10;
const SHARED: u8 = 0x40;
const CONSTANT: u8 = 0x80;

// The attributes in `.nv.info` and `.nv.compat`.
const SPECIFIC: u8 = 0x09;
const FRAME_SIZE: u8 = 0x11;
const STACK_SIZE: u8 = 0x12;
const PARAM: u8 = 0x17;
const REGISTERS: u8 = 0x2f;
const LARGE_PARAM: u8 = 0x45;

/// How often, on average, a byte of the file may be read through the tables that point at it.
const MAX_REUSE: u64 = 64;

type Elf<'a> = ElfFile64<'a, LittleEndian>;

pub(crate) struct Cubin {
    pub(crate) target: Sm,
    /// Whether it can still be linked with other code.
    pub(crate) relocatable: bool,
    pub(crate) symbols: Vec<Symbol>,
    pub(crate) resources: HashMap<String, Resources>,
}

/// The registers and memory that a kernel uses.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Resources {
    pub(crate) registers: u64,
    pub(crate) shared: u64,
    pub(crate) local: u64,
}

/// Whether an ELF file is for NVIDIA's GPUs, or too short to tell.
pub(crate) fn is_for_gpu(bytes: &[u8]) -> bool {
    number(bytes, 18, 2).is_none_or(|machine| machine == 190)
}

pub(crate) fn read(bytes: &[u8]) -> Result<Cubin, String> {
    let elf = Elf::parse(bytes).map_err(damaged)?;
    elf.elf_header().program_headers(LittleEndian, bytes).map_err(damaged)?;
    let sections = Sections::new(&elf, Budget::new(bytes.len() as u64 * MAX_REUSE))?;
    let target = target(bytes, &sections);
    let relocatable = elf.kind() == object::ObjectKind::Relocatable;
    // From sm_90 on, the linker reserves the start of shared memory for the driver.
    let reserved = if target.number >= 90 && !relocatable { 1024 } else { 0 };
    let (mut symbols, mut resources) = (Vec::new(), HashMap::new());
    let signatures = signatures(&sections)?;
    let [registers, stack, frame] = [REGISTERS, STACK_SIZE, FRAME_SIZE]
        .map(|wanted| by_symbol(sections.data(".nv.info"), wanted));
    for symbol in elf.symbols() {
        let (name, index) = (symbol.name().map_err(damaged)?, symbol.index().0 as u64);
        sections.spend(name.len())?;
        let raw = symbol.elf_symbol();
        let (kind, other) = (raw.st_info().0 & 0xf, raw.st_other().0);
        let home = symbol.section_index().and_then(|index| sections.names.get(&index));
        let home = home.copied().unwrap_or_default();
        let is_bookkeeping = name.is_empty()
            || name.starts_with('.')
            || other & SHARED != 0
            || home.starts_with(".nv.shared")
            || symbol.is_undefined() && symbol.is_weak();
        let item = match kind {
            _ if is_bookkeeping => continue,
            FUNCTION if other & ENTRY != 0 => {
                let of_this = |values: &HashMap<u64, u64>| values.get(&index).copied();
                let shared = sections.by_name.get(format!(".nv.shared.{name}").as_str());
                let used = Resources {
                    registers: of_this(&registers).unwrap_or(0),
                    shared: shared.map_or(0, |section| section.size.saturating_sub(reserved)),
                    // A recursive kernel has no total stack size, so its own frame's size is used.
                    local: of_this(&stack)
                        .filter(|&size| size < u32::MAX.into())
                        .or(of_this(&frame))
                        .unwrap_or(0),
                };
                resources.insert(name.to_owned(), used);
                let info = sections.data(&format!(".nv.info.{name}"));
                sections.spend(info.len())?;
                Item::Kernel(params(info))
            }
            FUNCTION => Item::Function(signatures.get(&index).cloned()),
            OBJECT | UNPLACED_OBJECT => {
                let space = match other {
                    _ if other & CONSTANT != 0 || home.starts_with(".nv.const") => {
                        MemorySpace::Constant
                    }
                    _ if other & MANAGED != 0 => MemorySpace::Managed,
                    _ => MemorySpace::Global,
                };
                Item::Variable { space, size: symbol.size(), align: None }
            }
            _ => continue,
        };
        let binding = match symbol {
            _ if symbol.is_undefined() => Binding::Undefined,
            _ if symbol.is_weak() => Binding::Weak,
            _ if symbol.is_local() => Binding::Local,
            _ => Binding::Strong,
        };
        symbols.push(Symbol { name: name.into(), binding, item });
    }
    Ok(Cubin { target, relocatable, symbols, resources })
}

fn damaged(why: impl Display) -> String {
    format!("the cubin is truncated or damaged ({why})")
}

/// A cubin's sections, indexed, since it has several for each kernel.
struct Sections<'a> {
    by_name: HashMap<&'a str, Section<'a>>,
    names: HashMap<SectionIndex, &'a str>,
    budget: Budget,
}

struct Section<'a> {
    size: u64,
    data: &'a [u8],
}

impl<'a> Sections<'a> {
    fn new(elf: &Elf<'a>, budget: Budget) -> Result<Self, String> {
        let mut all = Sections { by_name: HashMap::new(), names: HashMap::new(), budget };
        for section in elf.sections() {
            let name = section.name().map_err(damaged)?;
            all.spend(name.len())?;
            // Before linking, sections of shared and global memory have a size but no contents.
            let is_empty = name.contains(".nv.shared") || name.ends_with(".nv.global");
            let data = if is_empty { &[][..] } else { section.data().map_err(damaged)? };
            all.by_name.entry(name).or_insert(Section { size: section.size(), data });
            all.names.insert(section.index(), name);
        }
        Ok(all)
    }

    fn data(&self, name: &str) -> &'a [u8] {
        self.by_name.get(name).map_or(&[], |section| section.data)
    }

    fn spend(&self, bytes: usize) -> Result<(), String> {
        self.budget.spend(bytes as u64).ok_or_else(|| damaged("its entries overlap"))
    }
}

/// Reads the architecture from the header's flags, whose layout changed with version 8 of the ABI.
fn target(bytes: &[u8], sections: &Sections) -> Sm {
    let flags = number(bytes, 48, 4).unwrap_or(0) as u32;
    if bytes[8] < 8 {
        return Sm::with_flags(flags & 0xff, false, flags & 0x800 != 0);
    }
    let specific = attributes(sections.data(".nv.compat"), SPECIFIC).any(|value| value[0] != 0);
    // Any cubin runs on the rest of its family, so none is marked as a family's.
    Sm::with_flags(flags >> 8 & 0xff, false, specific || flags & 8 != 0)
}

/// The values of one attribute in a list of attributes. Each has a format, a number and two more bytes, which
/// are its value or, in format 4, the length of the value that follows.
fn attributes(mut bytes: &[u8], wanted: u8) -> impl Iterator<Item = &[u8]> {
    let all = std::iter::from_fn(move || {
        let head = bytes.split_off(..4)?;
        let value = match head[0] {
            4 => bytes.split_off(..number(head, 2, 2)? as usize)?,
            _ => &head[2..],
        };
        Some((head[1], value))
    });
    all.filter(move |attribute| attribute.0 == wanted && !attribute.1.is_empty())
        .map(|(_, value)| value)
}

/// The value of one attribute for each function that has it, by symbol index. The first one counts.
fn by_symbol(info: &[u8], wanted: u8) -> HashMap<u64, u64> {
    let pairs =
        attributes(info, wanted).filter_map(|value| number(value, 0, 4).zip(number(value, 4, 4)));
    Vec::from_iter(pairs).into_iter().rev().collect()
}

fn params(info: &[u8]) -> Vec<Slot> {
    let small = attributes(info, PARAM)
        .map(|value| (number(value, 4, 2), number(value, 8, 4).map(|bits| bits >> 18)));
    let large =
        attributes(info, LARGE_PARAM).map(|value| (number(value, 4, 2), number(value, 8, 2)));
    let mut params: Vec<_> = small.chain(large).collect();
    params.sort();
    let slot = |size: u64| {
        let class = if matches!(size, 1 | 2 | 4 | 8) { Class::Bits } else { Class::Aggregate };
        Slot { class, size, align: None }
    };
    params.into_iter().map(|(_, size)| slot(size.unwrap_or(0))).collect()
}

/// The signatures of functions, by symbol index. `.nv.prototype` pairs each with a string.
fn signatures(sections: &Sections) -> Result<HashMap<u64, Signature>, String> {
    let (strings, mut all) = (sections.data(".strtab"), HashMap::new());
    for pair in sections.data(".nv.prototype").chunks(8) {
        let Some((index, at)) = number(pair, 0, 4).zip(number(pair, 4, 4)) else { continue };
        let rest = strings.get(at as usize..).unwrap_or_default();
        let text = rest.split(|&byte| byte == 0).next().unwrap_or_default();
        sections.spend(text.len())?;
        all.extend(str::from_utf8(text).ok().and_then(signature).map(|parsed| (index, parsed)));
    }
    Ok(all)
}

/// Parses a signature such as `#b12il`, which lists the result and then each parameter. `i` is 32 bits, `l`
/// is 64, `bN` is N bytes and `v` is nothing.
fn signature(text: &str) -> Option<Signature> {
    let (mut rest, mut slots) = (text.strip_prefix('#')?, Vec::new());
    while let Some((letter, after)) = rest.split_at_checked(1) {
        rest = after.trim_start_matches(|c: char| c.is_ascii_digit());
        let slot = |class, size| Some(Slot { class, size, align: None });
        slots.push(match letter {
            "v" => None,
            "i" => slot(Class::Bits, 4),
            "l" => slot(Class::Bits, 8),
            "b" => slot(Class::Aggregate, after[..after.len() - rest.len()].parse().ok()?),
            _ => return None,
        });
    }
    let (&result, params) = slots.split_first()?;
    Some(Signature { params: params.iter().flatten().copied().collect(), result })
}

#[cfg(test)]
mod tests {
    use super::*;

    const STRINGS: &[u8] = b"\0.strtab\0.nv.prototype\0.nv.info.k\0#";
    // The offset of each name in the string table. A long name follows the `#`.
    const STRTAB: u64 = 1;
    const PROTOTYPE: u64 = 9;
    const INFO: u64 = 23;
    const K: u64 = 32;
    const LONG: u64 = 34;

    /// Numbers, each with its size in bytes.
    fn record(fields: &[(u64, usize)]) -> Vec<u8> {
        fields.iter().flat_map(|&(value, size)| value.to_le_bytes()[..size].to_vec()).collect()
    }

    /// A cubin with these symbols, and more sections, each with the place of its name.
    fn cubin(symbols: &[u8], more: &[(u64, &[u8])]) -> Vec<u8> {
        let strings = [STRINGS, &[b'i'; 20_000], b"\0"].concat();
        let symbols = [&[0; 24], symbols].concat();
        let tables = [(0, 0, &[][..]), (STRTAB, 3, &strings), (0, 2, &symbols)];
        let (mut body, mut headers) = (Vec::new(), Vec::new());
        for (name, kind, data) in
            tables.into_iter().chain(more.iter().map(|section| (section.0, 1, section.1)))
        {
            let (at, size) = (64 + body.len() as u64, data.len() as u64);
            headers.extend(record(&[(name, 4), (kind, 4), (0, 8), (0, 8), (at, 8), (size, 8)]));
            headers.extend(record(&[(1, 4), (0, 4), (8, 8), (24, 8)]));
            body.extend(data);
            body.resize(body.len().next_multiple_of(8), 0);
        }
        let (at, count) = (64 + body.len() as u64, headers.len() as u64 / 64);
        let kind = record(&[(0x010102, 4), (0, 8), (1, 2), (190, 2), (1, 4), (0, 8), (0, 8)]);
        let layout = record(&[(at, 8), (90, 4), (64, 2), (0, 4), (64, 2), (count, 2), (1, 2)]);
        [MAGIC, &kind, &layout, &body, &headers].concat()
    }

    #[test]
    fn many_entries_that_point_at_the_same_long_run_are_refused() {
        let kernel = |name| record(&[(name, 4), (0x12, 1), (0x10, 1), (1, 2), (0, 8), (0, 8)]);
        let cubins = |count: usize| {
            [
                cubin(&kernel(LONG).repeat(count), &[]),
                cubin(&[], &vec![(LONG, &[][..]); count]),
                cubin(&[], &[(PROTOTYPE, &record(&[(1, 4), (LONG, 4)]).repeat(count))]),
                cubin(&kernel(K).repeat(count), &[(INFO, &[0; 20_000])]),
            ]
        };
        for (few, many) in cubins(2).iter().zip(&cubins(1000)) {
            assert_eq!(read(few).err(), None);
            assert_eq!(read(many).err(), Some(damaged("its entries overlap")));
        }
    }
}
