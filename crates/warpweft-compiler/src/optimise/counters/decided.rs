//! Makes at once the choices that a loop's own test decides.
//!
//! An iterator advances only if it has an element: `a..=b` adds one to `i` only if `i < b`, and `nth` skips no
//! more than is left. That hides its counter. But the new state matters only if the loop goes on.

use super::inclusive::{Part, set_test, with_on_left};
use crate::analysis::checks::conjuncts;
use crate::analysis::forms::Forms;
use crate::analysis::graph::closure;
use crate::analysis::induction::{Induction, comparison};
use crate::analysis::values::{intrinsic, width};
use crate::llvm::{Block, Builder, Opcode, Predicate, Value};
use crate::optimise::speculate::is_pure;

/// How far a choice's result is followed before the test.
const FARTHEST: u32 = 8;

pub(super) fn rewrite(induction: &Induction) -> usize {
    let simplify = |(block, parts): (Block, Vec<Part>)| {
        let next = block.successors().into_iter().find(|&next| induction.of.contains(next))?;
        let mut exit = Exit { induction, block, next, parts };
        let choices = Vec::from_iter(induction.of.instructions());
        let decided = choices.into_iter().filter_map(|choice| exit.decide(choice)).count();
        (decided > 0).then(|| set_test(induction, block, exit.parts))
    };
    Vec::from_iter(induction.exits()).into_iter().filter_map(simplify).count()
}

/// A branch that may leave a loop.
struct Exit<'a> {
    induction: &'a Induction<'a>,
    block: Block,
    /// Where the loop goes on, and what holds then.
    next: Block,
    parts: Vec<Part>,
}

impl Exit<'_> {
    /// Gives what the loop's going on makes of a choice to those of its users that matter only then.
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
        // A minimum's own guard is a new test, which is worth making only for one that goes away.
        (!users.is_empty() && (guard.is_ok() || users == choice.users())).then_some(())?;
        let place = guard.unwrap_or_else(|more| {
            self.parts.push((Builder::before(choice).compare(Predicate::BELOW, value, more), true));
            self.parts.len() - 1
        });
        // What is made of the choice may now be poison where the guard fails. So no call may forbid that, and the
        // guard goes before the parts that read it. It passes no others, since it may be poison where they fail.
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

    /// The part that decides a condition, and what that then is. A loop that has not been rotated tests it late,
    /// in the next turn and through a flag.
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

    /// The operands of a minimum, if the loop would not go on were the second the lesser.
    fn lesser(&self, minimum: Value) -> Option<[Value; 2]> {
        intrinsic(minimum).filter(|name| name == "umin" && width(minimum) == Some(64))?;
        self.induction.of.dominates(minimum.block(), self.block).then_some(())?;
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
        value.is(Opcode::PHI) && value.block() == self.induction.of.header
    }

    /// Whether what `user` makes of a value is seen only by the test, and where the loop goes on from that.
    fn is_guarded(&self, value: Value, user: Value, is_late: bool, depth: u32) -> bool {
        let Exit { induction: Induction { of, .. }, block, next, .. } = *self;
        let is_after = |place: Block| next.predecessors() == [block] && of.dominates(next, place);
        let passes_on = |is_late| {
            let mut users = user.users().into_iter();
            depth < FARTHEST && users.all(|next| self.is_guarded(user, next, is_late, depth + 1))
        };
        match user.is(Opcode::PHI) {
            true if is_late => self.is_carried(user) && passes_on(false),
            true => user.incoming().into_iter().all(|(own, from)| {
                own != value || is_after(from) || from == block && user.block() == next
            }),
            // A minimum's new guard has no users yet.
            false if is_late && self.parts.iter().any(|part| part.0 == user) => false,
            false if !is_late && (user == block.terminator() || is_after(user.block())) => true,
            false => is_pure(user) && of.contains(user.block()) && passes_on(is_late),
        }
    }
}
