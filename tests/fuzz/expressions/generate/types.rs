//! The types of expressions, and their constants.

use std::fmt;

use fastrand::Rng;

/// A type, with its width in bits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Type {
    Signed(u32),
    Unsigned(u32),
    Float(u32),
    Bool,
}

impl Type {
    /// An integer type of at most 64 bits, most often as wide as a GPU's registers.
    pub fn integer(rng: &mut Rng) -> Type {
        let bits = [8, 16, 16, 32, 32, 32, 32, 32, 64, 64, 64][rng.usize(..11)];
        if rng.u8(..5) < 3 { Type::Signed(bits) } else { Type::Unsigned(bits) }
    }

    pub fn float(rng: &mut Rng) -> Type {
        Type::Float(if rng.u8(..3) < 2 { 32 } else { 64 })
    }

    pub fn number(rng: &mut Rng) -> Type {
        if rng.u8(..5) == 0 { Type::float(rng) } else { Type::integer(rng) }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Type::Signed(_) | Type::Unsigned(_))
    }

    pub fn bits(self) -> u32 {
        match self {
            Type::Signed(bits) | Type::Unsigned(bits) | Type::Float(bits) => bits,
            Type::Bool => 1,
        }
    }

    /// The integer type of the same signedness that is nearest to this width.
    pub fn with_bits(self, bits: u32) -> Type {
        match self {
            Type::Signed(_) => Type::Signed(bits.clamp(8, 128)),
            _ => Type::Unsigned(bits.clamp(8, 128)),
        }
    }

    /// The integer type of the same width and the other signedness.
    pub fn with_other_sign(self) -> Type {
        match self {
            Type::Signed(bits) => Type::Unsigned(bits),
            _ => Type::Signed(self.bits()),
        }
    }

    /// A constant, most often one that an instruction has a special form for.
    pub fn constant(self, rng: &mut Rng) -> String {
        let value = match self {
            Type::Bool => return rng.bool().to_string(),
            Type::Float(_) => return self.float_constant(rng),
            _ => self.integer_constant(rng),
        };
        let unused = 128 - self.bits();
        match self {
            Type::Signed(_) => format!("({}{self})", value << unused >> unused),
            _ => format!("{}{self}", (value as u128) << unused >> unused),
        }
    }

    fn integer_constant(self, rng: &mut Rng) -> i128 {
        let (power, step) = (1i128 << self.shift(rng), rng.i128(-1..=1));
        match rng.u8(..10) {
            0..=2 => step,
            3 => rng.i128(-8..=33),
            4 => (1i128 << (self.bits() - 1)).wrapping_add(step),
            5 => power,
            6 => power.wrapping_sub(1),
            7 => power.wrapping_neg().wrapping_add(step),
            8 => rng.i128(..) >> rng.u32(..128),
            _ => rng.i128(..),
        }
    }

    fn float_constant(self, rng: &mut Rng) -> String {
        const NAMED: [&str; 4] = ["INFINITY", "MAX", "MIN_POSITIVE", "NAN"];
        const PLAIN: [f64; 14] =
            [0., 0., 1., 1., 1., 0.5, 2., 3., 0.1, 255., 65535., 8388608., 2147483648., 1e-40];
        let sign = if rng.u8(..3) == 0 { "-" } else { "" };
        match rng.u8(..8) {
            0 => format!("({sign}{self}::{})", NAMED[rng.usize(..NAMED.len())]),
            _ => format!("({sign}{:?}{self})", PLAIN[rng.usize(..PLAIN.len())]),
        }
    }

    /// A number of places to shift by, most often at the edge of a byte or of a half.
    pub fn shift(self, rng: &mut Rng) -> u32 {
        let bits = self.bits();
        match rng.u8(..8) {
            0 => 1,
            1 | 2 => bits - 1,
            3 => bits / 2,
            4 => (8 * rng.u32(1..=bits / 8) - rng.u32(..2)).min(bits - 1),
            _ => rng.u32(..bits),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Signed(bits) => write!(f, "i{bits}"),
            Type::Unsigned(bits) => write!(f, "u{bits}"),
            Type::Float(bits) => write!(f, "f{bits}"),
            Type::Bool => f.write_str("bool"),
        }
    }
}
