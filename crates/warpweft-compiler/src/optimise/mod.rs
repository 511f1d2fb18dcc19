//! The optimise stage: LLVM's passes, and between them ours, each in a file.
//!
//! Device code is optimised in every profile: a dev build keeps its checks, but unoptimised Rust
//! would keep every value in local memory.

mod changed_arguments;
mod checks;
mod covered;
mod early_loads;
mod growth;
pub(crate) mod hints;
mod inclusive_ranges;
mod induction;
mod local_arrays;
pub(crate) mod loops;
mod merge_checks;
mod premises;
mod quiet_nans;
mod ranges;
mod repeat;
mod slices;
mod small_copies;
mod speculate;
mod streams;
pub(crate) mod strides;
mod tiny_arrays;
mod unroll;
mod version_loops;
mod whole_loops;
mod widen;

pub(crate) use self::covered::answer_no;
pub(crate) use self::loops::reverse_postorder;
use self::premises::Premise;
use self::slices::Slices;
use crate::llvm::Value;
use crate::plan::Plan;
use crate::target::Program;
use crate::{Error, spaces};

const STAGE: &str = "optimise";

/// The half of `-O3` that inlines and simplifies. It leaves loops in the shape that they were written.
///
/// It is not told that the target is a GPU, where LLVM threads no jumps. Rust needs that: without it,
/// an iterator's `Option` is built in one block and tested again in the next.
const SIMPLIFY: &str = "thinlto-pre-link<O3>";

/// Gives each loop a preheader and one latch, and each value that leaves it a phi.
const LOOP_FORM: &str = "loop-simplify,lcssa";

/// Clears away what one of our rewrites left.
const TIDY: &str = "simplifycfg,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg";

/// What the other half of `-O3` does for a GPU.
const POLISH: &str = "function(float2int,lower-constant-intrinsics,loop-unroll<O3>,sroa<preserve-cfg>,\
    infer-alignment,instcombine<no-verify-fixpoint>,loop-mssa(licm),instsimplify,div-rem-pairs,simplifycfg)";

/// Without their checks, loops are smaller and have one exit, so more of them rotate and unroll.
const AFTER_CHECKS: &str = "correlated-propagation,loop-mssa(licm,loop-rotate),loop(indvars,loop-deletion,loop-unroll-full),simplifycfg,\
    early-cse<memssa>,instcombine<no-verify-fixpoint>";

const COMBINE: &str = "instcombine<no-verify-fixpoint>";

/// In a kernel of more instructions than this, values are computed nearer to their uses, which frees
/// registers. A smaller one has enough, and ptxas would overlap fewer of its loads to save still more.
const SHORT_OF_REGISTERS: usize = 500;

pub(crate) fn optimise(plan: &Plan, program: &mut Program) -> Result<(), Error> {
    if plan.is_empty() {
        return optimise_foreign(program);
    }
    hints::apply(program)?;
    program.module.run_neutrally(SIMPLIFY).map_err(|cause| Error::internal(STAGE, cause))?;
    program.leave_out(STAGE, covered::not_worthwhile(plan))?;
    let mut premises = covered::specialise(plan, program)?;
    let kernels: Vec<_> = plan.entries(program).collect();
    local_arrays::inline_users(
        program,
        &kernels.iter().map(|&(_, entry)| entry).collect::<Vec<_>>(),
    )?;
    for function in program.module.definitions().filter(|function| !is_cold(*function)) {
        let kernel =
            kernels.iter().find(|(_, entry)| *entry == function).map(|(kernel, _)| *kernel);
        let slices = kernel.map(|kernel| Slices::of(kernel, function)).unwrap_or_default();
        let passes = Passes { program, function };
        inclusive_ranges::rewrite(&passes)?;
        local_arrays::rewrite(&passes)?;
        passes.run_around_inference([COMBINE, COMBINE])?;
        if let Some(premise) = premises.iter_mut().find(|premise| premise.entry == function) {
            premise.take_checks(&passes)?;
            passes.run(AFTER_CHECKS)?;
            whole_loops::rewrite(&passes)?;
            premise.narrow_indices(&passes)?;
        } else {
            whole_loops::rewrite(&passes)?;
        }
        quiet_nans::rewrite(&passes)?;
        slices.mark_loads(&program.module, function);
        version_loops::rewrite(&passes, &slices)?;
        unroll::rewrite(&passes)?;
        merge_checks::rewrite(&passes, &slices)?;
    }
    polish(program)?;
    for (_, function) in kernels {
        let passes = Passes { program, function };
        if let Some(premise) = premises.iter_mut().find(|premise| premise.entry == function) {
            premise.aligned = widen::assume_alignment(&passes)?;
        }
        early_loads::rewrite(&program.module, function);
        widen::rewrite(&passes)?;
        if function.instructions().len() > SHORT_OF_REGISTERS {
            passes.run("sink")?;
        }
    }
    program.assumptions.extend(premises.into_iter().map(Premise::finish));
    Ok(())
}

