//! Keeps lines and columns out of a unit's code, so that an edit above a kernel does not recompile it.
//!
//! Each `core::panic::Location` becomes a variable whose contents the optimiser cannot see. It is compiled with
//! a placeholder for its line and column, and the real ones are written into the finished code.

use std::mem::offset_of;
use std::ops::Range;

use warpweft_image::record::{PtxRecord, Site};

use crate::llvm::{Module, Pointer, Value};
use crate::model::Collected;
use crate::path::UNIQUE;

/// A location is the address and length of a file's name, and then these bytes: the line and the column.
const POSITION: Range<usize> = 16..24;

/// The placeholder of a unit's first location. It is arbitrary, but ends in [`DIGITS`] zeros.
const FIRST: u64 = 17_305_946_281_730_000_000;
const DIGITS: usize = 7;

/// Blanks every line and column in the module. Returns each location's new name, with what was blanked.
pub(super) fn blank(collected: &Collected) -> Vec<(String, u64)> {
    let module = &collected.module;
    // The site of a `ptx!` is only for errors, which come from another run.
    let line = offset_of!(PtxRecord, site) + offset_of!(Site, line);
    for call in collected.ptx_calls() {
        replace_word(module, call.operand(0), line, 0);
    }

    let locations =
        module.variables().into_iter().filter(|&variable| is_location(module, variable));
    let blank = |(index, location): (usize, Value)| {
        let name = format!("location{UNIQUE}{index}");
        location.set_name(&name);
        location.set_externally_initialised(true);
        Some((name, replace_word(module, location, POSITION.start, 0)?))
    };
    Vec::from_iter(locations).into_iter().enumerate().filter_map(blank).collect()
}

/// Whether a variable has the shape of a location, whose file's name is followed by a NUL. Any other constant of
/// that shape also keeps its value.
fn is_location(module: &Module, variable: Value) -> bool {
    let is_candidate = variable.is_read_only()
        && !variable.has_identity()
        && module.size_of(variable.value_type()) == POSITION.end as u64;
    let Some(data) = is_candidate.then(|| module.data(variable)).flatten() else { return false };
    let [(0, Pointer { global: file, offset: 0 })] = data.pointers[..] else { return false };
    let len = file.is_variable().then(|| module.size_of(file.value_type()).wrapping_sub(1));
    len.is_some_and(|len| data.bytes[8..16] == len.to_le_bytes())
}

/// Replaces eight bytes of a variable's initial value, and returns the old ones.
fn replace_word(module: &Module, variable: Value, offset: usize, new: u64) -> Option<u64> {
    let mut data = module.data(variable)?;
    let old =
        std::mem::replace(data.bytes.get_mut(offset..)?.first_chunk_mut()?, new.to_le_bytes());
    if old != new.to_le_bytes() {
        module.redefine(variable, data.to_constant(module.context()));
    }
    Some(u64::from_le_bytes(old))
}

/// Gives each of a unit's locations its placeholder.
pub(super) fn number<'a>(module: &Module, names: impl Iterator<Item = &'a str>) {
    for (location, placeholder) in names.filter_map(|name| module.get(name)).zip(FIRST..) {
        replace_word(module, location, POSITION.start, placeholder);
    }
}

/// Replaces the placeholders in PTX, where LLVM has written each as a decimal word.
pub(super) fn fill_ptx(ptx: &str, positions: &[u64]) -> String {
    let start = (FIRST / 10u64.pow(DIGITS as u32)).to_string();
    let mut parts = ptx.split(&start);
    let mut filled = String::from(parts.next().unwrap_or_default());
    for part in parts {
        let index = part.get(..DIGITS).and_then(|digits| digits.parse::<usize>().ok());
        match index.and_then(|index| positions.get(index)) {
            Some(position) => filled.extend([&position.to_string(), &part[DIGITS..]]),
            None => filled.extend([&start, part]),
        }
    }
    filled
}

/// Replaces the placeholders in an object file, whose sections are aligned as their contents are.
pub(super) fn fill_object(object: &mut [u8], positions: &[u64]) {
    for word in object.as_chunks_mut().0 {
        let index = u64::from_le_bytes(*word).wrapping_sub(FIRST);
        if let Some(position) = positions.get(index as usize) {
            *word = position.to_le_bytes();
        }
    }
}
