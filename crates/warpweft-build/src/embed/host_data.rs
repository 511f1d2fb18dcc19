//! Keeps a large table from being in a program twice.
//!
//! A kernel's body is host code too, so a table that it reads is nearly always in the program's read-only data
//! already. The program is linked without the image's copy, and the image is then told where the host's is.
//! The host's copy may have no symbol, so it is found by its bytes.

use std::fs::File;
use std::mem;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use object::{Object, ObjectSection, ObjectSegment};
use warpweft_compiler::log;
use warpweft_image::{Contents, IMAGE_SECTION, Image};

use super::object::with_image;
use crate::error::{Context, Result};
use crate::files;

/// An image, and the object file that carries it into a link.
pub(crate) struct ImageObject {
    pub image: Image,
    pub file: PathBuf,
    pub target: Option<String>,
}

impl ImageObject {
    /// Runs `link`, which writes `program` and returns its exit status. It runs again if the host lacks some data.
    pub fn link(mut self, program: &Path, link: impl Fn() -> Result<i32>) -> Result<i32> {
        let data = self.image.data.iter_mut().enumerate();
        let mut omitted = Vec::from_iter(data.map(|(index, data)| {
            (index, mem::replace(&mut data.contents, Contents::InProgram(0)))
        }));
        if omitted.is_empty() {
            return link();
        }
        loop {
            files::write(&self.file, &with_image(&self.image, self.target.as_deref())?)?;
            let status = link()?;
            if status != 0 || omitted.is_empty() {
                return Ok(status);
            }
            let bytes = files::read(program)?;
            let layout = Layout::of(&bytes, &self.image.to_bytes());
            let (mut distances, count) = (Vec::new(), omitted.len());
            for (index, contents) in mem::take(&mut omitted) {
                let data = &mut self.image.data[index];
                match layout.as_ref().and_then(|layout| layout.find(&contents)) {
                    Some(distance) => {
                        distances.push((index, distance));
                        omitted.push((index, contents));
                    }
                    None => {
                        log!(
                            "the host has no read-only copy of `{}`, so the image holds one",
                            data.symbol
                        );
                        data.contents = contents;
                    }
                }
            }
            if let Some(layout) = layout.filter(|_| omitted.len() == count) {
                for (index, distance) in distances {
                    self.image.data[index].contents = Contents::InProgram(distance);
                }
                let file = File::options().write(true).open(program);
                let written = file.and_then(|file| {
                    file.write_all_at(&self.image.to_bytes(), layout.image_offset)
                });
                return written.cannot("write", program).map(|()| 0);
            }
        }
    }
}

/// The positions of the image and of the segments in a linked program.
struct Layout<'a> {
    /// The image's place in the file.
    image_offset: u64,
    /// The address of the section that holds the image.
    section_address: u64,
    /// The address and the contents of each segment that cannot be written.
    segments: Vec<(u64, &'a [u8])>,
}

impl Layout<'_> {
    fn of<'a>(program: &'a [u8], image: &[u8]) -> Option<Layout<'a>> {
        let file = object::File::parse(program).ok()?;
        let section = file.section_by_name(IMAGE_SECTION)?;
        let image_offset =
            section.file_range()?.0 + memmem::find(section.data().ok()?, image)? as u64;
        let segments = file.segments().filter(|segment| !segment.permissions().writable());
        let segments =
            segments.filter_map(|segment| Some((segment.address(), segment.data().ok()?)));
        Some(Layout {
            image_offset,
            section_address: section.address(),
            segments: segments.collect(),
        })
    }

    /// Finds a copy of `contents` in the program, and returns its offset from the image's section.
    fn find(&self, contents: &Contents) -> Option<i64> {
        let Contents::Bytes(value) = contents else { return None };
        let address = |&(start, bytes): &(u64, _)| Some(start + memmem::find(bytes, value)? as u64);
        Some(self.segments.iter().find_map(address)?.wrapping_sub(self.section_address) as i64)
    }
}
