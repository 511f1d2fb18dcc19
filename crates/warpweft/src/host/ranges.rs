//! Interval arithmetic on integers that wrap.

use warpweft_image::Operation;

/// The numbers `base`, `base + 1` and so on up to `base + span`, modulo 2 to the power of `bits`. So a
/// range may run from a negative number to a positive one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Range {
    base: u64,
    span: u64,
    bits: u32,
}

/// The least and the greatest of some integers.
type Ends = [i128; 2];

impl Range {
    pub fn only(number: u64) -> Range {
        Range { base: number, span: 0, bits: u64::BITS }
    }

    /// The range of some integers, once they have wrapped.
    fn new([least, most]: Ends, bits: u32) -> Range {
        let all = u64::MAX >> (64 - bits);
        match u64::try_from(most.saturating_sub(least)) {
            Ok(span) if span < all => Range { base: least as u64 & all, span, bits },
            _ => Range::any(bits),
        }
    }

    fn any(bits: u32) -> Range {
        Range { base: 0, span: u64::MAX >> (64 - bits), bits }
    }

    pub fn excludes_zero(self) -> bool {
        self.unsigned()[0] > 0
    }

    /// Its ends, if its numbers are read as those from `lowest` on.
    fn ends_from(self, lowest: i128) -> Ends {
        let count = 1i128 << self.bits;
        let least = (i128::from(self.base) - lowest) % count + lowest;
        let most = least + i128::from(self.span);
        if most < lowest + count { [least, most] } else { [lowest, lowest + count - 1] }
    }

    fn unsigned(self) -> Ends {
        self.ends_from(0)
    }

    fn signed(self) -> Ends {
        self.ends_from(-1 << (self.bits - 1))
    }

    /// The same numbers, truncated or extended with zeros.
    fn resized(self, bits: u32) -> Range {
        Range::new(if bits > self.bits { self.unsigned() } else { self.unwrapped() }, bits)
    }

    fn unwrapped(self) -> Ends {
        [self.base.into(), i128::from(self.base) + i128::from(self.span)]
    }

    /// A range that holds every result of an operation on numbers of two ranges.
    pub fn apply(operation: Operation, a: Range, b: Range, bits: u32) -> Range {
        let (a, b) = match operation {
            // Its result has one bit, whatever its operands have.
            Operation::Below => (a, b),
            Operation::Provided => {
                return if b.excludes_zero() { a.resized(bits) } else { Range::any(bits) };
            }
            _ => (a.resized(bits), b.resized(bits)),
        };
        let range = |ends| Range::new(ends, bits);
        // The better result of reading both as unsigned, and both as signed.
        let narrower = |join: fn(Ends, Ends) -> Option<Ends>| {
            let results = [join(a.unsigned(), b.unsigned()), join(a.signed(), b.signed())];
            results
                .into_iter()
                .flatten()
                .map(range)
                .min_by_key(|result| result.span)
                .unwrap_or(Range::any(bits))
        };
        let ([a0, a1], [b0, b1]) = (a.unwrapped(), b.unwrapped());
        match operation {
            Operation::Add => range([a0 + b0, a1 + b1]),
            Operation::Sub => range([a0 - b1, a1 - b0]),
            Operation::Mul if a0 == a1 && b0 == b1 => {
                Range::only(a.base.wrapping_mul(b.base)).resized(bits)
            }
            Operation::Mul => narrower(product),
            Operation::Either => narrower(|[a0, a1], [b0, b1]| Some([a0.min(b0), a1.max(b1)])),
            Operation::Except if b0 == b1 && a0 < a1 => {
                let is_excluded = |end: i128| (end - b0) % (1 << bits) == 0;
                range([a0 + i128::from(is_excluded(a0)), a1 - i128::from(is_excluded(a1))])
            }
            Operation::Except => a,
            _ => unsigned(operation, a.unsigned(), b.unsigned(), bits)
                .map_or(Range::any(bits), range),
        }
    }
}

fn product([a0, a1]: Ends, [b0, b1]: Ends) -> Option<Ends> {
    let corners =
        [a0.checked_mul(b0)?, a0.checked_mul(b1)?, a1.checked_mul(b0)?, a1.checked_mul(b1)?];
    Some([corners.into_iter().min()?, corners.into_iter().max()?])
}

