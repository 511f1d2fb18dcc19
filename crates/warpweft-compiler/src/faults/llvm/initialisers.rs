//! Rewrites initialisers as plain bytes and addresses.
//!
//! LLVM 22 lays out nothing else reliably. It leaves out the padding of a vector (llvm-project#201246)
//! and the top byte of an integer such as an `i65` (llvm-project#201184), writes zeros for the address
//! of a block, drops the value of an array in shared memory, and crashes on `half`, `fp128`, packed
//! bits and sums with an address.
//!
//! A private variable is also padded to whole words: an atomic on a byte updates the word around it,
//! and a table of addresses whose size is no multiple of eight needs a newer PTX.

use super::Code;
use crate::Error;
use crate::llvm::{AddressSpace, Type, Value};

pub(super) fn rewrite(code: &Code) -> Result<(), Error> {
    let module = code.module;
    for variable in module.variables().into_iter().filter(|&variable| needs_rewriting(variable)) {
        if variable.ty().address_space() == AddressSpace::SHARED {
            return Err(Error::Link(format!(
                "`{}` has an initialiser, which a variable in shared memory cannot have",
                variable.name()
            )));
        }
        let mut data = module.data(variable).ok_or_else(|| {
            Error::Link(format!(
                "the initialiser of `{}` cannot be written in PTX, which has only numbers, and the \
                 addresses of variables and functions plus an offset",
                variable.name()
            ))
        })?;
        let word = match (variable.linkage().is_local(), data.pointers.is_empty()) {
            (false, _) => 1,
            (true, true) => 4,
            (true, false) => 8,
        };
        data.resize(data.bytes.len().max(1).next_multiple_of(word));
        let new = module.redefine(variable, data.to_constant(module.context()));
        new.set_alignment(new.alignment().max(word as u64));
    }
    Ok(())
}

fn needs_rewriting(variable: Value) -> bool {
    let Some(value) = variable.initialiser().filter(|_| !variable.is_intrinsic()) else {
        return false;
    };
    let (ty, is_blank) = (value.ty(), value.is_zero() || value.is_undefined());
    let is_laid_out_rightly = match ty.is_struct() || ty.is_array() || ty.is_pointer() {
        true => is_blank,
        false => is_register(ty) && !value.is_constant_expression(),
    };
    match variable.ty().address_space() {
        AddressSpace::SHARED => !is_blank,
        _ => variable.linkage().is_local() || !is_laid_out_rightly,
    }
}

/// Whether a type is a scalar that PTX has too.
fn is_register(ty: Type) -> bool {
    !ty.is_vector() && matches!(ty.bits(), Some(8 | 16 | 32 | 64))
}
