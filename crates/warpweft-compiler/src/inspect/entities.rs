//! The kernels and variables of some code, without measuring them.

use std::path::Path;

use warpweft_image::Arch;

use crate::formats::{Item, Object, Symbol};
use crate::merge::compile_ltoir;
use crate::toolkit::Tools;
use crate::{Error, Input, Kind};

/// Something that the host can look up.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Entity {
    /// Its name in the code.
    pub symbol: String,
    /// Whether it is a kernel, and not a variable.
    pub is_kernel: bool,
}

/// What PTX, a cubin, LTO-IR or the first entry of a fatbin defines. LTO-IR has to be compiled to show
/// that, for `arch` and with the toolkit at `toolkit`.
pub fn entities(input: &Input, arch: Arch, toolkit: Option<&Path>) -> Result<Vec<Entity>, Error> {
    let symbols = match Object::forms_of(input)?.swap_remove(0) {
        it if it.kind == Kind::Ltoir => {
            compile_ltoir(&it, &[], &Tools::new(toolkit), arch)?.symbols
        }
        it => it.symbols,
    };
    let defined = symbols.into_iter().filter(|it| !it.is_undefined() && !it.is_function());
    let entity =
        |it: Symbol| Entity { is_kernel: matches!(it.item, Item::Kernel(_)), symbol: it.name };
    Ok(defined.map(entity).collect())
}
