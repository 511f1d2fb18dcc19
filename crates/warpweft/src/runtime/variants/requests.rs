//! Decides which variants to ask the worker for, and has it compile them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use warpweft_image::Form;

use super::trial::Trial;
use super::tuner::Tuner;
use super::{
    Bound, Candidate, MAX_MODULES, MAX_VARIANTS, Variant, Variants, matches, records, size, worker,
};
use crate::log::log;
use crate::sys::lock;

/// How long the worker waits for a moment at which no kernel can be spinning, and how often it looks.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(1);

impl Variants {
    /// Has the worker read what earlier runs chose, unless that has been asked for.
    pub(super) fn recall(&'static self, tuner: &mut Tuner) {
        if tuner.records.is_none() {
            tuner.records = Some(Vec::new());
            worker::submit(move || {
                let earlier = records::read(self);
                lock(&self.tuner).records.get_or_insert_default().splice(..0, earlier);
                self.countdown.store(0, Relaxed);
            });
        }
    }

    /// Asks for the best variant that an earlier run chose for these values.
    pub(super) fn restore(&'static self, tuner: &mut Tuner, values: &[u64]) {
        let known = tuner.records.iter().flatten().filter(|(bound, _)| matches(bound, values));
        let best = known.max_by_key(|(bound, _)| bound.iter().flatten().count()).cloned();
        if let Some((bound, winner)) = best.filter(|(bound, _)| has_room(tuner, values, bound)) {
            self.submit(tuner, bound, Vec::from_iter(winner), true);
        }
    }

    /// Asks for a variant with some of a launch's values, if that could gain anything.
    pub(super) fn request(&'static self, tuner: &mut Tuner, values: &[u64], mut bound: Bound) {
        let (class, integers) = bound.split_last_mut().expect("the size is always bound");
        // The last place is kept for a variant that stays useful whatever values come.
        if tuner.requested.len() == MAX_VARIANTS - 1 {
            integers.fill(None);
        }
        let is_useful = |&index: &usize| match self.templates.all[index].form {
            Form::Coarsened(_) => *class != Some(size::SMALL),
            _ => integers.iter().any(Option::is_some),
        };
        let templates = Vec::from_iter((0..self.templates.all.len()).filter(is_useful));
        if !templates.is_empty() && has_room(tuner, values, &bound) {
            self.submit(tuner, bound, templates, false);
        }
    }

    /// Has the worker compile some templates. If an earlier run has decided, there is only its winner, or none.
    fn submit(
        &'static self,
        tuner: &mut Tuner,
        bound: Bound,
        templates: Vec<usize>,
        is_decided: bool,
    ) {
        let slot = &self.ready[tuner.requested.len()];
        tuner.requested.push(bound.clone());
        tuner.has_advanced = true;
        worker::submit(move || {
            // The log can panic, and the slot must be filled anyway, or it would hide the later ones.
            let compile = |index| {
                catch_unwind(AssertUnwindSafe(|| self.compile_when_possible(index, &bound))).ok()?
            };
            let candidates = Vec::from_iter(templates.into_iter().filter_map(compile));
            let variant = Variant { bound, candidates, winner: Default::default() };
            if is_decided || variant.candidates.is_empty() {
                variant.winner.get_or_init(|| 0);
            }
            lock(&self.tuner).trials.push(Trial::new(variant.candidates.len()));
            let Variant { bound, candidates, .. } = slot.get_or_init(|| variant);
            if is_decided {
                log!(
                    DEBUG,
                    "{} takes {}, as in an earlier run",
                    self.describe(bound),
                    Candidate::describe(candidates.first())
                );
            }
        });
    }

    /// Compiles a template on the worker's thread. A failure is logged, and the fast entry carries on.
    fn compile_when_possible(&self, template: usize, bound: &[Option<u64>]) -> Option<Candidate> {
        let (name, form) = (self.describe(bound), self.templates.all[template].form);
        if self.device.variant_modules().fetch_add(1, Relaxed) >= MAX_MODULES {
            log!(DEBUG, "not compiling {name}, since the device has {MAX_MODULES} variants");
            return None;
        }
        log!(DEBUG, "compiling {name}, with {form}");
        let start = Instant::now();
        let why = loop {
            // This also lets through the launches that the last load has held up.
            thread::sleep(PAUSE);
            if worker::is_closing() {
                return None;
            }
            match self.compile(template, bound) {
                Ok(None) if start.elapsed() < PATIENCE => {}
                Ok(None) => break "a kernel that can spin was always in flight".into(),
                Ok(candidate) => return candidate.inspect(|_| worker::close_at_exit()),
                Err(why) => break why.to_string(),
            }
        };
        log!(DEBUG, "cannot compile {name}, with {form}: {why}");
        None
    }
}

/// Whether a kernel has room for another variant, and a launch has none yet that binds at least as much.
fn has_room(tuner: &Tuner, values: &[u64], bound: &Bound) -> bool {
    let serves = |other: &Bound| {
        matches(other, values)
            && bound.iter().zip(other).all(|(own, other)| own.is_none() || other.is_some())
    };
    tuner.requested.len() < MAX_VARIANTS && !tuner.requested.iter().any(serves)
}
