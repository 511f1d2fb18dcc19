//! Operations, as text with holes.
//!
//! | Hole | Filled with |
//! |---|---|
//! | `#T`, `#Y` | an expression of the type at hand, and its name |
//! | `#I`, `#F`, `#B`, `#U` | an expression: any integer, any float, a `bool`, a `u32` |
//! | `#K`, `#D`, `#S` | a constant: of the type, a divisor, a shift |
//! | `#W` | the name of the integer type that is twice as wide, or else as wide |
//! | `#X` | a count |

use super::Generator;
use super::types::Type;

#[rustfmt::skip]
const INTEGER: &[&str] = &[
    "#T.wrapping_add(#T)", "#T.wrapping_add(#T)", "#T.wrapping_add(#K)", "#T.wrapping_sub(#T)",
    "#T.wrapping_sub(#T)", "#T.wrapping_mul(#T)", "#T.wrapping_mul(#K)",
    "#T.wrapping_mul(#T).wrapping_add(#T)", "#T.wrapping_neg()", "#T.wrapping_pow(#U & 3)",
    "(#T & #T)", "(#T | #T)", "(#T ^ #T)", "(#T & #K)", "(!#T)", "((#T & #K) | (#T & #K))",
    "((#T & 31) + (#T & 63))", "((#T & 7) * (#T & 15))", "((#T >> 1) + (#T >> 1))",
    "#T.saturating_add(#T)", "#T.saturating_sub(#T)", "#T.saturating_mul(#T)",
    "#T.checked_add(#T).unwrap_or(#T)", "#T.checked_sub(#T).unwrap_or(#T)",
    "#T.checked_mul(#T).unwrap_or(#T)", "#T.checked_div(#T).unwrap_or(#K)",
    "#T.checked_rem(#T).unwrap_or(#K)", "#T.checked_shl(#U).unwrap_or(#K)",
    "{ let (sum, carry) = #T.overflowing_add(#T); sum ^ carry as #Y }",
    "#T.min(#T)", "#T.max(#T)", "#T.max(#K).min(#K)", "#T.midpoint(#T)", "(#T.abs_diff(#T) as #Y)",
    "(#T << #S)", "(#T >> #S)", "(#T >> #S)", "((#T >> #S) & #K)", "((#T << #S) >> #S)",
    "#T.wrapping_shl(#U)", "#T.wrapping_shr(#U)", "#T.unbounded_shl(#U & 255)",
    "#T.unbounded_shr(#U & 255)", "#T.rotate_left(#U)", "#T.rotate_right(#U)", "#T.rotate_left(#S)",
    "(#T / #D)", "(#T % #D)", "#T.rem_euclid(#D)", "#T.wrapping_div(#T | 1)", "#T.wrapping_rem(#T | 1)",
    "#T.wrapping_div_euclid(#T | 1)", "(((#T as #W).wrapping_mul(#T as #W) >> (#Y::BITS - 1) >> 1) as #Y)",
    "#T.swap_bytes()", "#T.reverse_bits()", "(#T.count_ones() as #Y)", "(#T.leading_zeros() as #Y)",
    "(#T.trailing_zeros() as #Y)", "(#T.leading_ones() as #Y)", "(#T.checked_ilog2().unwrap_or(77) as #Y)",
    "{ let mut bytes = #T.to_le_bytes(); bytes[#X % size_of::<#Y>()] = #I as u8; #Y::from_be_bytes(bytes) }",
    "(#I as #Y)", "(#I as #Y)", "(#I as #Y)", "(#I as #Y)", "(#I as #Y)", "(#F as #Y)", "(#F as #Y)",
    "(#B as #Y)", "(#F.tame().to_bits() as #Y)", "#Y::try_from(#I).unwrap_or(#K)",
    "(Ord::cmp(&{ #T }, &{ #T }) as #Y)",
];

#[rustfmt::skip]
const SIGNED: &[&str] = &[
    "#T.wrapping_abs()", "#T.saturating_abs()", "#T.saturating_neg()", "#T.signum()",
    "(#T.unsigned_abs() as #Y)", "#T.saturating_add_unsigned(#I as _)",
];

#[rustfmt::skip]
const UNSIGNED: &[&str] = &[
    "#T.checked_next_power_of_two().unwrap_or(#K)", "#T.div_ceil(#D)", "#T.saturating_add_signed(#I as _)",
    "#T.carrying_mul(#T, #T).1", "#T.borrowing_sub(#T, #B).0",
];

