//! Redirects the calls that are made within a [scope](crate::host::scopes) to that scope's stand-ins.
//!
//! rustc may have inlined the function that starts a scope, so this needs debug information. A function that
//! is also reached from outside the scope keeps its calls, and the check stage then judges them as usual.
//!
//! A hasher's fixed seed must not reach other code, so that scope is guarded instead. It takes the functions
//! that it shares with other code, and the statics in which it could leave a seed. Wherever other code refers
//! to one of those, it gets a call of a marker, which the check stage reports unless the code is dead.

use std::collections::{HashMap, HashSet};

use crate::analysis::graph::{self, Graph};
use crate::host::scopes::{self, Scope};
use crate::host::support;
use crate::llvm::{Builder, Module, Value};
use crate::model::Plan;
use crate::model::markers::{SEED_SOURCE, SEEDED_STATIC};
use crate::{log, path};

/// The crates whose statics never hold a caller's data.
const RUNTIME: [&str; 5] = ["core", "alloc", "std", "std_detect", "warpweft"];

/// Redirects each call that belongs to a scope to a new declaration, and adds the declaration and its stand-in
/// to `stand_ins`.
pub(super) fn rewrite(module: &Module, plan: &Plan, stand_ins: &mut Vec<(String, String)>) {
    let mut candidates = Vec::new();
    for function in module.functions() {
        let name = function.name();
        for (scope, stand_in) in scopes::stand_ins_for(name.trim_end_matches(".replaced")) {
            candidates
                .extend(support::find(module, stand_in).map(|found| (scope, function, found)));
        }
    }
    if candidates.is_empty() {
        return;
    }
    let bodies = plan.kernels.iter().map(|kernel| &kernel.body);
    let roots = (bodies.chain(plan.functions.iter().map(|function| &function.body)))
        .chain(plan.variables.iter().map(|variable| &variable.global))
        .chain(stand_ins.iter().map(|(_, stand_in)| stand_in));
    let roots = Vec::from_iter(roots.filter_map(|name| module.get(name)));
    let symbols = module.instructions().flat_map(frames).collect();

    for &(scope, _) in scopes::STAND_INS {
        let in_scope = |candidate: &&(Scope, _, _)| candidate.0 == scope;
        let candidates = Vec::from_iter(candidates.iter().filter(in_scope));
        if candidates.is_empty() {
            continue;
        }
        let heads = scope.heads(&symbols);
        if heads.is_empty() {
            continue;
        }
        let outside = Outside::new(&roots, heads);
        let mut taken = HashSet::new();
        if scope == Scope::HasherSeed {
            let sources = Vec::from_iter(candidates.iter().map(|candidate| candidate.1));
            let Some(seeding) = guard_seeds(module, &outside, &sources, &symbols) else { continue };
            taken = seeding;
        }
        for &(_, function, stand_in) in candidates {
            let mut calls = function.calls();
            calls.retain(|&call| !outside.contains(call) || taken.contains(&call.function()));
            let name = format!("{}.scoped", function.name());
            let scoped = module.add_function(&name, function.value_type());
            calls.iter().for_each(|call| call.set_operand(call.arguments().len(), scoped));
            if !outside.globals.contains(&function) {
                // The remaining uses take the function's address, as a `LazyLock` does.
                function.replace_uses(scoped);
            }
            match scoped.is_used() {
                true => stand_ins.push((scoped.name(), stand_in.name())),
                false => scoped.erase(),
            }
        }
    }
}

/// Returns the symbols of an instruction's inlined frames, and then of the function that contains it.
fn frames(instruction: Value) -> impl Iterator<Item = String> {
    let inlined = instruction.locations().into_iter().map(|location| location.function);
    inlined.chain([instruction.function().name()])
}

/// The code and data that are reachable from the roots without passing through any of some functions.
struct Outside<'a> {
    roots: &'a [Value],
    /// The symbols of those functions, which may have been inlined.
    heads: HashSet<&'a str>,
    globals: HashSet<Value>,
    /// The instructions and variables of the outside that mention each global.
    users: HashMap<Value, Vec<Value>>,
}

impl<'a> Outside<'a> {
    fn new(roots: &'a [Value], heads: HashSet<&'a str>) -> Self {
        let mut users = HashMap::<_, Vec<_>>::new();
        let next = |global: Value| {
            let mut found = Vec::new();
            for (user, mentioned) in mentions(global) {
                if user.is_global() || !frames(user).any(|frame| heads.contains(&*frame)) {
                    mentioned.iter().for_each(|&used| users.entry(used).or_default().push(user));
                    found.extend(mentioned);
                }
            }
            found
        };
        let globals = graph::closure(roots, next).into_iter().collect();
        Outside { roots, heads, globals, users }
    }

    fn contains(&self, instruction: Value) -> bool {
        self.globals.contains(&instruction.function())
            && !frames(instruction).any(|frame| self.heads.contains(&*frame))
    }