/// The operations that read their operands as unsigned.
fn unsigned(operation: Operation, [a0, a1]: Ends, [b0, b1]: Ends, bits: u32) -> Option<Ends> {
    let are_exact = a0 == a1 && b0 == b1;
    // The number that has every bit up to the highest of another.
    let ones = |number: i128| (1 << (i128::BITS - number.leading_zeros())) - 1;
    Some(match operation {
        Operation::Div => [a0 / b1.max(1), a1 / b0.max(1)],
        Operation::Rem if are_exact => [a0 % b0.max(1); 2],
        Operation::Rem if a1 < b0 => [a0, a1],
        Operation::Rem => [0, a1.min((b1 - 1).max(0))],
        Operation::And if are_exact => [a0 & b0; 2],
        Operation::And if b0 == b1 && b0 & ones(a1) == ones(a1) => [a0, a1],
        Operation::And => [0, a1.min(b1)],
        Operation::Or if are_exact => [a0 | b0; 2],
        Operation::Or => [a0.max(b0), (a1 + b1).min(ones(a1 | b1))],
        Operation::Min => [a0.min(b0), a1.min(b1)],
        Operation::Max => [a0.max(b0), a1.max(b1)],
        Operation::Below => [(a1 < b0).into(), (a0 < b1).into()],
        Operation::Between => [a0.min(b0), a1.max(b1)],
        Operation::Excess => [(a0 - b1).max(0), (a1 - b0).max(0)],
        Operation::PowerOfTwo if a1 < bits.into() => [1 << a0, 1 << a1],
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use Operation::*;

    use super::*;

    /// What each operation may give for two numbers.
    fn results(operation: Operation, a: u64, b: u64, bits: u32) -> Vec<u64> {
        vec![match operation {
            Add => a.wrapping_add(b),
            Sub => a.wrapping_sub(b),
            Mul => a.wrapping_mul(b),
            Div => a / b.max(1),
            Rem => a % b.max(1),
            And => a & b,
            Or => a | b,
            Min => a.min(b),
            Max => a.max(b),
            Below => (a < b).into(),
            Excess => a.saturating_sub(b),
            PowerOfTwo if a < bits.into() => 1 << a,
            Between => return vec![a, b, a.midpoint(b)],
            Either => return vec![a, b],
            Except if a == b => return Vec::new(),
            Provided if b == 0 => return vec![a, !a, a ^ 2],
            _ => a,
        }]
    }

    fn numbers(range: Range) -> impl Iterator<Item = u64> {
        (0..=range.span)
            .map(move |step| range.base.wrapping_add(step) & Range::any(range.bits).span)
    }

    fn holds(range: Range, number: u64) -> bool {
        number.wrapping_sub(range.base) & Range::any(range.bits).span <= range.span
    }

    #[test]
    fn a_range_holds_every_result_of_its_operation() {
        let edges = [0, 1, (1 << 63) - 2, 1 << 63, u64::MAX - 2, u64::MAX];
        for (bits, bases, longest) in [(3, Vec::from_iter(0..8), 7), (64, edges.to_vec(), 3)] {
            let runs = bases
                .iter()
                .flat_map(|&base| (0..=longest).map(move |span| Range { base, span, bits }));
            let runs = Vec::from_iter(runs);
            let operations = [
                Add, Sub, Mul, Div, Rem, And, Or, Min, Max, Below, Between, Except, Either, Excess,
                PowerOfTwo, Provided,
            ];
            for (operation, &a) in operations
                .into_iter()
                .flat_map(|operation| runs.iter().map(move |a| (operation, a)))
            {
                for &b in &runs {
                    let range =
                        Range::apply(operation, a, b, if operation == Below { 1 } else { bits });
                    let pairs = numbers(a).flat_map(|a| numbers(b).map(move |b| (a, b)));
                    for result in pairs.flat_map(|(a, b)| results(operation, a, b, bits)) {
                        assert!(holds(range, result), "{operation:?} {a:?} {b:?}");
                    }
                }
            }
        }
    }

    #[test]
    fn a_narrower_operand_is_extended_with_zeros_and_a_wider_one_is_cut() {
        let (around_zero, zero) = (Range::new([-1, 1], 8), Range::only(0));
        assert_eq!(Range::apply(Add, around_zero, zero, 32), Range::new([0, 255], 32));
        assert_eq!(Range::apply(Add, Range::new([255, 257], 32), zero, 8), around_zero);
    }

    #[test]
    fn a_range_is_tight_on_both_sides_of_zero() {
        let (indices, minus_two) = (Range::new([1, 99], 64), Range::only(-2i64 as u64));
        assert_eq!(Range::apply(Add, indices, minus_two, 64), Range::new([-1, 97], 64));
        assert_eq!(Range::apply(Mul, indices, minus_two, 32), Range::new([-198, -2], 32));
        assert_eq!(Range::apply(Either, indices, minus_two, 64), Range::new([-2, 99], 64));
        assert_eq!(Range::apply(Except, indices, Range::only(99), 32), Range::new([1, 98], 32));
        assert!(Range::apply(Below, indices, Range::only(100), 1).excludes_zero());
    }
}
