//! The optimise stage, which runs our own passes between LLVM's. Each of our passes has its own file.
//!
//! Device code is optimised in every profile: a dev build keeps its checks, but unoptimised Rust
//! would keep every value in local memory.

mod assumptions;
mod carry_chains;
mod changed_arguments;
mod conditions;
mod copies;
mod counters;
mod defer_checks;
mod destructors;
mod dot_products;
mod early_loads;
mod exits;
mod fast_entry;
mod filters;
mod first_iterations;
mod globalise;
mod halves;
mod hints;
mod inlining_limit;
mod late_arithmetic;
mod local_arrays;
mod merge_checks;
mod neighbours;
mod payloads;
mod phases;
mod pipelines;
mod pointers;
mod quiet_nans;
mod rare_calls;
mod repeat;
mod same_values;
mod slices;
mod small_copies;
mod speculate;
mod statics;
mod streams;
mod stride;
mod templates;
#[cfg(test)]
mod tests;
mod three_ways;
mod trigonometry;
mod unroll;
mod version_loops;
mod whole_loops;
mod widen;
mod zero_cases;

use warpweft_image::paths;

use self::fast_entry::Preconditions;
pub(crate) use self::pipelines::run;
use self::slices::Slices;
use crate::Error;
use crate::analysis::loops;
use crate::llvm::{Module, Value};
use crate::model::{DeviceModule, Kernel, Plan};
use crate::rewrite::spaces;

const STAGE: &str = "optimise";

/// Turns an iterator's `Option`s and flags into branches, and leaves loops as they are.
///
/// These passes are not told that the target is a GPU, where LLVM threads no jumps. Without that, an `Option` is
/// built in one block and tested again in the next.
const THREAD: &str = "sroa,early-cse<memssa>,jump-threading,correlated-propagation,simplifycfg,\
    instcombine<no-verify-fixpoint>,simplifycfg";

/// The half of `-O3` that inlines and simplifies. It leaves loops in the shape that they were written.
const SIMPLIFY: &str = "thinlto-pre-link<O3>";

/// Gives each loop a preheader and one latch, and each value that leaves it a phi.
const LOOP_FORM: &str = "loop-simplify,lcssa";

/// Cleans up after one of our rewrites.
const TIDY: &str = "simplifycfg,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg";

/// The parts of the second half of `-O3` that help on a GPU.
const POLISH: &str = "function(float2int,lower-constant-intrinsics,loop-unroll<O3>,sroa<preserve-cfg>,\
    infer-alignment,instcombine<no-verify-fixpoint>,loop-mssa(licm),instsimplify,div-rem-pairs,simplifycfg)";

/// Without their checks, loops are smaller and have one exit, so more of them rotate and unroll.
const AFTER_CHECKS: &str = "correlated-propagation,loop-mssa(licm,loop-rotate),loop(indvars,loop-deletion,loop-unroll-full),simplifycfg,\
    early-cse<memssa>,instcombine<no-verify-fixpoint>";

const COMBINE: &str = "instcombine<no-verify-fixpoint>";

/// The instruction count above which a kernel's values are sunk towards their uses, which frees registers. A
/// smaller kernel has enough registers, and ptxas would overlap fewer of its loads to save still more.
const SINK_THRESHOLD: usize = 500;

fn optimise(plan: &Plan, device: &mut DeviceModule) -> Result<(), Error> {
    if plan.is_empty() {
        return optimise_foreign(device);
    }
    // rustc packs small arrays and structs into 64 bits. LLVM unpacks them only if that is not a native
    // integer size.
    device.module.set_register_sizes("32");
    optimise_rust(plan, device)?;
    device.machine.adopt(&device.module);
    Ok(())
}

