//! Gives private symbols names that PTX accepts, that a profiler's user can read, and that hold no
//! hash of the folder that the build ran in.

use std::collections::HashMap;

use crate::collect::identifier;
use crate::llvm::Module;
use crate::path;

const MAX_LEN: usize = 80;

pub(super) fn rewrite(module: &Module) {
    let is_private =
        |it: &crate::llvm::Value| it.linkage().is_local() || it.name().starts_with("warpweft.");
    let private: Vec<_> = module.globals().into_iter().filter(is_private).collect();
    let paths: Vec<_> = private.iter().map(|global| path::path(&global.name())).collect();
    private.iter().for_each(|global| global.set_name(""));
    let mut counts: HashMap<String, usize> = HashMap::new();
    for (global, path) in private.into_iter().zip(paths) {
        let is_anonymous =
            path.is_empty() || ["alloc_", "anon.", "vtable."].iter().any(|it| path.starts_with(it));
        let mut name = if is_anonymous { "data".into() } else { identifier(&path) };
        name.truncate(MAX_LEN);
        let count = counts.entry(name.clone()).or_default();
        // No kernel or variable has a `$` in its symbol.
        global.set_name(&format!("_{name}${count}"));
        *count += 1;
    }
}
