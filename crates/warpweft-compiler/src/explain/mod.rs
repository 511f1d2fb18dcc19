//! Finds the costly operations that remain in optimised kernels: checks in loops, local memory and calls.
//!
//! This implements `cargo warpweft explain`, and changes with that command. The pipeline runs as far as the
//! optimiser's end, with source lines, which change none of its decisions.

mod checks;
mod local_memory;
mod place;

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use warpweft_image::{Arch, Kernel, Source, paths};

use crate::analysis::checks::panicking_blocks;
use crate::analysis::loops::{self, Loop};
use crate::llvm::{Block, Value};
use crate::model::DeviceModule;
use crate::{Error, Job, driver, path};

/// The performance findings for one kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Explanation {
    /// The kernel's manifest entry, which gives its fast entry's preconditions or the reason that it has
    /// none.
    pub kernel: Kernel,
    /// The newest architecture that it is compiled for, which is the one described.
    pub arch: Arch,
    /// The findings in its general entry, sorted by line.
    pub general: Vec<Finding>,
    /// The findings in its fast entry.
    pub fast: Option<Vec<Finding>>,
}

/// A costly operation in a kernel, with its source line.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    /// The innermost line that leads to it and is not of the standard library or of Warpweft.
    pub source: Option<Source>,
    /// The kind of cost.
    pub cost: Cost,
}

/// The kinds of [`Finding`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cost {
    /// A branch in a loop that leads to a panic.
    Check(CheckKind, CheckRuns),
    /// A variable of this many bytes that is not in registers.
    LocalMemory(u64, MemoryCause),
    /// A call that was not inlined, other than on the way to a panic.
    Call {
        /// The function's path, unless it is called through a pointer.
        callee: Option<String>,
        /// Why it was not inlined.
        cause: CallCause,
        /// Whether it is in a loop, or in a function that is called from one.
        is_in_loop: bool,
    },
}

/// The kind of failure that a check guards against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CheckKind {
    /// An index or a range outside its slice.
    Bounds,
    /// Arithmetic that overflows.
    Overflow,
    /// A divisor of zero, or a quotient that overflows.
    Division,
    /// Any other panic, such as that of `assert!` or `unwrap`.
    Other,
}

/// When a check in a loop runs, the costliest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CheckRuns {
    /// The check is a branch in each iteration.
    Always,
    /// The check is a predicate in each iteration, whose failure is acted on after the loop.
    Deferred,
    /// Only in the loop's slow copy, which runs if a test before the loop fails.
    InSlowCopy,
}

/// Why a variable is in local memory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum MemoryCause {
    /// The variable's address is passed to the named function, or to an indirect call.
    PassedTo(Option<String>),
    /// An index into it is not a constant, on this line.
    Indexed(Option<Source>),
    /// The variable's address is stored, or is one of several that a pointer may hold.
    AddressTaken,
}

/// Why a call was not inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CallCause {
    /// The call goes through a pointer.
    Indirect,
    /// The function's code is not Rust or bitcode.
    External,
    /// The function is in a cycle of calls.
    Recursive,
    /// The callee is a function of the standard library or Warpweft that is kept small, such as formatting or
    /// allocation.
    Library,
    /// The callee is marked `#[inline(never)]` or `#[cold]`.
    Marked,
    /// The callee is too large to inline.
    Large,
}

/// Explains each of the job's kernels.
///
/// LLVM may abort the process, so call this in a child process.
pub fn explain(job: &Job) -> Result<Vec<Explanation>, Error> {
    let units = crate::llvm::catch_missing(Error::Llvm, || {
        driver::optimise(job, |plan, modules| {
            explain_unit(plan.manifest(job.purpose).kernels, modules)
        })
    })?;
    Ok(units.concat())
}

fn explain_unit(kernels: Vec<Kernel>, modules: &[DeviceModule]) -> Vec<Explanation> {
    let explain = |kernel: Kernel| {
        let device = modules.iter().rfind(|device| device.module.get(&kernel.symbol).is_some())?;
        let findings =
            |kernel: &Kernel| Some(findings(device.module.get(&kernel.symbol)?, &device.module));
        let (general, fast) = (findings(&kernel)?, kernel.fast_entry.as_deref().and_then(findings));
        Some(Explanation { kernel, arch: device.target.arch(), general, fast })
    };
    kernels.into_iter().filter_map(explain).collect()
}

