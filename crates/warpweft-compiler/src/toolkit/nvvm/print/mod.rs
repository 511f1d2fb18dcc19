//! Prints a module in the syntax of LLVM 7, which later versions read too.
//!
//! With typed pointers every pointer is an `i8*`, cast at each use. Only the attributes that decide the
//! calling convention, convergence and aliasing are kept. Instruction flags are dropped: the module is
//! already optimised, and older versions draw wrong conclusions from some of them.

/// Appends a line to a printer's text.
macro_rules! put {
    ($printer:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $printer.text.extend([line.as_str(), "\n"]);
    }};
}

mod constants;
mod instructions;
mod metadata;
mod types;

use std::collections::HashMap;

pub(super) use self::constants::quoted;
use self::metadata::Metadata;
use super::Dialect;
use crate::Error;
use crate::llvm::{Block, Linkage, Module, Place, Value};

pub(super) const HEAD: &str = "target datalayout = \"e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-\
    i64:64:64-i128:128:128-f32:32:32-f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64\"\n\
    target triple = \"nvptx64-nvidia-cuda\"\n";

/// The version of NVVM IR, which uses metadata node 0.
pub(super) const VERSION: &str = "!nvvmir.version = !{!0}\n!0 = !{i32 2, i32 0, i32 3, i32 1}\n";

struct Printer {
    dialect: Dialect,
    text: String,
    metadata: Metadata,
    /// The numbers of the current function's parameters and instructions, and of its blocks.
    values: HashMap<Value, usize>,
    blocks: HashMap<Block, usize>,
    /// How many casts have been added to the current function.
    casts: usize,
}

pub(super) fn module(module: &Module, dialect: Dialect) -> Result<String, Error> {
    let mut printer = Printer {
        dialect,
        text: HEAD.into(),
        metadata: Metadata::default(),
        values: HashMap::new(),
        blocks: HashMap::new(),
        casts: 0,
    };
    for alias in module.aliases() {
        alias.replace_uses(alias.aliasee());
    }
    for variable in module.variables().into_iter().filter(|variable| !variable.is_intrinsic()) {
        printer.variable(variable)?;
    }
    for function in module
        .functions()
        .into_iter()
        .filter(|function| function.is_used() || !function.is_declaration())
    {
        printer.function(function)?;
    }
    for variable in module.annotated("managed") {
        printer.annotate(variable, "managed", "1");
    }
    let pointer = module.context().pointer();
    let retained =
        module.retained().into_iter().map(|global| printer.typed(global.const_cast(pointer)));
    let used = used(&printer.ty(pointer), retained.collect::<Result<_, _>>()?);
    Ok([printer.text, used, VERSION.into(), printer.metadata.to_string()].concat())
}

/// The list of globals that link-time optimisation must keep.
pub(super) fn used(pointer: &str, globals: Vec<String>) -> String {
    match (globals.len(), globals.join(", ")) {
        (0, _) => String::new(),
        (len, list) => format!(
            "@llvm.used = appending global [{len} x {pointer}] [{list}], section \"llvm.metadata\"\n"
        ),
    }
}

fn linkage(global: Value) -> &'static str {
    match global.linkage() {
        _ if global.is_declaration() && global.is_variable() => "external ",
        _ if global.is_declaration() => "",
        Linkage::EXTERNAL => "",
        linkage if linkage.is_local() => "internal ",
        _ => "weak_odr ",
    }
}

impl Printer {
    fn variable(&mut self, variable: Value) -> Result<(), Error> {
        let (name, space) = (self.name(variable), variable.ty().address_space().number());
        let external =
            if variable.is_externally_initialised() { "externally_initialized " } else { "" };
        let kind = if variable.is_read_only() { "constant" } else { "global" };
        let value = match variable.initialiser() {
            Some(value) => self.typed(value)?,
            None => self.ty(variable.value_type()),
        };
        let align = match variable.alignment() {
            0 => String::new(),
            align => format!(", align {align}"),
        };
        put!(
            self,
            "{name} = {}addrspace({space}) {external}{kind} {value}{align}",
            linkage(variable)
        );
        Ok(())
    }

