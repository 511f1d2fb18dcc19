//! A set of conditions on a region's inputs, which drops those that others imply.

use super::Uniforms;
use super::bounds::is_mild;
use crate::analysis::interval::Interval;
use crate::analysis::polynomial::Polynomial;

/// The most conditions in a set, which bounds the time that they add to a launch.
const MAX_COUNT: usize = 256;

/// A disjunction, which holds if no polynomial is negative in one of its alternatives. The likeliest comes
/// first.
#[derive(Clone, PartialEq)]
pub(crate) struct Condition(pub(crate) Vec<Vec<Polynomial>>);

impl Condition {
    pub(crate) fn not_negative(polynomial: Polynomial) -> Condition {
        Condition(vec![vec![polynomial]])
    }

    /// A condition that implies every condition of at least one list, or `None` if there is no list.
    pub(super) fn any_of(lists: Vec<Vec<Condition>>) -> Option<Condition> {
        let likeliest = |all: Vec<Condition>| {
            all.into_iter().flat_map(|one| one.0.into_iter().next()).flatten().collect()
        };
        Some(Condition(lists.into_iter().map(likeliest).collect())).filter(|any| !any.0.is_empty())
    }
}

#[derive(Clone, Default)]
pub(crate) struct Conditions {
    pub(crate) uniforms: Uniforms,
    /// Whether a test may be replaced only by conditions that every input of an ordinary size meets.
    pub(crate) is_cautious: bool,
    all: Vec<Condition>,
}

impl Conditions {
    pub(crate) fn all(&self) -> &[Condition] {
        &self.all
    }

    /// Whether some condition may turn away inputs that would pass every test. One that only orders two sizes is
    /// nearly always exact. One with more terms has often ignored how a guard or a choice ties them together.
    pub(crate) fn may_be_too_strong(&self) -> bool {
        let orders_sizes = |need: &Polynomial| {
            need.terms().filter(|(_, atoms)| !atoms.is_empty()).count() <= 2
                && (need.constant().abs() <= 1 || need.atoms().count() == 1)
        };
        let mut needs = self.all.iter().flat_map(|condition| &condition.0[0]);
        needs.any(|need| !is_mild(need) && !orders_sizes(need))
    }

    /// Adds all the conditions, unless they cannot all hold, there would be too many, or the new ones cost
    /// more than `budget` operations.
    pub(super) fn add_all(&mut self, conditions: Vec<Condition>, budget: usize) -> bool {
        let new =
            Vec::from_iter(conditions.into_iter().flat_map(|condition| self.simplified(condition)));
        if self.contradict(&new) {
            return false;
        }
        let is_new = |need: &&Polynomial| !self.all.iter().any(|old| self.follows(need, &old.0[0]));
        let cost = || {
            new.iter()
                .flat_map(|condition| &condition.0[0])
                .filter(is_new)
                .map(|need| self.uniforms.cost(need))
                .sum::<usize>()
        };
        let has_room = new.is_empty()
            || self.all.len() + new.len() <= MAX_COUNT
                && (budget == usize::MAX || cost() <= budget);
        new.into_iter().filter(|_| has_room).for_each(|condition| self.add(condition));
        has_room
    }

    /// Whether every alternative of some new condition is the opposite of an inequality that must hold.
    fn contradict(&self, new: &[Condition]) -> bool {
        let certain = self.all.iter().chain(new).filter(|condition| condition.0.len() == 1);
        let is_refuted = |need: &Polynomial| {
            let others = certain.clone().flat_map(|condition| &condition.0[0]);
            let mut alike = others.filter(|other| other.atoms().eq(need.atoms()));
            alike.any(|other| (need + other).as_number().is_some_and(|sum| sum < 0))
        };
        new.iter().any(|condition| condition.0.iter().all(|needs| needs.iter().any(is_refuted)))
    }

    pub(crate) fn add(&mut self, condition: Condition) {
        for condition in self.simplified(condition) {
            let condition = self.as_limit(&condition).unwrap_or(condition);
            let all = std::mem::take(&mut self.all);
            self.all = all.into_iter().filter(|old| !self.implies(&condition, old)).collect();
            self.all.push(condition);
        }
    }

    /// If a condition only limits one input, this narrows that input's interval, which lets far more be
    /// proved.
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

    /// Returns a copy of the set without the conditions that later conditions have made redundant.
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
        let mut rebuilt = Conditions { uniforms: self.uniforms.clone(), ..Conditions::default() };
        all.sort_by_key(|condition| {
            condition.0.iter().flatten().flat_map(Polynomial::atoms).count() > 1
        });
        all.into_iter().for_each(|condition| rebuilt.add(condition));
        rebuilt
    }

    /// Whether the conditions already imply that a polynomial is not negative.
    pub(super) fn imply(&self, need: &Polynomial) -> bool {
        let shows = |old: &Condition| old.0.iter().all(|known| self.follows(need, known));
        self.uniforms.range(need).least >= 0 || self.all.iter().any(shows)
    }

    /// Removes the inequalities that are already known from a condition, and splits off those that all its
    /// alternatives share.
    fn simplified(&self, Condition(mut alternatives): Condition) -> Vec<Condition> {
        alternatives.iter_mut().for_each(|needs| needs.retain(|need| !self.imply(need)));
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

    /// Whether a polynomial is at least as large as one of the `known` non-negative ones.
    fn follows(&self, need: &Polynomial, known: &[Polynomial]) -> bool {
        // That requires the known one to mention each large input with a negative coefficient, which is far
        // cheaper to test.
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
