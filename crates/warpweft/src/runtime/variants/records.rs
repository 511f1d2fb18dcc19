//! Keeps each trial's outcome for the program's next run, which then compiles only the winner, and at once. The driver
//! has its own cache for the machine code.
//!
//! A record is only a hint. A launch is still tested against a variant's values, so a stale one can cost only speed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::{fs, io, process};

use warpweft_image::json;
use warpweft_nvidia::toolkit::cache_dir;

use super::{Bound, MAX_VARIANTS, Variants};
use crate::backend::images;
use crate::log::log;

/// A variant's values, and the index of the template that won unless the fast entry did.
pub(super) type Record = (Bound, Option<usize>);

/// The number of files, which bounds the folder. A kernel takes over the file of another with a like hash.
const FILES: u64 = 4096;

/// Adds a record, and forgets the oldest if there are many.
pub(super) fn add(records: &mut Vec<Record>, record: Record) {
    records.retain(|(bound, _)| *bound != record.0);
    records.push(record);
    records.drain(..records.len().saturating_sub(4 * MAX_VARIANTS));
}

/// The hash of a kernel's templates and of the kind of device, and the file for it.
fn place(variants: &Variants) -> Option<(u64, PathBuf)> {
    let (mut hasher, fast) = (DefaultHasher::new(), variants.fast);
    (&variants.device.properties().name, &fast.entry.path).hash(&mut hasher);
    for template in &variants.templates.all {
        (template.form.to_string(), images::template(fast.image, template).ok()).hash(&mut hasher);
    }
    let hash = hasher.finish();
    Some((hash, cache_dir()?.join(format!("variants/{}.json", hash % FILES))))
}

pub(super) fn read(variants: &Variants) -> Vec<Record> {
    let Some((hash, path)) = place(variants) else { return Vec::new() };
    let fits = |(bound, winner): &Record| {
        bound.len() == variants.templates.bindings.len() + 1
            && *winner < Some(variants.templates.all.len())
    };
    match fs::read(&path).and_then(|bytes| json::from_slice::<(u64, Vec<Record>)>(&bytes)) {
        Ok((own, records)) if own == hash => return records.into_iter().filter(fits).collect(),
        Err(why) if why.kind() != ErrorKind::NotFound => {
            log!(DEBUG, "ignoring `{}`: {why}", path.display())
        }
        _ => {}
    }
    Vec::new()
}

pub(super) fn write(variants: &Variants, records: &[Record]) {
    let Some((hash, path)) = place(variants) else { return };
    let replace = || -> io::Result<()> {
        let new = path.with_extension(process::id().to_string());
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(&new, json::to_vec(&(hash, records))?)?;
        fs::rename(&new, &path)
    };
    if let Err(why) = replace() {
        log!(DEBUG, "cannot write `{}`: {why}", path.display());
    }
}
