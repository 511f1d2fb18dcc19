//! Takes the initial values of large variables out of the code.
//!
//! As PTX, a byte takes five characters, and the driver reads only a few megabytes of those in a second. So
//! the code gets a variable of zeros, which the runtime fills from the image when it loads the code. A
//! value that holds addresses stays in the code, since only the driver knows them.

use std::collections::HashMap;

use warpweft_image::Data;

use crate::llvm::{Module, Value};
use crate::model::Collected;
use crate::{log, path};

/// The size in bytes of the largest initial value that stays in the code. Constant memory holds no more, so
/// its variables always stay.
const LARGEST_IN_CODE: u64 = 64 << 10;

pub(super) fn extract(collected: &mut Collected) {
    // The lower stage has yet to read the text of each `ptx!`.
    let records =
        collected.ptx_calls().into_iter().filter_map(|call| call.operand(0).initialiser());
    let texts = Vec::from_iter(records.flat_map(Value::globals_within));

    let Collected { module, plan, statics: refused, data, .. } = collected;
    // A tagged static's tag is an address, and is of no use to a device.
    for variable in &plan.variables {
        let Some(global) = module.get(&variable.global) else { continue };
        if let Some(mut value) = module.data(global) {
            value.resize(variable.spec.size as usize);
            module.redefine(global, value.to_constant(module.context()));
        }
    }

    // rustc copies a constant into each codegen unit that uses it.
    let mut constants: HashMap<Value, Value> = HashMap::new();
    for variable in module.variables() {
        let name = variable.name();
        let Some(value) = large_value(module, variable) else { continue };
        if texts.contains(&variable) || refused.iter().any(|refused| refused.global == name) {
            continue;
        }
        let is_constant = variable.is_read_only() && !variable.has_identity();
        if let Some(&first) = constants.get(&value).filter(|_| is_constant) {
            first.set_alignment(first.alignment().max(variable.alignment()));
            variable.replace(first);
            continue;
        }
        let Some(contents) = module.data(variable) else { continue };
        let zeros = module.context().bytes(contents.bytes.len() as u64).zero();
        let mut variable = module.redefine(variable, zeros);
        variable.set_externally_initialised(true);
        let symbol = match plan.variables.iter().find(|tagged| tagged.global == name) {
            Some(tagged) => tagged.spec.symbol.clone(),
            None => {
                variable = plan.add_static(module, variable);
                variable.name()
            }
        };
        constants.extend(is_constant.then_some((value, variable)));
        data.push(Data::new(symbol, contents.bytes));
    }
}

/// A variable's initial value, if that is large, is not all zeros and holds no address.
fn large_value(module: &Module, variable: Value) -> Option<Value> {
    let value = variable.initialiser()?;
    let is_large = module.size_of(value.ty()) > LARGEST_IN_CODE && !variable.is_thread_local();
    if !is_large || value.is_zero() || value.is_undefined() {
        return None;
    }
    let has_addresses = !value.globals_within().is_empty();
    if has_addresses {
        log!(
            "`{}` is large, and stays in the code since it holds addresses",
            path::path(&variable.name())
        );
    }
    (!has_addresses).then_some(value)
}
