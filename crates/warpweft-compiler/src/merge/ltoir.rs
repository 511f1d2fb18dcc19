//! Finds the symbols of LTO-IR, which only nvJitLink can read, by compiling it.

use std::collections::BTreeSet;

use warpweft_image::Arch;

use crate::Error;
use crate::formats::{Kind, LinkInput, Object, ltoir};
use crate::toolkit::Tools;

/// Compiles LTO-IR alone, keeping its kernels, its variables and any of `functions` that it defines.
pub(crate) fn compile_ltoir(
    object: &Object,
    functions: &[&str],
    tools: &Tools,
    arch: Arch,
) -> Result<Object, Error> {
    let ptx = tools.optimise(&[object.piece()], functions, arch).map_err(|error| match error {
        Error::Outdated { version } => {
            let versions =
                |ltoir: &[u8]| ltoir::read(ltoir).map(|header| format!(" ({})", header.versions));
            let ours = tools.ltoir(&crate::toolkit::nvvm::keeping(&[]), arch).unwrap_or_default();
            let [theirs, ours] =
                [&*object.bytes, &ours].map(|bytes| versions(bytes).unwrap_or_default());
            let cause = format!(
                "its LTO-IR{theirs} is newer than nvJitLink {version}{ours}; use a toolkit as \
                     new as the one that compiled it"
            );
            Error::input(&object.name, cause)
        }
        Error::Link(said) => {
            Error::input(&object.name, format!("it is truncated or damaged; {said}"))
        }
        other => other,
    })?;
    Object::new(&object.name, Kind::Ptx, ptx.as_bytes())
}

/// Finds the symbols of the LTO-IR among `objects`. Compiling reveals only the functions that are asked for,
/// and those may call others, so this repeats until no new function is missing.
pub(super) fn probe(
    objects: &mut [Object],
    others: &[LinkInput],
    tools: &Tools,
    arch: Arch,
) -> Result<(), Error> {
    let mut asked: Option<BTreeSet<String>> = None;
    loop {
        let symbols = || {
            let of_objects = objects.iter().flat_map(|object| &object.symbols);
            others
                .iter()
                .flat_map(|input| &input.symbols)
                .chain(of_objects)
                .filter(|symbol| symbol.is_function())
        };
        // Functions that other inputs define are asked for too, to reveal duplicate definitions.
        let wanted = symbols().filter(|symbol| symbol.is_undefined() || symbol.is_offered());
        let wanted: BTreeSet<_> = wanted.map(|symbol| symbol.name.clone()).collect();
        let is_met =
            |name: &String| symbols().any(|symbol| symbol.is_offered() && symbol.name == *name);
        if asked.is_some_and(|asked| wanted.difference(&asked).all(is_met)) {
            return Ok(());
        }
        let names: Vec<_> = wanted.iter().map(String::as_str).collect();
        for object in objects.iter_mut().filter(|object| object.kind == Kind::Ltoir) {
            object.symbols = compile_ltoir(object, &names, tools, arch)?.symbols;
        }
        asked = Some(wanted);
    }
}
