//! A function's PTX as a list of instructions, with the writers and readers of each register.
//!
//! PTX is not in SSA form: a phi is a register that several `mov`s write. Registers are known by name, so
//! those of different inline blocks can be confused, which only makes a rule more cautious.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use warpweft_image::Binding;

use crate::formats::ptx::{self, Edits, Statement, names};

/// Applies each rule in turn to the text of a function.
pub(super) fn rewrite(text: &str, rules: &[fn(&Function) -> Edits]) -> String {
    let function = Function::parse(text);
    for (index, rule) in rules.iter().enumerate() {
        let edits = rule(&function);
        if !edits.is_empty() {
            return rewrite(&ptx::apply(text, edits), &rules[index + 1..]);
        }
    }
    text.into()
}

pub(super) struct Function<'a> {
    pub(super) directives: Vec<Statement<'a>>,
    /// The instructions.
    pub(super) statements: Vec<Statement<'a>>,
    writers: HashMap<&'a str, Vec<usize>>,
    readers: HashMap<&'a str, Vec<usize>>,
    /// The registers to which the runtime may give constants, if this is a template.
    bound: Vec<&'a str>,
    constants: OnceCell<HashSet<&'a str>>,
    from_bound: OnceCell<HashSet<&'a str>>,
}

impl<'a> Function<'a> {
    fn parse(text: &'a str) -> Function<'a> {
        let (directives, statements): (_, Vec<_>) =
            ptx::statements(text).partition(Statement::is_directive);
        let (mut writers, mut readers) = (HashMap::new(), HashMap::new());
        for (index, statement) in statements.iter().enumerate() {
            let (written, read) = statement.operands.split_at(statement.result().into_iter().len());
            let read = [read, &[statement.guard]].concat();
            for (table, operands) in [(&mut writers, written), (&mut readers, &read)] {
                for register in operands.iter().flat_map(|operand| names(operand)) {
                    table.entry(register).or_insert_with(Vec::new).push(index);
                }
            }
        }
        let markers = statements.iter().filter(|copy| Binding::is_marked(&text[copy.range.end..]));
        let bound = markers.filter_map(Statement::result).collect();
        let (constants, from_bound) = Default::default();
        Function { directives, statements, writers, readers, bound, constants, from_bound }
    }

    pub(super) fn writers(&self, register: &str) -> impl Iterator<Item = &Statement<'a>> {
        self.writers.get(register).into_iter().flatten().map(|&index| &self.statements[index])
    }

    pub(super) fn readers(&self, register: &str) -> impl Iterator<Item = &Statement<'a>> {
        self.readers.get(register).into_iter().flatten().map(|&index| &self.statements[index])
    }

    /// Whether a branch depends on this predicate register.
    pub(super) fn guards_branch(&self, predicate: &str) -> bool {
        self.readers(predicate).any(|reader| reader.name() == "bra")
    }

    /// `starts`, and every register that they reach through statements which pass the test.
    pub(super) fn downstream(
        &self,
        starts: impl IntoIterator<Item = &'a str>,
        passes_on: impl Fn(&Statement<'a>) -> bool,
    ) -> HashSet<&'a str> {
        let mut pending = Vec::from_iter(starts);
        let mut found = HashSet::from_iter(pending.iter().copied());
        while let Some(register) = pending.pop() {
            let results = self.readers(register).filter(|reader| passes_on(reader));
            let results = results.filter_map(Statement::result).flat_map(names);
            pending.extend(results.filter(|result| found.insert(result)));
        }
        found
    }

    /// An operand, and the registers and parameters that it may be a copy or a part of.
    pub(super) fn copied_from(&self, operand: &'a str) -> HashSet<&'a str> {
        let passes_on = |writer: &&Statement| {
            writer.is_copy()
                || writer.name() == "cvt" && !writer.opcode.contains(".f")
                || writer.name() == "ld"
        };
        let sources = |register: &'a str| {
            let is_place =
                |source: &&str| source.starts_with(['%', '[']) && !source.starts_with("%p");
            self.writers(register)
                .filter(passes_on)
                .flat_map(Statement::sources)
                .copied()
                .filter(is_place)
                .collect()
        };
        crate::analysis::graph::closure(&[operand], sources).into_iter().collect()
    }

    /// Whether ptxas may find an operand to be a constant. It unrolls loops and folds what it then knows, so
    /// a loop's counter may be one.
    pub(super) fn may_be_constant(&self, operand: &str) -> bool {
        let is_number = |operand: &str| {
            operand.starts_with(|letter: char| letter == '-' || letter.is_ascii_digit())
        };
        let constants = self.constants.get_or_init(|| {
            let is_start = |copy: &&Statement| {
                copy.is_copy() && copy.sources().iter().any(|source| is_number(source))
            };
            let starts = self.statements.iter().filter(is_start).filter_map(Statement::result);
            self.downstream(starts, |statement| !matches!(statement.name(), "ld" | "atom"))
        });
        is_number(operand) || constants.contains(operand) || self.may_be_bound(operand)
    }

    /// Whether an operand may become a constant once the runtime has bound values into a template.
    pub(super) fn may_be_bound(&self, operand: &str) -> bool {
        let computes = |statement: &Statement| !matches!(statement.name(), "ld" | "atom");
        self.from_bound
            .get_or_init(|| self.downstream(self.bound.iter().copied(), computes))
            .contains(operand)
    }

    /// Whether an operand is this number, or a register that may hold it.
    pub(super) fn may_be(&self, number: &str, operand: &str) -> bool {
        operand == number || operand.starts_with('%') && self.may_be_constant(operand)
    }

    /// The edits that replace each statement for which `rule` has a block.
    pub(super) fn replace(&self, rule: impl Fn(&Statement<'a>) -> Option<Block>) -> Edits {
        let edit = |old: &Statement<'a>| Some((old.range.clone(), rule(old)?.text(old.guard)));
        self.statements.iter().filter_map(edit).collect()
    }
}

