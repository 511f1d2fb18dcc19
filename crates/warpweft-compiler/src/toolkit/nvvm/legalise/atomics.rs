//! Replaces atomics and fences with inline PTX. libNVVM refuses atomic loads and stores, and ignores the
//! orderings and scopes of the other atomics.

use super::{ordered, unsupported};
use crate::Error;
use crate::llvm::{AddressSpace, Opcode, Ordering, Type, Value};

pub(super) fn replacement(atomic: Value) -> Result<String, Error> {
    let scopes = [("block", "cta"), ("cluster", "cluster"), ("device", "gpu")];
    let scope =
        scopes.iter().find(|names| atomic.has_scope(names.0)).map_or("sys", |names| names.1);
    let fence = |kind: &str| ordered("", "void", &format!("fence.{kind}.{scope};"), "", "");
    let ordering = atomic.ordering().expect("it is atomic");
    let total = if ordering == Ordering::SEQ_CST { fence("sc") } else { String::new() };
    let Some(index) = atomic.address_operand() else {
        return Ok(if total.is_empty() { fence("acq_rel") } else { total });
    };

    let pointer = atomic.operand(index).ty();
    let space = match pointer.address_space() {
        AddressSpace::GLOBAL => ".global",
        AddressSpace::SHARED => ".shared",
        _ => "",
    };
    let order = match (ordering, atomic.opcode()) {
        (Ordering::ACQUIRE, _) | (Ordering::SEQ_CST, Some(Opcode::LOAD)) => "acquire",
        (Ordering::RELEASE, _) | (Ordering::SEQ_CST, Some(Opcode::STORE)) => "release",
        (Ordering::ACQ_REL | Ordering::SEQ_CST, _) => "acq_rel",
        _ => "relaxed",
    };
    let name = ["%a", "%b"][index];
    let address = if space.is_empty() && pointer.address_space() != AddressSpace::GENERIC {
        format!("%any = addrspacecast {pointer} {name} to ptr\n%at = ptrtoint ptr %any to i64\n")
    } else {
        format!("%at = ptrtoint {pointer} {name} to i64\n")
    };
    let access = access(atomic, &format!("{order}.{scope}{space}"));
    Ok(total
        + &address
        + &access.ok_or_else(|| unsupported(format!("`{}`", atomic.to_string().trim())))?)
}

/// Builds the IR for the atomic operation on the address `%at`.
fn access(atomic: Value, how: &str) -> Option<String> {
    let word = Word::of(match atomic.opcode()? {
        Opcode::LOAD => atomic.ty(),
        Opcode::STORE => atomic.operand(0).ty(),
        _ => atomic.operand(1).ty(),
    })?;
    let Word { bits, register: w, letter: c, .. } = &word;
    let returning = |ptx: String, inputs: &[&str]| {
        let constraints = format!("={c},l{}", format!(",{c}").repeat(inputs.len()));
        let arguments: String = inputs.iter().map(|name| format!(", {w} {name}")).collect();
        ordered("%old =", w, &ptx, &constraints, &format!("i64 %at{arguments}"))
    };
    Some(match atomic.opcode()? {
        Opcode::LOAD => returning(format!("ld.{how}.b{bits} $0, [$1];"), &[]) + &word.unpack("%r"),
        Opcode::STORE => {
            let (ptx, arguments) =
                (format!("st.{how}.b{bits} [$0], $1;"), format!("i64 %at, {w} %x"));
            word.pack("%x", "%a") + &ordered("", "void", &ptx, &format!("l,{c}"), &arguments)
        }
        Opcode::CMP_XCHG => {
            let (pair, t) = (atomic.ty(), word.ty);
            [
                word.pack("%x", "%b"),
                word.pack("%y", "%c"),
                returning(format!("atom.{how}.cas.b{bits} $0, [$1], $2, $3;"), &["%x", "%y"]),
                word.unpack("%found"),
                format!(
                    "%same = icmp eq {w} %old, %x
                     %half = insertvalue {pair} undef, {t} %found, 0
                     %r = insertvalue {pair} %half, i1 %same, 1"
                ),
            ]
            .concat()
        }
        _ => {
            let name = atomic.update_name()?;
            let (operation, kind) = match name {
                "xchg" => ("exch", 'b'),
                "add" | "sub" => ("add", 'u'),
                "min" | "max" => (name, 's'),
                "umin" | "umax" | "uinc_wrap" | "udec_wrap" => (&name[1..4], 'u'),
                "fadd" if *bits > 16 => ("add", 'f'),
                "fadd" => ("add.noftz", 'f'),
                _ => (name, 'b'),
            };
            let operand = match name {
                "sub" => format!("%x = sub {w} 0, %b\n"),
                _ => word.pack("%x", "%b"),
            };
            let ptx = format!("atom.{how}.{operation}.{kind}{bits} $0, [$1], $2;");
            operand + &returning(ptx, &["%x"]) + &word.unpack("%r")
        }
    })
}

/// A value in memory, and the integer register that holds it.
struct Word {
    ty: Type,
    bits: u32,
    register: String,
    letter: char,
}

impl Word {
    fn of(ty: Type) -> Option<Word> {
        let bits = if ty.is_pointer() { 64 } else { ty.bits()? };
        let (_, letter) = [(8, 'h'), (16, 'h'), (32, 'r'), (64, 'l')]
            .into_iter()
            .find(|class| class.0 == bits)?;
        Some(Word { ty, bits, register: format!("i{}", bits.max(16)), letter })
    }

    fn cast(&self, of_pointer: &'static str, of_byte: &'static str) -> &'static str {
        match self.bits {
            _ if self.ty.is_pointer() => of_pointer,
            8 => of_byte,
            _ => "bitcast",
        }
    }

    fn pack(&self, to: &str, value: &str) -> String {
        format!(
            "{to} = {} {} {value} to {}\n",
            self.cast("ptrtoint", "zext"),
            self.ty,
            self.register
        )
    }

    /// Converts the register `%old` back to the value's type.
    fn unpack(&self, to: &str) -> String {
        format!("{to} = {} {} %old to {}\n", self.cast("inttoptr", "trunc"), self.register, self.ty)
    }
}
