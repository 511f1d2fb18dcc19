//! The readers that are fuzzed. Each takes any bytes, and says whether it accepted them.
//!
//! The tests of `cargo-warpweft` include this file, and run it on mutations of `seeds/`.

#[path = "../../crates/warpweft/src/sys/processor/aarch64/code.rs"]
mod arm;
#[path = "../../crates/warpweft/src/sys/elf.rs"]
#[expect(dead_code, reason = "some fields are for the checker alone")]
mod elf;
#[path = "../../crates/warpweft/src/sys/processor/x86_64/code.rs"]
mod x86;

use std::io::Write;

use warpweft_compiler::Kind;
use warpweft_compiler::fuzz::read_as;
use warpweft_image::{Image, Manifest};

/// A program's images. What is read must be written and read again unchanged.
pub fn image(bytes: &[u8]) -> bool {
    let Ok(images) = Image::read_all(bytes) else { return false };
    let written: Vec<_> = images.iter().flat_map(Image::to_bytes).collect();
    assert_eq!(Image::read_all(&written).unwrap(), images);
    true
}

/// A manifest, likewise.
pub fn manifest(bytes: &[u8]) -> bool {
    let Ok(manifest) = Manifest::from_json(bytes) else { return false };
    assert_eq!(Manifest::from_json(manifest.to_json().as_bytes()).unwrap(), manifest);
    true
}

/// The declarations of PTX.
pub fn ptx(bytes: &[u8]) -> bool {
    read_as(Kind::Ptx, bytes).is_ok()
}

/// A cubin's symbols and notes.
pub fn cubin(bytes: &[u8]) -> bool {
    read_as(Kind::Cubin, bytes).is_ok()
}

/// A fatbin, and the code in it.
pub fn fatbin(bytes: &[u8]) -> bool {
    read_as(Kind::Fatbin, bytes).is_ok()
}

/// The header of LTO-IR.
pub fn ltoir(bytes: &[u8]) -> bool {
    read_as(Kind::Ltoir, bytes).is_ok()
}

/// The fatbins in a host object.
pub fn object(bytes: &[u8]) -> bool {
    warpweft_cxx::internal::read_for_fuzzing(bytes).is_ok()
}

/// A host program's sections, symbols and instructions, as the race checker reads them.
pub fn program(bytes: &[u8]) -> bool {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    let Some(program) = elf::Elf::read(&file) else { return false };
    for section in program.sections.iter().filter(|it| it.is_code || !it.name.is_empty()) {
        assert!(section.range.len() <= bytes.len(), "{} is larger than the file", section.name);
    }
    assert!(program.thread_locals().all(|(extent, _)| !extent.is_empty()));
    for (section, range, name) in program.symbols() {
        let name = elf::name_at(&program.names, name);
        let Some(offset) = section.offset.filter(|_| section.is_code) else { continue };
        let Some(code) =
            elf::read_at(&file, offset + (range.start - section.range.start), range.len())
        else {
            panic!("{name} in {} lies outside the file", section.name);
        };
        x86::mentions(&code, range.start);
        x86::addresses_taken(&code, range.start);
        arm::mentions(&code, range.start);
        arm::addresses_taken(&code, range.start);
    }
    true
}