/// Code with no Rust in it has no checks to move and no iterators to thread, and its authors unroll by
/// hand. Those rewrites would only cost it registers.
fn optimise_foreign(program: &Program) -> Result<(), Error> {
    crate::faults::llvm::reveal(&program.module);
    program.run(STAGE, SIMPLIFY)?;
    for function in program.module.definitions().filter(|function| !is_cold(*function)) {
        let passes = Passes { program, function };
        local_arrays::rewrite(&passes)?;
        changed_arguments::rewrite(&passes)?;
        small_copies::rewrite(&passes)?;
    }
    infer_spaces(program)?;
    polish(program)
}

/// Address spaces are inferred last, so that the next stages see which memory each access is to.
fn polish(program: &Program) -> Result<(), Error> {
    program.run(STAGE, POLISH)?;
    spaces::infer(program, STAGE, None)?;
    program.run(STAGE, "globalopt,globaldce,constmerge")
}

fn infer_spaces(program: &Program) -> Result<(), Error> {
    spaces::infer(program, STAGE, None)?;
    program.run(STAGE, COMBINE)
}

/// Whether a function is better left small. Formatting and panics are kept out of line for that.
fn is_cold(function: Value) -> bool {
    let is_ours = |path: String| {
        crate::path::is_within(&path, &["core", "alloc", "std", "warpweft::support"])
    };
    ["cold", "minsize", "optsize", "noreturn"].iter().any(|mark| function.is_marked(mark))
        || function.is_marked("noinline") && is_ours(crate::path::path(&function.name()))
}

/// One function, and the means to run LLVM's passes on it.
struct Passes<'a> {
    program: &'a Program,
    function: Value,
}

impl Passes<'_> {
    fn run(&self, passes: &str) -> Result<(), Error> {
        self.program
            .machine
            .run_on(self.function, passes)
            .map_err(|cause| Error::internal(STAGE, cause))
    }

    /// Infers address spaces between two lists of passes.
    fn run_around_inference(&self, [before, after]: [&str; 2]) -> Result<(), Error> {
        self.run(before)?;
        spaces::infer(self.program, STAGE, Some(self.function))?;
        self.run(after)
    }

    /// Puts the function's loops in [`LOOP_FORM`], and finds them.
    fn loops(&self) -> Result<Vec<loops::Loop>, Error> {
        if loops::find(self.function).is_empty() {
            return Ok(Vec::new());
        }
        self.run(LOOP_FORM)?;
        Ok(loops::find(self.function))
    }

    /// Has LLVM unroll these loops completely, where it can bound their counts. Returns whether it did any.
    fn unroll_fully(&self, wanted: &[&loops::Loop]) -> Result<bool, Error> {
        const ASKED: &str = "warpweft.asked";
        let mut asked = 0;
        for branch in wanted.iter().flat_map(|of| &of.latches).map(|latch| latch.terminator()) {
            branch.set_loop_property("llvm.loop.unroll.full", None);
            branch.note(ASKED, 0);
            asked += 1;
        }
        self.run("loop(loop-unroll-full)")?;
        let branches = self.function.blocks().into_iter().map(|block| block.terminator());
        let left = Vec::from_iter(branches.filter(|branch| branch.take_note(ASKED).is_some()));
        let latches =
            Vec::from_iter(loops::find(self.function).into_iter().flat_map(|of| of.latches));
        left.iter().for_each(|branch| branch.remove_metadata("llvm.loop"));
        Ok(left.iter().filter(|branch| latches.contains(&branch.block())).count() != asked)
    }

    /// Runs [`TIDY`] if anything changed.
    fn tidy(&self, changes: usize) -> Result<(), Error> {
        if changes == 0 { Ok(()) } else { self.run(TIDY) }
    }
}
