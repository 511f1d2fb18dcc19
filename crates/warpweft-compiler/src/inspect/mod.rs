//! Describes any device code, in an artifact or in a built program.
//!
//! This implements `cargo warpweft inspect`, and changes with that command.

mod code;
mod entities;
mod listing;
mod report;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warpweft_image::Arch;

use self::code::Code;
pub use self::entities::{Entity, entities};
pub use self::report::{Kernel, Param, Report, Variable};
use crate::formats::Object;
use crate::log::OrLog;
use crate::toolkit::Tools;
use crate::{Error, Kind};

/// The file to inspect, and the options of the inspection.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inspection {
    /// The artifact or program.
    pub file: PathBuf,
    /// The architecture to describe. With none, the newest that the file has code for.
    pub arch: Option<Arch>,
    /// Whether to list the code, as [`Kind::Ptx`] or as the SASS of [`Kind::Cubin`].
    pub listing: Option<Kind>,
    /// The sysroot of a Rust toolchain, whose LLVM reads bitcode and IR.
    pub sysroot: Option<PathBuf>,
}

impl Inspection {
    /// Reads the file, and compiles its code as far as is needed to measure the kernels.
    pub fn run(&self) -> Result<Report, Error> {
        crate::llvm::catch_missing(Error::Llvm, || self.report())
    }

    fn report(&self) -> Result<Report, Error> {
        let tools = Tools::new(None);
        let mut report = Report { file: self.file.display().to_string(), ..Report::default() };
        for source in code::sources(self, &mut report)? {
            let code = Code::new(self, source, &tools, &mut report.notes)?;
            let sass = code.cubin.as_ref().map(|cubin| listing::disassemble(&cubin.bytes, &tools));
            let sass = sass.unwrap_or_else(|| Err("there is no machine code to list".into()));
            report.add(&code, sass.as_deref().or_log("the report has no machine instructions"))?;
            let listing = match self.listing {
                Some(Kind::Ptx) => {
                    code.ptx_text().map(listing::ptx).ok_or("it holds no PTX; try `--sass`".into())
                }
                Some(_) => sass.map(|sass| listing::sass(&sass)),
                None => continue,
            };
            report.listing.extend(listing.map_err(|cause| self.error(cause))?);
        }
        report.sort();
        Ok(report)
    }

    /// Whether some code suits the architecture that was asked for.
    fn accepts(&self, form: &Object) -> bool {
        self.arch.is_none_or(|arch| form.suits(arch))
    }

    fn error(&self, cause: impl ToString) -> Error {
        Error::input(&self.file, cause)
    }

    /// The manifest that `export` wrote beside the file, which is `NAME.KIND` or `NAME.ARCH.KIND`.
    fn manifest_beside(&self) -> Option<warpweft_image::Manifest> {
        let read = |stem: &Path| {
            let file = stem.with_extension("json");
            let ignored = format!("`{}` is not used as a manifest", file.display());
            warpweft_image::Manifest::from_json(&std::fs::read(&file).or_log(&ignored)?)
                .or_log(&ignored)
        };
        read(&self.file).or_else(|| read(&self.file.with_extension("")))
    }
}
