//! Makes a template read each integer that can be bound through a marked copy, which the runtime can replace with a
//! constant by editing one line of the PTX.

use warpweft_image::Binding;

use crate::analysis::launch::Constants;
use crate::llvm::Builder;
use crate::model::{DeviceModule, Plan};
use crate::target::Target;

pub(super) fn mark(plan: &Plan, device: &DeviceModule) {
    if device.bindings.is_empty() || device.target == Target::Replay {
        return;
    }
    let context = device.module.context();
    for (kernel, entry) in plan.entries(device) {
        for (value, input) in Constants::new(kernel, &device.module, entry).inputs {
            let Some(index) = device.bindings.iter().position(|binding| binding.input == input)
            else {
                continue;
            };
            let (bits, constraints) =
                if value.ty().int_bits() > Some(32) { (64, "=l,l") } else { (32, "=r,r") };
            let (users, word) = (value.users(), context.int(bits));
            let builder = if value.is_instruction() {
                Builder::after(value)
            } else {
                Builder::at_start(entry)
            };
            let (marker, wide) = (Binding::marker(index, bits), builder.resize(value, word));
            let copy = builder.pure_ptx(word, &marker, constraints, &[wide]);
            let copy = builder.resize(copy, value.ty());
            for user in users {
                let uses = user
                    .operands()
                    .into_iter()
                    .enumerate()
                    .filter(|&(_, operand)| operand == value);
                uses.for_each(|(place, _)| user.set_operand(place, copy));
            }
        }
    }
}
