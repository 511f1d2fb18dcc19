//! The names of a stream's latest kernels. The driver does not say which kernel faulted, so the error
//! names those that were not known to have finished.

use super::stream::Tick;

/// The number of names that are kept. Consecutive launches of one kernel count once.
const CAPACITY: usize = 8;

#[derive(Default)]
pub(super) struct RecentKernels {
    /// A ring of names, each with the tick of its last launch.
    launches: [(Tick, &'static str); CAPACITY],
    latest: usize,
}

impl RecentKernels {
    #[inline(always)]
    pub fn push(&mut self, tick: Tick, name: &'static str) {
        let is_another = !std::ptr::eq(self.launches[self.latest % CAPACITY].1, name);
        self.latest = (self.latest + usize::from(is_another)) % CAPACITY;
        self.launches[self.latest] = (tick, name);
    }

    /// The kernels that were launched after the tick `retired`.
    pub fn after(&self, retired: Tick) -> impl Iterator<Item = (Tick, &'static str)> {
        self.launches.into_iter().filter(move |&(tick, _)| tick > retired)
    }
}

/// A line that lists the kernels of some launches, each once and in order.
pub(super) fn describe(mut launches: Vec<(Tick, &'static str)>) -> Option<String> {
    launches.sort_unstable();
    let mut names: Vec<String> = Vec::new();
    for name in launches.into_iter().map(|(_, name)| format!("`{name}`")) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    (!names.is_empty()).then(|| format!("the latest kernels in flight: {}", names.join(", ")))
}

#[test]
fn kernels_that_have_finished_are_not_named() {
    let (mut recent, [first, second, third]) = (RecentKernels::default(), ["a", "b", "c"]);
    let launches = [first, second, third].into_iter().chain([third; 20]).chain([second]);
    launches.zip(1..).for_each(|(name, tick)| recent.push(tick, name));
    let in_flight = |retired| describe(recent.after(retired).collect());
    assert_eq!(in_flight(1).unwrap(), "the latest kernels in flight: `b`, `c`");
    assert_eq!(in_flight(24), None);
}
