//! The readers that are fuzzed. Each takes any bytes, and says whether it accepted them.
//!
//! The tests of `cargo-warpweft` include this file, and run it on mutations of `seeds/`.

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
