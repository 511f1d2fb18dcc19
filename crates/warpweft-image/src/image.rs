//! The image: a manifest and its device code, as one run of bytes. `docs/image-format.md` gives the
//! layout.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Arch, Key, Manifest, json};

/// The ELF section that holds a program's images, one after another.
pub const IMAGE_SECTION: &str = "warpweft_image";

const MAGIC: &[u8; 8] = b"WARPWEFT";

/// Device code with the manifest that describes it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Image {
    /// The description of the kernels and variables in the code.
    pub manifest: Manifest,
    /// Each module in one or more forms. A device loads one form of each module that it uses.
    pub code: Vec<Code>,
    /// The initial values of large variables, which the code defines as zeros.
    pub data: Vec<Data>,
}

/// One form of one of an image's modules.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Code {
    /// The form.
    pub kind: CodeKind,
    /// The architecture that it was compiled for.
    pub arch: Arch,
    /// The number of the module that it is a form of.
    #[serde(default)]
    pub module: usize,
    /// The code. PTX has no terminating NUL.
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

impl Code {
    /// Creates one form of device code.
    pub fn new(kind: CodeKind, arch: Arch, bytes: Vec<u8>) -> Self {
        Code { kind, arch, module: 0, bytes }
    }

    /// The same code, as a form of the given module.
    pub fn in_module(self, module: usize) -> Self {
        Code { module, ..self }
    }
}

/// The initial value of a large variable, which the runtime copies to it when it loads the variable's module.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Data {
    /// The variable's name in the device code.
    pub symbol: String,
    /// The number of the module that defines it.
    pub module: usize,
    /// The number of bytes in the value.
    pub size: u64,
    /// The key by which replay code identifies the variable, if there is replay code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Key>,
    /// The location of the value's bytes.
    #[serde(skip)]
    pub contents: Contents,
}

/// The location of the bytes of a [`Data`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contents {
    /// The image holds them.
    Bytes(Cow<'static, [u8]>),
    /// The host's code has the same bytes in its read-only data, this far from the start of the program's
    /// [`IMAGE_SECTION`].
    InProgram(i64),
}

impl Default for Contents {
    fn default() -> Self {
        Contents::Bytes(Cow::default())
    }
}

impl Data {
    /// The given value, which has more than eight bytes, for a variable of the first module.
    pub fn new(symbol: String, bytes: Vec<u8>) -> Self {
        let (size, contents) = (bytes.len() as u64, Contents::Bytes(bytes.into()));
        Data { symbol, module: 0, size, key: None, contents }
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
    /// The PTX of a [`Template`](crate::Template), which the driver compiles only for a variant.
    Template,
}

impl CodeKind {
    /// Whether a device loads such code to run its kernels as they are.
    pub fn is_loadable(self) -> bool {
        matches!(self, CodeKind::Ptx | CodeKind::Cubin)
    }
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

impl Image {
    /// The version that this release writes, and the newest that it reads.
    pub const VERSION: u32 = 2;

    /// Creates an image from a manifest and its code.
    pub fn new(manifest: Manifest, code: Vec<Code>) -> Self {
        Image { manifest, code, data: Vec::new() }
    }

    /// The same image with the given data.
    pub fn with_data(self, data: Vec<Data>) -> Self {
        Image { data, ..self }
    }

    /// Serialises the image.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = [MAGIC.as_slice(), &Self::VERSION.to_le_bytes()].concat();
        let mut add = |chunk: &[u8]| {
            bytes.extend((chunk.len() as u64).to_le_bytes());
            bytes.extend_from_slice(chunk);
        };
        add(&to_json(&self.manifest));
        add(&to_json(&self.code));
        self.code.iter().for_each(|code| add(&code.bytes));
        add(&to_json(&self.data));
        for data in &self.data {
            match &data.contents {
                Contents::Bytes(value) => add(value),
                Contents::InProgram(distance) => add(&distance.to_le_bytes()),
            }
        }
        bytes
    }

