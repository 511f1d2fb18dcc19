//! Gives private symbols names that PTX accepts, that a profiler's user can read, and that hold no
//! hash of the folder that the build ran in.

use std::collections::HashMap;

use crate::formats::ptx::{self, identifier};
use crate::llvm::{Module, Value};
use crate::{Error, path};

const MAX_LEN: usize = 80;

/// Refuses a symbol that PTX cannot have, and that cannot be renamed because other code refers to it.
pub(super) fn check(module: &Module) -> Result<(), Error> {
    let is_identifier = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_$".contains(c))
    };
    // A declaration whose name is not an identifier is either unused, or is reported as undefined.
    let is_invalid = |global: &Value| {
        let name = global.name();
        ptx::KEYWORDS.contains(&&*name)
            || !(is_identifier(&name) || global.is_declaration() || global.is_intrinsic())
    };
    match module.globals().into_iter().find(is_invalid).map(|global| global.name()) {
        Some(name) => Err(Error::Link(format!(
            "`{name}` cannot be a symbol in device code, because PTX reserves it or lacks its \
             characters; rename it, for an export with `#[export(name = \"..\")]`"
        ))),
        None => Ok(()),
    }
}

pub(super) fn rewrite(module: &Module) {
    let is_private =
        |global: &Value| global.linkage().is_local() || global.name().starts_with("warpweft.");
    let private: Vec<_> = module.globals().into_iter().filter(is_private).collect();
    let paths: Vec<_> = private.iter().map(|global| path::path(&global.name())).collect();
    private.iter().for_each(|global| global.set_name(""));
    let mut counts: HashMap<String, usize> = HashMap::new();
    for (global, path) in private.into_iter().zip(paths) {
        let mut name = if path::is_anonymous(&path) { "data".into() } else { identifier(&path) };
        name.truncate(MAX_LEN);
        let count = counts.entry(name.clone()).or_default();
        // No kernel or variable has a `$` in its symbol.
        global.set_name(&format!("_{name}${count}"));
        *count += 1;
    }
}
