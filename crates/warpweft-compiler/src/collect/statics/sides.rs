//! The program's code as the host and as the device run it.
//!
//! This keeps its own copy of the bitcode, with source lines and with locals promoted to registers. It reads
//! only the units that mention a symbol which the analysis asks about.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::accesses;
use crate::analysis::source::KERNEL_ENTRY;
use crate::collect::Lines;
use crate::collect::library::{Library, Symbol};
use crate::collect::reach::Reach;
use crate::flow::Code;
use crate::llvm::{Machine, Module, Session, Value};
use crate::model::Kernel;
use crate::target::{PtxVersion, Target};
use crate::{Error, Job, Purpose, path};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Host,
    Device,
}

pub(super) struct Sources {
    library: Library,
    machine: Machine,
    /// The module of each global, for the first `indexed` modules.
    module_of: HashMap<Value, usize>,
    indexed: usize,
    aliases: HashMap<Value, Vec<Value>>,
    simplified: HashSet<Value>,
    /// The symbols of the functions that kernels reach.
    on_device: HashSet<String>,
    on_host: HashMap<Value, bool>,
    /// The crates whose unused functions a program that is compiled later may call.
    open_crates: Vec<String>,
    error: Option<Error>,
}

impl Sources {
    /// Opens the bitcode. Also returns an empty module, for its data layout.
    pub(super) fn open(
        session: &Rc<Session>,
        job: &Job,
        reach: &Reach,
        kernels: &[(Kernel, Symbol)],
    ) -> Result<(Sources, Module), Error> {
        let (machine, layout) = (Target::Replay.machine(PtxVersion::default())?, session.empty());
        machine.adopt(&layout);
        let kernels = kernels.iter().filter(|_| job.purpose == Purpose::Library);
        let crates = kernels.filter_map(|(kernel, _)| path::crate_of(&kernel.spec.path));
        let sources = Sources {
            library: Library::open(session, job, Lines::Keep)?,
            machine,
            module_of: HashMap::new(),
            indexed: 0,
            aliases: HashMap::new(),
            simplified: HashSet::new(),
            on_device: reach.definitions.iter().map(|symbol| symbol.value.name()).collect(),
            on_host: HashMap::new(),
            open_crates: crates.map(str::to_owned).collect(),
            error: None,
        };
        Ok((sources, layout))
    }

    /// Fails if some bitcode could not be read.
    pub(super) fn finish(self) -> Result<(), Error> {
        self.error.map_or(Ok(()), Err)
    }

    fn keep_error<T>(&mut self, result: Result<T, Error>) -> Option<T> {
        result.map_err(|error| self.error = Some(error)).ok()
    }

    /// The definition of the static with this symbol.
    pub(super) fn variable(&mut self, name: &str) -> Option<Value> {
        self.named(name).into_iter().find(|global| !global.is_declaration())
    }

    fn named(&mut self, name: &str) -> Vec<Value> {
        let read = self.library.read_mentioning(None, name);
        self.keep_error(read);
        self.library.modules.iter().filter_map(|module| module.get(name)).collect()
    }

    fn module_index(&mut self, global: Value) -> usize {
        for (index, module) in self.library.modules.iter().enumerate().skip(self.indexed) {
            self.module_of.extend(module.globals().into_iter().map(|global| (global, index)));
        }
        self.indexed = self.library.modules.len();
        self.module_of[&global]
    }

    pub(super) fn definition(&mut self, value: Value) -> Option<Value> {
        if value.is_intrinsic() {
            return None;
        }
        let symbol = Symbol { module: self.module_index(value), value };
        let resolved = self.library.resolve(symbol);
        let Symbol { module, value } = self.keep_error(resolved)??;
        if value.is_function() && !self.simplified.contains(&value) {
            self.library.modules[module].read_body(value);
            self.simplify(value);
        }
        Some(value)
    }

    fn simplify(&mut self, function: Value) {
        if self.simplified.insert(function) {
            let result = self.machine.run_on(function, "sroa");
            self.keep_error(result.map_err(|cause| Error::internal("collect", cause)));
        }
    }

    /// A global and its declarations in other modules, with every function body in those modules read.
    fn everywhere(&mut self, global: Value) -> Vec<Value> {
        if let Some(known) = self.aliases.get(&global) {
            return known.clone();
        }
        let all =
            if global.linkage().is_local() { vec![global] } else { self.named(&global.name()) };
        for &alias in &all {
            let module = self.module_index(alias);
            self.library.read_bodies(module);
        }
        self.aliases.insert(global, all.clone());
        all
    }

    /// Whether a chain of users leads from a function up to the program's start without passing through a
    /// kernel.
    fn runs_on_host(&mut self, function: Value) -> bool {
        let (mut pending, mut user_of) = (vec![function], HashMap::from([(function, None)]));
        while let Some(global) = pending.pop() {
            let known = self.on_host.get(&global).copied();
            if known == Some(false) || global.is_function() && global.name().contains(KERNEL_ENTRY)
            {
                continue;
            }
            let is_known = known == Some(true) || is_entry_point(global);
            let users: Vec<_> = match is_known {
                true => Vec::new(),
                false => self.everywhere(global).into_iter().flat_map(owners_of_uses).collect(),
            };
            if is_known || users.is_empty() && self.is_left_to_callers(global) {
                let chain = std::iter::successors(Some(global), |next| user_of[next]);
                self.on_host.extend(chain.map(|global| (global, true)));
                return true;
            }
            for user in users {
                user_of.entry(user).or_insert_with(|| {
                    pending.push(user);
                    Some(global)
                });
            }
        }
        self.on_host.extend(user_of.into_keys().map(|global| (global, false)));
        false
    }

    fn is_left_to_callers(&self, global: Value) -> bool {
        let crates: Vec<_> = self.open_crates.iter().map(String::as_str).collect();
        global.is_function() && path::symbol_is_within(&global.name(), &crates)
    }
}

/// Whether the system or foreign code can start at a global: `main`, a `#[no_mangle]` item, or the
/// list of `#[used]` statics, which holds constructors.
fn is_entry_point(global: Value) -> bool {
    let name = global.name();
    global.is_intrinsic()
        || !global.linkage().is_local() && global.is_function() && path::path(&name) == name
}

/// The functions and variables that mention a constant.
fn owners_of_uses(constant: Value) -> Vec<Value> {
    let owners = |user: Value| match user {
        _ if user.is_instruction() => vec![user.function()],
        _ if user.is_global() => vec![user],
        _ => owners_of_uses(user),
    };
    constant.users().into_iter().flat_map(owners).collect()
}

/// The code of one side.
pub(super) struct View<'a>(pub(super) &'a mut Sources, pub(super) Side);

impl Code for View<'_> {
    fn definition(&mut self, global: Value) -> Option<Value> {
        self.0.definition(global)
    }

    fn aliases(&mut self, global: Value) -> Vec<Value> {
        let all = self.0.everywhere(global);
        // Simplifying a function replaces its instructions, so it must happen before the analysis refers to
        // them.
        for owner in all.iter().copied().flat_map(owners_of_uses).collect::<Vec<_>>() {
            if owner.is_function() && self.runs(owner) {
                self.0.simplify(owner);
            }
        }
        all
    }

    fn runs(&mut self, function: Value) -> bool {
        match self.1 {
            Side::Host => self.0.runs_on_host(function),
            Side::Device => self.0.on_device.contains(&function.name()),
        }
    }

    fn is_known(&mut self, function: Value) -> bool {
        accesses::known(function).is_some()
    }

    fn ignores(&mut self, instruction: Value) -> bool {
        accesses::is_bookkeeping(instruction)
    }
}
