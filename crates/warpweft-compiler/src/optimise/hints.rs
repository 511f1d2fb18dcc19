//! Turns each `hint::unroll` into a property of the loop around it, and notes the hints that were not followed.
//!
//! LLVM keeps a loop's properties on its back edge, and loses them when jump threading or our rewrites of iterators
//! give the loop another. So until loops have their final shapes, each hint also stays in its loop as a marker: a call
//! that passes a value from one iteration to the next. The hint's loop is the one whose header has a phi for that
//! value. Once that loop is unrolled or deleted there is no such phi, so the hint never passes to an outer loop.

use warpweft_image::Source;

use super::{Passes, STAGE, copies};
use crate::analysis::checks::is_convergent;
use crate::analysis::graph::{Graph, closure};
use crate::analysis::induction::Induction;
use crate::analysis::loops::{self, Loop};
use crate::analysis::source::source_of;
use crate::analysis::trips;
use crate::llvm::{Builder, Module, Opcode, Place, Value};
use crate::model::markers::KERNEL_BODY;
use crate::model::{DeviceModule, Kernel, Plan};
use crate::{Diagnostic, Error};

/// The intrinsic, whose argument is the count.
const HINT: &str = "warpweft.unroll";
/// The marker, whose arguments are the hint's index and the result of the marker in the iteration before.
const MARKER: &str = "warpweft.unroll.marker";
/// The prefix of the loop property that records a hint's index. LLVM leaves it on whatever remains of the
/// loop.
const INDEX: &str = "warpweft.hint.";

/// The most calls between a hint in a closure and the loop that calls the closure.
const MAX_DEPTH: usize = 16;

/// The kind of unrolling that a hint requests.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Request {
    Full,
    Count(u32),
}

struct Hint {
    request: Request,
    /// The hint's source line, if the module has lines.
    source: Option<Source>,
}

/// A module's hints, which are tracked through the optimiser.
pub(crate) struct Hints(Vec<Hint>);

/// Why a hint was not followed.
#[derive(Clone, Copy)]
enum Reason {
    NoLoop,
    Overridden,
    VariableCount,
    TooLarge,
    NotCopied,
}

/// Turns the hints into loop properties, for a pipeline that runs none of our passes.
pub(crate) fn apply(plan: &Plan, device: &mut DeviceModule) -> Result<(), Error> {
    Hints::place(plan, device).map(|hints| hints.settle(&device.module))
}

impl Hints {
    /// Replaces each hint by a marker in its loop.
    pub(super) fn place(plan: &Plan, device: &mut DeviceModule) -> Result<Hints, Error> {
        if device.module.calls_of(HINT).is_empty() {
            return Ok(Hints(Vec::new()));
        }
        // In a dev build the hint is still a call of its own, and its count is in memory.
        device.run(STAGE, "always-inline,globaldce,function(sroa)")?;
        let hints = Hints::number(&device.module);
        inline_into_loops(device)?;

        let (mut hinted, mut astray) = (Vec::new(), Vec::new());
        for marker in device.module.calls_of(MARKER) {
            match innermost_loop(marker, |_| true) {
                Some(loop_) => {
                    carry_round(marker, &loop_);
                    hinted.push((marker, loop_.header));
                }
                None => astray.push(marker),
            }
        }
        // An adaptor may call a closure once before its loop, too.
        let is_placed = |stray| hinted.iter().any(|&(marker, _)| index(marker) == index(stray));
        let mut ignored = Vec::from_iter(
            astray.iter().filter(|&&stray| !is_placed(stray)).map(|&stray| (stray, Reason::NoLoop)),
        );
        // If a loop has several hints, the last one wins.
        for &(marker, header) in &hinted {
            let overrides = |&(other, its_header): &(Value, _)| {
                let differs = hints.0[index(other)].request != hints.0[index(marker)].request;
                its_header == header && index(other) > index(marker) && differs
            };
            if hinted.iter().any(overrides) {
                ignored.push((marker, Reason::Overridden));
                astray.push(marker);
            }
        }
        let ignored =
            ignored.into_iter().map(|(marker, why)| (marker.function(), index(marker), why));
        hints.warn(plan, device, ignored.collect());
        astray.into_iter().for_each(|marker| marker.replace(marker.ty().zero()));
        device.run(STAGE, "function(sroa)")?;
        hints.restore(&device.module);
        Ok(hints)
    }