fn optimise_rust(plan: &Plan, device: &mut DeviceModule) -> Result<(), Error> {
    trigonometry::keep_out_of_line(&device.module);
    let hints = hints::Hints::place(plan, device)?;
    simplify_iterators(device)?;
    hints.restore(&device.module);
    inlining_limit::apply(&device.module, inlining_limit::LARGEST);
    device.run(STAGE, SIMPLIFY)?;
    hints.settle(&device.module);
    device.leave_out(STAGE, fast_entry::not_worthwhile(plan, device))?;
    let emptied = fast_entry::empty_checked_entries(plan, device);
    fast_entry::inline_bodies(device)?;
    destructors::rewrite(&device.module);
    globalise::rewrite(device)?;
    let mut fast_entries = fast_entry::specialise(plan, device)?;
    let entries = Vec::from_iter(plan.entries(device).map(|(_, entry)| entry));
    local_arrays::inline_users(device, &entries)?;
    let mut checked = Vec::from_iter(fast_entries.extract_if(.., |fast| fast.kernel.keeps_checks));
    for checked in checked.iter_mut().filter(|checked| emptied.contains(&checked.entry)) {
        let fast = fast_entries.iter().find(|fast| fast.kernel.key == checked.kernel.key);
        checked.copy_from(fast.expect("a checked entry follows a fast one"), device)?;
    }
    for function in device.module.definitions().filter(|function| !is_cold(*function)) {
        if checked.iter().all(|checked| checked.entry != function) {
            let preconditions = fast_entries.iter_mut().find(|fast| fast.entry == function);
            remove_checks(plan, device, function, preconditions)?;
        }
    }
    let mut needless = Vec::new();
    for mut checked in checked {
        let is_its_fast = |fast: &&Preconditions| fast.kernel.key == checked.kernel.key;
        if fast_entries.iter().find(is_its_fast).is_some_and(Preconditions::needs_checked_entry) {
            remove_checks(plan, device, checked.entry, Some(&mut checked))?;
            fast_entries.push(checked);
        } else {
            needless.push(checked.kernel.spec.symbol.clone());
        }
    }
    device.leave_out(STAGE, needless)?;
    if let Some(&Preconditions { kernel, entry, .. }) = fast_entries.first() {
        device.templates = templates::fork(plan, device, kernel, entry)?;
        for template in &mut device.templates {
            let entry = template.device.module.get(&kernel.spec.symbol).expect("it has the entry");
            overlap(plan, &mut template.device, &hints, vec![Preconditions::new(kernel, entry)])?;
            templates::release_loops(template);
            template.device.machine.adopt(&template.device.module);
        }
    }
    overlap(plan, device, &hints, fast_entries)
}

/// Moves a function's values into registers, and removes its checks. A fast entry has `preconditions`.
fn remove_checks(
    plan: &Plan,
    device: &DeviceModule,
    function: Value,
    mut preconditions: Option<&mut Preconditions>,
) -> Result<(), Error> {
    let passes = Passes::with_slices(device, &Vec::from_iter(plan.entries(device)), function);
    passes.apply(&["rare_calls", "pointers", "counters", "local_arrays", "small_copies"])?;
    passes.run_around_inference([COMBINE, COMBINE])?;
    if let Some(preconditions) = &mut preconditions {
        preconditions.replace_checks(&passes)?;
        passes.run(AFTER_CHECKS)?;
        passes.apply(&["counters"])?;
    }
    let headers = || Vec::from_iter(loops::find(function).into_iter().map(|loop_| loop_.header));
    let rolled = headers();
    passes.apply(&[
        "whole_loops",
        "phases",
        "local_arrays",
        "halves",
        "same_values",
        "quiet_nans",
    ])?;
    // Unrolling and splitting have simplified the indices, so more checks may now be provable.
    if let Some(preconditions) = &mut preconditions
        && headers() != rolled
    {
        preconditions.replace_checks(&passes)?;
    }
    passes.slices.mark_loads(&device.module, function);
    passes.apply(&["version_loops"])?;
    preconditions.map(|preconditions| preconditions.narrow_indices(&passes)).transpose()?;
    passes.apply(&["assumptions", "defer_checks"])
}

