//! Derives facts about a block's values from the branches on the way to it.
//!
//! A *context* is a list of facts, and shares its tail with the contexts that dominate it. A fact's own
//! provisos are proved in the tail, so no fact can take part in its own proof.

use super::{Fact, Kind, Ranges, Region, Term, Trust};
use crate::analysis::checks::{Check, conjuncts};
use crate::analysis::interval::Interval;
use crate::analysis::polynomial::{Atom, Polynomial};
use crate::analysis::values::{intrinsic, width};
use crate::llvm::{Block, Opcode, Predicate, Value};

/// The facts that hold at a point, as the index of the last node in their list, or `None` if there are no facts.
pub(super) type Context = Option<usize>;

pub(super) struct Node {
    pub(super) tail: Context,
    pub(super) known: Known,
}

pub(super) enum Known {
    /// A branch has tested this fact.
    Tested(Fact),
    /// This fact follows from one that was tested.
    Implied(Fact),
    /// A branch has tested these atoms, in a way that yields no fact.
    Opaque(Vec<Atom>),
}

impl Known {
    pub(super) fn fact(&self) -> Option<&Fact> {
        match self {
            Known::Tested(fact) | Known::Implied(fact) => Some(fact),
            Known::Opaque(_) => None,
        }
    }
}

impl Ranges<'_> {
    /// The nodes of a context, the latest first.
    pub(super) fn nodes(&self, context: Context) -> impl Iterator<Item = &Node> {
        let node = |context: Context| context.map(|index| &self.nodes[index]);
        std::iter::successors(node(context), move |last| node(last.tail))
    }

    /// The facts that hold whenever a block starts.
    pub(super) fn context(&mut self, block: Block) -> Context {
        if !self.places.contains_key(&block) {
            return None;
        }
        let above = self.dominators.chain(block);
        let missing = Vec::from_iter(above.take_while(|block| !self.contexts.contains_key(block)));
        for &block in missing.iter().rev() {
            let dominator = self.dominators.immediate(block);
            let mut context = dominator.and_then(|dominator| self.contexts[&dominator]);
            if let Some(from) = dominator.filter(|&from| block.predecessors() == [from]) {
                context = self.across(context, from, block);
            } else if let Some(fork) = dominator {
                context = self.past_guards(context, fork, block);
            }
            for assumed in assumptions(block) {
                let facts = self.facts_of(assumed, true);
                context = self.with_facts(context, facts);
            }
            self.contexts.insert(block, context);
        }
        self.contexts[&block]
    }

    /// Adds the facts that hold on the edge from one block to another.
    pub(super) fn across(&mut self, context: Context, from: Block, to: Block) -> Context {
        let (facts, branch) = (self.edge_facts(from, to), from.terminator());
        let mut context = self.with_facts(context, facts);
        let tested = match branch.as_branch() {
            _ if Check::ending(from).is_some() => Vec::new(),
            Some((condition, [then, _])) => {
                let parts = conjuncts(condition, to == then).into_iter();
                parts
                    .filter(|part| !part.0.is(Opcode::ICMP))
                    .flat_map(|part| compared(part.0))
                    .collect()
            }
            None => Vec::from_iter((from.successors().len() > 1).then(|| branch.operand(0))),
        };
        for value in tested {
            let term = self.term(value);
            if !self.has_data(&term.value)
                && (!term.value.is_uniform() || branch.as_branch().is_none())
            {
                context = self.push(context, Known::Opaque(term.value.atoms().collect()));
            }
        }
        context
    }

    /// Records the tests that guard some, but not all, of the paths from `fork` to a block. They yield no
    /// facts, but may be what keeps the block's indices in range.
    fn past_guards(&mut self, mut context: Context, fork: Block, block: Block) -> Context {
        let place = |block: Block| self.places.get(&block).map(|place| place.0);
        let earlier =
            |own: Block| {
                let before = own.predecessors().into_iter();
                Vec::from_iter(before.filter(|&from| {
                    own != fork && place(from).is_some() && place(from) < place(own)
                }))
            };
        let between = crate::analysis::graph::closure(&[block], earlier);
        let is_in_loop = |own: Block| {
            self.loops.iter().any(|loop_| loop_.contains(own) && !loop_.contains(block))
        };
        let is_guard = |&own: &Block| {
            own != block
                && Check::ending(own).is_none()
                && !is_in_loop(own)
                && own.successors().iter().any(|next| !between.contains(next) || *next == fork)
        };
        let guards = between.iter().copied().filter(is_guard);
        let conditions = guards.filter_map(|guard| Some(guard.terminator().as_branch()?.0));
        for value in Vec::from_iter(conditions.flat_map(compared)) {
            let term = self.term(value);
            if !self.has_data(&term.value) && !term.value.is_uniform() {
                context = self.push(
                    context,
                    Known::Opaque(term.value.atoms().filter(|atom| atom.varies()).collect()),
                );
            }
        }
        context
    }

    /// The facts from the branches that lead to `to` through `from`, after the immediate dominator of `to`.
    pub(super) fn facts_towards(&mut self, from: Block, to: Block) -> Vec<Fact> {
        const MAX_DISTANCE: usize = 4;
        let fork = self.dominators.immediate(to);
        let above = self.dominators.chain(from);
        let blocks =
            Vec::from_iter(above.take_while(|&block| Some(block) != fork).take(MAX_DISTANCE));
        let mut facts = Vec::new();
        for &block in blocks.iter().rev() {
            if let [before] = block.predecessors()[..] {
                facts.extend(self.edge_facts(before, block));
            }
        }
        facts.extend(self.edge_facts(from, to));
        facts
    }

    fn edge_facts(&mut self, from: Block, to: Block) -> Vec<Fact> {
        let branch =
            from.terminator().as_branch().filter(|(_, [then, otherwise])| then != otherwise);
        let Some((condition, [then, _])) = branch else { return Vec::new() };
        let trust = match (Check::ending(from), &self.region) {
            (None, _) => Trust::Tight,
            // A check says that an index is below some length, but not that it comes near it.
            (Some(_), Region::Launch { assumes_checks: true, .. }) => Trust::Loose,
            (Some(_), _) => return Vec::new(),
        };
        let facts = self.facts_of(condition, to == then).into_iter();
        facts.map(|fact| Fact { trust: fact.trust.max(trust), ..fact }).collect()
    }

    pub(super) fn with_facts(&mut self, mut context: Context, facts: Vec<Fact>) -> Context {
        for fact in facts {
            if fact.slack.is_lost() || self.interval(&fact.slack).least >= 0 {
                continue;
            }
            let implied = self.implied_by(&fact);
            let all = implied.into_iter().map(Known::Implied).chain([Known::Tested(fact)]);
            context = all.fold(context, |context, known| self.push(context, known));
        }
        context
    }

    fn push(&mut self, tail: Context, known: Known) -> Context {
        self.nodes.push(Node { tail, known });
        Some(self.nodes.len() - 1)
    }

    /// The consequences of a fact that elimination would not find by itself.
    pub(super) fn implied_by(&mut self, fact: &Fact) -> Vec<Fact> {
        /// Nested minima could otherwise give very many.
        const MAX_LIMITS: usize = 16;
        if fact.slack.innermost().is_none() {
            return Vec::new();
        }
        let (varying, uniform) = fact.slack.split_uniform();
        let like = |slack| Fact { slack, ..fact.clone() };
        let mut implied = Vec::new();
        if self.interval(&varying).most <= 0 && uniform.as_number().is_none() {
            implied.push(like(uniform.clone()));
        }
        // The varying part is a multiple of its coefficients' common divisor, so the rest can be rounded down.
        let divisor = Polynomial::from(varying.content());
        if divisor != 1.into() {
            let rounded = self.conditions.uniforms.quotient(&uniform, &divisor);
            implied.push(like(varying.divided(&divisor).0 + rounded));
        }
        let (mut pending, most) = (vec![fact.clone()], implied.len() + MAX_LIMITS);
        while let Some(fact) = pending.pop().filter(|_| implied.len() < most) {
            let (limits, is_choice) = self.limits_on_sources(&fact);
            pending.extend(limits.iter().filter(|_| is_choice).cloned());
            implied.extend(limits);
        }
        implied
    }

    /// What a limit on a fact's innermost atom implies for the values that the atom is made of: the dividend of a
    /// quotient, or the operands of a minimum or a maximum. Also returns whether it is one of the last two.
    fn limits_on_sources(&self, fact: &Fact) -> (Vec<Fact>, bool) {
        let atom = fact.slack.innermost();
        let known = atom.and_then(|atom| self.varying.get(&atom));
        let Some((atom, known)) =
            atom.zip(known.filter(|known| matches!(known.kind, Kind::Derived)))
        else {
            return (Vec::new(), false);
        };
        let sign = fact.slack.split(atom).0.as_number().filter(|sign| sign.abs() == 1);
        let limit = |definition: &Fact| {
            let times = definition.slack.split(atom).0 * -sign?;
            (self.interval(&times).least >= 0 && times != 0.into()).then(|| Fact {
                slack: &definition.slack + times * &fact.slack,
                provided: [&fact.provided[..], &definition.provided].concat(),
                trust: fact.trust.max(definition.trust),
            })
        };
        (known.facts.iter().filter_map(limit).collect(), !known.cases.is_empty())
    }

    /// The facts that hold when a condition has this value.
    pub(super) fn facts_of(&mut self, condition: Value, truth: bool) -> Vec<Fact> {
        let parts = conjuncts(condition, truth).into_iter();
        parts.flat_map(|(part, truth)| self.facts_of_part(part, truth)).collect()
    }

    fn facts_of_part(&mut self, part: Value, truth: bool) -> Vec<Fact> {
        if matches!(self.region, Region::Loop(loop_) if loop_.is_invariant(part)) {
            let flag = self.term(part).value;
            return vec![Term::from(if truth { flag - 1 } else { -&flag }).into_fact(Trust::Tight)];
        } else if part.is(Opcode::TRUNC) {
            // A truncation to one bit reads a `bool`.
            let byte = self.exact(part.operand(0), false);
            let mut term =
                Term::from_parts(if truth { &byte.value - 1 } else { -&byte.value }, &[&byte]);
            term.provide(-&byte.value + 1);
            return Vec::from_iter(byte.value.is_uniform().then(|| term.into_fact(Trust::Tight)));
        }
        match part.predicate() {
            Some(predicate) if width(part.operand(0)).is_some() => {
                let predicate = if truth { predicate } else { predicate.inverse() };
                self.comparison_facts(predicate, part.operand(0), part.operand(1))
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn comparison_facts(
        &mut self,
        predicate: Predicate,
        left: Value,
        right: Value,
    ) -> Vec<Fact> {
        let (order, is_signed) = predicate.unsigned();
        // LLVM merges tests that two numbers are small, or not negative, into one test of their `or`.
        let is_joined = left.is(Opcode::OR)
            && !left.is_sum()
            && match right.as_int() {
                number if is_signed => {
                    order == Predicate::ABOVE && number == Some(-1)
                        || order == Predicate::AT_LEAST && number == Some(0)
                }
                number => {
                    matches!(order, Predicate::BELOW | Predicate::AT_MOST)
                        || order == Predicate::EQUAL && number == Some(0)
                }
            };
        if is_joined {
            let operands = left.operands().into_iter();
            return operands
                .flat_map(|operand| self.comparison_facts(predicate, operand, right))
                .collect();
        }
        match order {
            Predicate::BELOW | Predicate::AT_MOST => {
                self.order_facts(left, right, is_signed, order == Predicate::BELOW)
            }
            Predicate::ABOVE | Predicate::AT_LEAST => {
                self.comparison_facts(predicate.swapped(), right, left)
            }
            _ => {
                let (a, b) = (self.term(left), self.term(right));
                let (bits, difference) = (width(left).unwrap_or(64), &a.value - &b.value);
                let fact = |slack: Polynomial| {
                    let mut term = Term::from_parts(slack.clone(), &[&a, &b]);
                    if order == Predicate::EQUAL {
                        // The difference is a multiple of the type's size.
                        term.provide(slack + ((1 << bits) - 1));
                    } else {
                        term.value = &slack - 1;
                        term.provide(slack);
                    }
                    term.into_fact(Trust::Tight)
                };
                if order == Predicate::EQUAL {
                    return vec![fact(-&difference), fact(difference)];
                }
                // Two numbers that are tested to differ are nearly always a counter and its end, or a size
                // and a smaller constant.
                let Interval { least, most } = self.interval(&difference);
                let leading = difference.terms().next().map_or(0, |term| term.0);
                let is_count = difference.is_uniform() && right.as_int() >= Some(0);
                let is_positive = least >= 0
                    || most > 0 && (is_count || (leading > 0) == difference.is_uniform());
                let is_clear = least >= 0 || most <= 0 || difference.is_uniform();
                let [likely, other] = if is_positive {
                    [difference.clone(), -&difference]
                } else {
                    [-&difference, difference]
                };
                [fact(likely)].into_iter().chain((!is_clear).then(|| fact(other))).collect()
            }
        }
    }

    /// The facts that hold when `low < high` or, if not `is_strict`, when `low <= high`.
    pub(super) fn order_facts(
        &mut self,
        low: Value,
        high: Value,
        is_signed: bool,
        is_strict: bool,
    ) -> Vec<Fact> {
        let bits = width(low).unwrap_or(64);
        let all = Interval::of_type(bits, is_signed);
        let [mut a, mut b] = [low, high].map(|operand| match operand.is_constant() {
            true => self.exact(operand, is_signed),
            false => self.term(operand),
        });
        // A saturating difference that exceeds some number has not saturated.
        if is_strict && !is_signed && intrinsic(high).as_deref() == Some("usub.sat") {
            let [from, less] = [0, 1].map(|index| self.exact(high.operand(index), false));
            b = Term::from_parts(&from.value - &less.value, &[&from, &less]);
        } else if self.interval(&b.value).least < all.least {
            b.provide(&b.value - all.least);
        }
        let mut facts = Vec::new();
        // An unsigned comparison also rules out a difference that has gone a little below zero.
        if !is_signed && self.interval(&a.value).least < 0 {
            let mut term = Term::from_parts(a.value.clone(), &[&a, &b]);
            term.provide(&a.value - &b.value + (all.most + i128::from(is_strict)));
            facts.push(term.into_fact(Trust::Tight));
        }
        if self.interval(&a.value).most > all.most {
            a.provide(-&a.value + all.most);
        }
        let slack = &b.value - &a.value - i128::from(is_strict);
        facts.push(Term::from_parts(slack, &[&a, &b]).into_fact(Trust::Tight));
        facts
    }
}

/// The comparisons between variables that a block is certain to `assume`. Those with constants only restate a
/// type's limits.
pub(crate) fn assumptions(block: Block) -> Vec<Value> {
    let calls = block.instructions().into_iter().filter_map(|call| Some((call, call.callee()?)));
    let certain = calls.take_while(|(_, callee)| callee.is_function() && callee.is_intrinsic());
    let assumed = certain
        .filter(|(_, callee)| callee.name() == "llvm.assume")
        .map(|(call, _)| call.operand(0));
    let is_order = |test: &Value| {
        test.predicate().is_some_and(|predicate| !predicate.is_equality())
            && !test.operand(1).is_constant()
    };
    assumed.filter(is_order).collect()
}

/// The integers that a condition compares, through any logic.
fn compared(condition: Value) -> Vec<Value> {
    let joins = [Opcode::AND, Opcode::OR, Opcode::XOR, Opcode::SELECT, Opcode::TRUNC, Opcode::ICMP];
    let is_test =
        |value: Value| width(value) == Some(1) && joins.into_iter().any(|join| value.is(join));
    let operands = |value: Value| if is_test(value) { value.operands() } else { Vec::new() };
    let mut found = crate::analysis::graph::closure(&[condition], operands);
    found.retain(|&value| width(value) > Some(1) && !value.is_constant());
    found
}
