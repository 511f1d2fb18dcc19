//! The results of an inspection. A figure that the file does not give is `None`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use warpweft_image::{self as image, MemorySpace, Provenance, Source};

use super::code::Code;
use super::listing;
use crate::emit::spilled;
use crate::formats::{Item, Slot, Sm, Symbol, cubin, ptx};
use crate::model::markers::{CHECKED_SUFFIX, FAST_SUFFIX};
use crate::{Error, path};

/// One file's device code, for one architecture.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// The file.
    pub file: String,
    /// The file's kind, or `program`.
    pub kind: String,
    /// Each architecture and form that it has code in.
    pub code: Vec<String>,
    /// The architecture that the figures are for: the newest, if a program's modules differ.
    pub arch: String,
    /// The version of the instruction set that its PTX declares.
    pub ptx_version: Option<String>,
    /// The kernels.
    pub kernels: Vec<Kernel>,
    /// The fast entries of kernels, for launches that have a thread for each element.
    #[serde(rename = "covered")]
    pub fast_entries: Vec<Kernel>,
    /// The variables that the host can look up.
    pub variables: Vec<Variable>,
    /// The device functions that it offers to other code.
    pub functions: Vec<String>,
    /// The symbols that it needs from other code or from the driver.
    pub undefined: Vec<String>,
    /// The compilers and options that made the file, if a manifest gives them.
    pub provenance: Option<Provenance>,
    /// Notes that explain any omissions from the report.
    pub notes: Vec<String>,
    /// The code of each function by symbol, with source lines, if that was asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub listing: Vec<(String, String)>,
}

/// One kernel.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Kernel {
    /// The kernel's plain name in the source.
    pub name: String,
    /// The symbol of the kernel's entry.
    pub symbol: String,
    /// The kernel's full name, with generic arguments.
    pub path: String,
    /// The source location of the kernel's definition.
    pub source: Option<Source>,
    /// The number of the module that it is in, if the program's image has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<usize>,
    /// The kernel's parameters: the source's if there is a manifest, and else the entry's.
    pub params: Vec<Param>,
    /// The registers of each thread.
    pub registers: Option<u64>,
    /// The static shared memory of each block.
    pub shared_bytes: Option<u64>,
    /// The stack of each thread.
    pub local_bytes: Option<u64>,
    /// The bytes that are stored there to spill registers.
    pub spill_store_bytes: Option<u64>,
    /// The bytes that are loaded back from spills.
    pub spill_load_bytes: Option<u64>,
    /// How often each PTX instruction appears.
    pub ptx_instructions: BTreeMap<String, u64>,
    /// How often each machine instruction appears.
    pub sass_instructions: BTreeMap<String, u64>,
}

/// One parameter.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Param {
    /// The parameter's name.
    pub name: Option<String>,
    /// The parameter's type, as far as it is known.
    #[serde(rename = "type")]
    pub ty: String,
    /// The parameter's size in bytes.
    pub size: u64,
}

/// One variable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variable {
    /// The variable's plain name in the source.
    pub name: String,
    /// The variable's name in the device code.
    pub symbol: String,
    /// The memory that holds it.
    pub space: MemorySpace,
    /// The variable's size in bytes.
    pub size: u64,
    /// The variable's alignment.
    pub align: Option<u64>,
}

impl Report {
    /// Sorts the entries that the modules have added, and removes repeats.
    pub(super) fn sort(&mut self) {
        for kernels in [&mut self.kernels, &mut self.fast_entries] {
            kernels.sort_by(|first, second| first.symbol.cmp(&second.symbol));
        }
        self.variables.sort_by(|first, second| first.symbol.cmp(&second.symbol));
        self.undefined.sort();
        self.undefined.dedup();
        self.notes.dedup();
    }

