//! Times some of a kernel's launches, and acts on what they show. No launch waits for any of it.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use warpweft_image::{Form, Templates};

use super::heat::{Heat, LONGEST_INTERVAL};
use super::records::{self, Record};
use super::trial::{Next, Trial};
use super::{
    Bound, Call, Candidate, Choice, MAX_MODULES, MAX_VARIANTS, Values, Variant, Variants, matches,
    threads, worker,
};
use crate::backend::{Fence, Queue};
use crate::error::Result;
use crate::log::log;
use crate::sys::lock;

/// About how long the driver takes to compile a template.
const COMPILE_TIME: Duration = Duration::from_millis(100);

/// The most samples that are in flight.
const MAX_PENDING: usize = 32;

pub(super) struct Tuner {
    heat: Heat,
    /// How many launches the next sample stands for, and how many one should on average.
    represented: u32,
    interval: u32,
    pending: VecDeque<Timer>,
    /// The values of each variant that has been asked for, in the order in which they become ready.
    requested: Vec<Bound>,
    /// One for each variant that is ready.
    trials: Vec<Trial>,
    /// The choices of this run and of earlier ones, or `None` until they have been asked for.
    records: Option<Vec<Record>>,
}

/// Times one launch.
pub(crate) struct Timer {
    fences: [Arc<dyn Fence>; 2],
    purpose: Purpose,
}

enum Purpose {
    Sample { values: Values, count: u32 },
    Trial { variant: usize, contestant: usize, threads: u64 },
}

impl Timer {
    /// Queues a launch between the fences.
    pub fn around(&self, queue: &dyn Queue, launch: impl FnOnce() -> Result<()>) -> Result<()> {
        queue.record(&*self.fences[0])?;
        launch()?;
        queue.record(&*self.fences[1])
    }
}

impl Tuner {
    pub fn new(templates: &Templates) -> Tuner {
        let (pending, requested, trials) = Default::default();
        let heat = Heat::new(COMPILE_TIME * templates.all.len() as u32);
        Tuner { heat, represented: 2, interval: 1, pending, requested, trials, records: None }
    }
}

fn random() -> usize {
    RandomState::new().hash_one(()) as usize
}

impl Variants {
    /// Chooses for a launch that is due to be sampled, or whose variant is on trial. `settled` is what it would
    /// otherwise take.
    #[cold]
    pub(super) fn observe(
        &'static self,
        call: Call,
        values: Values,
        settled: Option<&'static Candidate>,
    ) -> Result<Choice> {
        let timeline = self.device.timeline();
        // A graph would replay the fences, and keep a candidate that may lose.
        if timeline.checked(timeline.queue(call.stream.id())?.is_capturing())? {
            return Ok(self.choice(settled, None));
        }
        self.recall();
        let Ok(mut tuner) = self.tuner.try_lock() else { return Ok(self.choice(settled, None)) };
        timeline.checked(self.collect(&mut tuner))?;
        let (candidate, purpose) = match self.matching(&values) {
            Some((index, variant)) if variant.winner.get().is_none() => {
                self.advance(&mut tuner, index, variant, call)
            }
            _ => (settled, self.sample(&mut tuner, values)),
        };
        drop(tuner);
        let fence = || timeline.checked(self.device.backend().fence(true));
        let timer =
            purpose.map(|purpose| Result::Ok(Timer { fences: [fence()?, fence()?], purpose }));
        Ok(self.choice(candidate, timer.transpose()?))
    }

    /// Takes back the timer of a launch that has been queued.
    pub fn watch(&self, timer: Timer) {
        let mut tuner = lock(&self.tuner);
        if let Purpose::Trial { variant, contestant, .. } = timer.purpose {
            tuner.trials[variant].start(contestant);
        }
        tuner.pending.push_back(timer);
    }

    /// Starts the countdown to the next sample. Returns why this launch should be timed, if a new variant may come of it.
    fn sample(&'static self, tuner: &mut Tuner, values: Values) -> Option<Purpose> {
        // A fixed interval could meet the same step of a program's loop every time.
        let next = 1 + (random() as u32) % (2 * tuner.interval - 1);
        let count = std::mem::replace(&mut tuner.represented, next);
        self.countdown.store(next - 1, Relaxed);
        self.restore(tuner, &values);
        let is_complete = |bound: &Bound| matches(bound, &values) && !bound.contains(&None);
        if tuner.requested.len() == MAX_VARIANTS || tuner.requested.iter().any(is_complete) {
            tuner.interval = (2 * tuner.interval).min(LONGEST_INTERVAL);
            return None;
        }
        // The host may be far ahead of the device.
        if tuner.pending.len() >= MAX_PENDING / 4 {
            tuner.interval = (2 * tuner.interval).min(LONGEST_INTERVAL);
        }
        (tuner.pending.len() < MAX_PENDING).then_some(Purpose::Sample { values, count })
    }

    /// Uses the times of the launches that have run.
    fn collect(&'static self, tuner: &mut Tuner) -> Result<()> {
        while let Some(oldest) = tuner.pending.front()
            && oldest.fences[1].is_done()?
        {
            let Timer { fences: [start, end], purpose } =
                tuner.pending.pop_front().expect("it has a front");
            let time = end.since(&*start)?;
            match purpose {
                Purpose::Trial { variant, contestant, threads } => {
                    tuner.trials[variant].add(contestant, time.as_secs_f64() / threads as f64)
                }
                Purpose::Sample { values, count } => {
                    tuner.interval = tuner.heat.interval(time);
                    if let Some(bound) = tuner.heat.add(&values, time, count) {
                        self.request(tuner, &values, bound, None);
                    }
                }
            }
        }
        Ok(())
    }

