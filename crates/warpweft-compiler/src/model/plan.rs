//! The plan of what to compile: the manifest's entries, with the further details that only the compiler
//! needs.

use warpweft_image as image;
use warpweft_image::{Derived, Key, Manifest, Maths, Piece, record};

use crate::formats::ptx;
use crate::llvm::{Module, Value};
use crate::model::markers::{CHECKED_SUFFIX, FAST_SUFFIX};
use crate::model::{DeviceModule, Function, HostPointer};
use crate::{Diagnostic, Purpose, path};

/// Every kernel and host-visible variable, each sorted by symbol.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub(crate) maths: Maths,
    pub(crate) kernels: Vec<Kernel>,
    pub(crate) variables: Vec<Variable>,
    /// The untagged statics that keep a symbol, because other units share them or the runtime fills them.
    pub(crate) statics: Vec<Static>,
    /// The functions that other device code may call.
    pub(crate) functions: Vec<Function>,
    /// Whether each fast entry keeps the general entry's parameters, so that the two can be joined, as in an
    /// export.
    pub(crate) joins_entries: bool,
    /// Whether this is one unit of a program, whose other kernels may be in other modules.
    pub(crate) is_unit: bool,
    /// Whether the kernels are [specialised](crate::Job::specialise).
    pub(crate) specialises: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    pub(crate) spec: image::Kernel,
    pub(crate) key: Key,
    /// The Rust function that runs one thread, given the addresses of its arguments.
    pub(crate) body: String,
    /// One for each of `spec.params`: those of the source, and then those that pass their leaves.
    pub(crate) params: Vec<Param>,
    /// Set if this is the fast entry of the kernel with the same key: the most axes that its grid may have.
    pub(crate) fast_axes: Option<u32>,
    /// Whether this is the kernel's checked entry: a second fast entry, which makes no check a precondition.
    pub(crate) keeps_checks: bool,
    /// Whether its entry is a device function, which takes every value by its address.
    pub(crate) is_operator: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Param {
    /// Whether it is a closure or another value that no trait has shown to be plain data.
    pub(crate) is_closure: bool,
    /// Whether it is a copy of a value that another parameter borrows.
    pub(crate) is_copy: bool,
    pub(crate) pointers: Vec<HostPointer>,
    pub(crate) pointee_align: u64,
    /// For a slice or an output, the size of an element. Otherwise zero.
    pub(crate) element: u64,
    /// For a view, the number of axes, which is also the number of strides at the end of its value. Otherwise
    /// zero.
    pub(crate) view_axes: u32,
    /// For an output such as `Out`, the number of grid axes that its elements are divided over. Otherwise
    /// zero.
    pub(crate) walk_axes: u32,
    /// A hash of the layout of the parameter and of what it points at.
    pub(crate) layout: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Variable {
    pub(crate) spec: image::Variable,
    pub(crate) key: Key,
    /// The Rust static whose first bytes are the variable.
    pub(crate) global: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Static {
    pub(crate) symbol: String,
    pub(crate) size: u64,
}

impl Plan {
    /// A plan with nothing in it.
    pub(crate) fn new(maths: Maths) -> Plan {
        let (kernels, variables, statics, functions) = Default::default();
        let (joins_entries, is_unit, specialises) = (false, false, false);
        Plan { maths, kernels, variables, statics, functions, joins_entries, is_unit, specialises }
    }

    /// Gives a variable of the collected module a symbol that lasts. Returns the variable, which may be a new one.
    pub(crate) fn add_static(&mut self, module: &Module, mut variable: Value) -> Value {
        let path = path::path(&variable.name());
        let stem = if path::is_anonymous(&path) { "data".into() } else { ptx::identifier(&path) };
        let mut symbols = (1..).map(|number| format!("static${stem}_{number}"));
        let symbol =
            symbols.find(|symbol| module.get(symbol).is_none()).expect("there is a free number");
        variable.set_name(&symbol);
        // An atomic on a byte updates the word around it, and PTX has no empty variables.
        let unpadded = module.size_of(variable.value_type());
        let size = unpadded.max(1).next_multiple_of(4);
        if let Some(mut data) = (size != unpadded).then(|| module.data(variable)).flatten() {
            data.resize(size as usize);
            variable = module.redefine(variable, data.to_constant(module.context()));
        }
        variable.set_alignment(variable.alignment().max(4));
        self.statics.push(Static { symbol, size });
        variable
    }

    /// Adds a fast entry after each kernel and, unless they are to be joined, a checked entry after that.
    pub(crate) fn add_fast_entries(&mut self) {
        let kernels = std::mem::take(&mut self.kernels);
        let with_entry = |kernel: Kernel| {
            let mut fast = Kernel { fast_axes: Some(kernel.output_axes()), ..kernel.clone() };
            fast.spec.symbol += FAST_SUFFIX;
            let is_possible = narrow_sizes(&mut fast).is_some();
            if self.joins_entries {
                fast.spec.params.clone_from(&kernel.spec.params);
            }
            let mut checked = Kernel { keeps_checks: true, ..fast.clone() };
            checked.spec.symbol = format!("{}{CHECKED_SUFFIX}", kernel.spec.symbol);
            let count = if is_possible { 3 - usize::from(self.joins_entries) } else { 1 };
            [kernel, fast, checked].into_iter().take(count)
        };
        self.kernels = kernels.into_iter().flat_map(with_entry).collect();
    }

    /// The plan of the module that holds one of a fast entry's templates, which has this index among them.
    pub(crate) fn for_template(&self, kernel: &Kernel, index: usize, derived: &[Derived]) -> Plan {
        let (mut kernel, [first, second]) = (kernel.clone(), record::key_words(kernel.key));
        kernel.key = record::key_from_words([first ^ (index as u64 + 1), second]);
        kernel.spec.derived = derived.into();
        Plan { kernels: vec![kernel], is_unit: self.is_unit, ..Plan::new(self.maths) }
    }

    /// Whether there is no Rust code.
    pub(crate) fn is_empty(&self) -> bool {
        self.kernels.is_empty() && self.variables.is_empty() && self.functions.is_empty()
    }

    /// The kernels that a device module holds, each with its entry function.
    pub(crate) fn entries<'a>(
        &'a self,
        device: &DeviceModule,
    ) -> impl Iterator<Item = (&'a Kernel, Value)> {
        self.kernels
            .iter()
            .filter_map(|kernel| Some((kernel, device.module.get(&kernel.spec.symbol)?)))
    }

    /// Builds the manifest. An export's has no keys, since they mean nothing outside one compilation.
    pub(crate) fn manifest(self, purpose: Purpose) -> Manifest {
        let keyed = |key| (purpose != Purpose::Export).then_some(key);
        let mut manifest = Manifest::new(self.maths);
        for kernel in self.kernels {
            let key = keyed(kernel.entry_key());
            let mut spec = kernel.spec;
            spec.key = key;
            match manifest.kernels.last_mut() {
                Some(general) if kernel.fast_axes.is_some() => {
                    let before = match general.fast_entry {
                        Some(ref mut fast) => &mut fast.fast_entry,
                        None => &mut general.fast_entry,
                    };
                    *before = Some(Box::new(spec))
                }
                _ => manifest.kernels.push(spec),
            }
        }
        for Variable { mut spec, key, .. } in self.variables {
            spec.key = keyed(key);
            manifest.variables.push(spec);
        }
        manifest
    }
}

/// Makes a fast entry take only the low halves of its lengths and `usize` arguments. Returns `None` if a
/// parameter's index or offset is too large for a precondition's steps.
fn narrow_sizes(kernel: &mut Kernel) -> Option<()> {
    u16::try_from(kernel.params.len()).ok()?;
    for index in 0..kernel.params.len() {
        let mut pieces = kernel.spec.params[index].pieces.clone();
        for piece in pieces.iter_mut().filter(|piece| kernel.is_narrowed(index, piece.offset)) {
            u16::try_from(piece.offset).ok()?;
            *piece = Piece::new(piece.offset, 4, 4);
        }
        kernel.spec.params[index].pieces = pieces;
    }
    Some(())
}

impl Kernel {
    /// A key that tells a kernel's entries apart.
    pub(crate) fn entry_key(&self) -> Key {
        let [first, second] = record::key_words(self.key);
        let number = u64::from(self.fast_axes.is_some()) + u64::from(self.keeps_checks);
        record::key_from_words([first, second ^ number])
    }

    /// Whether a parameter has the length of a buffer, or of one of its axes, at this offset.
    pub(crate) fn is_length(&self, param: usize, offset: u64) -> bool {
        let (spec, strides) = (&self.spec.params[param], u64::from(self.params[param].view_axes));
        spec.access.is_some() && (8..spec.size - 8 * strides).contains(&offset)
    }

    /// Whether a fast entry takes only the low half of the piece at this offset.
    pub(crate) fn is_narrowed(&self, param: usize, offset: u64) -> bool {
        let spec = &self.spec.params[param];
        self.is_length(param, offset)
            || spec.access.is_none() && spec.primitive.as_deref() == Some("usize")
    }

    /// The most axes that any of its outputs has, or three if it has none.
    fn output_axes(&self) -> u32 {
        let walks = self.params.iter().map(|param| param.walk_axes).filter(|&axes| axes > 0);
        walks.max().unwrap_or(3)
    }

    /// Whether it takes a buffer that has a length.
    pub(crate) fn has_lengths(&self) -> bool {
        self.spec.params.iter().any(|param| param.access.is_some() && param.pieces.len() > 1)
    }

    /// Whether the kernel has an output such as `Out`.
    pub(crate) fn walks(&self) -> bool {
        self.params.iter().any(|param| param.walk_axes > 0)
    }

    /// The entry function's parameters, grouped by the source parameter that they belong to.
    pub(crate) fn values(&self, entry: Value) -> impl Iterator<Item = Vec<Value>> {
        let mut values = entry.params().into_iter();
        let counts =
            self.spec.params.iter().map(|param| param.pieces.len() + usize::from(param.indirect));
        counts.map(move |count| values.by_ref().take(count).collect())
    }

    /// Builds a diagnostic that points at the kernel's definition.
    pub(crate) fn diagnostic(&self, message: String) -> Diagnostic {
        let source = Some(self.spec.source.clone());
        Diagnostic { message, source, kernel: Some(self.key), ..Diagnostic::default() }
    }
}