    fn function(&mut self, function: Value) -> Result<(), Error> {
        let (ty, params) = (function.value_type(), function.params());
        let is_copy = |index| self.is_typed() && function.copied_type(index).is_some();
        let list = params.iter().enumerate().map(|(index, param)| {
            let name = if is_copy(index) { "copy" } else { "v" };
            format!("{} %{name}{index}", self.param(&[function], index, param.ty()))
        });
        let list: Vec<_> = list.chain(ty.is_variadic().then(|| "...".into())).collect();
        let result = self.result(&[function], ty.result());
        let head = format!(
            "{result} {}({}){}",
            self.name(function),
            list.join(", "),
            attributes(function)
        );
        if function.is_declaration() {
            put!(self, "declare {head}");
            return Ok(());
        }

        let instructions = function.instructions();
        self.values = params.iter().chain(&instructions).copied().zip(0..).collect();
        self.blocks = function.blocks().into_iter().zip(0..).collect();
        self.casts = 0;
        let subprogram = self.metadata.begin(function, &instructions);
        put!(self, "define {}{head}{subprogram} {{", linkage(function));
        for (number, block) in function.blocks().into_iter().enumerate() {
            put!(self, "b{number}:");
            for (index, param) in params
                .iter()
                .enumerate()
                .filter(|_| number == 0 && self.dialect == Dialect::TypedPointers)
            {
                if let Some(copied) = function.copied_type(index) {
                    let from = self.pointer_to(&self.ty(copied), param.ty());
                    put!(
                        self,
                        "  %v{index} = bitcast {from} %copy{index} to {}",
                        self.ty(param.ty())
                    );
                }
            }
            block
                .instructions()
                .into_iter()
                .try_for_each(|instruction| self.instruction(instruction))?;
        }
        put!(self, "}}");
        if function.is_kernel() {
            self.describe_kernel(function);
        }
        Ok(())
    }

    /// Adds the annotations by which older versions recognise a kernel and its launch bounds.
    fn describe_kernel(&mut self, kernel: Value) {
        self.annotate(kernel, "kernel", "1");
        for (attribute, key) in
            [("maxntid", "maxntid"), ("reqntid", "reqntid"), ("cluster_dim", "cluster_dim_")]
        {
            let sizes = kernel.marked_with(&format!("nvvm.{attribute}")).unwrap_or_default();
            for (size, axis) in sizes.split_terminator(',').zip('x'..='z') {
                self.annotate(kernel, &format!("{key}{axis}"), size);
            }
        }
        for key in ["minctasm", "maxnreg", "maxclusterrank"] {
            if let Some(value) = kernel.marked_with(&format!("nvvm.{key}")) {
                self.annotate(kernel, key, &value);
            }
        }
        let stays = |&number: &usize| kernel.param_is_marked(number - 1, "nvvm.grid_constant");
        let constants: Vec<_> = (1..=kernel.params().len()).filter(stays).collect();
        if !constants.is_empty() {
            let list = self.metadata.list(&constants);
            self.annotate(kernel, "grid_constant", &list);
        }
    }

    fn annotate(&mut self, global: Value, key: &str, value: &str) {
        let global = format!("{} {}", self.own_type(global), self.name(global));
        self.metadata.annotate(&global, key, value);
    }
}

/// Prints a function's attributes. A private function gets `noinline`, since the optimiser chose to keep it.
fn attributes(function: Value) -> String {
    let marked = ["convergent", "nounwind", "noreturn", "alwaysinline"].into_iter();
    let marked = marked.filter(|name| function.attribute_value(Place::Function, name).is_some());
    let is_out_of_line = function.linkage().is_local() && !function.is_marked("alwaysinline");
    marked.chain(is_out_of_line.then_some("noinline")).map(|name| format!(" {name}")).collect()
}
