//! An entry point for fuzzers into each reader of device code. None of them needs LLVM or the toolkit.

use super::{Input, Kind, cubin, fatbin, ltoir, ptx};

/// Reads `bytes` as `kind`, whatever they start with, and the code inside a fatbin too. Returns how
/// many symbols they have.
pub fn read_as(kind: Kind, bytes: &[u8]) -> Result<usize, String> {
    _ = Input::new("", bytes.into());
    let symbols = match kind {
        Kind::Ptx => ptx::read(&super::text(bytes))?.symbols,
        Kind::Cubin => cubin::read(bytes)?.symbols,
        Kind::Ltoir => ltoir::read(bytes).map(|_| Vec::new())?,
        Kind::Fatbin => {
            let entries =
                fatbin::read(bytes)?.into_iter().filter(|entry| entry.kind != Kind::Ltoir);
            return entries.map(|entry| read_as(entry.kind, &entry.bytes)).sum();
        }
        Kind::Ll | Kind::Bc => return Err(format!("LLVM reads {kind}")),
    };
    // Formatting a symbol does arithmetic on its size, so that is fuzzed too.
    symbols.iter().for_each(|symbol| drop(symbol.item.to_string()));
    Ok(symbols.len())
}
