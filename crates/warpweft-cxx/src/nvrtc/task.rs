//! The worker's task of running NVRTC once.

use std::ffi::{CString, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warpweft_compiler::inspect::{Entity, entities};
use warpweft_compiler::{Input, Kind};
use warpweft_image::Arch;
use warpweft_nvidia::toolkit::{Origin, Toolkit};
use warpweft_nvidia::tools::{self, Form};

use super::Nvrtc;
use crate::error::{Context, Error, Result, ensure};
use crate::session::Session;
use crate::source::joined;
use crate::worker::Failure;

/// NVRTC has none of the host's headers. These are the ones that device code most often asks for.
const STAND_INS: [(&str, &str); 4] = [
    ("stdint.h", include_str!("stdint.h")),
    ("cstdint", "#include <stdint.h>\n"),
    ("stddef.h", "namespace std { using ::size_t; using ::ptrdiff_t; }\n"),
    ("cstddef", "#include <stddef.h>\n"),
];

/// Writes the headers in [`STAND_INS`] to a folder. As in-memory headers they would shadow the user's files.
pub(super) fn stand_ins(session: &Session) -> Result<PathBuf> {
    let dir = session.path("include");
    let write = |&(name, text): &(&str, &str)| fs::write(dir.join(name), text);
    let made = fs::create_dir(&dir).and_then(|()| STAND_INS.iter().try_for_each(write));
    made.cannot("write in", &dir).map(|()| dir)
}

/// The bytes of a C string, without the NUL. A `CString` itself cannot be written as JSON here.
type Text = Vec<u8>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Task {
    name: String,
    text: Text,
    headers: Vec<(Text, Text)>,
    instances: Vec<String>,
    options: Vec<Text>,
    kind: Kind,
    arch: Arch,
    toolkit: OsString,
}

/// The warnings and symbols that accompany NVRTC's code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Metadata {
    pub log: String,
    pub entities: Vec<Entity>,
    /// Each instance that was asked for, with its symbol.
    pub instances: Vec<(String, String)>,
}

impl Task {
    pub(super) fn new(
        job: &Nvrtc,
        kind: Kind,
        toolkit: &Toolkit,
        stand_ins: &Path,
    ) -> Result<Task> {
        let (source, arch) = (&job.source, job.arch.unwrap_or(Arch::OLDEST));
        let c = |bytes: Vec<u8>| {
            CString::new(bytes)
                .map(CString::into_bytes)
                .map_err(|_| Error::Invalid("an option of NVRTC has a NUL byte".into()))
        };
        for name in &job.instances {
            ensure!(
                !name.contains(['\n', '\r', '\0']),
                "the name of an instance must be one line: {name:?}"
            );
        }
        let mut options: Vec<OsString> = match kind {
            Kind::Cubin => vec![format!("-arch={arch}").into()],
            _ => vec![format!("-arch={}", arch.to_string().replace("sm", "compute")).into()],
        };
        options.extend(
            (kind == Kind::Ltoir)
                .then_some(["-dlto", "-rdc=true"])
                .into_iter()
                .flatten()
                .map(Into::into),
        );
        options.extend(source.options());
        options.extend(job.flags.iter().map(Into::into));
        // NVRTC already searches the source's folder first for the source's own `#include "..."`. For
        // other files' includes that folder comes last, so that it shadows no header.
        let dirs = [stand_ins.into()].into_iter().chain(toolkit.include_dirs());
        options.extend(dirs.chain(source.folder.clone()).map(|dir| joined("-I", &dir)));

        let headers = source.headers.iter().map(|(name, text)| (name.as_str(), text.as_slice()));
        Ok(Task {
            name: source.name.clone(),
            text: c(source.text.clone())?,
            headers: headers
                .map(|(name, text)| Ok((c(name.into())?, c(text.into())?)))
                .collect::<Result<_>>()?,
            instances: job.instances.clone(),
            options: options
                .into_iter()
                .map(|option| c(option.into_encoded_bytes()))
                .collect::<Result<_>>()?,
            kind,
            arch,
            toolkit: toolkit.root().into(),
        })
    }

    pub(crate) fn perform(self) -> Result<(Vec<u8>, Metadata), Failure> {
        let root = PathBuf::from(&self.toolkit);
        let failed = |error| match error {
            tools::Error::Call { log, .. } if !log.is_empty() => {
                Failure::Compile { name: self.name.clone(), log }
            }
            error => Failure::Tool(error.to_string()),
        };
        let toolkit = Toolkit::at(&root, Origin::CudaHome);
        let toolkit = toolkit.ok_or_else(|| {
            Failure::Tool(format!("the toolkit in `{}` has gone", root.display()))
        })?;
        let nvrtc = tools::Nvrtc::load(&toolkit).map_err(failed)?;
        let c = |text: Text| CString::new(text).expect("`new` has refused any NUL");
        let headers =
            Vec::from_iter(self.headers.into_iter().map(|(name, text)| (c(name), c(text))));
        let options = Vec::from_iter(self.options.into_iter().map(c));
        let made = nvrtc
            .compile(&self.name, &c(self.text), &headers, &self.instances, &options)
            .map_err(failed)?;
        let form = match self.kind {
            Kind::Ptx => Form::Ptx,
            Kind::Cubin => Form::Cubin,
            _ => Form::Ltoir,
        };
        let code = made.code(form).map_err(failed)?;
        if code.is_empty() {
            return Err(Failure::Link(format!(
                "with these flags, NVRTC does not make {}",
                self.kind
            )));
        }
        let input = Input::new(format!("the code of {} ", self.name), code.clone())?;
        let symbol = |name: &String| Ok((name.clone(), made.symbol(name).map_err(failed)?));
        let metadata = Metadata {
            log: made.log().map_err(failed)?,
            entities: entities(&input, self.arch, Some(&root))?,
            instances: self.instances.iter().map(symbol).collect::<Result<_, Failure>>()?,
        };
        Ok((code, metadata))
    }
}
