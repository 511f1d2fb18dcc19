//! Writing PTX.

use super::{STAGE, cycles, names};
use crate::llvm::{Module, Output};
use crate::plan::Plan;
use crate::target::{Program, PtxVersion};
use crate::{Error, contract};

pub(crate) fn ptx(plan: &Plan, program: Program) -> Result<String, Error> {
    let inline = program.module.instructions().filter_map(|call| Some(program.ptx_of(call)?.isa));
    let machine = program.target.machine(
        inline
            .chain(for_initialisers(&program.module))
            .chain(for_panics(&program.module))
            .max()
            .unwrap_or_default(),
    )?;
    names::rewrite(&program.module);
    let forward = cycles::cut(&program.module);
    let ptx = machine
        .emit(program.module, Output::Assembly)
        .map_err(|cause| Error::internal(STAGE, cause))?;
    let ptx = cycles::declare(String::from_utf8_lossy(&ptx).into_owned(), &forward);
    contract::check_ptx(plan, &program.left_out, &ptx)?;
    Ok(ptx)
}

/// Unless ptxas is told that a function never returns, callers keep values safe across their calls.
fn for_panics(module: &Module) -> Option<PtxVersion> {
    module
        .definitions()
        .any(|it| !it.is_kernel() && it.is_marked("noreturn"))
        .then_some(PtxVersion(64))
}

/// An initialiser whose pointers do not lie in whole words has to spell them out byte by byte.
fn for_initialisers(module: &Module) -> Option<PtxVersion> {
    let mut data = module.variables().into_iter().filter_map(|variable| module.data(variable));
    data.any(|data| data.pointers.iter().any(|(at, _)| at % 8 != 0 || data.bytes.len() % 8 != 0))
        .then_some(PtxVersion(71))
}