/// The bits of a register, if it is named as the back ends and our own rules name theirs.
pub(super) fn width(register: &str) -> Option<u32> {
    match register.trim_start_matches('%').trim_end_matches(|letter: char| letter.is_ascii_digit())
    {
        "rs" => Some(16),
        "r" | "f" => Some(32),
        "rd" | "fd" | "words" => Some(64),
        _ => None,
    }
}

/// The instructions that take the place of one, in a scope with registers of its own.
#[derive(Default)]
pub(super) struct Block {
    declarations: String,
    instructions: Vec<String>,
}

impl Block {
    /// Builds the statement, followed by a hidden copy of its result into the same register.
    pub(super) fn hiding_result(statement: &Statement, bits: u32) -> Block {
        let mut block = Block::default().then(statement.opcode, &statement.operands);
        block.push_hidden_copy(bits, statement.operands[0], statement.operands[0]);
        block
    }

    /// Declares a register, and returns its name.
    pub(super) fn register(&mut self, name: &str, bits: u32) -> String {
        let _ = writeln!(self.declarations, "\t.reg .b{bits} %{name};");
        format!("%{name}")
    }

    /// Declares a predicate, and returns its name.
    pub(super) fn predicate(&mut self, name: &str) -> String {
        let _ = writeln!(self.declarations, "\t.reg .pred %{name};");
        format!("%{name}")
    }

    pub(super) fn push(&mut self, opcode: &str, operands: &[&str]) {
        self.instructions.push(format!("{opcode} {};", operands.join(", ")));
    }

    pub(super) fn then(mut self, opcode: &str, operands: &[&str]) -> Block {
        self.push(opcode, operands);
        self
    }

    /// Copies a value in a way that ptxas cannot follow. It sees through moves and masks, but not through a
    /// permutation of bytes that leaves each in its place.
    pub(super) fn push_hidden_copy(&mut self, bits: u32, to: &str, from: &str) {
        let number = self.instructions.len();
        let mut word = |name: &str| self.register(&format!("{name}{number}"), 32);
        let permute = |block: &mut Block, to: &str, from: &str| {
            block.push("prmt.b32", &[to, from, "0", "0x3210"])
        };
        match bits {
            32 => permute(self, to, from),
            16 => {
                let wide = &word("wide");
                self.push("cvt.u32.u16", &[wide, from]);
                permute(self, wide, wide);
                self.push("cvt.u16.u32", &[to, wide]);
            }
            _ => {
                let (low, high) = (&word("low"), &word("high"));
                let pair = &format!("{{{low}, {high}}}");
                self.push("mov.b64", &[pair, from]);
                [low, high].into_iter().for_each(|half| permute(self, half, half));
                self.push("mov.b64", &[to, pair]);
            }
        }
    }

    /// Declares a register that holds a hidden copy of `source`, and returns its name.
    pub(super) fn hidden(&mut self, bits: u32, source: &str) -> String {
        let copy = self.register(&format!("hidden{}", self.instructions.len()), bits);
        self.push_hidden_copy(bits, &copy, source);
        copy
    }

    pub(super) fn text(&self, guard: &str) -> String {
        let guarded =
            |instruction: &String| format!("{guard} {instruction}").trim_start().to_owned();
        let instructions = Vec::from_iter(self.instructions.iter().map(guarded)).join("\n\t");
        match self.declarations.as_str() {
            "" => instructions,
            declarations => format!("{{\n{declarations}\t{instructions}\n\t}}"),
        }
    }
}
