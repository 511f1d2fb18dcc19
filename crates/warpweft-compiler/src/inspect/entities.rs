//! Lists the kernels and variables of some code, without measuring them.

use std::path::Path;

use warpweft_image::Arch;

use crate::formats::{Item, Object, Symbol};
use crate::merge::compile_ltoir;
use crate::toolkit::Tools;
use crate::{Error, Input, Kind};

/// A kernel or variable that the host can look up.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Entity {
    /// Its name in the code.
    pub symbol: String,
    /// Whether it is a kernel, and not a variable.
    pub is_kernel: bool,
}

/// Lists the definitions in PTX, a cubin, LTO-IR or the first entry of a fatbin. LTO-IR has to be compiled
/// first, for `arch` and with the toolkit at `toolkit`.
pub fn entities(input: &Input, arch: Arch, toolkit: Option<&Path>) -> Result<Vec<Entity>, Error> {
    let symbols = match Object::forms_of(input)?.swap_remove(0) {
        object if object.kind == Kind::Ltoir => {
            compile_ltoir(&object, &[], &Tools::new(toolkit), arch)?.symbols
        }
        object => object.symbols,
    };
    let defined =
        symbols.into_iter().filter(|symbol| !symbol.is_undefined() && !symbol.is_function());
    let entity = |symbol: Symbol| Entity {
        is_kernel: matches!(symbol.item, Item::Kernel(_)),
        symbol: symbol.name,
    };
    Ok(defined.map(entity).collect())
}
