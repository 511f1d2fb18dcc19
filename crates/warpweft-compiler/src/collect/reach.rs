//! Finds the code and data that the kernels can reach, across modules. The search stops at each function that
//! a stand-in replaces.

use std::collections::{HashMap, HashSet};

use warpweft_image::{FpMode, Maths, paths};

use super::library::{Library, Symbol};
use crate::analysis::graph;
use crate::host::extensions::{BUILD_FEATURES, Extensions};
use crate::host::stand_ins::{self, StandIn};
use crate::host::support::{
    CALLED_LATE, GLOBALISATION, PANIC_CPU_EXTENSION, PANIC_FOREIGN_EXTENSION, PANIC_WITH_INDICES,
};
use crate::host::{builtins, heap, scopes, x86};
use crate::llvm::{Block, Opcode, Value};
use crate::{Error, Job, log, path};

/// The target of a reference to a global, after symbol resolution.
#[derive(Clone)]
pub(super) enum Resolution {
    /// This definition, which may be the global itself.
    Definition(Symbol),
    /// This stand-in replaces the global.
    StandIn(Symbol),
    /// The intrinsic of this name replaces the global.
    Intrinsic(String),
    /// No bitcode defines the global.
    Undefined,
}

#[derive(Default)]
pub(super) struct Reach {
    /// The definitions to link.
    pub(super) definitions: HashSet<Symbol>,
    /// Every global that they mention, in the order found.
    pub(super) mentioned: Vec<(Symbol, Resolution)>,
    /// Definitions, each with one that it does not mention but that lowering may make it need.
    pub(super) implied: Vec<(Symbol, Symbol)>,
    /// Whether some function has a stand-in that depends on its callers.
    pub(super) has_scoped_stand_ins: bool,
}

struct Walk<'a> {
    library: &'a mut Library,
    maths: Maths,
    /// The modes whose code also needs libdevice's form of each transcendental function.
    libdevice_modes: Vec<FpMode>,
    /// The functions under [`paths::SUPPORT`], by the rest of their paths.
    support: HashMap<String, Symbol>,
    /// The CPU extensions that a device claims to have.
    extensions: Option<Extensions>,
    reach: Reach,
    seen: HashSet<Symbol>,
    pending: Vec<Symbol>,
}

impl Reach {
    pub(super) fn from(
        library: &mut Library,
        job: &Job,
        roots: Vec<Symbol>,
        maths: Maths,
        libdevice_modes: Vec<FpMode>,
    ) -> Result<Reach, Error> {
        library.read_mentioning(Some("warpweft"), "support")?;
        let support: HashMap<_, _> = library
            .definitions()
            .filter_map(|(name, symbol)| Some((path::relative(name, paths::SUPPORT)?, symbol)))
            .collect();
        // A doctest's kernels may be built with more extensions than its dependencies are.
        let extensions = BUILD_FEATURES
            .iter()
            .find_map(|&path| support.get(path))
            .map(|marker| Extensions::of(roots.iter().chain([marker]).map(|symbol| symbol.value)));
        let mut walk = Walk {
            library,
            maths,
            libdevice_modes,
            support,
            extensions,
            reach: Reach::default(),
            seen: HashSet::new(),
            pending: roots.clone(),
        };
        for path in GLOBALISATION.into_iter().filter(|_| job.globalises) {
            let needed = walk.support.get(path).copied();
            let functions = roots.iter().filter(|root| root.value.is_function());
            functions.for_each(|&root| walk.imply(root, needed));
        }
        walk.pending.extend(CALLED_LATE.iter().filter_map(|path| walk.support.get(*path)));
        walk.pending.extend(walk.support.get(PANIC_WITH_INDICES));
        walk.visit_pending()?;
        if heap::may_replace_c_allocator(job) {
            walk.replace_c_allocator();
            walk.visit_pending()?;
        }
        Ok(walk.reach)
    }
}