    /// Reads every image in the contents of an [`IMAGE_SECTION`], skipping a linker's padding.
    pub fn read_all(bytes: &[u8]) -> Result<Vec<Image>, FormatError> {
        Image::read_each(bytes, |value| value.to_vec().into())
    }

    /// Like [`read_all`](Self::read_all), but does not copy the data.
    pub fn read_in_place(bytes: &'static [u8]) -> Result<Vec<Image>, FormatError> {
        Image::read_each(bytes, Cow::Borrowed)
    }

    fn read_each<'a>(mut bytes: &'a [u8], keep: Keep<'a>) -> Result<Vec<Image>, FormatError> {
        let mut images = Vec::new();
        while let Some(start) = bytes.iter().position(|&byte| byte != 0) {
            bytes = &bytes[start..];
            images.push(Image::take(&mut bytes, keep)?);
        }
        Ok(images)
    }

    fn take<'a>(bytes: &mut &'a [u8], keep: Keep<'a>) -> Result<Image, FormatError> {
        *bytes = bytes.strip_prefix(MAGIC).ok_or(FormatError::NotAnImage)?;
        let version = u32::from_le_bytes(take_array(bytes)?);
        FormatError::check_version("image", version, Self::VERSION)?;
        let manifest = Manifest::from_json(take_chunk(bytes)?)?;
        let mut code: Vec<Code> = from_json(take_chunk(bytes)?)?;
        for code in &mut code {
            code.bytes = take_chunk(bytes)?.to_vec();
        }
        let mut data: Vec<Data> =
            if version == 1 { Vec::new() } else { from_json(take_chunk(bytes)?)? };
        for data in &mut data {
            let chunk = take_chunk(bytes)?;
            data.contents = match chunk.try_into() {
                Ok(distance) => Contents::InProgram(i64::from_le_bytes(distance)),
                Err(_) if chunk.len() as u64 == data.size => Contents::Bytes(keep(chunk)),
                Err(_) => return Err(FormatError::Truncated),
            };
        }
        Ok(Image { manifest, code, data })
    }
}

/// Makes some of the bytes that are being read last.
type Keep<'a> = fn(&'a [u8]) -> Cow<'static, [u8]>;

pub(crate) fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, FormatError> {
    json::from_slice(bytes).map_err(|cause| FormatError::Damaged(cause.to_string()))
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    json::to_vec(value).expect("an image's maps have only string keys")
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
        let code = Code::new(CodeKind::Ptx, Arch::OLDEST, b"code\0\0".to_vec());
        let held = Data::new("table".into(), vec![7; 20]);
        let elsewhere = Data { contents: Contents::InProgram(-4096), module: 1, ..held.clone() };
        Image::new(manifest, vec![code.clone(), code.in_module(1)]).with_data(vec![held, elsewhere])
    }

    #[test]
    fn an_image_of_version_1_is_one_module() {
        let manifest = r#"{"version":1,"maths":"libm","variables":[],"kernels":[{"name":"k","path":"a::k",
            "symbol":"k","source":{"file":"a.rs","line":1,"column":1},"params":[],"max_threads":null,
            "min_blocks":null,"fp":"exact","needs":null,"reports":false,"waits":false,"prints":false,
            "allocates":false,"stack_reserve":null}]}"#;
        let mut old = b"WARPWEFT\x01\0\0\0".to_vec();
        for chunk in [manifest, r#"[{"kind":"ptx","arch":"sm_75"}]"#, "code"] {
            old.extend((chunk.len() as u64).to_le_bytes().into_iter().chain(chunk.bytes()));
        }
        let [old, new] =
            Image::read_all(&[old, image().to_bytes()].concat()).unwrap().try_into().unwrap();
        assert_eq!(old.code, [Code::new(CodeKind::Ptx, Arch::OLDEST, "code".into())]);
        assert_eq!((old.manifest.kernels[0].module, old.data, new), (0, Vec::new(), image()));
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
        assert_eq!(message, "the image has format version 9, and this release reads 1 to 2");
    }
}
