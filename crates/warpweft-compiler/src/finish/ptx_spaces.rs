//! Adds the address space to a generic load, store or atomic in inline PTX, if the optimiser has inferred it.
//!
//! ptxas would keep such an access generic, which is slower.

use crate::llvm::{AddressSpace, Builder, Opcode, Value};
use crate::model::DeviceModule;
use crate::target::PtxVersion;

pub(super) fn rewrite(device: &DeviceModule) {
    if device.inline_ptx.is_empty() {
        return;
    }
    // The rewritten assembly loses its entry in `inline_ptx`, so skip any that sets the version of PTX.
    let is_plain = |&call: &Value| device.ptx_of(call).is_some_and(|ptx| ptx.isa == PtxVersion(0));
    for call in device.module.instructions().filter(is_plain).collect::<Vec<_>>() {
        narrow(call);
    }
}

fn narrow(call: Value) -> Option<()> {
    let (old, mut arguments) = (call.callee()?, call.arguments());
    let (text, constraints) = (old.assembly_text(), old.assembly_constraints());
    let index = arguments.iter().position(|argument| argument.ty().is_pointer())?;
    let address = arguments[index];
    let address = address.is(Opcode::ADDRESS_SPACE_CAST).then(|| address.operand(0))?;
    let space = match address.ty().address_space() {
        AddressSpace::GLOBAL => "global",
        AddressSpace::SHARED => "shared",
        _ => return None,
    };
    let text = with_space(&text, constraints.matches('=').count() + index, space)?;
    arguments[index] = address;
    let ty = call.ty().function(&Vec::from_iter(arguments.iter().map(|argument| argument.ty())));
    let assembly = ty.assembly(&text, &constraints, call.is_marked("convergent"));
    let new = Builder::before(call).call_as(ty, assembly, &arguments);
    new.copy_attributes(call);
    call.replace(new);
    Some(())
}

/// Adds a space to the text, if it is a single generic access whose address is this operand alone.
fn with_space(text: &str, operand: usize, space: &str) -> Option<String> {
    const NAMED: [&str; 6] = [".global", ".shared", ".local", ".const", ".param", "::"];
    let (mnemonic, rest) = text.split_once('.')?;
    let hole = format!("${{{operand}}}");
    let fits = ["atom", "red", "ld", "st"].contains(&mnemonic)
        && text.matches(';').count() == 1
        && text.matches(&hole).count() == 1
        && text.contains(&format!("[{hole}]"))
        && !NAMED.iter().chain(&[".async", ".bulk"]).any(|modifier| text.contains(modifier));
    fits.then(|| format!("{mnemonic}.{space}.{rest}"))
}

#[cfg(test)]
mod tests {
    use super::with_space;

    #[test]
    fn only_a_lone_generic_access_through_the_operand_gets_a_space() {
        let narrowed = with_space("atom.add.u32 ${0}, [${1}], ${2};", 1, "shared");
        assert_eq!(narrowed.unwrap(), "atom.shared.add.u32 ${0}, [${1}], ${2};");
        for text in [
            "st.u64 [${0}], ${1};",
            "st.u64 [${1}], ${1};",
            "ld.global.u32 ${0}, [${1}];",
            "ld.u32 ${0}, [${1}]; ld.u32 ${0}, [${2}];",
            "prefetch.L2 [${1}];",
        ] {
            assert_eq!(with_space(text, 1, "shared"), None, "{text}");
        }
    }
}
