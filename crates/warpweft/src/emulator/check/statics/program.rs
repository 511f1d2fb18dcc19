//! Divides the running program into functions, statics and constants, using its symbol table.

use std::fs::File;
use std::ops::Range;

use crate::sys::elf::{self, Elf, Section};
use crate::sys::process::{self, place_in_file};
use crate::sys::processor;

pub(super) const WORD: usize = size_of::<usize>();

/// The reason given when [`Program::bytes`] fails during a scan.
pub(super) const UNREADABLE: &str = "part of the program's memory cannot be read";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Function,
    /// A mutable static.
    Static,
    /// A constant that may hold addresses, such as a vtable.
    Constant,
}

pub(super) struct Item {
    pub range: Range<usize>,
    pub kind: Kind,
    /// The offset of the name in the string table. Zero is the empty name.
    name: usize,
}

/// An executable or a shared library, as it is loaded.
pub(super) struct Program {
    /// The process's memory as a file. Reading it is sound at any address, and while other threads write
    /// there.
    memory: File,
    /// Sorted by address.
    items: Vec<Item>,
    names: Vec<u8>,
    pub extent: Range<usize>,
}

impl Program {
    /// Reads the program that has code at `address`, which must be position-independent and have its
    /// symbols. An error is the reason, for the log.
    pub fn at(address: usize) -> Result<Program, String> {
        let (path, offset) =
            place_in_file(address).ok_or("the system names no ELF file for the kernel")?;
        let file =
            File::open(path).map_err(|why| format!("cannot open the program's file: {why}"))?;
        let elf = Elf::read(&file)
            .ok_or("the program's file is not position-independent ELF with a symbol table")?;
        let base = elf.sections.iter().find_map(|section| {
            let within = offset
                .checked_sub(section.offset?)
                .filter(|&within| within < section.range.len())?;
            address.checked_sub(section.range.start + within)
        });
        let base = base.ok_or("the kernel is in no section of the program's file")?;
        let loaded = |range: &Range<usize>| base + range.start..base + range.end;
        let ranges = |is_wanted: fn(&Section) -> bool| {
            Vec::from_iter(
                elf.sections
                    .iter()
                    .filter(|section| is_wanted(section))
                    .map(|section| loaded(&section.range)),
            )
        };
        let (code, constants) = (ranges(|section| section.is_code), ranges(has_constants));
        let data = ranges(|section| section.is_writable && section.offset.is_some());
        let slots = ranges(|section| section.name.starts_with(".got"))
            .into_iter()
            .flat_map(|got| got.step_by(WORD));
        let extent = base..ranges(|_| true).iter().map(|range| range.end).max().unwrap_or(base);

        let named = elf.symbols().filter_map(|(section, range, name)| {
            let kind = match section {
                _ if section.is_code => Kind::Function,
                _ if has_constants(section) => Kind::Constant,
                _ => section.is_writable.then_some(Kind::Static)?,
            };
            Some(Item { range: loaded(&range), kind, name })
        });
        let items = named.collect();
        let memory = process::open_memory()
            .map_err(|why| format!("cannot open the process's memory: {why}"))?;
        let mut program = Program { memory, items, names: elf.names, extent };
        program.items.sort_by_key(|item| item.range.start);

        let nameless = program
            .cut_constants(&code, &constants, &data)
            .ok_or(UNREADABLE)?
            .into_iter()
            .chain(slots.map(|at| at..at + WORD));
        program.items.extend(nameless.map(|range| Item { range, kind: Kind::Constant, name: 0 }));
        program.items.sort_by_key(|item| item.range.start);
        Ok(program)
    }

    /// Finds the constants that have no symbol. Each is assumed to end at the next address that any code
    /// or data refers to.
    fn cut_constants(
        &self,
        code: &[Range<usize>],
        constants: &[Range<usize>],
        data: &[Range<usize>],
    ) -> Option<Vec<Range<usize>>> {
        let named =
            self.items.iter().filter(|item| item.kind == Kind::Constant).map(|item| &item.range);
        let mut cuts =
            Vec::from_iter(named.chain(constants).flat_map(|range| [range.start, range.end]));
        for section in code {
            cuts.extend(processor::code::addresses_taken(&self.bytes(section)?, section.start));
        }
        for section in data {
            cuts.extend(self.words(section)?);
        }
        cuts.retain(|&cut| constants.iter().any(|range| range.start <= cut && cut <= range.end));
        cuts.sort_unstable();
        cuts.dedup();
        let is_nameless =
            |at| constants.iter().any(|range| range.contains(&at)) && self.item_at(at).is_none();
        let pieces = cuts.array_windows().map(|&[start, end]| start..end);
        Some(pieces.filter(|piece| is_nameless(piece.start)).collect())
    }

    /// The item that a call of `address`, or a pointer to it, refers to. An address inside a function
    /// refers to none.
    pub fn target(&self, address: usize) -> Option<&Item> {
        self.item_at(address)
            .filter(|item| item.kind != Kind::Function || item.range.start == address)
    }

    fn item_at(&self, address: usize) -> Option<&Item> {
        let before = self.items.partition_point(|item| item.range.start <= address);
        self.items[..before].last().filter(|item| item.range.contains(&address))
    }

    /// An item's path, such as `app::LOCK`.
    pub fn path(&self, item: &Item) -> String {
        format!("{:#}", rustc_demangle::demangle(&elf::name_at(&self.names, item.name)))
    }

    /// Reads this range of the process's memory, if it is mapped.
    pub fn bytes(&self, range: &Range<usize>) -> Option<Vec<u8>> {
        elf::read_at(&self.memory, range.start, range.len())
    }

    /// Reads the aligned words in this range.
    pub fn words(&self, range: &Range<usize>) -> Option<Vec<usize>> {
        let bytes = self.bytes(&(range.start.next_multiple_of(WORD)..range.end))?;
        Some(bytes.as_chunks().0.iter().copied().map(usize::from_ne_bytes).collect())
    }
}

/// The extent and symbol of each thread-local, in the program that has code at `address`, if that is
/// position-independent and has its symbols.
pub(crate) fn thread_local_symbols(address: usize) -> Option<Vec<(Range<usize>, String)>> {
    let elf = Elf::read(&File::open(place_in_file(address)?.0).ok()?)?;
    Some(
        elf.thread_locals()
            .map(|(extent, name)| (extent, elf::name_at(&elf.names, name)))
            .collect(),
    )
}

/// Whether a section holds constants with addresses in them, which only the loader writes.
fn has_constants(section: &Section) -> bool {
    section.name.starts_with(".data.rel.ro")
}
