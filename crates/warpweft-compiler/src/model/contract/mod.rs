//! The symbol contract: after every stage, each kernel and variable that the manifest lists or that an input
//! shows to the host must still exist as it was described.

use warpweft_image::{Kernel, MemorySpace, Variable};

use crate::Error;
use crate::formats::{Binding, Class, Item, Object, Slot, Symbol, ir};
use crate::llvm::AddressSpace;
use crate::model::{DeviceModule, Plan};

/// The address space that holds a variable of this memory space.
pub(crate) fn address_space(space: MemorySpace) -> AddressSpace {
    if space == MemorySpace::Constant { AddressSpace::CONSTANT } else { AddressSpace::GLOBAL }
}

/// The Rust kernels and variables that a device module must define.
pub(crate) fn promises(plan: &Plan, device: &DeviceModule) -> Vec<Symbol> {
    let symbol =
        |name: &String, item| Symbol { name: name.clone(), binding: Binding::Strong, item };
    let kernels =
        plan.kernels.iter().filter(|kernel| !device.left_out.contains(&kernel.spec.symbol));
    let kernels = kernels.map(|kernel| match kernel.is_operator {
        true => symbol(&kernel.spec.symbol, Item::Function(None)),
        false => symbol(&kernel.spec.symbol, Item::Kernel(params(&kernel.spec))),
    });
    let variable = |&Variable { symbol: ref name, space, size, align, .. }| {
        symbol(name, Item::Variable { space, size: size.max(1), align: Some(align) })
    };
    let variables = plan.variables.iter().map(|variable| &variable.spec).map(variable);
    let statics = plan.statics.iter().filter(|known| !device.left_out.contains(&known.symbol));
    let statics = statics.map(|known| {
        symbol(
            &known.symbol,
            Item::Variable { space: MemorySpace::Global, size: known.size, align: None },
        )
    });
    kernels.chain(variables).chain(statics).collect()
}

/// The parameters of a kernel's entry, including the hidden ones.
pub(crate) fn params(kernel: &Kernel) -> Vec<Slot> {
    let declared = kernel.params.iter().flat_map(|param| {
        param.pieces.iter().map(|piece| piece.size).chain(param.indirect.then_some(8))
    });
    let hidden = [kernel.reports, kernel.stack_reserve.is_some(), kernel.takes_heap];
    let hidden = hidden.into_iter().filter(|&is_taken| is_taken);
    let sizes = declared.chain(hidden.map(|_| 8)).chain(kernel.derived.iter().map(|_| 8));
    sizes.map(|size| Slot { class: Class::Bits, size, align: None }).collect()
}

/// The kernels and variables that the inputs show to the host. Weak variables are left out: they are C++'s
/// inline variables, which nothing looks up.
pub(crate) fn of_objects<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Vec<Symbol> {
    let is_promised = |symbol: &&Symbol| {
        symbol.is_host_visible()
            && (symbol.binding == Binding::Strong || matches!(symbol.item, Item::Kernel(_)))
    };
    objects.into_iter().flat_map(|object| &object.symbols).filter(is_promised).cloned().collect()
}

/// Runs LLVM's verifier on a stage's module, and checks the contract. It also checks the two markers,
/// `llvm.used` and `externally_initialized`, that protect the symbols in later stages.
pub(crate) fn check_module(
    stage: &'static str,
    plan: &Plan,
    device: &DeviceModule,
) -> Result<(), Error> {
    let module = &device.module;
    module.verify().map_err(|cause| Error::internal(stage, cause))?;
    let promises = [promises(plan, device), device.merged.visible.clone()].concat();
    check_symbols(stage, &promises, &ir::symbols(module))?;
    let retained = module.retained();
    check(stage, &promises, |promise| {
        let global = module.get(&promise.name).ok_or("is gone")?;
        require(!global.linkage().is_local(), "is no longer visible")?;
        require(retained.contains(&global), "is missing from `llvm.used`")?;
        // Nothing writes an input's constant or an untagged one, so folding it is harmless.
        let is_fixed = |symbol: &Symbol| {
            let is_untagged = plan.statics.iter().any(|known| known.symbol == symbol.name);
            (is_untagged || device.merged.visible.contains(symbol)) && global.is_read_only()
        };
        require(
            !global.is_variable() || global.is_externally_initialised() || is_fixed(promise),
            "could be folded to its initialiser",
        )
    })
}

/// The size to which a variable is padded if it needs more alignment than the driver gives a small one.
pub(crate) const PADDED_SIZE: u64 = 2 << 20;

/// Checks the contract on the symbols of any kind of code.
pub(crate) fn check_symbols(
    stage: &'static str,
    promises: &[Symbol],
    found: &[Symbol],
) -> Result<(), Error> {
    let found: std::collections::HashMap<_, _> =
        found.iter().map(|symbol| (&symbol.name, symbol)).collect();
    check(stage, promises, |promise| {
        let symbol = found.get(&promise.name).ok_or("is gone")?;
        require(!symbol.is_undefined(), "is no longer defined")?;
        match (&promise.item, &symbol.item) {
            (Item::Kernel(old), Item::Kernel(new)) => {
                let size = |slot: &Slot| slot.size;
                require(old.iter().map(size).eq(new.iter().map(size)), "has other parameters")
            }
            (Item::Kernel(_), _) => Err("is no longer a kernel"),
            (
                &Item::Variable { space, size, align },
                &Item::Variable { space: new_space, size: new_size, align: new_align },
            ) => {
                require(space == new_space, "is in another memory space")?;
                let is_aligned = align.zip(new_align).is_none_or(|(old, new)| new >= old);
                let is_padded = size < new_size && new_size == PADDED_SIZE;
                require(
                    (size == new_size || is_padded) && is_aligned,
                    "has another size or alignment",
                )
            }
            _ => require(promise.is_function() && symbol.is_function(), "is of another kind"),
        }
    })
}

/// The result of checking one symbol. An error describes how the symbol changed.
type Verdict = Result<(), &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn check(
    stage: &'static str,
    promises: &[Symbol],
    verdict: impl Fn(&Symbol) -> Verdict,
) -> Result<(), Error> {
    promises.iter().try_for_each(|promise| {
        let broken = |change: &str| Error::Contract {
            stage,
            symbol: promise.name.clone(),
            change: change.into(),
        };
        verdict(promise).map_err(broken)
    })
}

#[cfg(test)]
mod tests;
