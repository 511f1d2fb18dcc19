//! Prints annotations, line tables and the hints of loops.

use std::collections::HashMap;
use std::fmt;

use warpweft_image::Source;

use super::quoted;
use crate::llvm::{Opcode, Value};
use crate::model::markers::STAYS_ROLLED;

/// The module's metadata nodes, which are numbered from 1.
#[derive(Default)]
pub(super) struct Metadata {
    nodes: Vec<String>,
    numbers: HashMap<String, usize>,
    annotations: Vec<usize>,
    unit: Option<usize>,
    /// The current function's subprogram node, and the last location seen in it.
    subprogram: Option<(usize, Source)>,
}

fn source(instruction: Value) -> Option<Source> {
    instruction.locations().pop().map(|location| location.source)
}

impl Metadata {
    fn node(&mut self, text: String) -> usize {
        *self.numbers.entry(text).or_insert_with_key(|text| {
            self.nodes.push(text.clone());
            self.nodes.len()
        })
    }

    fn file(&mut self, source: &Source) -> usize {
        self.node(format!("!DIFile(filename: {}, directory: \"\")", quoted(&source.file)))
    }

    /// A node that lists these numbers.
    pub(super) fn list(&mut self, numbers: &[usize]) -> String {
        let items: Vec<_> = numbers.iter().map(|number| format!("i32 {number}")).collect();
        format!("!{}", self.node(format!("!{{{}}}", items.join(", "))))
    }

    /// Adds an annotation, whose `value` is a number or a node.
    pub(super) fn annotate(&mut self, global: &str, key: &str, value: &str) {
        let ty = if value.starts_with('!') { "" } else { "i32 " };
        let node = self.node(format!("!{{{global}, !\"{key}\", {ty}{value}}}"));
        self.annotations.push(node);
    }

    /// Starts a function, and returns the `!dbg` suffix of its definition.
    pub(super) fn begin(&mut self, function: Value, instructions: &[Value]) -> String {
        self.subprogram = None;
        let Some(first) = instructions.iter().find_map(|&instruction| source(instruction)) else {
            return String::new();
        };
        let (file, line, name) = (self.file(&first), first.line, quoted(&function.name()));
        let unit = self.unit.unwrap_or_else(|| {
            self.node(format!(
                "distinct !DICompileUnit(language: DW_LANG_C99, file: !{file}, isOptimized: true, \
                 emissionKind: DebugDirectivesOnly)"
            ))
        });
        let ty = self.node("!DISubroutineType(types: !{})".into());
        let subprogram = self.node(format!(
            "distinct !DISubprogram(name: {name}, linkageName: {name}, scope: !{file}, file: !{file}, \
             line: {line}, type: !{ty}, isDefinition: true, isOptimized: true, unit: !{unit})"
        ));
        (self.unit, self.subprogram) = (Some(unit), Some((subprogram, first)));
        format!(" !dbg !{subprogram}")
    }

    /// The `!llvm.loop` suffix of a branch that closes a loop which must not be unrolled.
    pub(super) fn hint(&mut self, instruction: Value) -> String {
        let properties = instruction.is(Opcode::BRANCH).then(|| instruction.loop_properties());
        if !properties.flatten().is_some_and(|all| all.iter().any(|name| name == STAYS_ROLLED)) {
            return String::new();
        }
        let hint = self.node("!{!\"llvm.loop.unroll.disable\"}".into());
        let own = self.nodes.len() + 1;
        format!(", !llvm.loop !{}", self.node(format!("distinct !{{!{own}, !{hint}}}")))
    }

    /// The `!dbg` suffix of an instruction.
    pub(super) fn location(&mut self, instruction: Value) -> String {
        let Some((subprogram, last)) = self.subprogram.take() else { return String::new() };
        let at = source(instruction).unwrap_or(last);
        let file = self.file(&at);
        let scope = self.node(format!(
            "!DILexicalBlockFile(scope: !{subprogram}, file: !{file}, discriminator: 0)"
        ));
        let location = self.node(format!(
            "!DILocation(line: {}, column: {}, scope: !{scope})",
            at.line, at.column
        ));
        self.subprogram = Some((subprogram, at));
        format!(", !dbg !{location}")
    }
}

impl fmt::Display for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let annotations: Vec<_> = self.annotations.iter().map(|node| format!("!{node}")).collect();
        writeln!(f, "!nvvm.annotations = !{{{}}}", annotations.join(", "))?;
        if let Some(unit) = self.unit {
            let flag = self.nodes.len() + 1;
            writeln!(f, "!llvm.dbg.cu = !{{!{unit}}}\n!llvm.module.flags = !{{!{flag}}}")?;
            writeln!(f, "!{flag} = !{{i32 1, !\"Debug Info Version\", i32 3}}")?;
        }
        self.nodes.iter().zip(1..).try_for_each(|(node, number)| writeln!(f, "!{number} = {node}"))
    }
}