/// The passes from unrolling on, which a fast entry's templates go through by themselves.
fn overlap(
    plan: &Plan,
    device: &mut DeviceModule,
    hints: &hints::Hints,
    mut fast_entries: Vec<Preconditions>,
) -> Result<(), Error> {
    let kernels: Vec<_> = plan.entries(device).collect();
    for function in device.module.definitions().filter(|function| !is_cold(*function)) {
        let passes = Passes::with_slices(device, &kernels, function);
        passes.apply(&["unroll", "merge_checks"])?;
        hints.follow(&passes)?;
    }
    trigonometry::inline(device)?;
    polish(device)?;
    hints.review(plan, device);
    for (_, function) in kernels {
        let passes = Passes::new(device, function);
        if let Some(fast) = fast_entries.iter_mut().find(|fast| fast.entry == function) {
            fast.aligned = widen::assume_alignment(&passes)?;
        }
        passes.apply(&["early_loads", "neighbours", "widen", "late_arithmetic"])?;
        if function.instructions().len() > SINK_THRESHOLD {
            passes.run("sink")?;
        }
        passes.apply(&["exits"])?;
    }
    for function in device.module.definitions().filter(|function| !is_cold(*function)) {
        let passes = Passes::new(device, function);
        passes.apply(&["dot_products"])?;
        if plan.specialises {
            passes.apply(&["carry_chains"])?;
        }
    }
    if plan.joins_entries {
        return fast_entry::join(plan, device, fast_entries);
    }
    device.assumptions.extend(fast_entries.into_iter().map(Preconditions::finish));
    Ok(())
}

/// Inlines, and gives iterators' loops the shapes of loops over indices. That comes before any of LLVM's passes for
/// loops, which would peel and rotate each adaptor's own loop by itself.
fn simplify_iterators(device: &DeviceModule) -> Result<(), Error> {
    let run = |passes: &str| {
        device.module.run_neutrally(passes).map_err(|cause| Error::internal(STAGE, cause))
    };
    run("always-inline,function(lower-expect,sroa,early-cse,simplifycfg),ipsccp,globaldce")?;
    counters::hide_divisions(&device.module);
    inlining_limit::apply(&device.module, inlining_limit::LARGEST_UNSIMPLIFIED);
    run(&format!("cgscc(inline,function-attrs,function({THREAD})),globaldce"))?;
    for function in device.module.definitions().filter(|function| !is_cold(*function)) {
        let passes = Passes { is_neutral: true, ..Passes::new(device, function) };
        passes.apply(&["three_ways"])?;
        if !loops::find(function).is_empty() {
            passes.run(THREAD)?;
            passes.apply(&[
                "three_ways",
                "payloads",
                "filters",
                "pointers",
                "zero_cases",
                "counters",
                "first_iterations",
            ])?;
            passes.run(&format!("loop(loop-rotate),{THREAD}"))?;
            passes.apply(&["zero_cases", "counters"])?;
        }
    }
    counters::show_divisions(&device.module);
    Ok(())
}

/// Our own passes over one function, by name.
const PASSES: [(&str, Pass); 28] = [
    ("three_ways", three_ways::rewrite),
    ("payloads", payloads::rewrite),
    ("filters", filters::rewrite),
    ("pointers", pointers::rewrite),
    ("zero_cases", zero_cases::rewrite),
    ("first_iterations", first_iterations::rewrite),
    ("counters", counters::rewrite),
    ("rare_calls", rare_calls::rewrite),
    ("local_arrays", local_arrays::rewrite),
    ("changed_arguments", changed_arguments::rewrite),
    ("small_copies", small_copies::rewrite),
    ("whole_loops", whole_loops::rewrite),
    ("phases", phases::rewrite),
    ("halves", halves::rewrite),
    ("same_values", same_values::rewrite),
    ("quiet_nans", quiet_nans::rewrite),
    ("version_loops", version_loops::rewrite),
    ("assumptions", assumptions::rewrite),
    ("defer_checks", defer_checks::rewrite),
    ("unroll", unroll::rewrite),
    ("merge_checks", merge_checks::rewrite),
    ("early_loads", early_loads::rewrite),
    ("neighbours", neighbours::rewrite),
    ("widen", widen::rewrite),
    ("late_arithmetic", late_arithmetic::rewrite),
    ("dot_products", dot_products::rewrite),
    ("exits", exits::rewrite),
    ("carry_chains", carry_chains::rewrite),
];

type Pass = fn(&Passes) -> Result<(), Error>;

