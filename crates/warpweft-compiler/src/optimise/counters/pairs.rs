//! Drops one of two phis that always move by the same amount, or by opposite ones.
//!
//! A loop that takes elements off the front of a slice, as a parser or a merge does, advances an index and
//! shortens a length. Data decides by how much, so neither is a counter. But their sum stays the same, so the
//! length is an end less the index, and the loop's test becomes one that limits the index.

use crate::analysis::induction::Induction;
use crate::analysis::values::width;
use crate::llvm::{Builder, Opcode, Value};

/// How deeply the selects and sums of one iteration are followed.
const MAX_DEPTH: u32 = 8;

pub(super) fn rewrite(induction: &Induction) -> usize {
    std::iter::from_fn(|| drop_one(induction)).count()
}

fn drop_one(induction: &Induction) -> Option<()> {
    let (phis, starts, nexts) = induction.carried()?;
    let is_irregular = |&place: &usize| {
        let phi = phis[place];
        width(phi) >= Some(32) && nexts[place] != phi && induction.counter(phi).is_none()
    };
    let mut places = Vec::from_iter((0..phis.len()).filter(is_irregular));
    // Prefer to keep a phi that is used as an index.
    places.sort_by_key(|&place| phis[place].users().iter().all(|user| !user.is(Opcode::GEP)));
    let pairs = (0..places.len()).flat_map(|last| (0..last).map(move |first| (first, last)));
    let (kept, dropped, Pair { sign, sums, .. }) = pairs
        .flat_map(|(first, last)| [1, -1].map(|sign| (places[first], places[last], sign)))
        .filter(|&(first, last, _)| phis[first].ty() == phis[last].ty())
        .find_map(|(first, last, sign)| {
            let mut pair = Pair { phis: [phis[first], phis[last]], sign, sums: Vec::new() };
            pair.move_alike([nexts[first], nexts[last]], 0).then_some((first, last, pair))
        })?;
    let combine = |builder: Builder, sign: i64, left, right| match sign {
        1 => builder.add(left, right),
        _ => builder.sub(left, right),
    };
    let before = Builder::before(induction.preheader.terminator());
    // The phi that is kept may be undefined or overflow where it is never read, as the payload of a `None`
    // may.
    sums.into_iter().for_each(Value::drop_flags);
    let start = before.freeze(starts[kept]);
    let incoming = phis[kept].incoming();
    phis[kept].set_operand(incoming.iter().position(|arm| arm.1 == induction.preheader)?, start);
    let distance = combine(before, -sign, starts[dropped], start);
    let first = induction.loop_.header.instructions()[phis.len()];
    phis[dropped].replace(combine(Builder::before(first), sign, distance, phis[kept]));
    // The latch tests the next value, so express that in terms of the kept phi too.
    let next = nexts[dropped];
    if next.is(Opcode::PHI) && nexts[kept].is(Opcode::PHI) && next.block() == nexts[kept].block() {
        next.replace(combine(Builder::before(next.past_phis()), sign, distance, nexts[kept]));
    }
    Some(())
}

/// Two phis of a loop's header, where the second may move `sign` times as far as the first.
struct Pair {
    phis: [Value; 2],
    sign: i64,
    /// The additions that have been found to advance the first phi.
    sums: Vec<Value>,
}

impl Pair {
    /// Whether these values are the two phis, advanced by matching amounts.
    fn move_alike(&mut self, [first, second]: [Value; 2], depth: u32) -> bool {
        if self.phis.contains(&first) || self.phis.contains(&second) || depth == MAX_DEPTH {
            return [first, second] == self.phis;
        }
        let (header, sign) = (self.phis[0].block(), self.sign);
        let mut are_alike = |values: [Value; 2]| self.move_alike(values, depth + 1);
        let are = |opcode| first.is(opcode) && second.is(opcode);
        if are(Opcode::PHI) && first.block() == second.block() {
            let arm = |(own, from)| {
                second.incoming_from(from).is_some_and(|other| are_alike([own, other]))
            };
            return first.block() != header && first.incoming().into_iter().all(arm);
        } else if are(Opcode::SELECT) && first.operand(0) == second.operand(0) {
            return (1..=2).all(|arm| are_alike([first.operand(arm), second.operand(arm)]));
        }
        let is_step = steps(first).into_iter().any(|(own, step)| {
            steps(second).into_iter().any(|(other, (factor, amount))| {
                (factor, amount) == (step.0.wrapping_mul(sign), step.1) && are_alike([own, other])
            })
        });
        self.sums.extend(is_step.then_some(first));
        is_step
    }
}

/// Returns each decomposition of `sum` as a base plus a step. A step is a constant factor times a value, a bit, or 1.
fn steps(sum: Value) -> Vec<(Value, (i64, Option<Value>))> {
    let step = |sign: i64, amount: Value| match amount.as_int() {
        Some(number) => (number.wrapping_mul(sign), None),
        None if amount.is(Opcode::SEXT) && width(amount.operand(0)) == Some(1) => {
            (-sign, Some(amount.operand(0)))
        }
        None if amount.is(Opcode::ZEXT) && width(amount.operand(0)) == Some(1) => {
            (sign, Some(amount.operand(0)))
        }
        None => (sign, Some(amount)),
    };
    if sum.is(Opcode::ADD) {
        Vec::from([0, 1].map(|side| (sum.operand(side), step(1, sum.operand(1 - side)))))
    } else {
        Vec::from_iter(sum.is(Opcode::SUB).then(|| (sum.operand(0), step(-1, sum.operand(1)))))
    }
}
