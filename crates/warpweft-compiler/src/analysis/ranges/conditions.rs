//! The conditions on a region's inputs, kept free of those that others imply.

use super::Uniforms;
use crate::analysis::interval::Interval;
use crate::analysis::polynomial::Polynomial;

/// The most conditions, which bounds what they add to a launch.
const MOST: usize = 256;

/// It holds if, in one of its alternatives, no polynomial is negative. The likeliest alternative is first.
#[derive(Clone, PartialEq)]
pub(crate) struct Condition(pub(crate) Vec<Vec<Polynomial>>);

impl Condition {
    pub(crate) fn not_negative(polynomial: Polynomial) -> Condition {
        Condition(vec![vec![polynomial]])
    }

    /// A condition under which all those of some list hold, unless there is no list.
    pub(super) fn any_of(lists: Vec<Vec<Condition>>) -> Option<Condition> {
        let likeliest = |all: Vec<Condition>| {
            all.into_iter().flat_map(|one| one.0.into_iter().next()).flatten().collect()
        };
        Some(Condition(lists.into_iter().map(likeliest).collect())).filter(|any| !any.0.is_empty())
    }
}

#[derive(Default)]
pub(crate) struct Conditions {
    pub(crate) uniforms: Uniforms,
    all: Vec<Condition>,
}

impl Conditions {
    pub(crate) fn all(&self) -> &[Condition] {
        &self.all
    }

    /// Adds them all, unless that would make too many, or what is new takes more operations than `budget`.
    pub(super) fn add_all(&mut self, conditions: Vec<Condition>, budget: usize) -> bool {
        let new =
            Vec::from_iter(conditions.into_iter().flat_map(|condition| self.simplified(condition)));
        let is_new = |need: &&Polynomial| !self.all.iter().any(|old| self.follows(need, &old.0[0]));
        let cost = || {
            new.iter()
                .flat_map(|condition| &condition.0[0])
                .filter(is_new)
                .map(|need| self.uniforms.cost(need))
                .sum::<usize>()
        };
        let has_room = new.is_empty()
            || self.all.len() + new.len() <= MOST && (budget == usize::MAX || cost() <= budget);
        new.into_iter().filter(|_| has_room).for_each(|condition| self.add(condition));
        has_room
    }

    pub(crate) fn add(&mut self, condition: Condition) {
        for condition in self.simplified(condition) {
            let condition = self.as_limit(&condition).unwrap_or(condition);
            let all = std::mem::take(&mut self.all);
            self.all = all.into_iter().filter(|old| !self.implies(&condition, old)).collect();
            self.all.push(condition);
        }
    }

    /// If a condition only limits one input, this shortens that input's interval, which shows far more.
    fn as_limit(&mut self, condition: &Condition) -> Option<Condition> {
        let [need] = &condition.0.concat()[..] else { return None };
        let input = need
            .atoms()
            .next()
            .filter(|&atom| need.atoms().count() == 1 && self.uniforms.can_limit(atom))?;
        let limits = match need.split(input).0.as_number()? {
            1 => Interval::new(-need.constant(), Interval::ALL.most),
            -1 => Interval::new(Interval::ALL.least, need.constant()),
            _ => return None,
        };
        Some(Condition::not_negative(
            need.substituted(input, &self.uniforms.limit(input, limits).into()),
        ))
    }

    /// The same conditions, without what later ones have made needless.
    pub(crate) fn pruned(&self) -> Conditions {
        self.rebuilt(self.all.clone())
    }

    /// The inequalities of each condition's likeliest alternative. Together they imply all the conditions.
    pub(crate) fn likeliest(&self) -> Conditions {
        self.rebuilt(
            self.all
                .iter()
                .flat_map(|condition| condition.0[0].clone())
                .map(Condition::not_negative)
                .collect(),
        )
    }

    fn rebuilt(&self, mut all: Vec<Condition>) -> Conditions {
        let mut rebuilt = Conditions { uniforms: self.uniforms.clone(), all: Vec::new() };
        all.sort_by_key(|condition| {
            condition.0.iter().flatten().flat_map(Polynomial::atoms).count() > 1
        });
        all.into_iter().for_each(|condition| rebuilt.add(condition));
        rebuilt
    }

    /// Whether they already keep a polynomial from being negative.
    pub(super) fn have(&self, need: &Polynomial) -> bool {
        let shows = |old: &Condition| old.0.iter().all(|known| self.follows(need, known));
        self.uniforms.range(need).least >= 0 || self.all.iter().any(shows)
    }

    /// What is left to ask of a condition. An inequality that all its alternatives have stands by itself.
    fn simplified(&self, Condition(mut alternatives): Condition) -> Vec<Condition> {
        alternatives.iter_mut().for_each(|needs| needs.retain(|need| !self.have(need)));
        let mut distinct: Vec<Vec<Polynomial>> = Vec::new();
        for needs in alternatives {
            if !distinct.iter().any(|weaker| weaker.iter().all(|need| self.follows(need, &needs))) {
                distinct.push(needs);
            }
        }
        let mut common = distinct.first().cloned().unwrap_or_default();
        common.retain(|need| distinct.iter().all(|needs| needs.contains(need)));
        distinct.iter_mut().for_each(|needs| needs.retain(|need| !common.contains(need)));
        let rest = Some(Condition(distinct)).filter(|rest| {
            !rest.0.iter().any(Vec::is_empty) && !self.all.iter().any(|old| self.implies(old, rest))
        });
        common.into_iter().map(Condition::not_negative).chain(rest).collect()
    }

    fn implies(&self, known: &Condition, wanted: &Condition) -> bool {
        let shows = |known: &Vec<Polynomial>| {
            wanted.0.iter().any(|needs| needs.iter().all(|need| self.follows(need, known)))
        };
        known.0.iter().all(shows)
    }

    /// Whether a polynomial is at least one of some that are not negative.
    fn follows(&self, need: &Polynomial, known: &[Polynomial]) -> bool {
        // It cannot be unless each large input that lowers it is in the other too. That test is far cheaper.
        let lowering = need.terms().filter(|term| term.0 < 0).flat_map(|term| term.1).copied();
        let lowering =
            Vec::from_iter(lowering.filter(|&atom| self.uniforms.interval(atom).most > 1 << 16));
        let may_show = |known: &&Polynomial| {
            lowering.iter().all(|&atom| known.mentions(atom))
                && known.atoms().any(|atom| need.mentions(atom))
        };
        known.iter().filter(may_show).any(|known| self.uniforms.is_at_least(need, known))
    }
}