#[rustfmt::skip]
const PANICKING: &[&str] = &[
    "(#T + #T)", "(#T - #T)", "(#T * #T)", "(#T / #T)", "(#T % #T)", "(#T << (#U & 63))",
    "#T.checked_add(#T).unwrap()", "#T.checked_sub(#T).expect(\"too small\")", "(#T.ilog2() as #Y)",
    "#T.strict_mul(#T)",
];

#[rustfmt::skip]
const FLOAT: &[&str] = &[
    "(#T + #T)", "(#T + #T)", "(#T - #T)", "(#T * #T)", "(#T * #T + #T)", "(#T - #T * #K)", "(#T / #T)",
    "(#T / #K)", "(-#T)", "#T.abs()", "#T.sqrt()", "#T.recip()", "#T.mul_add(#T, #T)", "#T.floor()",
    "#T.ceil()", "#T.trunc()", "#T.round()", "#T.round_ties_even()", "#T.fract()", "#T.signum()",
    "(#T.min(#T) + 0.0)", "(#T.max(#T) + 0.0)", "#T.clamp(-1.0, 255.5)", "#T.copysign(#T.tame())",
    "#T.next_up()", "(#T % #T)", "(#I as #Y)", "(#I as #Y)", "(#I as #Y)", "(#F as #Y)", "(#F as #Y)",
    "#Y::from_bits(#I as _).tame()",
];

#[rustfmt::skip]
const COMPARISON: &[&str] = &[
    "(#T < #T)", "(#T <= #T)", "(#T > #T)", "(#T >= #T)", "(#T == #T)", "(#T != #T)", "(#T < #K)",
    "(#T > #K)", "(#K..#K).contains(&{ #T })", "([#T, #T] < [#T, #K])", "([#T, #T, #K] == [#T, #K, #K])",
];

#[rustfmt::skip]
const BOOL: &[&str] = &[
    "(#B && #B)", "(#B || #B)", "(#B & #B)", "(#B ^ #B)", "(!#B)", "(#I & 1 == 0)", "(#I % 3 == 1)",
    "(#X < #X)", "#F.is_nan()", "#F.is_finite()", "#F.tame().is_sign_negative()",
];

impl Generator {
    /// An operation that gives a number or a `bool`.
    pub fn operation(&mut self, ty: &Type, depth: u32) -> String {
        let (table, operand) = match ty {
            Type::Integer(_) if self.chance(self.risk) => (PANICKING, ty.clone()),
            Type::Integer(_) if self.chance(8) => {
                (if ty.is_signed() { SIGNED } else { UNSIGNED }, ty.clone())
            }
            Type::Integer(_) => (INTEGER, ty.clone()),
            Type::Float(_) => (FLOAT, ty.clone()),
            _ if self.chance(60) => (COMPARISON, self.number_at_hand()),
            _ => (BOOL, Type::Bool),
        };
        let text = self.pick(table);
        let text = self.fill(text, &operand, depth);
        if text.starts_with('{') { format!("({text})") } else { text }
    }

    /// Fills the holes in some text.
    pub fn fill(&mut self, text: &str, ty: &Type, depth: u32) -> String {
        let mut pieces = text.split('#');
        let mut filled = String::from(pieces.next().unwrap_or_default());
        for (hole, rest) in pieces.map(|piece| piece.split_at(1)) {
            filled += &self.hole(hole, ty, depth);
            filled += rest;
        }
        filled
    }

    fn hole(&mut self, hole: &str, ty: &Type, depth: u32) -> String {
        let operand = match hole {
            "T" => ty.clone(),
            "I" => match self.number_at_hand() {
                integer @ Type::Integer(_) => integer,
                _ => Type::integer(&mut self.rng),
            },
            "F" => Type::float(&mut self.rng),
            "B" => Type::Bool,
            "U" => Type::U32,
            "Y" => return ty.to_string(),
            "K" => return self.literal(ty),
            "D" => return self.pick(&[2, 3, 4, 5, 7, 10, 16, 31, 64, 100, 127]).to_string(),
            "S" => return self.rng.u32(..ty.bits()).to_string(),
            "W" => return format!("{}{}", &ty.to_string()[..1], (ty.bits() * 2).min(128)),
            "X" => return self.count(),
            _ => unreachable!("there is no hole #{hole}"),
        };
        self.expression(&operand, depth)
    }

    /// The type of some number, most often of one that is in a variable.
    pub fn number_at_hand(&mut self) -> Type {
        match self.variable(|variable| variable.ty.is_number()) {
            Some(variable) if self.chance(75) => variable.ty,
            _ => Type::number(&mut self.rng),
        }
    }
}