    pub(super) fn add(&mut self, code: &Code, sass: Option<&str>) -> Result<(), Error> {
        let unread = |cause| Error::input(&self.file, cause);
        let ptx = code.ptx_text().map(ptx::read).transpose().map_err(unread)?;
        let cubin = code
            .cubin
            .as_ref()
            .map(|object| cubin::read(&object.bytes))
            .transpose()
            .map_err(unread)?;
        let sass = listing::functions(sass.unwrap_or_default());
        if Sm::parse(&self.arch) < Some(code.target) {
            self.arch = code.target.to_string();
        }
        self.ptx_version = self.ptx_version.take().max(ptx.as_ref().map(|ptx| ptx.version.into()));
        self.provenance = code.manifest.as_ref().map(|manifest| manifest.provenance.clone());

        let mut symbols = Vec::from_iter(
            code.ptx.iter().chain(&code.cubin).take(1).flat_map(|object| &object.symbols),
        );
        symbols.sort_by_key(|symbol| &symbol.name);
        for symbol @ Symbol { name, item, .. } in symbols {
            match *item {
                _ if symbol.is_undefined() => self.undefined.push(name.clone()),
                Item::Kernel(ref slots) => {
                    let mut kernel = Kernel::new(name, slots, code.manifest.as_deref());
                    kernel.module = code.module;
                    if let Some(used) = cubin.as_ref().and_then(|cubin| cubin.resources.get(name)) {
                        [kernel.registers, kernel.shared_bytes, kernel.local_bytes] =
                            [used.registers, used.shared, used.local].map(Some);
                    }
                    let machine =
                        sass.iter().find(|function| function.0 == name).map(|function| function.1);
                    let marked =
                        |instruction| machine.map(|body| listing::spilled(body, instruction));
                    kernel.spill_store_bytes = spilled(&code.log, name, "stores").or(marked("STL"));
                    kernel.spill_load_bytes = spilled(&code.log, name, "loads").or(marked("LDL"));
                    let body =
                        ptx.iter().flat_map(|ptx| &ptx.bodies).find(|function| function.0 == name);
                    kernel.ptx_instructions =
                        listing::ptx_mix(body.map_or("", |function| function.1));
                    kernel.sass_instructions = listing::sass_mix(machine.unwrap_or_default());
                    let is_fast =
                        [FAST_SUFFIX, CHECKED_SUFFIX].iter().any(|end| name.ends_with(end));
                    if is_fast { &mut self.fast_entries } else { &mut self.kernels }.push(kernel);
                }
                // Skip generated symbols, which have a `$` in their names.
                _ if name.contains('$') => {}
                Item::Function(_) => {
                    self.functions.extend(symbol.is_offered().then(|| name.clone()))
                }
                // Local variables are listed too: the host can look them up, and a whole program from nvcc
                // has no others.
                Item::Variable { space, size, align } => {
                    let known = code
                        .manifest
                        .iter()
                        .flat_map(|manifest| &manifest.variables)
                        .find(|variable| variable.symbol == *name);
                    let plain = known.map_or_else(|| plain_name(name), |known| known.name.clone());
                    self.variables.push(Variable {
                        name: plain,
                        symbol: name.clone(),
                        space,
                        size,
                        align,
                    });
                }
            }
        }
        Ok(())
    }
}

impl Kernel {
    fn new(symbol: &str, slots: &[Slot], manifest: Option<&image::Manifest>) -> Kernel {
        let describes = |kernel: &&image::Kernel| {
            kernel.symbol == symbol
                && crate::model::contract::params(kernel)
                    .iter()
                    .map(|slot| slot.size)
                    .eq(slots.iter().map(|slot| slot.size))
        };
        let all = manifest.into_iter().flat_map(|manifest| &manifest.kernels);
        let mut all = all.flat_map(image::Kernel::entries);
        let Some(known) = all.find(describes) else {
            let params = slots
                .iter()
                .map(|slot| Param { name: None, ty: slot.to_string(), size: slot.size })
                .collect();
            let (name, path) = (plain_name(symbol), path::source_name(symbol));
            return Kernel { name, symbol: symbol.into(), path, params, ..Kernel::default() };
        };
        let param = |param: &image::Param| {
            let ty = match (param.access, param.primitive.as_deref()) {
                (Some(access), element) => {
                    format!("{access:?} [{}]", element.unwrap_or("_")).to_lowercase()
                }
                (None, Some(primitive)) => primitive.into(),
                (None, None) => format!("{} bytes", param.size),
            };
            Param { name: Some(param.name.clone()), ty, size: param.size }
        };
        Kernel {
            name: known.name.clone(),
            symbol: symbol.into(),
            path: known.path.clone(),
            source: Some(known.source.clone()),
            params: known.params.iter().map(param).collect(),
            ..Kernel::default()
        }
    }
}

/// A symbol's name without its namespace, template arguments and parameters.
fn plain_name(symbol: &str) -> String {
    let name = path::source_name(symbol).replace("(anonymous namespace)", "");
    let head = name.split(['<', '(']).next().unwrap_or_default();
    head.rsplit([':', ' ']).next().unwrap_or_default().into()
}
