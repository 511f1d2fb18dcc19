//! Recognises the kinds of device code files, and reads the symbols in each.
//!
//! NVIDIA's libraries trust their input, so every file is validated here before it reaches them.

mod budget;
pub(crate) mod cubin;
pub mod fatbin;
pub mod fuzz;
pub(crate) mod ir;
pub(crate) mod listing;
pub(crate) mod ltoir;
mod object;
pub(crate) mod ptx;
mod symbol;

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use warpweft_image::{Arch, Variant};

pub(crate) use self::object::{LinkInput, Object};
pub(crate) use self::symbol::{Binding, Class, Item, Signature, Slot, Symbol};
use crate::Error;

/// The largest file of device code that is read, in bytes.
pub const MAX_INPUT_SIZE: u64 = 1 << 30;

/// A kind of file that holds device code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// PTX.
    Ptx,
    /// Machine code for one architecture.
    Cubin,
    /// Code for several architectures.
    Fatbin,
    /// NVIDIA's IR for link-time optimisation.
    Ltoir,
    /// LLVM IR as text.
    Ll,
    /// LLVM bitcode.
    Bc,
}

impl Kind {
    /// Every kind.
    pub const ALL: &[Kind] =
        &[Kind::Ptx, Kind::Cubin, Kind::Fatbin, Kind::Ltoir, Kind::Ll, Kind::Bc];

    /// The kind's name, which is also its file extension.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Ptx => "ptx",
            Kind::Cubin => "cubin",
            Kind::Fatbin => "fatbin",
            Kind::Ltoir => "ltoir",
            Kind::Ll => "ll",
            Kind::Bc => "bc",
        }
    }

    /// Recognises a kind from the first bytes of a file.
    fn of(bytes: &[u8]) -> Option<Kind> {
        const BITCODE: [&[u8]; 2] = [b"BC\xc0\xde", b"\xde\xc0\x17\x0b"];
        const IR_STARTS: [&str; 8] =
            ["target ", "define ", "declare ", "source_filename", "@", "%", "!", "; ModuleID"];
        if BITCODE.iter().any(|magic| bytes.starts_with(magic)) {
            Some(Kind::Bc)
        } else if bytes.starts_with(fatbin::MAGIC) {
            Some(Kind::Fatbin)
        } else if bytes.starts_with(ltoir::MAGIC) {
            Some(Kind::Ltoir)
        } else if bytes.starts_with(cubin::MAGIC) {
            cubin::is_for_gpu(bytes).then_some(Kind::Cubin)
        } else {
            let text = text(bytes);
            let is_ir =
                |line: &str| IR_STARTS.iter().any(|start| line.trim_start().starts_with(start));
            if ptx::tokens(&text).next().is_some_and(|first| first.starts_with('.')) {
                Some(Kind::Ptx)
            } else {
                (!text.contains('\0') && text.lines().any(is_ir)).then_some(Kind::Ll)
            }
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Kind::Ptx => "PTX",
            Kind::Cubin => "a cubin",
            Kind::Fatbin => "a fatbin",
            Kind::Ltoir => "LTO-IR",
            Kind::Ll => "LLVM IR",
            Kind::Bc => "LLVM bitcode",
        })
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(name: &str) -> Result<Kind, String> {
        Kind::ALL.iter().copied().find(|kind| kind.name() == name).ok_or_else(|| {
            let known: Vec<_> = Kind::ALL.iter().map(|kind| kind.name()).collect();
            format!("unknown kind `{name}`; the known ones are {}", known.join(", "))
        })
    }
}

/// Device code that the pipeline made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Artifact {
    /// The artifact's format.
    pub kind: Kind,
    /// The target architecture. A fatbin, which holds every architecture of the job, has none.
    pub arch: Option<Arch>,
    /// The artifact's contents.
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

/// Device code to link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) bytes: Vec<u8>,
    pub(crate) is_inlined: bool,
}

impl Input {
    /// Reads a file of at most [`MAX_INPUT_SIZE`] bytes.
    pub fn read(path: &Path) -> Result<Input, Error> {
        Input::new(path.display().to_string(), read(path)?)
    }

