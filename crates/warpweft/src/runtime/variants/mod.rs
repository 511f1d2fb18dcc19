//! Specialises the fast entries that use much of a device's time.
//!
//! A few of a kernel's launches are timed. Once those that share some integers have used enough time to pay for it,
//! the [`worker`] binds the integers into each of the kernel's templates, and has the driver compile them. The next
//! launches with those integers try the results in turn, beside the fast entry, and the fastest is kept.
//!
//! Every candidate gives the same results, so nothing here has to be exact. Each launch runs exactly one.

mod eager;
mod heat;
mod mode;
mod records;
mod requests;
mod size;
mod trial;
mod tuner;
mod worker;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Mutex, OnceLock};

use smallvec::SmallVec;
use warpweft_image::{Coarsening, Form, Templates};

use self::eager::Eager;
use self::mode::Mode;
use self::tuner::{Timer, Tuner};
use super::{Device, Stream};
use crate::abi::Shape;
use crate::backend::preconditions::Place;
use crate::backend::{FastEntry, Kernel};
use crate::error::Result;
use crate::log::log;
use crate::sys::lock;

/// The most sets of integers that one kernel is specialised for.
const MAX_VARIANTS: usize = 8;

/// The most templates that are compiled for all of a device's kernels.
const MAX_MODULES: usize = 1024;

/// A launch's value for each of a kernel's bindings, and then the class of its [`size`].
type Values = SmallVec<[u64; 20]>;

/// The values that a variant has bound. It leaves the others to each launch.
type Bound = Vec<Option<u64>>;

fn matches(bound: &[Option<u64>], values: &[u64]) -> bool {
    bound.iter().zip(values).all(|(bound, value)| bound.is_none_or(|bound| bound == *value))
}

/// The variants of one kernel on one device.
pub(super) struct Variants {
    device: Device,
    fast: &'static FastEntry,
    templates: &'static Templates,
    /// Filled from the start, and never emptied, since a graph may hold any of their code.
    ready: [OnceLock<Variant>; MAX_VARIANTS],
    /// The values of the latest launch.
    latest: Box<[AtomicU64]>,
    /// Whether there has been a launch since the program last waited for variants.
    is_launched: AtomicBool,
    /// Set once timing a launch has failed.
    is_broken: AtomicBool,
    /// How many launches remain before the tuner sees one.
    countdown: AtomicU32,
    tuner: Mutex<Tuner>,
    eager: Option<Mutex<Eager>>,
}

/// The templates of a kernel, compiled with the same values.
struct Variant {
    bound: Bound,
    candidates: Vec<Candidate>,
    /// The index of the fastest candidate, or the number of candidates if the fast entry is faster than them all.
    winner: OnceLock<usize>,
}

/// One compiled template.
struct Candidate {
    entry: FastEntry,
    form: Form,
    /// The template's index.
    template: usize,
}

/// What the choice of code depends on in a launch.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub stream: &'a Stream,
    pub shape: &'a Shape,
    /// Reads an integer from the arguments.
    pub integer: &'a dyn Fn(Place) -> u64,
}

/// The code that a launch runs, and how.
pub(super) struct Choice {
    pub kernel: &'static Kernel,
    pub coarsening: Option<Coarsening>,
    pub timer: Option<Timer>,
}

impl Variants {
    /// Prepares to specialise a kernel, unless it has no templates or the program has turned that off.
    pub fn new(device: &Device, kernel: &'static Kernel) -> Result<Option<Variants>> {
        let Ok(fast) = &kernel.fast_entry else { return Ok(None) };
        let mode = Mode::get()?;
        let Some(templates) = fast.templates else {
            log!(DEBUG, "`{}` gets no variants, since its build made no templates", kernel.name);
            return Ok(None);
        };
        if let Mode::Off(why) = mode {
            log!(DEBUG, "`{}` gets no variants, since {why}", kernel.name);
            return Ok(None);
        }
        Ok(Some(Variants {
            device: device.clone(),
            fast,
            templates,
            ready: Default::default(),
            latest: (0..=templates.bindings.len()).map(|_| AtomicU64::new(0)).collect(),
            is_launched: AtomicBool::new(false),
            is_broken: AtomicBool::new(false),
            // A kernel that is launched once costs nothing more.
            countdown: AtomicU32::new(1),
            tuner: Mutex::new(Tuner::new(templates)),
            eager: (mode == Mode::Eager).then(Mutex::default),
        }))
    }

    /// Whether this is the entry that they stand in for.
    #[inline]
    pub fn are_of(&self, entry: &Kernel) -> bool {
        std::ptr::eq(entry, &self.fast.kernel)
    }

