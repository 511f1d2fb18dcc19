//! Device code in a static library.
//!
//! A linker extracts only the archive members that define a symbol it needs, and the image defines
//! none. So `Builder` tells the linker to take the whole archive, and for a `staticlib` the image is
//! merged into a member that the linker does need.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSymbol};
use warpweft_compiler::log;
use warpweft_image::IMAGE_SECTION;

use crate::error::{Context, Result};
use crate::sidecar::Sidecar;
use crate::{files, process};

const MAGIC: &[u8] = b"!<arch>\n";
/// The length of a member's header, and the position of the size field in it.
const HEADER: usize = 60;
const SIZE_FIELD: Range<usize> = 48..58;

/// Builds an archive without a symbol index. Each member's name must be under 16 bytes.
pub(crate) fn of(members: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut archive = MAGIC.to_vec();
    for (name, bytes) in members {
        let (name, size) = (format!("{name}/"), bytes.len());
        archive.extend(format!("{name:<16}{0:<12}{0:<6}{0:<6}{1:<8}{size:<10}`\n", 0, 644).bytes());
        archive.extend(padded(bytes));
    }
    archive
}

fn padded(bytes: &[u8]) -> impl Iterator<Item = u8> {
    bytes.iter().copied().chain((bytes.len() % 2 == 1).then_some(b'\n'))
}

/// Merges `objects` into the member of `archive` that reads the image section. `archive` is the static
/// library of `root`.
pub(crate) fn merge(archive: &Path, objects: &[PathBuf], root: &Sidecar) -> Result<()> {
    if objects.is_empty() {
        return Ok(());
    }
    let mut bytes = files::read(archive)?;
    let reader = find_reader(&bytes).map_err(io::Error::other).cannot("read", archive)?;
    let Some(member) = reader else {
        log!("`{}` never reads its device code, so it gets none", archive.display());
        return Ok(());
    };

    let [before, after] = ["member.o", "merged.o"].map(|name| root.scratch_dir().join(name));
    files::write(&before, &bytes[member.clone()])?;
    let lld = root.index()?.krate.rustc.toolchain()?.lld();
    let mut linker = Command::new(if lld.exists() { &lld } else { Path::new("ld") });
    if lld.exists() {
        linker.args(["-flavor", "gnu"]);
    } else {
        log!("the toolchain lacks `{}`, so `ld` is used", lld.display());
    }
    process::stdout(linker.arg("-r").arg(&before).args(objects).arg("-o").arg(&after))?;
    let replaced = replace(&mut bytes, member, &files::read(&after)?);
    replaced.ok_or(io::Error::other("it has no 32-bit index")).cannot("change", archive)?;
    files::write_atomically([(archive, bytes)])
}

/// The byte range of the member that refers to the start of the image section.
fn find_reader(archive: &[u8]) -> object::Result<Option<Range<usize>>> {
    let start = format!("__start_{IMAGE_SECTION}");
    for member in ArchiveFile::parse(archive)?.members() {
        let member = member?;
        let refers = |file: object::File| file.symbols().any(|symbol| symbol.name() == Ok(&start));
        if object::File::parse(member.data(archive)?).is_ok_and(refers) {
            let (offset, size) = member.file_range();
            return Ok(Some(offset as usize..(offset + size) as usize));
        }
    }
    Ok(None)
}

/// Replaces a member with `bytes`, which define the same symbols, and updates the offsets in the symbol
/// index.
///
/// GNU `ar` cannot be used if its LLVM plug-in is older than rustc's LLVM. It then leaves the standard
/// library's members, which also contain bitcode, out of the index.
fn replace(archive: &mut Vec<u8>, member: Range<usize>, bytes: &[u8]) -> Option<()> {
    let header = member.start - HEADER;
    let old = member.start..member.end.next_multiple_of(2);
    archive[header..][SIZE_FIELD].copy_from_slice(format!("{:<10}", bytes.len()).as_bytes());

    // The index is the first member: a count, then where each symbol's member starts.
    let index = archive.get_mut(MAGIC.len()..).filter(|rest| rest.starts_with(b"/ "))?;
    let (count, offsets) = index.get_mut(HEADER..)?.as_chunks_mut().0.split_first_mut()?;
    for word in offsets.get_mut(..u32::from_be_bytes(*count) as usize)? {
        let offset = u32::from_be_bytes(*word) as usize;
        if offset > header {
            let moved = offset - old.len() + bytes.len().next_multiple_of(2);
            *word = u32::try_from(moved).ok()?.to_be_bytes();
        }
    }
    archive.splice(old, padded(bytes));
    Some(())
}
