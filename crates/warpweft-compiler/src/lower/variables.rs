//! Moves each tagged static to its memory space, under the symbol that the host will ask for.
//!
//! The host may write it at any time, so it is externally initialised, and it is retained even if no kernel
//! reads it. The tag that follows the value in the host's static is dropped.

use warpweft_image::MemorySpace;

use super::{STAGE, claim_name};
use crate::Error;
use crate::llvm::{Linkage, Module};
use crate::model::{Plan, Variable, contract};

pub(super) fn rewrite(module: &Module, plan: &Plan) -> Result<(), Error> {
    let mut variables = Vec::new();
    for Variable { spec, global, .. } in &plan.variables {
        let found = module.get(global).and_then(|host| Some((host, module.data(host)?)));
        let (host, mut data) = found.ok_or_else(|| {
            Error::internal(STAGE, format!("`{}` has no plain initialiser", spec.path))
        })?;
        data.resize(spec.size as usize);
        // PTX has no empty variables.
        data.resize(spec.size.max(1) as usize);
        let value = data.to_constant(module.context());
        let variable =
            module.define("", value, contract::address_space(spec.space), spec.align.max(4));
        variable.set_linkage(Linkage::EXTERNAL);
        variable.set_externally_initialised(true);
        if spec.space == MemorySpace::Managed {
            module.annotate(variable, "managed");
        }
        host.replace(variable.const_cast(host.ty()));
        variables.push(variable);
    }
    // The names are set last, because one static's symbol may be another's name until that is replaced.
    plan.variables
        .iter()
        .zip(&variables)
        .for_each(|(planned, &variable)| claim_name(module, variable, &planned.spec.symbol));
    variables.extend(plan.statics.iter().filter_map(|untagged| module.get(&untagged.symbol)));
    module.retain(&variables);
    Ok(())
}
