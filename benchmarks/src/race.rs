//! Runs the sides of one case in turns on the same buffers, times them, and compares what they wrote.

use std::env;
use std::fs::File;
use std::time::Duration;

use anyhow::Result;
use warpweft::{Call, Function, Grid, Launch, Module, Stream};

use crate::compare::{Agreement, Tolerance};
use crate::entry;
use crate::limits::Work;
use crate::outputs::Output;
use crate::setup::Setup;
use crate::timing::median_times_after;

/// Makes a kernel's inputs, and hands its sides to [`Setup::race`].
pub type Case = fn(&mut Setup) -> Result<Outcome>;

/// The kernels that a Rust kernel is timed against. A test has none.
#[derive(Default)]
pub struct Rivals {
    /// nvcc's build of the same algorithm.
    pub twin: Option<Function>,
    pub export: Option<Export>,
}

/// The Rust kernel, in an export of this program.
pub struct Export {
    pub module: Module,
    pub name: &'static str,
}

impl Export {
    /// The entry that has the kernel's name, and the one that the export's header chooses. The header tests the
    /// same preconditions as the runtime does.
    fn entries(&self, meets_preconditions: bool) -> warpweft::Result<Vec<Function>> {
        let suffix = if meets_preconditions { "$covered" } else { "" };
        let function = |suffix| self.module.function(&format!("{}{suffix}", self.name));
        ["", suffix].into_iter().map(function).collect()
    }
}

/// What a race asks of a case.
pub enum Step<'a> {
    Rust(Launcher<'a>),
    Twin(Launcher<'a>, Call<'a>),
    Export(Launcher<'a>, Call<'a>),
    /// Show each output to this function.
    Outputs(&'a mut dyn FnMut(&mut dyn Output) -> warpweft::Result<()>),
}

/// Where every side is launched.
#[derive(Clone, Copy)]
pub struct Launcher<'a> {
    stream: &'a Stream,
    grid: Grid,
}

impl Launcher<'_> {
    pub fn rust(self, launch: Launch<'_>) -> warpweft::Result<()> {
        launch.launch(self.stream, self.grid)
    }

    /// Launches a twin or an export, with the arguments that its case has added.
    pub fn foreign(self, call: Call<'_>) -> warpweft::Result<()> {
        // SAFETY: each case gives its rivals the arguments and the grid that their sources ask for.
        unsafe { call.launch(self.stream, self.grid) }
    }
}

pub struct Outcome {
    /// The median time of the Rust kernel, and then of each rival. A test times nothing.
    pub times: Vec<Duration>,
    /// The least that it takes to compute the outputs, where the case knows that.
    pub work: Option<Work>,
    /// What each side left in the outputs.
    results: Vec<Outputs>,
    before: Outputs,
    tolerance: Tolerance,
}

type Outputs = Vec<Box<dyn Output>>;

impl Setup {
    /// The outputs get their first values back before every launch, outside the timed part.
    pub fn race(
        &self,
        grid: Grid,
        tolerance: Tolerance,
        mut case: impl FnMut(Step<'_>) -> warpweft::Result<()>,
    ) -> Result<Outcome> {
        self.run_sides(grid, tolerance, &mut case)
    }

    fn run_sides(
        &self,
        grid: Grid,
        tolerance: Tolerance,
        case: &mut dyn FnMut(Step<'_>) -> warpweft::Result<()>,
    ) -> Result<Outcome> {
        let (stream, case) = (&self.stream, &std::cell::RefCell::new(case));
        let step = |step: Step<'_>| case.borrow_mut()(step);
        let copy_outputs = || {
            let mut copies = Outputs::new();
            step(Step::Outputs(&mut |output| output.copy(stream).map(|copy| copies.push(copy))))?;
            warpweft::Result::Ok(copies)
        };
        let before = copy_outputs()?;
        let restore = || {
            let mut saved = before.iter();
            step(Step::Outputs(&mut |output| {
                output.restore(stream, &**saved.next().expect("the outputs are the same each time"))
            }))
        };
        let (launcher, Rivals { twin, export }) = (Launcher { stream, grid }, &self.rivals);
        let exports = match export {
            Some(export) => export.entries(entry::is_fast(|| step(Step::Rust(launcher)))?)?,
            None => Vec::new(),
        };
        let launch = |side: usize| match (side, twin) {
            (1, Some(twin)) => step(Step::Twin(launcher, twin.call())),
            (2.., _) => step(Step::Export(launcher, exports[side - 2].call())),
            _ => step(Step::Rust(launcher)),
        };

        // The Rust kernel is compared and timed once it has settled on a variant, as a program's hot kernel would.
        let is_settled = || {
            let turn = take_turn()?;
            restore().and_then(|()| launch(0)).and_then(|()| stream.synchronize())?;
            drop(turn);
            anyhow::Ok(stream.device().wait_for_variants()?)
        };
        while twin.is_some() && !is_settled()? {}

        let _turn = twin.as_ref().map(|_| take_turn()).transpose()?;
        let sides = 1 + twin.iter().chain(&exports).count();
        let result = |side| restore().and_then(|()| launch(side)).and_then(|()| copy_outputs());
        let results = (0..sides).map(result).collect::<warpweft::Result<_>>()?;
        let times = match twin {
            Some(_) => median_times_after(stream, sides, restore, launch)?,
            None => Vec::new(),
        };
        Ok(Outcome { times, work: None, results, before, tolerance })
    }
}

/// Keeps other copies of this program from launching until the file is dropped. Most of a run is the host's work, so
/// several sets can run at once without disturbing each other's times.
pub fn take_turn() -> Result<File> {
    let program = File::open(env::current_exe()?)?;
    program.lock()?;
    Ok(program)
}

impl Outcome {
    pub fn with_work(self, work: Work) -> Outcome {
        Outcome { work: Some(work), ..self }
    }

    /// A side's speed, where the twin's is 1.
    pub fn speed(&self, side: usize) -> Option<f64> {
        Some(self.times.get(1)?.div_duration_f64(*self.times.get(side)?))
    }

    /// How well the worst side agrees with the twin.
    pub fn agreement(&self) -> Result<Agreement> {
        self.agreement_with(&self.results[1])
    }

    /// How well the Rust kernel agrees with its run in another race.
    #[cfg(test)]
    pub fn agreement_with_rust_of(&self, other: &Outcome) -> Result<Agreement> {
        self.agreement_with(&other.results[0])
    }

    fn agreement_with(&self, expected: &Outputs) -> Result<Agreement> {
        let mut worst = Agreement::IDENTICAL;
        for (index, expected) in expected.iter().enumerate() {
            let unchanged = self.before[index].agreement(&**expected, Tolerance::within(0.0))?;
            anyhow::ensure!(!unchanged.is_enough, "output {index} was not written");
            for outputs in
                self.results.iter().filter(|&outputs| !std::ptr::eq(&outputs[index], expected))
            {
                worst = worst.and(outputs[index].agreement(&**expected, self.tolerance)?);
            }
        }
        Ok(worst)
    }
}