    /// Wraps code in memory, which messages will call `name`. The contents decide its kind, and must agree
    /// with the name's extension if that names a kind.
    pub fn new(name: impl Into<String>, bytes: Vec<u8>) -> Result<Input, Error> {
        let name = name.into();
        let ending =
            Path::new(&name).extension().and_then(|ending| ending.to_str()?.parse::<Kind>().ok());
        let cause = match (Kind::of(&bytes), ending) {
            _ if bytes.trim_ascii().is_empty() => "it is empty".into(),
            _ if bytes.len() as u64 > MAX_INPUT_SIZE => too_large(),
            (Some(kind), Some(named)) if kind != named => {
                format!("its name says that it is {named}, but it holds {kind}")
            }
            (Some(kind @ (Kind::Ptx | Kind::Ll)), _) => {
                return Ok(Input {
                    name,
                    kind,
                    bytes: text(&bytes).into_bytes(),
                    is_inlined: false,
                });
            }
            (Some(kind), _) => return Ok(Input { name, kind, bytes, is_inlined: false }),
            (None, _) if bytes.starts_with(cubin::MAGIC) => {
                "it holds the host's machine code, not a GPU's".into()
            }
            (None, Some(named)) => format!("it is not {named}, or it is truncated"),
            (None, None) => "it is not bitcode, LLVM IR, PTX, LTO-IR, a cubin or a fatbin".into(),
        };
        Err(Error::input(name, cause))
    }

    /// Forces every function of this bitcode or IR to be inlined into its callers, whatever its attributes
    /// say.
    pub fn inlined(self) -> Input {
        Input { is_inlined: true, ..self }
    }

    /// Returns the input's format.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn error(&self, cause: impl ToString) -> Error {
        Error::input(&self.name, cause)
    }
}

/// Reads a file, unless it is too large. The read is capped too, since a pipe or a device reports no size.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let read = || {
        let (file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
        if file.metadata()?.len() > MAX_INPUT_SIZE
            || file.take(MAX_INPUT_SIZE + 1).read_to_end(&mut bytes)? as u64 > MAX_INPUT_SIZE
        {
            return Err(std::io::Error::other(too_large()));
        }
        Ok(bytes)
    };
    read().map_err(|error| Error::input(path, error))
}

fn too_large() -> String {
    format!("it is larger than the limit of {} MiB", MAX_INPUT_SIZE >> 20)
}

/// Decodes UTF-8 or UTF-16 text, and normalises its line ends, so that both LLVM and ptxas can read it.
fn text(bytes: &[u8]) -> String {
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(
            &bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect::<Vec<_>>(),
        )
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\0', '\x1a']);
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The little-endian number in `bytes[at..at + len]`.
fn number(bytes: &[u8], at: usize, len: usize) -> Option<u64> {
    let bytes = bytes.get(at..)?.get(..len)?;
    Some(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

/// The architecture that some code declares, which need not be one that Warpweft compiles for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sm {
    pub(crate) number: u32,
    pub(crate) variant: Variant,
}

impl Sm {
    /// Reads `sm_90`, `sm_90a` or `sm_100f`.
    pub(crate) fn parse(text: &str) -> Option<Sm> {
        let number = text.strip_prefix("sm_")?.trim_end_matches(['a', 'f']).parse().ok()?;
        Some(Sm::with_flags(number, text.ends_with('f'), text.ends_with('a')))
    }

    /// The architecture of a header that has a flag for each suffix.
    fn with_flags(number: u32, is_family: bool, is_specific: bool) -> Sm {
        let variant = match (is_family, is_specific) {
            (_, true) => Variant::Specific,
            (true, _) => Variant::Family,
            _ => Variant::Portable,
        };
        Sm { number, variant }
    }

    /// Whether IR or PTX for this can be compiled for `arch`.
    pub(crate) fn compiles_for(self, arch: Arch) -> bool {
        arch.variant() >= self.variant && self.variant.carries_over(self.number, arch.number())
    }

    /// Whether machine code for this can be linked for `arch`.
    pub(crate) fn links_for(self, arch: Arch) -> bool {
        self.compiles_for(arch) && self.number / 10 == arch.number() / 10
    }
}

impl From<Arch> for Sm {
    fn from(arch: Arch) -> Sm {
        Sm { number: arch.number(), variant: arch.variant() }
    }
}

impl fmt::Display for Sm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.number, self.variant.suffix())
    }
}
