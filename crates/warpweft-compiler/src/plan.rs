//! What is to be compiled: the manifest's entries, with what only the compiler needs beside them.

use warpweft_image as image;
use warpweft_image::{Key, Manifest, Maths};

use crate::llvm::Value;
use crate::target::Program;
use crate::{Diagnostic, Purpose};

/// Every kernel and host-visible variable, each sorted by symbol.
#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) maths: Maths,
    pub(crate) kernels: Vec<Kernel>,
    pub(crate) variables: Vec<Variable>,
}

#[derive(Clone)]
pub(crate) struct Kernel {
    pub(crate) spec: image::Kernel,
    pub(crate) key: Key,
    /// The Rust function that runs one thread, given the addresses of its arguments.
    pub(crate) body: String,
    /// One for each of `spec.params`.
    pub(crate) params: Vec<Param>,
}

#[derive(Clone)]
pub(crate) struct Param {
    /// Whether it may hold host pointers, as a closure may.
    pub(crate) unchecked: bool,
    pub(crate) pointee_align: u64,
    /// For a read-only slice, the size of an element. Otherwise zero.
    pub(crate) read_only_element: u64,
}

#[derive(Clone)]
pub(crate) struct Variable {
    pub(crate) spec: image::Variable,
    pub(crate) key: Key,
    /// The Rust static that starts with it.
    pub(crate) global: String,
}

impl Plan {
    /// The kernels that a program holds, each with its entry.
    pub(crate) fn entries<'a>(
        &'a self,
        program: &'a Program,
    ) -> impl Iterator<Item = (&'a Kernel, Value)> {
        self.kernels
            .iter()
            .filter_map(|kernel| Some((kernel, program.module.get(&kernel.spec.symbol)?)))
    }

    /// Keys mean nothing outside one compilation, so an export has none.
    pub(crate) fn manifest(self, purpose: Purpose) -> Manifest {
        let keyed = |key| (purpose != Purpose::Export).then_some(key);
        let mut manifest = Manifest::new(self.maths);
        for Kernel { mut spec, key, .. } in self.kernels {
            spec.key = keyed(key);
            manifest.kernels.push(spec);
        }
        for Variable { mut spec, key, .. } in self.variables {
            spec.key = keyed(key);
            manifest.variables.push(spec);
        }
        manifest
    }
}

impl Kernel {
    /// The entry's values for each of the source's parameters.
    pub(crate) fn values(&self, entry: Value) -> impl Iterator<Item = Vec<Value>> {
        let mut values = entry.params().into_iter();
        let counts =
            self.spec.params.iter().map(|param| param.pieces.len() + usize::from(param.indirect));
        counts.map(move |count| values.by_ref().take(count).collect())
    }

    /// A problem with this kernel as a whole.
    pub(crate) fn diagnostic(&self, message: String) -> Diagnostic {
        let source = Some(self.spec.source.clone());
        Diagnostic { message, source, kernel: Some(self.key), ..Diagnostic::default() }
    }
}
