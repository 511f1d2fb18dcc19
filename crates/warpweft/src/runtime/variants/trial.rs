//! Chooses among a variant's candidates and the fast entry, from the times of the program's own launches.

/// How many launches of each contestant are timed.
const ROUNDS: usize = 5;

/// A candidate wins only if it takes less than this share of the fast entry's time.
const MARGIN: f64 = 0.98;

/// The contestants are a variant's candidates, in order, and then the fast entry.
pub(super) struct Trial {
    /// For each, the seconds for each thread of the launches that have run.
    times: Vec<Vec<f64>>,
    /// For each, how many launches have been given to it, whether or not they have run.
    started: Vec<usize>,
}

/// What a trial needs next.
#[derive(Debug, PartialEq)]
pub(super) enum Next {
    /// This contestant should run the launch, and be timed.
    Try(usize),
    /// Some launches have yet to run.
    Wait,
    /// This contestant has won.
    Keep(usize),
}

impl Trial {
    pub fn new(candidates: usize) -> Trial {
        Trial { times: vec![Vec::new(); candidates + 1], started: vec![0; candidates + 1] }
    }

    /// Decides what to do with a launch that the candidates for which `suits` holds can run. `random` breaks ties, so
    /// that no contestant always gets the same step of a program's loop.
    pub fn next(&self, suits: impl Fn(usize) -> bool, random: usize) -> Next {
        let fast = self.times.len() - 1;
        let all = Vec::from_iter((0..fast).filter(|&index| suits(index)).chain([fast]));
        let turns = all.iter().copied().cycle().skip(random % all.len()).take(all.len());
        let behind = turns.min_by_key(|&index| self.started[index]).unwrap_or(fast);
        if self.started[behind] < ROUNDS {
            return Next::Try(behind);
        }
        // Earlier launches may have suited other candidates than this one does.
        if (0..=fast).any(|index| self.times[index].len() < self.started[index]) {
            return Next::Wait;
        }
        let all = Vec::from_iter((0..=fast).filter(|&index| self.started[index] > 0));
        let score = |index: usize| self.median(index) * if index == fast { MARGIN } else { 1.0 };
        Next::Keep(
            all.into_iter().rev().min_by(|&a, &b| score(a).total_cmp(&score(b))).unwrap_or(fast),
        )
    }

    pub fn start(&mut self, contestant: usize) {
        self.started[contestant] += 1;
    }

    pub fn add(&mut self, contestant: usize, time: f64) {
        self.times[contestant].push(time);
    }

    /// A contestant's speed, where the fast entry's is 1, if both have been timed.
    pub fn speed(&self, contestant: usize) -> Option<f64> {
        let fast = self.times.len() - 1;
        [fast, contestant]
            .iter()
            .all(|&index| !self.times[index].is_empty())
            .then(|| self.median(fast) / self.median(contestant))
    }

    fn median(&self, contestant: usize) -> f64 {
        let mut times = self.times[contestant].clone();
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a trial in which each contestant has these times in turn. Returns the winner and the number of launches.
    fn run(times: &[&[f64]], suits: impl Fn(usize) -> bool) -> (usize, usize) {
        let mut trial = Trial::new(times.len() - 1);
        for launch in 0.. {
            match trial.next(&suits, launch) {
                Next::Try(index) => {
                    trial.add(index, times[index][trial.started[index] % times[index].len()]);
                    trial.start(index);
                }
                Next::Wait => unreachable!("each launch has run"),
                Next::Keep(winner) => return (winner, launch),
            }
        }
        unreachable!("the loop returns")
    }

    #[test]
    fn the_fastest_wins_despite_an_outlier() {
        assert_eq!(
            run(&[&[0.1, 0.9, 0.9, 0.9, 0.9], &[9.0, 0.7, 0.7], &[1.0]], |_| true),
            (1, 3 * ROUNDS)
        );
    }

    #[test]
    fn the_fast_entry_stays_unless_it_clearly_loses_to_a_candidate_that_suits() {
        assert_eq!(run(&[&[0.99], &[1.0]], |_| true).0, 1);
        assert_eq!(run(&[&[0.1], &[1.2], &[1.0]], |index| index != 0), (2, 2 * ROUNDS));
    }

    #[test]
    fn a_launch_that_suits_no_candidate_does_not_undo_what_others_have_shown() {
        let mut trial = Trial::new(1);
        for (contestant, time) in [(0, 0.5), (1, 1.0), (1, 1.0), (1, 1.0), (1, 1.0), (1, 1.0)] {
            trial.start(contestant);
            trial.add(contestant, time);
        }
        assert_eq!(trial.next(|_| false, 0), Next::Keep(0));
    }

    #[test]
    fn nothing_more_is_tried_while_launches_are_in_flight() {
        let mut trial = Trial::new(1);
        (0..2 * ROUNDS).for_each(|launch| trial.start(launch % 2));
        assert_eq!(trial.next(|_| true, 0), Next::Wait);
    }
}
