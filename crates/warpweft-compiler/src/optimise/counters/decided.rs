//! Folds the selects whose outcome follows from the loop's exit test.
//!
//! An iterator advances only if it has an element: `a..=b` adds one to `i` only if `i < b`, and `nth` skips
//! no more than is left. That hides its counter. But the new state matters only if the loop continues.

use super::inclusive::{Part, set_test, with_on_left};
use crate::analysis::checks::conjuncts;
use crate::analysis::forms::Forms;
use crate::analysis::graph::closure;
use crate::analysis::induction::{Induction, comparison};
use crate::analysis::values::{intrinsic, width};
use crate::llvm::{Block, Builder, Opcode, Predicate, Value};
use crate::optimise::speculate::is_pure;

/// The longest def-use chain that is followed from a select to the exit test.
const MAX_DISTANCE: u32 = 8;

pub(super) fn rewrite(induction: &Induction) -> usize {
    let simplify = |(block, parts): (Block, Vec<Part>)| {
        let next = block.successors().into_iter().find(|&next| induction.loop_.contains(next))?;
        let mut exit = Exit { induction, block, next, parts };
        let choices = Vec::from_iter(induction.loop_.instructions());
        let decided = choices.into_iter().filter_map(|choice| exit.decide(choice)).count();
        (decided > 0).then(|| set_test(induction, block, exit.parts))
    };
    Vec::from_iter(induction.exits()).into_iter().filter_map(simplify).count()
}

/// A branch that may leave a loop.
struct Exit<'a> {
    induction: &'a Induction<'a>,
    block: Block,
    /// The successor that stays in the loop, and the conditions that hold there.
    next: Block,
    parts: Vec<Part>,
}

impl Exit<'_> {
    /// Replaces a select by its value when the loop continues, in the users that matter only then.
    fn decide(&mut self, choice: Value) -> Option<()> {
        width(choice).filter(|&bits| bits > 1)?;
        let (value, guard, is_late) = match choice.opcode()? {
            Opcode::SELECT => {
                let (guard, truth, is_late) = self.tested(choice.operand(0))?;
                (choice.operand(if truth { 1 } else { 2 }), Ok(guard), is_late)
            }
            opcode @ (Opcode::ZEXT | Opcode::SEXT) => {
                let (guard, truth, is_late) = self.tested(choice.operand(0))?;
                let one = if opcode == Opcode::ZEXT { 1 } else { u64::MAX };
                (choice.ty().constant(one * u64::from(truth)), Ok(guard), is_late)
            }
            _ => self.lesser(choice).map(|[less, more]| (less, Err(more), false))?,
        };
        let mut users = choice.users();
        users.retain(|&user| self.is_guarded(choice, user, is_late, 0));
        // Folding a minimum needs a new test, which is worthwhile only if the minimum goes away entirely.
        (!users.is_empty() && (guard.is_ok() || users == choice.users())).then_some(())?;
        let place = guard.unwrap_or_else(|more| {
            self.parts.push((Builder::before(choice).compare(Predicate::BELOW, value, more), true));
            self.parts.len() - 1
        });
        // Values computed from the select may now be poison when the guard fails. So calls lose the
        // attributes that forbid poison, and the guard moves before the conditions that read those values. It
        // moves no further, since it may itself be poison when earlier conditions fail.
        let made =
            closure(&users, |user| match is_pure(user) || is_late && self.is_carried(user) {
                true => user.users(),
                false => Vec::new(),
            });
        made.iter()
            .filter(|&&step| step.is_call() && is_pure(step))
            .for_each(|call| call.drop_flags());
        let first = self.parts[..place].iter().position(|part| made.contains(&part.0));
        self.parts[first.unwrap_or(place)..=place].rotate_right(1);
        for user in users {
            let places = user.operands().into_iter().enumerate().filter(|&(_, own)| own == choice);
            places.for_each(|(index, _)| user.set_operand(index, value));
        }
        Some(())
    }

    /// Finds the part of the exit test that decides a condition. Returns its index, the condition's value,
    /// and whether the test is *late*: an unrotated loop makes it in the next iteration, through a flag.
    fn tested(&self, condition: Value) -> Option<(usize, bool, bool)> {
        width(condition).filter(|&bits| bits == 1)?;
        let is_same = |own: Part, other: Part| {
            let tested = comparison(own.0, own.1);
            own == other
                || tested.is_some_and(|tested| with_on_left(tested.1, other) == Some(tested))
        };
        self.parts.iter().enumerate().find_map(|(place, &(part, truth))| {
            let is_late = self.is_carried(part) && part != condition;
            let part = if is_late { part.incoming_from(self.induction.latch)? } else { part };
            let [part] = conjuncts(part, truth)[..] else { return None };
            let is_decided = |&truth: &bool| matches!(conjuncts(condition, truth)[..], [own] if is_same(own, part));
            Some((place, [true, false].into_iter().find(is_decided)?, is_late))
        })
    }

    /// The operands of a minimum, if the loop would exit whenever the second is the lesser.
    fn lesser(&self, minimum: Value) -> Option<[Value; 2]> {
        intrinsic(minimum).filter(|name| name == "umin" && width(minimum) == Some(64))?;
        self.induction.loop_.dominates(minimum.block(), self.block).then_some(())?;
        let ways = [[0, 1], [1, 0]].map(|way| way.map(|index| minimum.operand(index)));
        ways.into_iter().find(|&[_, more]| {
            let mut forms = Forms::new(self.induction.module, [minimum, more]);
            self.parts.iter().any(|&(part, truth)| match comparison(part, truth) {
                Some((_, left, _)) if width(left) != Some(64) => false,
                Some((Predicate::BELOW, low, high) | (Predicate::ABOVE, high, low)) => {
                    forms.is_at_least(low, high)
                }
                Some((Predicate::UNEQUAL, left, right)) => {
                    forms.is_at_least(left, right) && forms.is_at_least(right, left)
                }
                _ => false,
            })
        })
    }

    fn is_carried(&self, value: Value) -> bool {
        value.is(Opcode::PHI) && value.block() == self.induction.loop_.header
    }

    /// Whether the result of `user` is seen only by the exit test, and by the code that runs if the loop
    /// continues.
    fn is_guarded(&self, value: Value, user: Value, is_late: bool, depth: u32) -> bool {
        let Exit { induction: Induction { loop_, .. }, block, next, .. } = *self;
        let is_after =
            |place: Block| next.predecessors() == [block] && loop_.dominates(next, place);
        let passes_on = |is_late| {
            let mut users = user.users().into_iter();
            depth < MAX_DISTANCE
                && users.all(|next| self.is_guarded(user, next, is_late, depth + 1))
        };
        match user.is(Opcode::PHI) {
            true if is_late => self.is_carried(user) && passes_on(false),
            true => user.incoming().into_iter().all(|(own, from)| {
                own != value || is_after(from) || from == block && user.block() == next
            }),
            // A minimum's new guard has no users yet.
            false if is_late && self.parts.iter().any(|part| part.0 == user) => false,
            false if !is_late && (user == block.terminator() || is_after(user.block())) => true,
            false => is_pure(user) && loop_.contains(user.block()) && passes_on(is_late),
        }
    }
}
