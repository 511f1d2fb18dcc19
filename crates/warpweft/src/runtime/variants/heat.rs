//! Estimates from a sample of a kernel's launches which values have used enough time to be worth binding.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Bound, Values};

/// How many samples are kept.
const WINDOW: usize = 128;

/// A value is bound only if at least this many samples have it, and at least one in [`RAREST`] of them.
const FEWEST: usize = 4;
const RAREST: usize = 8;

/// The most launches from one sample to the next. A sample costs the host about as much as three launches.
pub(super) const LONGEST_INTERVAL: u32 = 1024;

/// The time that a pair of events measures around a kernel that does nothing. No variant can save that.
const OVERHEAD: Duration = Duration::from_micros(8);

pub(super) struct Heat {
    /// The time that it takes to compile a variant.
    price: Duration,
    /// The values of each sampled launch, with the time of all the launches that it stands for.
    samples: VecDeque<(Values, Duration)>,
}

impl Heat {
    pub fn new(price: Duration) -> Heat {
        Heat { price, samples: VecDeque::new() }
    }

    /// How many launches of this length a sample should stand for. A full window then spans [`RAREST`] times the price.
    pub fn interval(&self, time: Duration) -> u32 {
        let period = self.price * RAREST as u32 / WINDOW as u32;
        (period.div_duration_f64(time) as u32).clamp(1, LONGEST_INTERVAL)
    }

    /// Adds a launch that stands for `count`. Returns the last of its values and those others that are worth binding, unless the kernel has
    /// not yet used enough time for any variant.
    pub fn add(&mut self, values: &[u64], time: Duration, count: u32) -> Option<Bound> {
        if self.samples.len() == WINDOW {
            self.samples.pop_front();
        }
        self.samples.push_back((values.into(), time.saturating_sub(OVERHEAD) * count));
        let fewest = FEWEST.max(self.samples.len() / RAREST);
        let time = |bound: &Bound| {
            let own = || self.samples.iter().filter(|(values, _)| super::matches(bound, values));
            let time = own().map(|&(_, time)| time).sum::<Duration>();
            (own().count() >= fewest && time >= self.price).then_some(time)
        };
        let with = |bound: &Bound, index: usize| {
            let mut bound = bound.clone();
            bound[index] = Some(values[index]);
            bound
        };

        // The steadiest values come first, since each that is bound leaves fewer launches to pay for the rest.
        let class = values.len() - 1;
        let mut bound = with(&vec![None; values.len()], class);
        time(&bound)?;
        let mut order = Vec::from_iter(0..class);
        order.sort_by_cached_key(|&index| std::cmp::Reverse(time(&with(&bound, index))));
        for index in order {
            if time(&with(&bound, index)).is_some() {
                bound[index] = Some(values[index]);
            }
        }
        Some(bound)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRICE: Duration = Duration::from_millis(100);

    /// The distinct answers for launches of 10 ms each, with the index of the first launch to get each.
    fn answers(launches: impl Iterator<Item = [u64; 2]>) -> Vec<(usize, Bound)> {
        let (mut heat, mut found) = (Heat::new(PRICE), Vec::<(usize, Bound)>::new());
        for (index, values) in launches.enumerate() {
            let bound = heat.add(&values, PRICE / 10 + OVERHEAD, 1);
            let new = bound.filter(|bound| found.iter().all(|(_, known)| known != bound));
            found.extend(new.map(|bound| (index, bound)));
        }
        found
    }

    #[test]
    fn steady_values_are_bound_once_they_have_paid() {
        assert_eq!(answers((0..500).map(|_| [3, 4])), [(9, vec![Some(3), Some(4)])]);
    }

    #[test]
    fn a_value_that_changes_at_every_launch_is_never_bound() {
        assert_eq!(answers((0..500).map(|step| [step, 4])), [(9, vec![None, Some(4)])]);
        assert_eq!(answers((0..5000).map(|step| [step % 20, 4])), [(9, vec![None, Some(4)])]);
    }

    #[test]
    fn values_that_alternate_each_pay_for_their_own_variant() {
        let found = answers((0..500).map(|step| [step % 2, 4]));
        assert_eq!(
            found,
            [(9, vec![None, Some(4)]), (18, vec![Some(0), Some(4)]), (19, vec![Some(1), Some(4)])]
        );
    }

    #[test]
    fn one_long_launch_or_many_empty_ones_pay_for_nothing() {
        let (mut long, mut short) = (Heat::new(PRICE), Heat::new(PRICE));
        assert_eq!(long.add(&[1], PRICE * 50, 1), None);
        assert!((0..1000).all(|_| short.add(&[1], OVERHEAD, LONGEST_INTERVAL).is_none()));
    }
}
