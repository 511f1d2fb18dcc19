//! Times some of a kernel's launches, and acts on what they show. No launch waits for any of it.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use warpweft_image::Templates;

use super::heat::{Heat, LONGEST_INTERVAL};
use super::records::{self, Record};
use super::trial::{Next, Trial};
use super::{
    Bound, Call, Candidate, Choice, MAX_VARIANTS, Values, Variant, Variants, matches, size, worker,
};
use crate::backend::{Fence, Queue};
use crate::error::{Error, Result};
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
    pub requested: Vec<Bound>,
    /// One for each variant that is ready.
    pub trials: Vec<Trial>,
    /// The choices of this run and of earlier ones, or `None` until they have been asked for.
    pub records: Option<Vec<Record>>,
    /// Whether a trial has been asked for, or has had a launch, since the program last waited for variants.
    pub has_advanced: bool,
    /// The latest launch's values at each of the last two times that the program waited for variants.
    awaited: [Option<Values>; 2],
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
    /// Queues a launch between the fences. If one cannot be recorded, reading the time fails later.
    pub fn around(&self, queue: &dyn Queue, launch: impl FnOnce() -> Result<()>) -> Result<()> {
        _ = queue.record(&*self.fences[0]);
        launch().inspect(|()| _ = queue.record(&*self.fences[1]))
    }
}

impl Tuner {
    pub fn new(templates: &Templates) -> Tuner {
        let (pending, requested, trials) = Default::default();
        let heat = Heat::new(COMPILE_TIME * templates.all.len() as u32);
        Tuner {
            heat,
            represented: 2,
            interval: 1,
            pending,
            requested,
            trials,
            records: None,
            has_advanced: false,
            awaited: [None, None],
        }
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
    ) -> Choice {
        let (candidate, timer) = self.try_observe(call, values, settled).unwrap_or_else(|why| {
            self.give_up(&why);
            (settled, None)
        });
        self.choice(candidate, timer)
    }

    fn try_observe(
        &'static self,
        call: Call,
        values: Values,
        settled: Option<&'static Candidate>,
    ) -> Result<(Option<&'static Candidate>, Option<Timer>)> {
        // A graph would replay the fences, and keep a candidate that may lose.
        if self.is_broken.load(Relaxed)
            || self.device.timeline().queue(call.stream.id())?.is_capturing()?
        {
            return Ok((settled, None));
        }
        let Ok(mut tuner) = self.tuner.try_lock() else { return Ok((settled, None)) };
        self.recall(&mut tuner);
        self.collect(&mut tuner)?;
        let (candidate, purpose) = match self.matching(&values) {
            Some((index, variant)) if variant.winner.get().is_none() => {
                self.advance(&mut tuner, index, variant, call)
            }
            _ => (settled, self.sample(&mut tuner, values)),
        };
        drop(tuner);
        let fence = || self.device.backend().fence(true);
        let timer =
            purpose.map(|purpose| Result::Ok(Timer { fences: [fence()?, fence()?], purpose }));
        Ok((candidate, timer.transpose()?))
    }

    /// Stops timing the kernel. Only speed depends on that, so the error is not the launch's.
    fn give_up(&self, why: &Error) {
        self.is_broken.store(true, Relaxed);
        log!(
            DEBUG,
            "`{}` gets no more variants, since it cannot be timed: {why}",
            self.fast.kernel.name
        );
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
        self.device.backend().beside_captures(&mut || self.read_timers(tuner))
    }

    fn read_timers(&'static self, tuner: &mut Tuner) -> Result<()> {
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
                        self.request(tuner, &values, bound);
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
        tuner.has_advanced = true;
        let suits = |candidate: usize| variant.candidates[candidate].accepts(call);
        match tuner.trials[index].next(suits, random()) {
            Next::Wait => (None, None),
            Next::Try(contestant) => {
                let purpose = Purpose::Trial {
                    variant: index,
                    contestant,
                    threads: size::threads(call.shape),
                };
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
                // A later run may have launches that suit the candidates which these did not.
                let is_complete =
                    (0..variant.candidates.len()).all(|index| trial.speed(index).is_some());
                let records = tuner.records.as_mut().filter(|_| is_complete).map(|records| {
                    records::add(records, (variant.bound.clone(), kept.map(|kept| kept.template)));
                    records.clone()
                });
                // A subscriber to the log is the user's code, which must not run under the tuner's lock.
                worker::submit(move || {
                    records.iter().for_each(|records| records::write(self, records));
                    let (name, code) = (self.describe(&variant.bound), Candidate::describe(kept));
                    log!(
                        DEBUG,
                        "{name} keeps {code}; where the fast entry's speed is 1, the variants' were [{speeds}]"
                    );
                });
                (kept, None)
            }
        }
    }

    fn latest(&self) -> Values {
        self.latest.iter().map(|value| value.load(Relaxed)).collect()
    }

    /// Treats the values of the latest launch as hot, unless they have changed at each of the last two waits.
    pub(super) fn hurry(&'static self) {
        let (mut tuner, values) = (lock(&self.tuner), self.latest());
        self.restore(&mut tuner, &values);
        let [before, last] = std::mem::take(&mut tuner.awaited);
        let keeps_changing = |index: usize| {
            let earlier = before.as_ref().zip(last.as_ref());
            earlier.is_some_and(|(before, last)| {
                before[index] != last[index] && last[index] != values[index]
            })
        };
        let class = values.len() - 1;
        let steady = |index| (index == class || !keeps_changing(index)).then_some(values[index]);
        self.request(&mut tuner, &values, (0..=class).map(steady).collect());
        tuner.awaited = [last, Some(values)];
        let collected = self.collect(&mut tuner);
        drop(tuner);
        collected.unwrap_or_else(|why| self.give_up(&why));
    }

    /// Whether more launches like the recent ones would change nothing. Those that a graph captures never would.
    pub(super) fn is_settled(&self) -> bool {
        let has_advanced = std::mem::take(&mut lock(&self.tuner).has_advanced);
        let is_decided =
            self.matching(&self.latest()).is_none_or(|(_, variant)| variant.winner.get().is_some());
        is_decided || !has_advanced
    }
}
