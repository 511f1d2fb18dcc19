//! The image: a manifest and its device code, as one run of bytes. `docs/image-format.md` gives the
//! layout.

use serde::{Deserialize, Serialize};

use crate::{Arch, Manifest};

/// The ELF section that holds a program's images, one after another.
pub const IMAGE_SECTION: &str = "warpweft_image";

const MAGIC: &[u8; 8] = b"WARPWEFT";

/// Device code with the manifest that describes it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Image {
    /// The description of the kernels and variables in the code.
    pub manifest: Manifest,
    /// The same program in one or more forms. A device loads one of them.
    pub code: Vec<Code>,
}

/// One form of an image's device code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Code {
    /// The form.
    pub kind: CodeKind,
    /// The architecture that it was compiled for.
    pub arch: Arch,
    /// The code. PTX has no terminating NUL.
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

impl Code {
    /// Creates one form of device code.
    pub fn new(kind: CodeKind, arch: Arch, bytes: Vec<u8>) -> Self {
        Code { kind, arch, bytes }
    }
}

/// A form of device code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CodeKind {
    /// PTX, which the driver compiles.
    Ptx,
    /// Machine code.
    Cubin,
    /// LLVM bitcode. The entries of this kind are the manifest's operators, in order.
    Bitcode,
}

/// Why an image or a manifest could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FormatError {
    /// The bytes do not start as an image does.
    #[error("this is not a Warpweft image")]
    NotAnImage,
    /// The bytes end early.
    #[error("the image is truncated")]
    Truncated,
    /// The format's version is one that this release does not know.
    #[error("the {what} has format version {found}, and this release reads 1 to {newest}")]
    Version {
        /// `image` or `manifest`.
        what: &'static str,
        /// The version that it has.
        found: u32,
        /// The newest version that this release reads.
        newest: u32,
    },
    /// The JSON in it is damaged.
    #[error("the manifest is damaged: {0}")]
    Damaged(String),
}

impl FormatError {
    pub(crate) fn check_version(what: &'static str, found: u32, newest: u32) -> Result<(), Self> {
        if (1..=newest).contains(&found) {
            Ok(())
        } else {
            Err(Self::Version { what, found, newest })
        }
    }
}

impl From<serde_json::Error> for FormatError {
    fn from(error: serde_json::Error) -> Self {
        FormatError::Damaged(error.to_string())
    }
}

impl Image {
    /// The version that this release writes, and the newest that it reads.
    pub const VERSION: u32 = 1;

    /// Creates an image from a manifest and its code.
    pub fn new(manifest: Manifest, code: Vec<Code>) -> Self {
        Image { manifest, code }
    }

    /// Serialises the image.
    pub fn to_bytes(&self) -> Vec<u8> {
        let manifest = serde_json::to_vec(&self.manifest).expect("a manifest has only string keys");
        let index = serde_json::to_vec(&self.code).expect("an index has only string keys");
        let mut bytes = [MAGIC.as_slice(), &Self::VERSION.to_le_bytes()].concat();
        for chunk in [&manifest, &index].into_iter().chain(self.code.iter().map(|code| &code.bytes))
        {
            bytes.extend((chunk.len() as u64).to_le_bytes());
            bytes.extend(chunk);
        }
        bytes
    }

    /// Reads every image in the contents of an [`IMAGE_SECTION`], skipping a linker's padding.
    pub fn read_all(mut bytes: &[u8]) -> Result<Vec<Image>, FormatError> {
        let mut images = Vec::new();
        while let Some(start) = bytes.iter().position(|&byte| byte != 0) {
            bytes = &bytes[start..];
            images.push(Image::take(&mut bytes)?);
        }
        Ok(images)
    }

    fn take(bytes: &mut &[u8]) -> Result<Image, FormatError> {
        *bytes = bytes.strip_prefix(MAGIC).ok_or(FormatError::NotAnImage)?;
        FormatError::check_version("image", u32::from_le_bytes(take_array(bytes)?), Self::VERSION)?;
        let manifest = Manifest::from_json(take_chunk(bytes)?)?;
        let mut code: Vec<Code> = serde_json::from_slice(take_chunk(bytes)?)?;
        for code in &mut code {
            code.bytes = take_chunk(bytes)?.to_vec();
        }
        Ok(Image { manifest, code })
    }
}

fn take_array<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], FormatError> {
    let (array, rest) = bytes.split_first_chunk().ok_or(FormatError::Truncated)?;
    *bytes = rest;
    Ok(*array)
}

fn take_chunk<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], FormatError> {
    let len = usize::try_from(u64::from_le_bytes(take_array(bytes)?));
    len.ok().and_then(|len| bytes.split_off(..len)).ok_or(FormatError::Truncated)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Kernel, Maths};

    fn image() -> Image {
        let mut manifest = Manifest::new(Maths::Libm);
        manifest.kernels.push(Kernel { name: "größe".into(), ..Kernel::default() });
        Image::new(manifest, vec![Code::new(CodeKind::Ptx, Arch::OLDEST, b"code\0\0".to_vec())])
    }

    #[test]
    fn padded_images_read_back_whole() {
        let section = [vec![0; 3], image().to_bytes(), vec![0; 5], image().to_bytes()].concat();
        assert_eq!(Image::read_all(&section).unwrap(), [image(), image()]);
    }

    #[test]
    fn every_truncation_is_an_error() {
        let bytes = image().to_bytes();
        for len in 1..bytes.len() {
            assert!(Image::read_all(&bytes[..len]).is_err(), "cut at {len}");
        }
    }

    #[test]
    fn a_newer_version_is_named() {
        let mut bytes = image().to_bytes();
        bytes[MAGIC.len()] = 9;
        let message = Image::read_all(&bytes).unwrap_err().to_string();
        assert_eq!(message, "the image has format version 9, and this release reads 1 to 1");
    }
}