    /// Replaces each call of the intrinsic by a marker that does not yet carry anything.
    fn number(module: &Module) -> Hints {
        /// LLVM's encoding of `memory(inaccessiblemem: readwrite)`, which keeps a call alive but blocks no
        /// load or store.
        const ONLY_ITS_OWN_MEMORY: u64 = 0b1100;
        let (context, word) = (module.context(), module.context().int(32));
        let marker = module.declare(MARKER, word.function(&[word, word]));
        marker.attach(Place::Function, context.attribute("memory", ONLY_ITS_OWN_MEMORY));
        ["nounwind", "willreturn", "nosync", "nofree", "nocallback", "nomerge"]
            .into_iter()
            .for_each(|name| marker.mark(name));
        let is_hint = |call: &Value| call.callee_name().as_deref() == Some(HINT);
        let mut hints = Vec::new();
        for call in Vec::from_iter(module.instructions().filter(is_hint)) {
            if let Some(count) = call.operand(0).as_int() {
                Builder::before(call)
                    .call(marker, &[word.constant(hints.len() as u64), word.zero()]);
                let request = if count == 0 { Request::Full } else { Request::Count(count as u32) };
                hints.push(Hint { request, source: source_of(call) });
            }
            call.erase();
        }
        Hints(hints)
    }

    /// Sets the properties of each loop that has a marker.
    pub(super) fn restore(&self, module: &Module) {
        for marker in module.calls_of(MARKER) {
            let earlier = |value: Value| match value.opcode() {
                Some(Opcode::PHI | Opcode::SELECT | Opcode::FREEZE) => value.operands(),
                _ if value.callee() == marker.callee() => vec![value.operand(1)],
                _ => Vec::new(),
            };
            let chain = closure(&[marker], earlier);
            let carries = |loop_: &Loop| loop_.header.phis().iter().any(|phi| chain.contains(phi));
            let Some(loop_) = innermost_loop(marker, carries) else { continue };
            let request = self.0[index(marker)].request;
            match request {
                Request::Full => loop_.hint("full", None),
                Request::Count(1) => loop_.hint("disable", None),
                Request::Count(count) => loop_.hint("count", Some(count)),
            }
            if request != Request::Count(1) {
                loop_.add_property(&format!("{INDEX}{}", index(marker)));
            }
        }
    }

    /// Sets the loop properties for the last time, and removes the markers.
    pub(super) fn settle(&self, module: &Module) {
        self.restore(module);
        module.calls_of(MARKER).into_iter().for_each(|marker| marker.replace(marker.ty().zero()));
    }

    /// Handles the hints that LLVM's final unrolling would get wrong.
    pub(super) fn follow(&self, passes: &Passes) -> Result<(), Error> {
        if self.0.is_empty() {
            return Ok(());
        }
        unroll_fully_or_not_at_all(passes)?;
        self.unroll_convergent(passes)
    }

    /// Unrolls the convergent loops that ask for a count. LLVM would require the count to divide the trip
    /// count. Here each copy of the body keeps its exit test, so all threads run the same copy.
    fn unroll_convergent(&self, passes: &Passes) -> Result<(), Error> {
        let next = |loops: &[Loop]| {
            loops.iter().rev().find_map(|loop_| {
                let Request::Count(count) = self.0[index_of_loop(loop_)?].request else {
                    return None;
                };
                (loop_.is_hinted("count") && loop_.instructions().any(is_convergent))
                    .then_some(())?;
                copies::unroll_with_exits(&Induction::new(passes.module(), loop_)?, count.into())
            })
        };
        let mut changes = 0;
        // Unrolling a loop invalidates the analysis of the loops around it.
        while next(&passes.loops()?).is_some() {
            changes += 1;
        }
        passes.tidy(changes)
    }

    /// Warns of each loop that is still not unrolled as its hint asks.
    pub(super) fn review(&self, plan: &Plan, device: &mut DeviceModule) {
        let mut ignored = Vec::new();
        for function in device.module.definitions().filter(|_| !self.0.is_empty()) {
            let loops = loops::find(function);
            for (loop_, index) in
                loops.iter().filter_map(|loop_| Some((loop_, index_of_loop(loop_)?)))
            {
                let reason = match self.0[index].request {
                    Request::Full if has_constant_count(&loops, loop_) => Reason::TooLarge,
                    Request::Full => Reason::VariableCount,
                    Request::Count(_) if loop_.is_hinted("count") => Reason::NotCopied,
                    Request::Count(_) => continue,
                };
                ignored.push((function, index, reason));
            }
        }
        self.warn(plan, device, ignored);
    }

    /// Adds a warning for each kernel that runs one of these hints, each given by its function and its index. A kernel
    /// with a fast entry is judged by that alone, since its general entry knows less and seldom runs.
    fn warn(&self, plan: &Plan, device: &mut DeviceModule, ignored: Vec<(Value, usize, Reason)>) {
        if ignored.is_empty() {
            return;
        }
        let graph = Graph::new(&device.module);
        let entries = plan.entries(device).filter(|(kernel, _)| !kernel.keeps_checks);
        for both in Vec::from_iter(entries).chunk_by(|(_, _), (next, _)| next.fast_axes.is_some()) {
            let (kernel, reach) = (both[0].0, graph.reach(&[both[both.len() - 1].1]));
            for &(_, index, reason) in
                ignored.iter().filter(|(function, ..)| reach.contains(function))
            {
                let warning = self.0[index].warning(kernel, reason);
                if !device.warnings.contains(&warning) {
                    device.warnings.push(warning);
                }
            }
        }
    }
}