    /// Takes the next step of a variant's trial. Returns the candidate for this launch, and why it should be timed.
    fn advance(
        &'static self,
        tuner: &mut Tuner,
        index: usize,
        variant: &'static Variant,
        call: Call,
    ) -> (Option<&'static Candidate>, Option<Purpose>) {
        let suits = |candidate: usize| self.is_worthwhile(&variant.candidates[candidate], call);
        match tuner.trials[index].next(suits, random()) {
            Next::Wait => (None, None),
            Next::Try(contestant) => {
                let purpose =
                    Purpose::Trial { variant: index, contestant, threads: threads(call.shape) };
                (variant.candidates.get(contestant), Some(purpose))
            }
            Next::Keep(winner) => {
                let (trial, kept) = (&tuner.trials[index], variant.candidates.get(winner));
                let speed = |(index, candidate): (usize, &Candidate)| {
                    Some(format!("{:.2} with {}", trial.speed(index)?, candidate.form))
                };
                let speeds =
                    Vec::from_iter(variant.candidates.iter().enumerate().filter_map(speed))
                        .join(", ");
                variant.winner.get_or_init(|| winner);
                let records = tuner.records.get_or_insert_default();
                records::add(records, (variant.bound.clone(), kept.map(|kept| kept.template)));
                let records = records.clone();
                // A subscriber to the log is the user's code, which must not run under the tuner's lock.
                worker::submit(move || {
                    let code = kept.map_or("its fast entry".into(), |kept| {
                        format!("the variant with {}", kept.form)
                    });
                    log!(
                        DEBUG,
                        "{} keeps {code}; the variants' speeds were [{speeds}]",
                        self.describe(&variant.bound)
                    );
                    records::write(self, &records);
                });
                (kept, None)
            }
        }
    }

    /// Has the worker read what earlier runs chose, unless that has been asked for.
    pub(super) fn recall(&'static self) {
        let Ok(mut tuner) = self.tuner.try_lock() else { return };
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
    fn restore(&'static self, tuner: &mut Tuner, values: &[u64]) {
        let known = tuner.records.iter().flatten().filter(|(bound, _)| matches(bound, values));
        if let Some((bound, winner)) =
            known.max_by_key(|(bound, _)| bound.iter().flatten().count()).cloned()
        {
            self.request(tuner, values, bound, Some(winner));
        }
    }

    /// Has the worker compile a variant for a launch with these values, unless there is no room or the launch has one
    /// that binds at least as much. If an earlier run has chosen among the templates, `winner` is that choice.
    fn request(
        &'static self,
        tuner: &mut Tuner,
        values: &[u64],
        bound: Bound,
        winner: Option<Option<usize>>,
    ) {
        let serves = |other: &Bound| {
            matches(other, values)
                && bound.iter().zip(other).all(|(own, other)| own.is_none() || other.is_some())
        };
        if tuner.requested.len() == MAX_VARIANTS || tuner.requested.iter().any(serves) {
            return;
        }
        let slot = &self.ready[tuner.requested.len()];
        tuner.requested.push(bound.clone());
        worker::submit(move || {
            let has_values = bound.iter().any(Option::is_some);
            let is_wanted = |&index: &usize| match winner {
                Some(winner) => winner == Some(index),
                None => has_values || matches!(self.templates.all[index].form, Form::Coarsened(_)),
            };
            let wanted = (0..self.templates.all.len()).filter(is_wanted);
            let candidates = Vec::from_iter(
                wanted.filter_map(|index| self.compile_when_possible(index, &bound)),
            );
            let variant = Variant { bound, candidates, winner: Default::default() };
            if winner.is_some() {
                let code = variant.candidates.first().map_or("its fast entry".into(), |kept| {
                    format!("the variant with {}", kept.form)
                });
                log!(DEBUG, "{} takes {code}, as in an earlier run", self.describe(&variant.bound));
            }
            if winner.is_some() || variant.candidates.is_empty() {
                variant.winner.get_or_init(|| 0);
            }
            lock(&self.tuner).trials.push(Trial::new(variant.candidates.len()));
            slot.get_or_init(|| variant);
        });
    }

    fn latest(&self) -> Values {
        self.latest.iter().map(|value| value.load(Relaxed)).collect()
    }

    /// Compiles a template on the worker's thread. A failure is logged, and the fast entry carries on.
    fn compile_when_possible(&self, template: usize, bound: &[Option<u64>]) -> Option<Candidate> {
        const RETRY: Duration = Duration::from_millis(5);
        let (name, form) = (self.describe(bound), self.templates.all[template].form);
        if self.device.budget().modules.fetch_add(1, Relaxed) >= MAX_MODULES {
            log!(DEBUG, "not compiling {name}, since the device has {MAX_MODULES} variants");
            return None;
        }
        log!(DEBUG, "compiling {name}, with {form}");
        while !worker::is_closing() {
            match self.compile(template, bound) {
                Ok(None) => std::thread::sleep(RETRY),
                Ok(candidate) => return candidate,
                Err(why) => {
                    log!(DEBUG, "cannot compile {name}, with {form}: {why}");
                    break;
                }
            }
        }
        None
    }

    /// Treats the values of the latest launch as hot.
    pub(super) fn hurry(&'static self) -> Result<()> {
        let (mut tuner, values) = (lock(&self.tuner), self.latest());
        self.restore(&mut tuner, &values);
        self.request(&mut tuner, &values, values.iter().copied().map(Some).collect(), None);
        self.device.timeline().checked(self.collect(&mut tuner))
    }

    /// Whether launches like the latest will all take the same code.
    pub(super) fn is_settled(&self) -> bool {
        self.matching(&self.latest()).is_none_or(|(_, variant)| variant.winner.get().is_some())
    }
}
