//! Divides floats by a number that a loop does not change with a reciprocal from outside the loop, and still rounds exactly.
//!
//! With `r` the correctly rounded `1 / d`, and `q` the rounded `x * r`, the sum `q + (x - q * d) * r` in two fused steps is the
//! correctly rounded `x / d`. Brisebarre, Muller and Raina proved that for any numbers with which no step overflows or
//! underflows. A zero gives `q` itself. For the others, and for infinities and NaNs, the real division runs.

use std::collections::HashMap;

use crate::analysis::loops;
use crate::analysis::nans::operation;
use crate::llvm::{Builder, FastMath, Module, Value};
use crate::rewrite::subnormals;

/// The most reciprocals that a function keeps, each in a register.
const MAX_DIVISORS: usize = 8;

/// The most divisions that share a branch.
const MAX_TOGETHER: usize = 4;

/// The PTX for one width of float.
struct Width {
    ty: &'static str,
    register: char,
    /// The least and the greatest magnitudes of a divisor, and then of a quotient, for which the steps are exact.
    limits: [&'static str; 4],
    nan: &'static str,
    zero: &'static str,
}

/// Divisors from 2^-48 to 2^48, and quotients from 2^-52 to 2^75.
const SINGLE: Width = Width {
    ty: "f32",
    register: 'f',
    limits: ["0f27800000", "0f57800000", "0f25800000", "0f65000000"],
    nan: "0f7FC00000",
    zero: "0f00000000",
};

/// Divisors from 2^-400 to 2^400, and quotients from 2^-500 to 2^500.
const DOUBLE: Width = Width {
    ty: "f64",
    register: 'd',
    limits: [
        "0d26F0000000000000",
        "0d58F0000000000000",
        "0d20B0000000000000",
        "0d5F30000000000000",
    ],
    nan: "0d7FF8000000000000",
    zero: "0d0000000000000000",
};

pub(super) fn rewrite(module: &Module) {
    for function in module.definitions().filter(|&function| !subnormals::is_fast(function)) {
        let is_exact = |division: &Value| {
            operation(*division) == "fdiv" && !division.allows(FastMath::FUNCTIONS)
        };
        let divisions = Vec::from_iter(function.instructions().into_iter().filter(is_exact));
        let all = if divisions.is_empty() { Vec::new() } else { loops::find(function) };
        let (dominators, mut reciprocals) = (std::cell::OnceCell::new(), HashMap::new());
        let mut planned = Vec::new();
        for division in divisions {
            let width = match division.ty().float_bits() {
                Some(32) => SINGLE,
                Some(64) => DOUBLE,
                _ => continue,
            };
            // ptxas has a constant's reciprocal already. A constant dividend makes the whole division invariant.
            let [dividend, divisor] = [0, 1].map(|index| division.operand(index));
            let outermost = all
                .iter()
                .find(|loop_| loop_.contains(division.block()) && loop_.is_invariant(divisor));
            let Some(outermost) =
                outermost.filter(|_| !divisor.is_constant() && !dividend.is_constant())
            else {
                continue;
            };
            let before =
                dominators.get_or_init(|| loops::dominators(function)).immediate(outermost.header);
            let Some(before) = before.filter(|&before| {
                reciprocals.len() < MAX_DIVISORS || reciprocals.contains_key(&(divisor, before))
            }) else {
                continue;
            };
            let reciprocal = *reciprocals.entry((divisor, before)).or_insert_with(|| {
                width.reciprocal(&Builder::before(before.terminator()), divisor)
            });
            planned.push((division, width, reciprocal));
        }
        // A vector's lanes are divided one after another, and those divisions share one branch.
        let is_next = |(first, _, one): &(Value, Width, Value),
                       (second, _, other): &(Value, Width, Value)| {
            one == other && first.block() == second.block() && {
                let mut rest =
                    first.block().instructions().into_iter().skip_while(|value| value != first);
                rest.nth(1) == Some(*second)
            }
        };
        let runs =
            Vec::from_iter(planned.chunk_by(is_next).flat_map(|run| run.chunks(MAX_TOGETHER)));
        for run in runs {
            let (_, width, reciprocal) = &run[0];
            let depends = |(division, ..): &(Value, Width, Value)| {
                run.iter().any(|(other, ..)| *other == division.operand(0))
            };
            for together in run.chunks(if run.iter().any(depends) { 1 } else { run.len() }) {
                let dividends =
                    Vec::from_iter(together.iter().map(|(division, ..)| division.operand(0)));
                let builder = Builder::before(together[0].0);
                let quotients =
                    width.quotients(&builder, &dividends, together[0].0.operand(1), *reciprocal);
                together
                    .iter()
                    .zip(quotients)
                    .for_each(|((division, ..), quotient)| division.replace(quotient));
            }
        }
    }
}

impl Width {
    /// The reciprocal of a divisor that is in range, and otherwise NaN, so that no quotient is in range either.
    fn reciprocal(&self, builder: &Builder, divisor: Value) -> Value {
        let Width { ty, register, limits: [least, most, ..], nan, .. } = self;
        let ptx = format!(
            "{{ .reg .pred fits; .reg .{ty} size, inverse; abs.{ty} size, $1; rcp.rn.{ty} inverse, $1;
             setp.ge.{ty} fits, size, {least}; setp.le.and.{ty} fits, size, {most}, fits;
             selp.{ty} $0, inverse, {nan}, fits; }}"
        );
        builder.pure_ptx(divisor.ty(), &ptx, &format!("={register},{register}"), &[divisor])
    }

    /// ptxas would run a predicated division every time, so the real ones are behind a branch.
    fn quotients(
        &self,
        builder: &Builder,
        dividends: &[Value],
        divisor: Value,
        reciprocal: Value,
    ) -> Vec<Value> {
        let (Width { ty, register, limits: [.., least, most], zero, .. }, count) =
            (self, dividends.len());
        let (by, inverse) = (2 * count, 2 * count + 1);
        let each = |step: &dyn Fn(usize, usize) -> String| {
            String::from_iter((0..count).map(|own| step(own, count + own)))
        };
        let fast = each(&|i, x| {
            format!(
                "mul.rn.{ty} guess{i}, ${x}, ${inverse}; abs.{ty} size, guess{i};
                 setp.ge.and.{ty} fits, size, {least}, fits; setp.le.and.{ty} fits, size, {most}, fits;
                 neg.{ty} rest, guess{i}; fma.rn.{ty} rest, rest, ${by}, ${x}; fma.rn.{ty} result{i}, rest, ${inverse}, guess{i};\n"
            )
        });
        let slow = each(&|i, x| {
            format!(
                "mov.{ty} result{i}, guess{i}; setp.eq.{ty} fits, ${x}, guess{i}; setp.eq.and.{ty} fits, ${x}, {zero}, fits;
                 @fits bra next{i}; div.rn.{ty} result{i}, ${x}, ${by}; next{i}:\n"
            )
        });
        let results = each(&|i, _| format!("mov.{ty} ${i}, result{i}; "));
        let ptx = format!(
            "{{ .reg .pred fits; .reg .{ty} guess<{count}>, result<{count}>, size, rest; setp.eq.u32 fits, 0, 0;
             {fast} @fits bra done; {slow} done: {results}}}"
        );
        let constraints = format!("={register},").repeat(count)
            + &vec![register.to_string(); count + 2].join(",");
        let (float, operands) = (divisor.ty(), [dividends, &[divisor, reciprocal]].concat());
        if count == 1 {
            return vec![builder.pure_ptx(float, &ptx, &constraints, &operands)];
        }
        let all = builder.pure_ptx(
            float.context().structure(&vec![float; count]),
            &ptx,
            &constraints,
            &operands,
        );
        Vec::from_iter((0..count as u64).map(|index| builder.field(all, index)))
    }
}

#[test]
fn the_limits_are_the_powers_of_two_that_the_comments_give() {
    let bits = |limit: &str| u64::from_str_radix(&limit[2..], 16).unwrap();
    assert_eq!(
        SINGLE.limits.map(|limit| f32::from_bits(bits(limit) as u32)),
        [-48, 48, -52, 75].map(|power| 2f32.powi(power))
    );
    assert_eq!(
        DOUBLE.limits.map(|limit| f64::from_bits(bits(limit))),
        [-400, 400, -500, 500].map(|power| 2f64.powi(power))
    );
}
