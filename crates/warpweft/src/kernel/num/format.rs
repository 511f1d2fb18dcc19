//! Software implementations of the narrow formats, for the CPU and replay devices.

/// A binary floating-point format of at most 19 bits.
#[derive(Clone, Copy)]
pub(crate) struct Float {
    exponent_bits: u32,
    fraction_bits: u32,
    /// The bits of the largest finite value. The next encoding is infinity, or NaN in a format without
    /// infinities.
    max: u32,
}

pub(crate) const F16: Float = Float { exponent_bits: 5, fraction_bits: 10, max: 0x7bff };
pub(crate) const BF16: Float = Float { exponent_bits: 8, fraction_bits: 7, max: 0x7f7f };
pub(crate) const E4M3: Float = Float { exponent_bits: 4, fraction_bits: 3, max: 0x7e };
pub(crate) const E5M2: Float = Float { exponent_bits: 5, fraction_bits: 2, max: 0x7b };

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Float {
    fn sign(self) -> u32 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    /// The NaN that a GPU gives.
    pub fn nan(self) -> u32 {
        self.sign() - 1
    }

    /// The exponent of the smallest normal value.
    fn least_exponent(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1))
    }

    /// The nearest value, with ties to even.
    pub fn encode(self, value: f64) -> u32 {
        self.round(value, self.max + 1)
    }

    /// The nearest finite value.
    pub fn saturate(self, value: f64) -> u32 {
        self.round(value, self.max)
    }

    fn round(self, value: f64, limit: u32) -> u32 {
        const INTEGERS: f64 = (1u64 << 52) as f64;
        if value.is_nan() {
            return self.nan();
        }
        let (magnitude, least) = (value.abs().min(power_of_two(200)), self.least_exponent());
        let exponent = ((magnitude.to_bits() >> 52) as i32 - 1023).max(least);
        let units = magnitude * power_of_two(self.fraction_bits as i32 - exponent);
        let units = (units + INTEGERS).to_bits() as u32;
        let bits = (((exponent - least) as u32) << self.fraction_bits) + units;
        bits.min(limit) | if value.is_sign_negative() { self.sign() } else { 0 }
    }

    pub fn decode(self, bits: u32) -> f64 {
        let (magnitude, one) = (bits & self.nan(), 1 << self.fraction_bits);
        let (field, fraction) = (magnitude / one, magnitude % one);
        let units = if field == 0 { fraction } else { fraction + one };
        let exponent = self.least_exponent() + field.max(1) as i32 - 1 - self.fraction_bits as i32;
        let value = match magnitude > self.max {
            true if fraction == 0 => f64::INFINITY,
            true => f64::NAN,
            false => f64::from(units) * power_of_two(exponent),
        };
        if bits & self.sign() == 0 { value } else { -value }
    }

    /// `a * b + c`, rounded once.
    pub fn mul_add(self, a: u32, b: u32, c: u32) -> u32 {
        let (product, c) = (self.decode(a) * self.decode(b), self.decode(c));
        let sum = product + c;
        let part = sum - product;
        let error = (product - (sum - part)) + (c - part);
        // Round an inexact sum to odd, so that the final rounding does not mistake it for a tie.
        let odd = match sum.to_bits() & 1 {
            0 if error > 0.0 => sum.next_up(),
            0 if error < 0.0 => sum.next_down(),
            _ => sum,
        };
        self.encode(odd)
    }
}

/// The input formats of the tensor cores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    F16,
    Bf16,
    Tf32,
    I8,
    U8,
    E4m3,
    E5m2,
}

impl Format {
    /// The name in PTX.
    pub(crate) const fn name(self) -> &'static str {
        ["f16", "bf16", "tf32", "s8", "u8", "e4m3", "e5m2"][self as usize]
    }

    pub(crate) const fn bytes(self) -> usize {
        [2, 2, 4, 1, 1, 1, 1][self as usize]
    }

    pub(crate) const fn is_integer(self) -> bool {
        matches!(self, Format::I8 | Format::U8)
    }

    pub(crate) const fn is_fp8(self) -> bool {
        matches!(self, Format::E4m3 | Format::E5m2)
    }

    /// The `k` dimension of a product of the two formats. The hardware must support that combination.
    pub(crate) const fn depth(self, other: Format) -> usize {
        let mixes = self.is_integer() && other.is_integer() || self.is_fp8() && other.is_fp8();
        assert!(
            mixes || self as u8 == other as u8,
            "the two matrices must have one type, or be both 8-bit integers or both 8-bit floats"
        );
        32 / self.bytes()
    }

    /// The value of a register's `index`th element.
    pub(crate) fn value(self, word: u32, index: usize) -> f64 {
        let bits = word >> (8 * self.bytes() * index);
        match self {
            Format::F16 => F16.decode(bits),
            Format::Bf16 => BF16.decode(bits),
            Format::Tf32 => f32::from_bits(bits & !0x1fff).into(),
            Format::I8 => (bits as i8).into(),
            Format::U8 => (bits as u8).into(),
            Format::E4m3 => E4M3.decode(bits),
            Format::E5m2 => E5M2.decode(bits),
        }
    }
}

/// Seals [`Element`](super::Element): this trait is not exported, so no other crate can implement it.
pub trait HasFormat {
    const FORMAT: Format;
}

/// A type in which the tensor cores accumulate products.
pub trait Accumulates {
    /// The name in PTX.
    const NAME: &str;
    /// Adds a sum of products, which for integers is exact.
    fn accumulate(self, products: f64) -> Self;
}

impl Accumulates for f32 {
    const NAME: &str = "f32";

    #[inline]
    fn accumulate(self, products: f64) -> f32 {
        (f64::from(self) + products) as f32
    }
}

impl Accumulates for i32 {
    const NAME: &str = "s32";

    #[inline]
    fn accumulate(self, products: f64) -> i32 {
        self.wrapping_add(products as i32)
    }
}