impl Walk<'_> {
    fn visit_pending(&mut self) -> Result<(), Error> {
        while let Some(symbol) = self.pending.pop() {
            if self.reach.definitions.insert(symbol) {
                self.visit(symbol)?;
            }
        }
        Ok(())
    }

    /// Gives every function of C's allocator its stand-in, if the program needs one that the driver lacks.
    fn replace_c_allocator(&mut self) {
        let mut undefined = Vec::from_iter(self.reach.mentioned.iter_mut());
        undefined.retain(|(symbol, resolution)| {
            matches!(resolution, Resolution::Undefined) && symbol.value.is_function()
        });
        let mut names = undefined.iter().map(|(symbol, _)| symbol.value.name());
        let Some(needed) = names.find(|name| heap::OWN_C_ALLOCATOR.contains(&name.as_str())) else {
            return;
        };
        log!(
            "C's allocator takes its blocks from the global one, since the driver has no `{needed}`"
        );
        for (symbol, resolution) in undefined {
            let path = heap::c_stand_in(&symbol.value.name());
            if let Some(&stand_in) = path.and_then(|path| self.support.get(&path)) {
                *resolution = Resolution::StandIn(stand_in);
                self.pending.push(stand_in);
            }
        }
    }

    fn visit(&mut self, user: Symbol) -> Result<(), Error> {
        let (Symbol { module, value }, mut globals) = (user, Vec::new());
        if value.is_function() {
            self.library.modules[module].read_body(value);
            for instruction in live_instructions(value) {
                globals.extend(graph::mentions(instruction));
                if let Some(builtin) = builtins::needed_by(instruction) {
                    let builtin = self.library.find(&builtin)?;
                    self.imply(user, builtin);
                }
                if let Some(assembly) = x86::Assembly::called_by(instruction) {
                    assembly
                        .stand_ins()
                        .for_each(|path| self.imply(user, self.support.get(path).copied()));
                }
            }
        } else if value.is_variable() {
            globals.extend(value.initialiser().into_iter().flat_map(Value::globals_within));
        }
        for symbol in globals.into_iter().map(|value| Symbol { module, value }) {
            if self.seen.insert(symbol) {
                let resolution = self.resolution(symbol)?;
                if let Resolution::Definition(next) | Resolution::StandIn(next) = resolution {
                    self.pending.push(next);
                }
                self.reach.mentioned.push((symbol, resolution));
            }
        }
        Ok(())
    }

    fn imply(&mut self, user: Symbol, needed: Option<Symbol>) {
        self.pending.extend(needed);
        self.reach.implied.extend(needed.map(|needed| (user, needed)));
    }

    fn resolution(&mut self, symbol: Symbol) -> Result<Resolution, Error> {
        if symbol.value.is_function() {
            for (_, path) in scopes::stand_ins_for(&symbol.value.name()) {
                self.reach.has_scoped_stand_ins = true;
                self.pending.extend(self.support.get(path));
            }
            let stand_in = match stand_ins::of(symbol.value, self.maths) {
                Some(StandIn::Intrinsic(name)) => return Ok(Resolution::Intrinsic(name)),
                Some(StandIn::Support(path)) => {
                    let stand_in = self.support.get(&path).copied();
                    if let Some(allocator) = stand_in.filter(|_| path.starts_with("heap::")) {
                        for path in heap::support_needed() {
                            self.imply(allocator, self.support.get(&path).copied());
                        }
                    }
                    stand_in
                }
                Some(StandIn::Named { module, name }) => {
                    self.support.iter().find_map(|(path, &symbol)| {
                        let found = path.strip_prefix(module)?.rsplit("::").next()?;
                        (found == name && symbol.value.is_function()).then_some(symbol)
                    })
                }
                None => None,
            };
            if let Some(stand_in) = stand_in {
                for fp in self.libdevice_modes.clone() {
                    for name in stand_ins::needed_of_libdevice(&stand_in.value.name(), fp) {
                        let function = self.library.find(&name)?;
                        self.imply(stand_in, function);
                    }
                }
                return Ok(Resolution::StandIn(stand_in));
            }
        }
        let definition =
            if symbol.value.is_intrinsic() { None } else { self.library.resolve(symbol)? };
        let can_run = |global| self.extensions.as_ref().is_none_or(|have| have.suffice_for(global));
        let is_excluded = |global: Value| {
            let excludes = |have: &Extensions| have.exclude_foreign(&global.name());
            global.is_function()
                && !global.is_intrinsic()
                && self.extensions.as_ref().is_some_and(excludes)
        };
        let panic = |path| {
            self.support.get(path).copied().map_or(Resolution::Undefined, Resolution::StandIn)
        };
        Ok(match definition {
            Some(found) if !can_run(found.value) => panic(PANIC_CPU_EXTENSION),
            Some(found) => Resolution::Definition(found),
            None if is_excluded(symbol.value) => panic(PANIC_FOREIGN_EXTENSION),
            None => Resolution::Undefined,
        })
    }
}

/// The instructions that can run on a device. Coverage counters are erased. Cleanup code for unwinding, and code
/// for the CPU device, are removed later. Here they lose their references to globals, so that the linker does
/// not bring those in.
fn live_instructions(function: Value) -> Vec<Value> {
    function.remove_personality();
    let blocks = function.blocks();
    let Some(&entry) = blocks.first() else { return Vec::new() };
    let reachable: HashSet<_> = HashSet::from_iter(graph::closure(&[entry], successors_on_device));
    let mut live = Vec::new();
    for block in blocks {
        for instruction in block.instructions() {
            if instruction.callee_name().is_some_and(|name| name.starts_with("llvm.instrprof.")) {
                instruction.erase();
            } else if reachable.contains(&block) {
                live.push(instruction);
            } else {
                poison_globals(instruction);
            }
        }
    }
    live
}

/// A block's successors, less the one that it takes only on the CPU device, where the target is zero.
fn successors_on_device(block: Block) -> Vec<Block> {
    let is_target = |name: String| path::symbol_is(&name, paths::TARGET);
    match block.terminator().as_branch() {
        Some((test, [_, otherwise]))
            if test.is(Opcode::ICMP)
                && test.predicate_name() == "eq"
                && test.operand(1).as_int() == Some(0)
                && test.operand(0).callee_name().is_some_and(is_target) =>
        {
            vec![otherwise]
        }
        _ => block.successors(),
    }
}

fn poison_globals(instruction: Value) {
    for (index, operand) in instruction.operands().into_iter().enumerate() {
        if operand.globals_within().into_iter().any(|global| !global.is_intrinsic()) {
            instruction.set_operand(index, operand.ty().poison());
        }
    }
}
