//! Reads the sections and symbols of an ELF program. The loader checks neither, so they may be damaged.
//!
//! A general reader such as the `object` crate would be built for, and linked into, every program.

use std::fs::File;
use std::ops::Range;

/// The start of a 64-bit little-endian header, and the bytes at offset 16 for a position-independent
/// program.
const MAGIC: &[u8] = b"\x7FELF\x02\x01";
const TYPE: &[u8] = &[3, 0];
/// The sizes of the file header, a section header and a symbol.
const HEADER: usize = 64;
const SECTION: usize = 64;
const SYMBOL: usize = 24;
/// No program reaches this far from its base.
const ADDRESS_LIMIT: usize = 1 << 48;

const SHT_SYMTAB: usize = 2;
const SHT_NOBITS: usize = 8;
const SHF_WRITE: usize = 1;
const SHF_ALLOC: usize = 2;
const SHF_EXECINSTR: usize = 4;
const SHF_TLS: usize = 0x400;
const STT_TLS: u8 = 6;

/// A section that is loaded. Addresses are relative to the program's base.
pub(crate) struct Section {
    index: usize,
    pub name: String,
    pub range: Range<usize>,
    /// The section's offset in the file, or `None` if it is zero-filled. Nothing bounds the size of such
    /// a section, so it is given no name and does not count as code, which keeps it from being read
    /// whole.
    pub offset: Option<usize>,
    pub is_code: bool,
    pub is_writable: bool,
}

pub(crate) struct Elf {
    pub sections: Vec<Section>,
    symbols: Vec<u8>,
    /// The string table of the symbols.
    pub names: Vec<u8>,
}

impl Elf {
    /// `None` for another kind of file, or for one that is stripped or damaged.
    pub fn read(file: &File) -> Option<Elf> {
        let header = read_at(file, 0, HEADER)?;
        (header.starts_with(MAGIC) && header[16..].starts_with(TYPE)).then_some(())?;
        let table = read_at(file, field(&header, 40..48), field(&header, 60..62) * SECTION)?;
        let headers = table.as_chunks::<SECTION>().0;
        let size = usize::try_from(file.metadata().ok()?.len()).ok()?;
        let place =
            |header: &[u8; SECTION]| span(field(header, 24..32), field(header, 32..40), size);
        let contents =
            |header| place(header).and_then(|place| read_at(file, place.start, place.len()));
        let symbols = headers.iter().find(|&header| field(header, 4..8) == SHT_SYMTAB)?;
        let section_names = contents(headers.get(field(&header, 62..64))?)?;

        let loaded = (headers.iter().enumerate())
            .filter(|&(_, header)| field(header, 8..16) & (SHF_ALLOC | SHF_TLS) == SHF_ALLOC);
        let sections = loaded.map(|(index, header)| {
            let (flags, is_zeros) = (field(header, 8..16), field(header, 4..8) == SHT_NOBITS);
            let offset = if is_zeros { None } else { Some(place(header)?.start) };
            Some(Section {
                index,
                name: offset
                    .map_or_else(String::new, |_| name_at(&section_names, field(header, 0..4))),
                range: span(field(header, 16..24), field(header, 32..40), ADDRESS_LIMIT)?,
                offset,
                is_code: flags & SHF_EXECINSTR != 0 && !is_zeros,
                is_writable: flags & SHF_WRITE != 0,
            })
        });
        let sections = sections.collect::<Option<_>>()?;
        let names = contents(headers.get(field(symbols, 40..44))?)?;
        Some(Elf { sections, symbols: contents(symbols)?, names })
    }

    /// The symbols that have a size and lie in a loaded section, each with the offset of its name.
    pub fn symbols(&self) -> impl Iterator<Item = (&Section, Range<usize>, usize)> {
        self.symbols.as_chunks::<SYMBOL>().0.iter().filter_map(|symbol| {
            let (index, start, size) =
                (field(symbol, 6..8), field(symbol, 8..16), field(symbol, 16..24));
            let section =
                self.sections.binary_search_by_key(&index, |section| section.index).ok()?;
            let section = &self.sections[section];
            let range = span(start, size, section.range.end)?;
            (size > 0 && start >= section.range.start)
                .then(|| (section, range, field(symbol, 0..4)))
        })
    }

    /// The extent of each thread-local in a thread's block, and the offset of its name.
    pub fn thread_locals(&self) -> impl Iterator<Item = (Range<usize>, usize)> {
        let symbols = self.symbols.as_chunks::<SYMBOL>().0.iter();
        symbols.filter(|symbol| symbol[4] & 0xF == STT_TLS).filter_map(|symbol| {
            let extent = span(field(symbol, 8..16), field(symbol, 16..24), ADDRESS_LIMIT)?;
            (!extent.is_empty()).then(|| (extent, field(symbol, 0..4)))
        })
    }
}

pub(crate) fn name_at(names: &[u8], offset: usize) -> String {
    let name = names.get(offset..).and_then(|rest| rest.split(|&byte| byte == 0).next());
    String::from_utf8_lossy(name.unwrap_or_default()).into_owned()
}

pub(crate) fn read_at(file: &File, offset: usize, len: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; len];
    #[cfg(unix)]
    std::os::unix::fs::FileExt::read_exact_at(file, &mut bytes, offset as u64).ok()?;
    #[cfg(windows)]
    std::os::windows::fs::FileExt::seek_read(file, &mut bytes, offset as u64)
        .ok()
        .filter(|&read| read == len)?;
    Some(bytes)
}

/// `len` bytes from `start`, if they end by `limit`.
fn span(start: usize, len: usize, limit: usize) -> Option<Range<usize>> {
    start.checked_add(len).filter(|&end| end <= limit).map(|end| start..end)
}

/// The little-endian number in some bytes of a record.
fn field(record: &[u8], bytes: Range<usize>) -> usize {
    let mut number = [0; size_of::<usize>()];
    number[..bytes.len()].copy_from_slice(&record[bytes]);
    usize::from_le_bytes(number)
}
