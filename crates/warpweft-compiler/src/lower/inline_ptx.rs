//! Turns each `ptx!` into inline assembly.
//!
//! Stable Rust cannot write PTX assembly for the host, so the macro leaves a call that takes a
//! record of the text and the address of a slot for each operand. The optimiser removes the slots.

use std::mem::offset_of;

use warpweft_image::Source;
use warpweft_image::record::{OperandRecord, PtxRecord, Register, Role};

use super::STAGE;
use crate::analysis::needs;
use crate::llvm::{Builder, Context, Module, Place, Type, Value};
use crate::model::{DeviceModule, InlinePtx, Record};
use crate::target::PtxVersion;
use crate::{Diagnostic, Error};

struct Ptx {
    template: String,
    operands: Vec<Operand>,
    arch: String,
    isa: u32,
    options: u32,
    source: Source,
}

struct Operand {
    name: String,
    role: Role,
    register: Register,
    /// For an array of registers, how many. Otherwise zero.
    len: u64,
    /// The text that is substituted into the template for an operand that is not in a register.
    text: String,
}

pub(super) fn rewrite(device: &mut DeviceModule) -> Result<(), Error> {
    let mut problems = Vec::new();
    for call in device.module.calls_of("warpweft.ptx") {
        let ptx = Record::at(&device.module, call.operand(0)).and_then(|record| read(&record));
        let ptx = ptx.ok_or_else(|| Error::internal(STAGE, format!("`{call}` has no record")))?;
        match expand(&device.module, call, &ptx) {
            Ok((assembly, facts)) => {
                // LLVM uniques inline assembly by its text, so two uses of one text share the requirements of
                // both.
                let known = device.inline_ptx.entry(assembly).or_insert_with(|| facts.clone());
                known.arch = needs::together(known.arch.into_iter().chain(facts.arch));
                known.isa = known.isa.max(facts.isa);
                known.waits |= facts.waits;
                known.needs_others |= facts.needs_others;
            }
            Err(message) => problems.push(Diagnostic {
                message,
                source: Some(ptx.source),
                ..Diagnostic::default()
            }),
        }
    }
    problems.dedup();
    if problems.is_empty() { Ok(()) } else { Err(Error::Rejected(problems)) }
}

fn read(record: &Record) -> Option<Ptx> {
    let operand = |record: &Record| {
        use Register::{B16, B32, B64, F32, F64, Pointer, Pred};
        let roles = [Role::In, Role::Out, Role::InOut, Role::Const, Role::Text];
        let role = record.variant(offset_of!(OperandRecord, role), &roles, |role| role as u32)?;
        let registers = [Pred, B16, B32, B64, F32, F64, Pointer];
        let value = record.u64(offset_of!(OperandRecord, value))?;
        Some(Operand {
            name: record.text(offset_of!(OperandRecord, name))?,
            role,
            register: record.variant(
                offset_of!(OperandRecord, register),
                &registers,
                |register| register as u32,
            )?,
            len: if role == Role::Const { 0 } else { value },
            text: match role {
                Role::Const => (value as i64).to_string(),
                _ => record.text(offset_of!(OperandRecord, text))?,
            },
        })
    };
    Some(Ptx {
        template: record.text(offset_of!(PtxRecord, template))?,
        operands: record.list(
            offset_of!(PtxRecord, operands),
            size_of::<OperandRecord>(),
            operand,
        )?,
        arch: record.text(offset_of!(PtxRecord, arch))?,
        isa: record.u32(offset_of!(PtxRecord, isa))?,
        options: record.u32(offset_of!(PtxRecord, options))?,
        source: record.site(offset_of!(PtxRecord, site))?,
    })
}

/// A register's constraint, its type, and the type that its slot holds.
fn class(context: Context, register: Register) -> (&'static str, Type, Type) {
    let same = |constraint, ty| (constraint, ty, ty);
    match register {
        Register::Pred => ("b", context.int(1), context.int(8)),
        Register::B16 => same("h", context.int(16)),
        Register::B32 => same("r", context.int(32)),
        Register::B64 => same("l", context.int(64)),
        Register::F32 => same("f", context.f32()),
        Register::F64 => same("d", context.f64()),
        Register::Pointer => same("l", context.pointer()),
    }
}

