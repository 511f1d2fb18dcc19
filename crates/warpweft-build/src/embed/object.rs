//! The host object file that carries an image.

use std::env::consts::{ARCH, OS};

use object::write::Object;
use object::{Architecture, BinaryFormat, Endianness, SectionFlags, SectionKind, elf};
use warpweft_image::{IMAGE_SECTION, Image};

use crate::error::{Error, Result};

/// Builds an object file that contains only the image, for `target` or else for this machine.
pub(super) fn with_image(image: &Image, target: Option<&str>) -> Result<Vec<u8>> {
    let target = target.map_or_else(|| format!("{ARCH}-{OS}"), str::to_owned);
    let architecture = match target.split('-').next() {
        Some("x86_64") if target.contains("linux") => Architecture::X86_64,
        Some("aarch64") if target.contains("linux") => Architecture::Aarch64,
        _ => {
            return Err(Error::Unsupported(format!(
                "kernels cannot be embedded in a program for `{target}`, only in 64-bit Linux ones"
            )));
        }
    };
    let mut object = Object::new(BinaryFormat::Elf, architecture, Endianness::Little);
    let section = object.add_section(Vec::new(), IMAGE_SECTION.into(), SectionKind::ReadOnlyData);
    object.set_section_data(section, image.to_bytes(), 1);
    // Only `__start_` and `__stop_` symbols refer to the section, and they do not keep it alive.
    *object.section_flags_mut(section) = SectionFlags::Elf {
        sh_type: elf::SHT_PROGBITS,
        sh_flags: elf::SHF_ALLOC | elf::SHF_GNU_RETAIN,
    };
    // Without this note, a linker makes the program's stack executable.
    object.add_section(Vec::new(), ".note.GNU-stack".into(), SectionKind::Other);
    let mut bytes = object.write().expect("two sections without symbols are a valid object");
    // GNU ld honours the retain flag only in objects that declare GNU's extensions.
    bytes[OS_ABI_OFFSET] = GNU_OS_ABI;
    Ok(bytes)
}

const OS_ABI_OFFSET: usize = 7;
const GNU_OS_ABI: u8 = 3;
