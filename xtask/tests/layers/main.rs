//! Each crate's modules form layers. A module imports only from the rows below its own, so the
//! modules of one row never import each other. Test code is exempt.

mod imports;

use std::fs;
use std::path::Path;

use imports::{Import, imports};

/// The layers of one crate.
struct Layers {
    /// The rows, from the top down. A path such as `kernel::params` takes that part out of `kernel`.
    rows: &'static [&'static [&'static str]],
    /// The imports that may break the rule: the module that imports, and the path that it imports from.
    exceptions: &'static [(&'static str, &'static str)],
}

const COMPILER: Layers = Layers {
    rows: &[
        &["explain", "inspect"],
        &["driver"],
        &["emit"],
        &["collect", "lower", "merge", "optimise", "check", "finish"],
        &["toolkit"],
        &["rewrite", "faults"],
        &["analysis", "flow"],
        &["host"],
        &["model"],
        &["formats"],
        &["target"],
        &["llvm", "path", "error"],
        &["log", "sys"],
    ],
    exceptions: &[],
};

#[test]
fn the_compiler_keeps_to_its_layers() {
    COMPILER.check("warpweft-compiler");
}

const LIBRARY: Layers = Layers {
    rows: &[
        &["prelude", "__private"],
        &["iter", "ranks"],
        &["runtime"],
        &["backend"],
        &["support"],
        &["kernel"],
        &["emulator"],
        &["abi"],
        &["error", "log", "sys"],
    ],
    exceptions: &[
        // The exported macro `shared!` lives at the crate's root, and expands to public paths.
        ("prelude", "shared"),
        ("kernel", "shared"),
        ("kernel::memory::shared_memory", "__private"),
        // Users find the host's side of tensor maps beside the kernel's.
        ("kernel::tensor::tma", "runtime::memory::tiled"),
        // These barriers must notice a failed launch, and the compiler looks for that code in `support`.
        ("kernel::groups::cluster", "support::waits"),
        ("kernel::groups::cooperative", "support"),
    ],
};

#[test]
fn the_library_keeps_to_its_layers() {
    LIBRARY.check("warpweft");
}

impl Layers {
    fn check(&self, krate: &str) {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates").join(krate).join("src");
        let violations = self.violations(&root);
        assert!(violations.is_empty(), "in {krate}:\n{}", violations.join("\n"));
    }

    /// The row and the name of the innermost layer that holds a path.
    fn layer_of(&self, path: &str) -> Option<(usize, &'static str)> {
        let rows = self.rows.iter().enumerate();
        let layers = rows.flat_map(|(row, names)| names.iter().map(move |&name| (row, name)));
        layers.filter(|(_, name)| is_within(path, name)).max_by_key(|(_, name)| name.len())
    }

    /// What is wrong with the crate whose source is in `root`, or with this table.
    fn violations(&self, root: &Path) -> Vec<String> {
        let (modules, imports) = imports(root);
        let homeless = modules.iter().filter(|module| self.layer_of(module).is_none());
        let mut found = Vec::from_iter(homeless.map(|module| format!("`{module}` is in no layer")));
        let layers = self.rows.iter().copied().flatten();
        let missing = layers.filter(|&layer| !modules.iter().any(|module| module == layer));
        found.extend(missing.map(|layer| format!("the layer `{layer}` does not exist")));

        let mut unused = self.exceptions.to_vec();
        for Import { module, path } in imports {
            let Some((row, layer)) = self.layer_of(&module) else { continue };
            let is_below = |(other_row, other)| other_row > row || other == layer;
            if self.layer_of(&path).is_some_and(is_below) {
                continue;
            }
            let applies =
                |(from, to): &(&str, &str)| is_within(&module, from) && is_within(&path, to);
            unused.retain(|exception| !applies(exception));
            if !self.exceptions.iter().any(applies) {
                found.push(format!("`{module}` imports `{path}`, which is not below `{layer}`"));
            }
        }
        let unused = unused.into_iter();
        found.extend(unused.map(|(from, to)| format!("`{from}` needs no exception for `{to}`")));
        found
    }
}

fn is_within(path: &str, module: &str) -> bool {
    path.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

#[test]
fn each_way_to_break_the_layers_is_reported() {
    const LAYERS: Layers = Layers {
        rows: &[&["top"], &["left", "right"], &["top::base", "gone"]],
        exceptions: &[("right", "top::Allowed"), ("right", "left")],
    };
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("top")).unwrap();
    for (file, text) in [
        ("lib.rs", "mod top; mod left; mod right; mod stray {} pub use top::{A as B}; fn f() {}"),
        ("top/mod.rs", "mod base; use crate::{left::A, right::{self, B}};"),
        ("top/base.rs", "use super::Up; mod inner { use super::{Own, super::Far}; }"),
        (
            "left.rs",
            "use crate::{top::base::Fine, right::Beside, B};
             // crate::top::InComment
             pub(in crate::left) fn f() { println!(\"{}\", crate::top::in_macro(crate::f())); }
             #[cfg(test)] mod tests { use crate::top::InTest; }
             #[cfg(test)] mod absent;",
        ),
        ("right.rs", "pub(super) use crate::top::Allowed;"),
    ] {
        fs::write(root.path().join(file), text).unwrap();
    }
    assert_eq!(
        LAYERS.violations(root.path()),
        [
            "`stray` is in no layer",
            "the layer `gone` does not exist",
            "`top::base` imports `top::Up`, which is not below `top::base`",
            "`top::base::inner` imports `top::Far`, which is not below `top::base`",
            "`left` imports `right::Beside`, which is not below `left`",
            "`left` imports `top::A`, which is not below `left`",
            "`left` imports `top::in_macro`, which is not below `left`",
            "`left` imports `f`, which is not below `left`",
            "`right` needs no exception for `left`",
        ]
    );
}
