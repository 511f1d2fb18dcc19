//! The running program, cut into functions, statics and constants by its table of symbols.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use object::read::ReadCache;
use object::read::elf::{ElfFile64, Sym};
use object::{Architecture, LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol};
use object::{SectionKind, SymbolKind};

use super::x86;

pub(super) const WORD: usize = size_of::<usize>();

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Function,
    /// One that can change.
    Static,
    /// One that may hold addresses, such as a vtable.
    Constant,
}

pub(super) struct Item {
    pub range: Range<usize>,
    pub kind: Kind,
    /// An offset in the names. The one at zero is empty.
    name: usize,
}

/// An executable or a shared library, as it is loaded.
pub(super) struct Program {
    /// Reads through this are sound at any address, and while other threads write there.
    memory: File,
    /// In the order of their addresses.
    items: Vec<Item>,
    names: Vec<u8>,
    pub extent: Range<usize>,
}

impl Program {
    /// The one that has code at `address`, if it is position-independent and has its symbols.
    pub fn at(address: usize) -> Option<Program> {
        let (path, offset) = place_in_file(address)?;
        let file = ReadCache::new(File::open(path).ok()?);
        let elf = ElfFile64::<LittleEndian, _>::parse(&file).ok()?;
        if (elf.architecture(), elf.kind()) != (Architecture::X86_64, ObjectKind::Dynamic) {
            return None;
        }
        let base = elf.sections().find_map(|section| {
            let (start, size) = section.file_range()?;
            let within = offset.checked_sub(start).filter(|&within| within < size)?;
            address.checked_sub((section.address() + within) as usize)
        })?;
        let loaded = |start: u64, size: u64| base + start as usize..base + (start + size) as usize;
        let sections = || elf.sections().filter(|section| section.address() != 0);
        let ranges = |is_wanted: fn(&str, SectionKind) -> bool| {
            let wanted =
                sections().filter(|it| it.name().is_ok_and(|name| is_wanted(name, it.kind())));
            Vec::from_iter(wanted.map(|it| loaded(it.address(), it.size())))
        };
        let code = ranges(|_, kind| kind == SectionKind::Text);
        let data = ranges(|_, kind| kind == SectionKind::Data);
        let zeroed = ranges(|_, kind| kind == SectionKind::UninitializedData);
        let constants = ranges(|name, _| name.starts_with(".data.rel.ro"));
        let slots = ranges(|name, _| name.starts_with(".got"));

        let symbols = elf.symbols().filter(|it| it.size() > 0 && it.kind() != SymbolKind::Tls);
        let items = symbols.filter_map(|symbol| {
            let range = loaded(symbol.address(), symbol.size());
            let kinds = [
                (Kind::Function, &code),
                (Kind::Constant, &constants),
                (Kind::Static, &data),
                (Kind::Static, &zeroed),
            ];
            let (kind, _) = kinds.into_iter().find(|(_, it)| holds(it, range.start))?;
            Some(Item { range, kind, name: symbol.elf_symbol().st_name(LittleEndian) as usize })
        });
        let mut program = Program {
            memory: File::open("/proc/self/mem").ok()?,
            items: items.collect(),
            names: elf.section_by_name(".strtab")?.data().ok()?.to_vec(),
            extent: base..ranges(|_, _| true).iter().map(|range| range.end).max()?,
        };
        program.items.sort_by_key(|item| item.range.start);

        let mut nameless = program.cut_constants(&code, &constants, &data)?;
        nameless.extend(slots.into_iter().flat_map(|it| it.step_by(WORD)).map(|at| at..at + WORD));
        program.items.extend(nameless.into_iter().map(|range| Item {
            range,
            kind: Kind::Constant,
            name: 0,
        }));
        program.items.sort_by_key(|item| item.range.start);
        Some(program)
    }

    /// The constants that have no symbol. Each is taken to end at the next address that anything has.
    fn cut_constants(
        &self,
        code: &[Range<usize>],
        constants: &[Range<usize>],
        data: &[Range<usize>],
    ) -> Option<Vec<Range<usize>>> {
        let named = self.items.iter().filter(|it| it.kind == Kind::Constant).map(|it| &it.range);
        let mut cuts = Vec::from_iter(named.chain(constants).flat_map(|it| [it.start, it.end]));
        for section in code {
            cuts.extend(x86::addresses_taken(&self.bytes(section)?, section.start));
        }
        for section in data {
            cuts.extend(self.words(section)?);
        }
        cuts.retain(|&cut| constants.iter().any(|it| it.start <= cut && cut <= it.end));
        cuts.sort_unstable();
        cuts.dedup();
        let pieces = cuts.array_windows().map(|&[start, end]| start..end);
        Some(
            pieces
                .filter(|it| holds(constants, it.start) && self.item_at(it.start).is_none())
                .collect(),
        )
    }

    /// What a call of `address`, or a pointer to it, leads to. A jump within a function leads to nothing.
    pub fn target(&self, address: usize) -> Option<&Item> {
        self.item_at(address).filter(|it| it.kind != Kind::Function || it.range.start == address)
    }

    fn item_at(&self, address: usize) -> Option<&Item> {
        let before = self.items.partition_point(|item| item.range.start <= address);
        self.items[..before].last().filter(|item| item.range.contains(&address))
    }

    /// An item's path, such as `app::LOCK`.
    pub fn path(&self, item: &Item) -> String {
        let name = self.names.get(item.name..).and_then(|it| it.split(|&byte| byte == 0).next());
        format!(
            "{:#}",
            rustc_demangle::demangle(&String::from_utf8_lossy(name.unwrap_or_default()))
        )
    }

    /// What the process has at these addresses, if it has memory there.
    pub fn bytes(&self, range: &Range<usize>) -> Option<Vec<u8>> {
        let mut bytes = vec![0; range.len()];
        self.memory.read_exact_at(&mut bytes, range.start as u64).ok()?;
        Some(bytes)
    }

    /// The aligned words among those.
    pub fn words(&self, range: &Range<usize>) -> Option<Vec<usize>> {
        let bytes = self.bytes(&(range.start.next_multiple_of(WORD)..range.end))?;
        Some(bytes.as_chunks().0.iter().copied().map(usize::from_ne_bytes).collect())
    }
}

fn holds(sections: &[Range<usize>], address: usize) -> bool {
    sections.iter().any(|section| section.start <= address && address < section.end)
}

/// The file that is mapped at `address`, and the offset in it.
fn place_in_file(address: usize) -> Option<(PathBuf, u64)> {
    const EXECUTABLE: &str = "/proc/self/exe";
    let hex = |text| usize::from_str_radix(text, 16).ok();
    String::from_utf8_lossy(&fs::read("/proc/self/maps").ok()?).lines().find_map(|line| {
        let [range, _, offset, _, _, path] = Vec::from_iter(line.splitn(6, ' '))[..] else {
            return None;
        };
        let (start, end) = range.split_once('-')?;
        let within = address.checked_sub(hex(start)?).filter(|_| Some(address) < hex(end))?;
        // The link still leads to an executable that a later build has replaced.
        let path = Path::new(path.trim_start());
        let is_executable = fs::read_link(EXECUTABLE).is_ok_and(|own| own == path);
        Some((
            if is_executable { EXECUTABLE.into() } else { path.into() },
            (hex(offset)? + within) as u64,
        ))
    })
}