/// Optimises a module that has no Rust code. Such code has no checks to move and no iterators to thread, and
/// its authors unroll by hand, so those rewrites would only cost it registers.
fn optimise_foreign(device: &DeviceModule) -> Result<(), Error> {
    crate::faults::llvm::remove_opaque_copies(&device.module);
    device.run(STAGE, SIMPLIFY)?;
    for function in device.module.definitions().filter(|function| !is_cold(*function)) {
        Passes::new(device, function).apply(&[
            "local_arrays",
            "changed_arguments",
            "small_copies",
        ])?;
    }
    infer_spaces(device)?;
    polish(device)
}

/// Address spaces are inferred last, so that the next stages see which memory each access is to.
fn polish(device: &DeviceModule) -> Result<(), Error> {
    device.run(STAGE, POLISH)?;
    spaces::infer(device, STAGE, None)?;
    device.run(STAGE, "globalopt,globaldce,constmerge")
}

fn infer_spaces(device: &DeviceModule) -> Result<(), Error> {
    spaces::infer(device, STAGE, None)?;
    device.run(STAGE, COMBINE)
}

/// Whether a function is better left small, as formatting and panics are. Our passes skip it.
fn is_cold(function: Value) -> bool {
    const LIBRARIES: [&str; 4] = ["core", "alloc", "std", paths::SUPPORT];
    ["cold", "minsize", "optsize", "noreturn"].iter().any(|mark| function.is_marked(mark))
        || trigonometry::is_held_back(function)
        || function.is_marked("noinline")
            && crate::path::symbol_is_within(&function.name(), &LIBRARIES)
}

/// A function that is being optimised, and the means to run passes on it.
struct Passes<'a> {
    device: &'a DeviceModule,
    function: Value,
    /// The kernel's read-only slices, if the function is a kernel's entry.
    slices: Slices,
    /// Whether LLVM's passes run without the GPU target, as [`THREAD`] needs.
    is_neutral: bool,
}

impl<'a> Passes<'a> {
    fn new(device: &'a DeviceModule, function: Value) -> Self {
        Passes { device, function, slices: Slices::default(), is_neutral: false }
    }

    /// Like [`new`](Self::new), for a function that may be the entry of one of `kernels`.
    fn with_slices(
        device: &'a DeviceModule,
        kernels: &[(&Kernel, Value)],
        function: Value,
    ) -> Self {
        let kernel = kernels.iter().find(|(_, entry)| *entry == function);
        let slices = kernel.map(|(kernel, _)| Slices::of(kernel, function)).unwrap_or_default();
        Passes { slices, ..Passes::new(device, function) }
    }

    fn module(&self) -> &'a Module {
        &self.device.module
    }

    /// Runs some of our own [`PASSES`].
    fn apply(&self, names: &[&str]) -> Result<(), Error> {
        names.iter().try_for_each(|wanted| {
            let pass = PASSES.iter().find(|(name, _)| name == wanted).expect("the pass is listed");
            pass.1(self)
        })
    }

    /// Runs a list of LLVM's passes.
    fn run(&self, passes: &str) -> Result<(), Error> {
        let outcome = match self.is_neutral {
            true => self.function.run_neutrally(passes),
            false => self.device.machine.run_on(self.function, passes),
        };
        outcome.map_err(|cause| Error::internal(STAGE, cause))
    }

    /// Infers address spaces between two lists of passes.
    fn run_around_inference(&self, [before, after]: [&str; 2]) -> Result<(), Error> {
        self.run(before)?;
        spaces::infer(self.device, STAGE, Some(self.function))?;
        self.run(after)
    }

    /// Puts the function's loops in [`LOOP_FORM`], and finds them.
    fn loops(&self) -> Result<Vec<loops::Loop>, Error> {
        if loops::find(self.function).is_empty() {
            return Ok(Vec::new());
        }
        self.run(LOOP_FORM)?;
        let all = loops::find(self.function);
        all.iter().for_each(counters::add_negated_steps);
        Ok(all)
    }

    /// Runs [`TIDY`] if anything changed.
    fn tidy(&self, changes: usize) -> Result<(), Error> {
        if changes == 0 { Ok(()) } else { self.run(TIDY) }
    }
}