fn expand(module: &Module, call: Value, ptx: &Ptx) -> Result<(Value, InlinePtx), String> {
    let has = |option| ptx.options & option != 0;
    let arch = (!ptx.arch.is_empty())
        .then(|| ptx.arch.parse())
        .transpose()
        .map_err(|error| format!("{error}"))?;
    let (context, builder) = (module.context(), Builder::before(call));
    // From here on, an index is a pair of an operand and one of its registers.
    let parts =
        |operand: usize| (0..ptx.operands[operand].len.max(1)).map(move |part| (operand, part));
    let with_role = |roles: [Role; 2]| {
        let operands = (0..ptx.operands.len()).filter(|&i| roles.contains(&ptx.operands[i].role));
        operands.flat_map(parts).collect::<Vec<_>>()
    };
    let outputs = with_role([Role::Out, Role::InOut]);
    let inputs = with_role([Role::In, Role::InOut]);
    let class = |(operand, _): (usize, u64)| class(context, ptx.operands[operand].register);
    let start = |(index, operand): (usize, &Operand)| {
        let slot = builder.offset(call.operand(1), 8 * index as u64);
        if operand.len == 0 { slot } else { builder.load(context.pointer(), slot) }
    };
    let starts: Vec<_> = ptx.operands.iter().enumerate().map(start).collect();
    let slot = |index: (usize, u64)| {
        builder.offset(starts[index.0], index.1 * module.size_of(class(index).2))
    };
    let convert =
        |value: Value, to: Type| if value.ty() == to { value } else { builder.resize(value, to) };

    // LLVM numbers the outputs first. An input that is also an output is tied to it by that number.
    let hole = |index| {
        let number = outputs.iter().chain(&inputs).position(|&other| other == index)?;
        Some(format!("${{{number}}}"))
    };
    let text = fill(&ptx.template, &ptx.operands, |operand| {
        match parts(operand).map(hole).collect::<Option<Vec<_>>>() {
            Some(holes) if ptx.operands[operand].len > 0 => format!("{{{}}}", holes.join(", ")),
            Some(holes) => holes.concat(),
            None => ptx.operands[operand].text.replace('$', "$$"),
        }
    })?;
    let tied =
        |index| outputs.iter().position(|&output| output == index).map(|number| number.to_string());
    // The `&` keeps an output out of the register of an input that the text has yet to read.
    let mut constraints: Vec<_> =
        outputs.iter().map(|&index| format!("=&{}", class(index).0)).collect();
    constraints
        .extend(inputs.iter().map(|&index| tied(index).unwrap_or_else(|| class(index).0.into())));
    // LLVM relies on the call's attributes. NVVM relies on this clobber, or it would move a read past a
    // store.
    constraints.extend((!has(PtxRecord::NOMEM)).then(|| "~{memory}".into()));

    let load =
        |&index: &(usize, u64)| convert(builder.load(class(index).2, slot(index)), class(index).1);
    let arguments: Vec<_> = inputs.iter().map(load).collect();
    let result = match outputs.iter().map(|&index| class(index).1).collect::<Vec<_>>()[..] {
        [] => context.void(),
        [only] => only,
        ref several => context.structure(several),
    };
    let ty = result.function(&arguments.iter().map(|argument| argument.ty()).collect::<Vec<_>>());
    let assembly = ty.assembly(&text, &constraints.join(","), !has(PtxRecord::PURE));
    let run = builder.call_as(ty, assembly, &arguments);
    describe(module, run, ptx.options);
    for (field, &index) in outputs.iter().enumerate() {
        let value = if outputs.len() == 1 { run } else { builder.field(run, field as u64) };
        builder.store(convert(value, class(index).2), slot(index));
    }
    call.erase();
    let waits = !has(PtxRecord::PURE | PtxRecord::NOWAIT);
    // `mapa` gives an address in another block's shared memory, which is freed when that block ends.
    let needs_others = (waits || text.contains("mapa.")) && !has(PtxRecord::NOHANG);
    let (isa, source) = (PtxVersion(ptx.isa), ptx.source.clone());
    Ok((assembly, InlinePtx { arch, isa, waits, needs_others, source }))
}

/// Translates the options of a `ptx!` into attributes on its call.
fn describe(module: &Module, call: Value, options: u32) {
    call.mark("nounwind");
    if options & PtxRecord::PURE == 0 {
        return call.mark("convergent");
    }
    call.mark("willreturn");
    if options & PtxRecord::NOMEM != 0 {
        call.mark("memory");
    } else if let Some(reads) =
        module.get("warpweft.only_reads").and_then(|model| model.marking("memory"))
    {
        call.attach(Place::Function, reads);
    }
}

/// Converts a template to LLVM's assembly syntax. `operand` gives the text for the operand with a given
/// index.
fn fill(
    template: &str,
    operands: &[Operand],
    operand: impl Fn(usize) -> String,
) -> Result<String, String> {
    let (mut text, mut rest, mut positions) = (String::new(), template, 0..);
    while let Some(at) = rest.find(['{', '}', '$']) {
        text += &rest[..at];
        rest = &rest[at..];
        let escapes = [("{{", "{"), ("}}", "}"), ("$", "$$")];
        if let Some((from, to)) = escapes.into_iter().find(|(from, _)| rest.starts_with(from)) {
            text += to;
            rest = &rest[from.len()..];
            continue;
        }
        let hole = rest.strip_prefix('{').and_then(|inside| inside.split_once('}'));
        let (name, after) =
            hole.ok_or("this PTX has an unmatched brace; write `{{` or `}}` for one of PTX's own")?;
        let index = match name.parse() {
            _ if name.is_empty() => positions.next(),
            Ok(index) => Some(index),
            Err(_) => operands.iter().position(|operand| operand.name == name),
        };
        let index = index.filter(|&index| index < operands.len());
        text += &operand(index.ok_or_else(|| format!("this PTX has no operand for `{{{name}}}`"))?);
        rest = after;
    }
    Ok(text + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(template: &str) -> Result<String, String> {
        let operand = |name: &str| Operand {
            name: name.into(),
            role: Role::In,
            register: Register::B32,
            len: 0,
            text: "".into(),
        };
        fill(template, &[operand(""), operand("b")], |index| format!("<{index}>"))
    }

    #[test]
    fn holes_are_filled_and_other_text_is_kept() {
        assert_eq!(filled("{{ $L: {} {} {0} {b} }}").unwrap(), "{ $$L: <0> <1> <0> <1> }");
    }

    #[test]
    fn a_bad_template_says_what_is_wrong() {
        assert!(filled("{c}").unwrap_err().contains("`{c}`"));
        assert!(filled("{2}").unwrap_err().contains("`{2}`"));
        assert!(filled("a }").unwrap_err().contains("unmatched"));
    }
}
