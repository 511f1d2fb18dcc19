//! Records in the manifest how its code was made. Nothing in the record depends on the build's location.

use std::path::Path;

use warpweft_image::{InputHash, Provenance};

use crate::toolkit::Tools;
use crate::{Error, Job, Route, formats, llvm};

/// The entry for an input with these contents.
pub fn input_hash(name: &str, bytes: &[u8]) -> InputHash {
    InputHash::new(
        name.into(),
        hmac_sha256::Hash::hash(bytes).map(|byte| format!("{byte:02x}")).concat(),
    )
}

pub(crate) fn provenance(job: &Job, route: Route, tools: &Tools) -> Result<Provenance, Error> {
    let mut provenance = Provenance::default();
    provenance.compilers.insert("warpweft".into(), env!("CARGO_PKG_VERSION").into());
    provenance.compilers.insert("llvm".into(), llvm::load(&job.sysroot).map_err(Error::Llvm)?.1);
    provenance.compilers.extend(tools.versions());

    let archs: Vec<_> = job.archs.iter().map(ToString::to_string).collect();
    let options = [
        ("arch", if archs.is_empty() { "auto".into() } else { archs.join(",") }),
        ("lineinfo", job.lineinfo.to_string()),
        ("panic-messages", if job.format_panics { "full" } else { "brief" }.into()),
        ("pipeline", job.pipeline.to_string()),
        ("route", route.to_string()),
    ];
    provenance.options.extend(options.map(|(name, value)| (name.to_owned(), value)));

    let hash = |path: &Path, bytes: &[u8]| {
        input_hash(&path.file_name().unwrap_or_default().to_string_lossy(), bytes)
    };
    provenance
        .inputs
        .extend(job.inputs.iter().map(|input| hash(input.name.as_ref(), &input.bytes)));
    if let Some(libdevice) = &job.libdevice {
        provenance.inputs.push(hash(libdevice, &formats::read(libdevice)?));
    }
    Ok(provenance)
}