impl Hint {
    fn warning(&self, kernel: &Kernel, reason: Reason) -> Diagnostic {
        let (cause, help) = match reason {
            Reason::NoLoop => {
                ("it is not in a loop", "put it inside the body of the loop to unroll")
            }
            Reason::Overridden => {
                ("a later hint in the same loop replaces it", "keep one of the two")
            }
            Reason::VariableCount => (
                "the loop's number of iterations is not a constant",
                "make the loop's limits constants, or ask for a count with `hint::unroll::<N>()`",
            ),
            Reason::TooLarge => (
                "the unrolled loop would be too large",
                "ask for a count with `hint::unroll::<N>()`",
            ),
            Reason::NotCopied => (
                "that many copies of the loop's body cannot be made",
                "ask for a smaller count, or remove the hint",
            ),
        };
        let call = match self.request {
            Request::Full => "unroll_fully()".into(),
            Request::Count(count) => format!("unroll::<{count}>()"),
        };
        let name = &kernel.spec.name;
        Diagnostic {
            message: format!("kernel `{name}` cannot follow `hint::{call}`: {cause}"),
            source: self.source.clone().or_else(|| Some(kernel.spec.source.clone())),
            help: Some(help.into()),
            ..Diagnostic::default()
        }
    }
}

fn index(marker: Value) -> usize {
    marker.operand(0).as_int().expect("LLVM does not merge markers") as usize
}

fn index_of_loop(loop_: &Loop) -> Option<usize> {
    loop_.properties().find_map(|name| name.strip_prefix(INDEX)?.parse().ok())
}

fn innermost_loop(marker: Value, suits: impl Fn(&Loop) -> bool) -> Option<Loop> {
    loops::find(marker.function())
        .into_iter()
        .rfind(|loop_| loop_.contains(marker.block()) && suits(loop_))
}

/// Inlines each function that has a hint and no loop, such as the closure of a `for_each`, until the hint is in one.
fn inline_into_loops(device: &DeviceModule) -> Result<(), Error> {
    let may_be_a_body = |function: &Value| {
        !function.is_kernel()
            && function.marked_with(KERNEL_BODY).is_none()
            && !function.is_marked("alwaysinline")
            && !function.is_marked("noinline")
            && loops::find(*function).is_empty()
    };
    for _ in 0..MAX_DEPTH {
        let holders = device.module.calls_of(MARKER).into_iter().map(Value::function);
        let bodies = Vec::from_iter(holders.filter(may_be_a_body));
        if bodies.is_empty() {
            break;
        }
        bodies.into_iter().for_each(Value::always_inline);
        device.run(STAGE, "always-inline,globaldce")?;
    }
    Ok(())
}

/// Makes a marker take its own result from the previous iteration, through a stack slot that `sroa` turns
/// into phis.
fn carry_round(marker: Value, loop_: &Loop) {
    let slot = Builder::at_start(marker.function()).slot(marker.ty());
    for outside in loop_.header.predecessors().into_iter().filter(|&block| !loop_.contains(block)) {
        Builder::before(outside.terminator()).store(marker.ty().zero(), slot);
    }
    marker.set_operand(1, Builder::before(marker).load(marker.ty(), slot));
    Builder::after(marker).store(marker, slot);
}

/// Fully unrolls the loops whose hints request it. It removes the hint from a loop that is too long, since
/// LLVM would make thousands of copies.
fn unroll_fully_or_not_at_all(passes: &Passes) -> Result<(), Error> {
    if !loops::find(passes.function).iter().any(|loop_| loop_.is_hinted("full")) {
        return Ok(());
    }
    passes.run("loop(loop-unroll-full)")?;
    let loops = passes.loops()?;
    for loop_ in
        loops.iter().filter(|loop_| loop_.is_hinted("full") && has_constant_count(&loops, loop_))
    {
        let Some(index) = index_of_loop(loop_) else { continue };
        loop_.latches.iter().for_each(|latch| latch.terminator().remove_metadata("llvm.loop"));
        loop_.add_property(&format!("{INDEX}{index}"));
    }
    Ok(())
}

/// Whether a test that ends the loop reads nothing but constants and counters.
fn has_constant_count(loops: &[Loop], loop_: &Loop) -> bool {
    let constants = trips::constants(loops, loop_);
    loop_.blocks.iter().filter_map(|block| block.terminator().as_branch()).any(
        |(condition, targets)| {
            constants.contains(&condition) && !targets.iter().all(|&target| loop_.contains(target))
        },
    )
}