    fn users(&self, global: Value) -> impl Iterator<Item = Value> {
        self.users.get(&global).into_iter().flatten().copied()
    }

    /// Returns the instructions at which the outside enters a path to `target` that has only variables and
    /// `shared` functions. Returns `None` if a root is on such a path, since no instruction enters that.
    fn entrances(&self, target: Value, shared: &HashSet<Value>) -> Option<Vec<Value>> {
        let mut entrances = Vec::new();
        let on_path = graph::closure(&[target], |global| {
            let mut next = Vec::new();
            for user in self.users(global) {
                match user.is_global() {
                    true => next.push(user),
                    false if shared.contains(&user.function()) => next.push(user.function()),
                    false => entrances.push(user),
                }
            }
            next
        });
        on_path.iter().all(|global| !self.roots.contains(global)).then_some(entrances)
    }
}

/// Returns each of a function's instructions that mentions globals, or else the variable or alias itself, with
/// those globals.
fn mentions(global: Value) -> Vec<(Value, Vec<Value>)> {
    if global.is_function() {
        let all = global.instructions().into_iter().map(|user| (user, graph::mentions(user)));
        return all.filter(|(_, globals)| !globals.is_empty()).collect();
    }
    let value = if global.is_alias() { Some(global.aliasee()) } else { global.initialiser() };
    vec![(global, value.map(Value::globals_within).unwrap_or_default())]
}

/// Marks the places where other code could get a fixed seed, and returns the code and data that seed hashers.
/// Returns `None` if there is such a place that cannot be marked, in which case no seed may be fixed.
fn guard_seeds(
    module: &Module,
    outside: &Outside,
    sources: &[Value],
    symbols: &HashSet<String>,
) -> Option<HashSet<Value>> {
    let seeding = seeding_code(module, &outside.heads, sources);
    let mut marks = Vec::new();
    let mut guard = |outside: &Outside, target: Value, marker: String| {
        let Some(entrances) = outside.entrances(target, &seeding) else {
            let name = path::path(&target.name());
            log!("no hasher gets a fixed seed, since the host could get it through `{name}`");
            return None;
        };
        marks.extend(entrances.into_iter().map(|entrance| (entrance, marker.clone())));
        Some(())
    };
    for &source in sources {
        let name = path::plain_item(source.name().trim_end_matches(".replaced"));
        for call in outside.users(source).filter(|user| user.callee() == Some(source)) {
            if seeding.contains(&call.function()) {
                guard(outside, call.function(), format!("{SEED_SOURCE}{name}"))?;
            }
        }
    }
    let mut statics = module.variables();
    statics.retain(|&variable| {
        seeding.contains(&variable)
            && outside.globals.contains(&variable)
            && can_hold_seed(module, variable)
    });
    if !statics.is_empty() {
        let readers = outside.heads.iter().copied().chain(scopes::hashing_methods(symbols));
        let outside = Outside::new(outside.roots, readers.collect());
        for variable in statics {
            // A thread-local's storage is nested in closures, whose names are in braces.
            let path = path::path(&variable.name());
            let name = path.split("::{").next().unwrap_or(&path);
            guard(&outside, variable, format!("{SEEDED_STATIC}{name}"))?;
        }
    }
    for (entrance, marker) in marks {
        let marker = module.declare(&marker, module.context().void().function(&[]));
        Builder::before(entrance.past_phis()).call(marker, &[]);
    }
    Some(seeding)
}

/// Returns the globals that are reachable from those hashers' constructors which lead to one of `sources`.
fn seeding_code(module: &Module, heads: &HashSet<&str>, sources: &[Value]) -> HashSet<Value> {
    let mut mentioned = HashMap::<_, Vec<_>>::new();
    for (instruction, globals) in module.definitions().flat_map(mentions) {
        for head in frames(instruction).filter(|frame| heads.contains(&**frame)) {
            mentioned.entry(head).or_default().extend(&globals);
        }
    }
    let graph = Graph::new(module);
    let next = |global: Value| match global {
        _ if sources.contains(&global) => Vec::new(),
        _ if global.is_alias() => global.aliasee().globals_within(),
        _ => graph.references(global).to_vec(),
    };
    let reached = mentioned.values().map(|globals| graph::closure(globals, next));
    let seeding = reached.filter(|reach| sources.iter().any(|source| reach.contains(source)));
    seeding.flatten().filter(|global| !sources.contains(global)).collect()
}

/// Whether a hasher's constructor could leave its seed in a variable. A single byte is too small for one, and is
/// how crates remember whether the processor has an extension.
fn can_hold_seed(module: &Module, variable: Value) -> bool {
    !variable.is_read_only()
        && module.size_of(variable.value_type()) > 1
        && !path::symbol_is_within(&variable.name(), &RUNTIME)
}
