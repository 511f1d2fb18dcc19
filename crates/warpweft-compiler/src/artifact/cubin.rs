//! Reading a cubin: an ELF file, with NVIDIA's own notes about each function.

use std::collections::HashMap;

use object::read::elf::{ElfFile64, FileHeader, Sym};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use warpweft_image::MemorySpace;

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

type Elf<'a> = ElfFile64<'a, LittleEndian>;

pub(crate) struct Cubin {
    pub(crate) target: Sm,
    /// Whether it can still be linked with other code.
    pub(crate) relocatable: bool,
    pub(crate) symbols: Vec<Symbol>,
    pub(crate) resources: HashMap<String, Resources>,
}

/// What a kernel takes of the GPU.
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
    let damaged = |error: object::Error| format!("the cubin is truncated or damaged ({error})");
    let elf = Elf::parse(bytes).map_err(damaged)?;
    elf.elf_header().program_headers(LittleEndian, bytes).map_err(damaged)?;
    // Before linking, sections of shared and global memory have a size but no contents.
    let has_contents = |name: &str| !name.contains(".nv.shared") && !name.ends_with(".nv.global");
    for section in elf.sections() {
        if has_contents(section.name().map_err(damaged)?) {
            section.data().map_err(damaged)?;
        }
    }

    let target = target(bytes, &elf);
    let relocatable = elf.kind() == object::ObjectKind::Relocatable;
    // From sm_90, the link leaves the start of shared memory to the driver.
    let reserved = if target.number >= 90 && !relocatable { 1024 } else { 0 };
    let (mut symbols, mut resources) = (Vec::new(), HashMap::new());
    let (signatures, info) = (signatures(&elf), section(&elf, ".nv.info"));
    for symbol in elf.symbols() {
        let (name, index) = (symbol.name().map_err(damaged)?, symbol.index().0 as u64);
        let raw = symbol.elf_symbol();
        let (kind, other) = (raw.st_info().0 & 0xf, raw.st_other().0);
        let home = symbol.section_index().and_then(|index| elf.section_by_index(index).ok());
        let home = home.and_then(|section| section.name().ok()).unwrap_or_default();
        let is_bookkeeping = name.is_empty()
            || name.starts_with('.')
            || other & SHARED != 0
            || home.starts_with(".nv.shared")
            || symbol.is_undefined() && symbol.is_weak();
        let item = match kind {
            _ if is_bookkeeping => continue,
            FUNCTION if other & ENTRY != 0 => {
                let of_this = |wanted| {
                    let mut values = attributes(info, wanted);
                    values
                        .find(|it| number(it, 0, 4) == Some(index))
                        .and_then(|it| number(it, 4, 4))
                };
                let shared = elf.section_by_name(&format!(".nv.shared.{name}"));
                let used = Resources {
                    registers: of_this(REGISTERS).unwrap_or(0),
                    shared: shared.map_or(0, |section| section.size().saturating_sub(reserved)),
                    // With recursion, the whole stack has no size.
                    local: of_this(STACK_SIZE)
                        .filter(|&size| size < u32::MAX.into())
                        .or(of_this(FRAME_SIZE))
                        .unwrap_or(0),
                };
                resources.insert(name.to_owned(), used);
                Item::Kernel(params(section(&elf, &format!(".nv.info.{name}"))))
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

fn section<'a>(elf: &Elf<'a>, name: &str) -> &'a [u8] {
    elf.section_by_name(name).and_then(|section| section.data().ok()).unwrap_or_default()
}

/// The architecture is in the header's flags, whose layout changed with version 8 of the ABI.
fn target(bytes: &[u8], elf: &Elf) -> Sm {
    let flags = number(bytes, 48, 4).unwrap_or(0) as u32;
    if bytes[8] < 8 {
        return Sm { number: flags & 0xff, specific: flags & 0x800 != 0 };
    }
    let specific = attributes(section(elf, ".nv.compat"), SPECIFIC).any(|value| value[0] != 0);
    Sm { number: flags >> 8 & 0xff, specific: specific || flags & 8 != 0 }
}

/// The values of one attribute in a run of them. Each has a format, a number and two more bytes,
/// which are its value or, in format 4, the length of the value that follows.
fn attributes(mut bytes: &[u8], wanted: u8) -> impl Iterator<Item = &[u8]> {
    let all = std::iter::from_fn(move || {
        let head = bytes.split_off(..4)?;
        let value = match head[0] {
            4 => bytes.split_off(..number(head, 2, 2)? as usize)?,
            _ => &head[2..],
        };
        Some((head[1], value))
    });
    all.filter(move |it| it.0 == wanted && !it.1.is_empty()).map(|(_, value)| value)
}

fn params(info: &[u8]) -> Vec<Slot> {
    let small =
        attributes(info, PARAM).map(|it| (number(it, 4, 2), number(it, 8, 4).map(|it| it >> 18)));
    let large = attributes(info, LARGE_PARAM).map(|it| (number(it, 4, 2), number(it, 8, 2)));
    let mut params: Vec<_> = small.chain(large).collect();
    params.sort();
    let slot = |size: u64| {
        let class = if matches!(size, 1 | 2 | 4 | 8) { Class::Bits } else { Class::Aggregate };
        Slot { class, size, align: None }
    };
    params.into_iter().map(|(_, size)| slot(size.unwrap_or(0))).collect()
}

/// The signatures of functions, by symbol index. `.nv.prototype` pairs each with a string.
fn signatures(elf: &Elf) -> HashMap<u64, Signature> {
    let strings = section(elf, ".strtab");
    let read = |pair: &[u8]| {
        let text = strings.get(number(pair, 4, 4)? as usize..)?.split(|&byte| byte == 0).next()?;
        Some((number(pair, 0, 4)?, signature(str::from_utf8(text).ok()?)?))
    };
    section(elf, ".nv.prototype").chunks(8).filter_map(read).collect()
}

/// Reads `#b12il`: the result and then each parameter, as 32 bits, 64 bits, so many bytes or nothing.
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