    /// Chooses the code for a launch that the fast entry accepts.
    #[inline]
    pub fn choose(&'static self, call: Call) -> Result<Choice> {
        let read = |binding: &warpweft_image::Binding| {
            self.fast.kernel.input(binding.input, call.shape, call.integer)
        };
        let mut values = Values::from_iter(self.templates.bindings.iter().map(read));
        values.push(size::class(call.shape, self.device.properties().multiprocessors));
        self.latest.iter().zip(&values).for_each(|(latest, &value)| latest.store(value, Relaxed));
        self.is_launched.store(true, Relaxed);
        if let Some(eager) = &self.eager {
            return Ok(self.choice(self.force(eager, call, &values)?, None));
        }

        let (variant, countdown) = (self.matching(&values), self.countdown.load(Relaxed));
        let winner = variant.map(|(_, variant)| (variant, variant.winner.get()));
        let settled = winner.and_then(|(variant, winner)| variant.candidates.get(*winner?));
        let settled = settled.filter(|winner| winner.accepts(call));
        if countdown > 0 && !matches!(winner, Some((_, None))) {
            self.countdown.store(countdown - 1, Relaxed);
            return Ok(self.choice(settled, None));
        }
        Ok(self.observe(call, values, settled))
    }

    #[inline]
    fn choice(&self, candidate: Option<&'static Candidate>, timer: Option<Timer>) -> Choice {
        let Some(Candidate { entry, form, .. }) = candidate else {
            return Choice { kernel: &self.fast.kernel, coarsening: None, timer };
        };
        log!(TRACE, "`{}` takes its variant with {form}", entry.kernel.name);
        let coarsening =
            if let Form::Coarsened(coarsening) = *form { Some(coarsening) } else { None };
        Choice { kernel: &entry.kernel, coarsening, timer }
    }

    /// The variant that has bound the most of these values, with its index.
    #[inline]
    fn matching(&self, values: &[u64]) -> Option<(usize, &Variant)> {
        let all = self.ready.iter().map_while(OnceLock::get).enumerate();
        all.filter(|(_, variant)| matches(&variant.bound, values))
            .max_by_key(|(_, variant)| variant.bound.iter().flatten().count())
    }

    /// Compiles one template. That may wait for the kernels that are running, so it does nothing while one of those
    /// may itself be waiting for a later launch.
    fn compile(&self, template: usize, bound: &[Option<u64>]) -> Result<Option<Candidate>> {
        let described = &self.templates.all[template];
        let load = || self.device.backend().variant(self.fast, described, bound);
        let kernel = self.device.timeline().while_nothing_spins(load)?;
        let entry = kernel.map(|kernel| self.fast.for_template(kernel, described));
        Ok(entry.map(|entry| Candidate { entry, form: described.form, template }))
    }

    /// The kernel's name with the values that are bound, for the log.
    fn describe(&self, bound: &[Option<u64>]) -> String {
        let pairs = self.templates.bindings.iter().zip(bound);
        let known = Vec::from_iter(
            pairs.filter_map(|(binding, value)| Some(format!("{} = {}", binding.name, (*value)?))),
        );
        let values = if known.is_empty() { "any values".into() } else { known.join(", ") };
        let class =
            bound.last().copied().flatten().and_then(|class| size::NAMES.get(class as usize));
        format!("`{}` for {values} on a {} grid", self.fast.kernel.name, class.unwrap_or(&"given"))
    }
}

impl Candidate {
    /// Names the code that a launch takes, for the log.
    fn describe(candidate: Option<&Candidate>) -> String {
        candidate.map_or("its fast entry".into(), |own| format!("the variant with {}", own.form))
    }

    #[inline]
    fn accepts(&self, Call { shape, integer, .. }: Call) -> bool {
        let is_short = |axis: usize| {
            u64::from(shape.grid[axis]) * u64::from(shape.block[axis]) <= Coarsening::MAX_THREADS
        };
        self.entry.accepts(shape, integer)
            && !matches!(self.form, Form::Coarsened(Coarsening { axis, .. }) if !is_short(axis.into()))
    }
}

impl Device {
    /// Waits for the device's work, and then compiles variants of the kernels that have been launched since the
    /// last call, for the sizes of their latest launches, but not for one that keeps changing. Returns whether each of those kernels has settled on the
    /// code that it will keep.
    ///
    /// A program never needs this, since hot kernels are specialised in the background. It is for a benchmark, or for
    /// use before [`capture`](Self::capture). Candidates are timed only on the program's own launches, so it takes
    /// a few rounds:
    ///
    /// ```
    /// # use warpweft::prelude::*;
    /// # #[kernel]
    /// # fn double(values: Out<f32>) {
    /// #     values.into_iter().for_each(|(_, value)| *value *= 2.0);
    /// # }
    /// # let device = Device::cpu()?;
    /// # let mut values = device.upload(&[1.0f32; 64])?;
    /// loop {
    ///     double(&mut values).launch(&device, Grid::auto())?;
    ///     if device.wait_for_variants()? {
    ///         break;
    ///     }
    /// }
    /// # Ok::<(), warpweft::Error>(())
    /// ```
    pub fn wait_for_variants(&self) -> Result<bool> {
        self.synchronize()?;
        let mut launched = self.variants();
        launched.retain(|variants| {
            variants.is_launched.swap(false, Relaxed) && variants.eager.is_none()
        });
        launched.iter().for_each(|variants| variants.recall(&mut lock(&variants.tuner)));
        worker::wait();
        launched.iter().for_each(|variants| variants.hurry());
        worker::wait();
        Ok(launched.iter().filter(|variants| !variants.is_settled()).count() == 0)
    }
}
