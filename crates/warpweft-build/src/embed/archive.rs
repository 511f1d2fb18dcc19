//! Device code in a static library.
//!
//! A linker takes from an archive only the members that define a symbol it needs, and the image
//! defines none. So either the linker is told to take all, or the image joins another member.

use std::env;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSymbol};
use warpweft_image::IMAGE_SECTION;

use crate::error::{Context, Result};
use crate::sidecar::Sidecar;
use crate::{files, process};

/// An archive, with no index, of files whose names are short.
pub(crate) fn of(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = b"!<arch>\n".to_vec();
    for (name, bytes) in members {
        let (name, size) = (format!("{name}/"), bytes.len());
        archive.extend(format!("{name:<16}{0:<12}{0:<6}{0:<6}{1:<8}{size:<10}`\n", 0, 644).bytes());
        archive.extend(bytes);
        archive.resize(archive.len().next_multiple_of(2), b'\n');
    }
    archive
}

/// Adds `objects` to `archive`, the static library of `root`, in the member that looks for them.
pub(crate) fn merge(archive: &Path, objects: &[PathBuf], root: &Sidecar) -> Result<()> {
    if objects.is_empty() {
        return Ok(());
    }
    let bytes = files::read(archive)?;
    let reader = find_reader(&bytes).map_err(io::Error::other).cannot("read", archive)?;
    let Some((name, member)) = reader else { return Ok(()) };

    let (before, after) = (root.scratch_dir().join("member.o"), root.scratch_dir().join(name));
    files::write(&before, member)?;
    let lld = root.index()?.krate.rustc.toolchain()?.lld();
    let mut linker = Command::new(if lld.exists() { &lld } else { Path::new("ld") });
    if lld.exists() {
        linker.args(["-flavor", "gnu"]);
    }
    process::stdout(linker.arg("-r").arg(&before).args(objects).arg("-o").arg(&after))?;
    let mut ar = Command::new(env::var_os("AR").unwrap_or("ar".into()));
    process::stdout(ar.arg("rsD").arg(archive).arg(&after)).map(drop)
}

/// The name and bytes of the member that refers to the start of the image's section.
fn find_reader(archive: &[u8]) -> object::Result<Option<(String, &[u8])>> {
    let start = format!("__start_{IMAGE_SECTION}");
    for member in ArchiveFile::parse(archive)?.members() {
        let member = member?;
        let bytes = member.data(archive)?;
        let refers = |file: object::File| file.symbols().any(|it| it.name() == Ok(&start));
        if object::File::parse(bytes).is_ok_and(refers) {
            return Ok(Some((String::from_utf8_lossy(member.name()).into(), bytes)));
        }
    }
    Ok(None)
}
