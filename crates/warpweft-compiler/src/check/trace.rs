//! Turns problems with instructions into diagnostics. Each line of the user's that leads to a problem gets
//! one, with the call chain from the kernel.

use std::collections::{HashMap, HashSet, VecDeque};

use warpweft_image::Source;

use super::advice;
use crate::analysis::graph::{self, Graph};
use crate::analysis::source::{Step, steps};
use crate::llvm::Value;
use crate::model::Kernel;
use crate::{Diagnostic, path};

/// An error in an instruction or a variable, with advice on fixing it.
#[derive(Clone)]
pub(super) struct Problem {
    pub(super) message: String,
    pub(super) help: String,
    /// Whether to blame the library function that the user called, if the problem lies inside one.
    pub(super) blames_callee: bool,
    /// The source line to report if there is no debug information.
    pub(super) fallback: Option<Source>,
}

impl Problem {
    pub(super) fn new(message: String, help: impl Into<String>) -> Problem {
        Problem { message, help: help.into(), blames_callee: false, fallback: None }
    }
}

pub(super) type Problems = HashMap<Value, Problem>;

pub(super) fn diagnose(
    graph: &Graph,
    kernel: &Kernel,
    entry: Value,
    problems: &Problems,
) -> Vec<Diagnostic> {
    let affected = leading_to(graph, entry, problems);
    let (mut found, mut lines, mut seen) = (Vec::new(), HashSet::new(), HashSet::new());
    let mut pending = VecDeque::from_iter(affected.contains(&entry).then_some((entry, Vec::new())));
    while let Some((global, above)) = pending.pop_front() {
        let parts = if global.is_function() { global.instructions() } else { vec![global] };
        for part in parts {
            let mentioned = if part.is_global() {
                graph.references(part).to_vec()
            } else {
                graph::mentions(part)
            };
            let next: Vec<_> =
                mentioned.into_iter().filter(|global| affected.contains(global)).collect();
            if next.is_empty() && !problems.contains_key(&part) {
                continue;
            }
            let steps = [above.clone(), steps(global, part)].concat();
            let blamed = steps.iter().rposition(|step| step.is_users);
            let line =
                blamed.and_then(|at| steps[at].frame.source.clone()).map(|at| (at.file, at.line));
            if let Some(problem) = problems.get(&part).filter(|_| lines.insert(line.clone())) {
                found.push((
                    blamed.map(|_| &problem.message),
                    diagnostic(kernel, problem, &steps, blamed),
                ));
            }
            let unseen = next.into_iter().filter(|&next| seen.insert((next, line.clone())));
            pending.extend(unseen.map(|next| (next, steps.clone())));
        }
    }
    // Code that the compiler adds, such as for a thread's end, may share a function with a line that is blamed already.
    let blamed = HashSet::<&String>::from_iter(found.iter().filter_map(|&(message, _)| message));
    found
        .retain(|(message, diagnostic)| message.is_some() || !blamed.contains(&diagnostic.message));
    let mut found = Vec::from_iter(found.into_iter().map(|(_, diagnostic)| diagnostic));
    found.sort_by(|a, b| a.source.cmp(&b.source));
    found
}

/// The globals that `entry` reaches and that lead to a problem.
fn leading_to(graph: &Graph, entry: Value, problems: &Problems) -> HashSet<Value> {
    if problems.is_empty() {
        return HashSet::new();
    }
    let mut users: HashMap<Value, Vec<Value>> = HashMap::new();
    for global in graph.reach(&[entry]) {
        graph
            .references(global)
            .iter()
            .for_each(|&used| users.entry(used).or_default().push(global));
    }
    let holders: Vec<_> = problems
        .keys()
        .map(|&value| if value.is_global() { value } else { value.function() })
        .collect();
    graph::closure(&holders, |global| users.remove(&global).unwrap_or_default())
        .into_iter()
        .collect()
}

fn diagnostic(
    kernel: &Kernel,
    problem: &Problem,
    steps: &[Step],
    blamed: Option<usize>,
) -> Diagnostic {
    let mut diagnostic = kernel.diagnostic(problem.message.clone());
    let source = blamed.and_then(|at| steps[at].frame.source.clone());
    diagnostic.source = source.or(problem.fallback.clone()).or(diagnostic.source);
    diagnostic.chain = steps.iter().map(|step| step.frame.clone()).collect();
    diagnostic.help = Some(problem.help.clone());
    // A kernel's body is a function of the same name inside the one that launches it.
    let doubled = format!("::{0}::{0}", kernel.spec.name);
    for frame in &mut diagnostic.chain {
        frame.function = frame.function.replacen(&doubled, &doubled[..doubled.len() / 2], 1);
    }
    let innermost = steps.last().and_then(|step| path::crate_of(&step.frame.function));
    let is_elsewhere = |name: &&str| {
        !["std", "core", "alloc"].contains(name) && !path::is_within(&kernel.spec.path, &[name])
    };
    if let Some(name) = innermost.filter(is_elsewhere).filter(|_| problem.blames_callee) {
        diagnostic.notes.push(format!("this is in the crate `{name}`"));
        if let Some(help) = advice::in_crate(&problem.help) {
            diagnostic.help = Some(help.into());
        }
    }
    let callees = &steps[blamed.map_or(steps.len(), |at| at + 1)..];
    if let Some(callee) = callees.first().filter(|_| problem.blames_callee) {
        diagnostic.message = format!("`{}` cannot run on a GPU", callee.frame.function);
        diagnostic.notes.push(problem.message.clone());
        if let Some(help) = advice::for_chain(callees.iter().map(|step| &*step.frame.function)) {
            diagnostic.help = Some(help.into());
        }
    }
    diagnostic
}