/// A function, with its loops and its panicking blocks.
struct Body {
    function: Value,
    loops: Vec<Loop>,
    /// The blocks from which every path ends in a panic.
    panicking: HashSet<Block>,
}

impl Body {
    fn new(function: Value) -> Body {
        Body { function, loops: loops::find(function), panicking: panicking_blocks(function) }
    }

    fn innermost_loop(&self, block: Block) -> Option<&Loop> {
        self.loops.iter().rfind(|loop_| loop_.contains(block))
    }

    /// The blocks that a thread can run without panicking afterwards.
    fn live_blocks(&self) -> impl Iterator<Item = Block> {
        self.function.blocks().into_iter().filter(|block| !self.panicking.contains(block))
    }
}

/// The findings in an entry, and in the user's functions that it calls.
fn findings(entry: Value, module: &crate::llvm::Module) -> Vec<Finding> {
    // Each function that has been visited, with whether that was from a loop.
    let (mut visited, mut pending, mut found) = (HashMap::new(), vec![(entry, false)], Vec::new());
    while let Some((function, is_repeated)) = pending.pop() {
        if visited.get(&function).is_some_and(|&was_repeated| was_repeated || !is_repeated) {
            continue;
        }
        visited.insert(function, is_repeated);
        let body = Body::new(function);
        found.extend(checks::find(&body, is_repeated));
        found.extend(local_memory::find(module, &body));
        for call in
            body.live_blocks().flat_map(Block::instructions).filter(|&call| is_real_call(call))
        {
            let callee = call.callee().filter(|callee| callee.is_function());
            let is_in_loop = is_repeated || body.innermost_loop(call.block()).is_some();
            let (cause, name) = (call_cause(callee), callee.map(name));
            found.push(Finding {
                source: place::of(call),
                cost: Cost::Call { callee: name, cause, is_in_loop },
            });
            if matches!(cause, CallCause::Recursive | CallCause::Marked | CallCause::Large) {
                pending.extend(callee.map(|callee| (callee, is_in_loop)));
            }
        }
    }
    found.sort_by_key(|finding| (finding.line(), finding.cost.clone()));
    // Keep only the costliest copy of each check or call.
    found.dedup_by(|later, kept| {
        later.line() == kept.line()
            && match (&later.cost, &mut kept.cost) {
                (Cost::Check(kind, _), Cost::Check(kept, _)) => kind == kept,
                (
                    Cost::Call { callee, is_in_loop, .. },
                    Cost::Call { callee: kept, is_in_loop: any, .. },
                ) if callee == kept => {
                    *any |= is_in_loop;
                    true
                }
                (cost, kept_cost) => cost == kept_cost && later.source == kept.source,
            }
    });
    found
}

impl Finding {
    /// Its file and line.
    pub fn line(&self) -> Option<(String, u32)> {
        self.source.as_ref().map(|source| (source.file.clone(), source.line))
    }
}

/// Whether an instruction will be a call in machine code, other than the slow path of a maths function.
fn is_real_call(instruction: Value) -> bool {
    instruction.callee().is_some_and(|callee| match callee.is_function() {
        true => {
            let symbol = callee.name();
            let is_slow_path = symbol.starts_with("__internal_")
                || path::symbol_is_within(&symbol, &[paths::MATHS]);
            !callee.is_intrinsic() && !symbol.starts_with("warpweft.") && !is_slow_path
        }
        false => !callee.is_assembly(),
    })
}

/// A function's path. A kernel's body is a function of the same name inside the kernel, and is named once.
fn name(function: Value) -> String {
    let path = path::source_name(&function.name());
    let mut segments = Vec::from_iter(path.split("::"));
    segments.dedup_by(|next, first| {
        next == first && !next.starts_with('{') && !path.starts_with(*first)
    });
    segments.join("::")
}

fn call_cause(callee: Option<Value>) -> CallCause {
    let Some(callee) = callee else { return CallCause::Indirect };
    let callees = |function: Value| {
        let called = function.instructions().into_iter().filter_map(Value::callee);
        Vec::from_iter(called.filter(|callee| callee.is_function()))
    };
    if callee.is_declaration() {
        CallCause::External
    } else if !place::has_users_code(callee) {
        CallCause::Library
    } else if crate::analysis::graph::closure(&callees(callee), callees).contains(&callee) {
        CallCause::Recursive
    } else if callee.is_marked("noinline") || callee.is_marked("cold") {
        CallCause::Marked
    } else {
        CallCause::Large
    }
}
